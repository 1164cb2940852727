"""One of every public object that can be pickled, and how to read numbers or text that depend on all of it.

Each case is `make(start)`, which takes the object along the start of a stream, and `read(object, rest)`.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import oeuvre_fast as of
from oeuvre_fast import extend, io, reference, studies
from oeuvre_fast.adapters import Tracked
from oeuvre_fast.adapters.river import TrackedClassifier, TrackedRegressor
from oeuvre_fast.adapters.sklearn import OnlineClassifier, OnlineRegressor, TrackedModel
from oeuvre_fast.adapters.torch import Tracker
from tests.checkpoint import own_parts as own
from tests.checkpoint.cases import CASES, WIDTH, estimate, regress, table, trained_on

STUDY_FILE = """
seeds = 3
steps = 200
streams = [{ type = "LinearRegression" }]
learners = [{ type = "OGD" }]
estimators = [{ type = "Oeuvre", stability = "learner" }, { type = "EMA", tune = true }]
"""


def write_inputs():
    """The files that the readers' cases name, in the working folder. The table is longer than one batch."""
    Path("table.csv").write_text(table(70_000))
    Path("losses.csv").write_text("current,previous\n" + "".join(f"{i % 7},{i % 5}\n" for i in range(70_000)))
    Path("bad.csv").write_text(table(30) + "1,2\n")
    Path("study.toml").write_text(STUDY_FILE)


def part_way(make, advance):
    def made(start):
        advance(one := make(), start)
        return one

    return made, advance


def as_made(make, read):
    return lambda start: make(), lambda one, rest: read(one)


def caught(kind, fail):
    def made(start):
        with pytest.raises(kind) as raised:
            fail(start)
        return raised.value

    def read(error, rest):
        known = {name: getattr(error, name, None) for name in ("row", "file", "line", "column")}
        return repr([isinstance(error, kind), str(error), known, len(getattr(error, "trace", ()))])

    return made, read


def row_by_row(take):
    def advance(adapter, s):
        for x, y in zip(s["X"], s["y"].tolist(), strict=True):
            take(adapter, x, y)
        return [adapter.estimate, *adapter.interval()]

    return advance


def tracked():
    model = own.Level()
    return Tracked(model.learn, model.score)


def tracker(**options):
    torch.manual_seed(0)
    return Tracker(torch.nn.Linear(WIDTH, 1, dtype=torch.float64), torch.nn.MSELoss(), **options)


def with_its_scorecard(advance):
    def read(adapter, s):
        numbers = advance(adapter, s)
        card = getattr(adapter, "scorecard_", adapter.scorecard)
        return [*numbers, *(number for row in card.table() for number in row[2:6])]

    return read


def torch_step(tracker, x, y):
    tracker.update(torch.tensor(x), torch.tensor([y], dtype=torch.float64))
    with torch.no_grad():
        tracker.model.weight += 0.01 * (y - tracker.model(torch.tensor(x))) * torch.tensor(x)


def fit_more(model, s, targets=lambda y: y, **options):
    model.partial_fit(s["X"], targets(s["y"]), **options)
    return [*model.predict(s["X"][:5]), getattr(model, "estimator_", model).estimate]


def after_one_batch(read, path, **options):
    next(reader := read(path, **options))
    return reader


def rest_of(reader):
    columns = [array for batch in reader for array in vars(batch).values() if isinstance(array, np.ndarray)]
    assert columns, "the reader had already given every row"
    return [sum(array.sum() for array in columns), reader.rows]


def small_study():
    estimators = [of.Oeuvre(), studies.Tuned(of.EMA, alpha=[0.1, 0.01])]
    return studies.Study(
        streams=studies.LinearRegression(), learners=of.OGD(), estimators=estimators, seeds=3, steps=200
    )


def swept_study():
    streams = studies.Sweep(studies.LinearRegression, features=[2, 3], correlation=0.5)
    options = {"anytime": True, "keep_runs": True, "burn_in": 10}
    return studies.Study(
        streams=streams, learners=of.OGD(), estimators=of.BlendedOeuvre(anchored=True), seeds=3, steps=200, **options
    )


def errors_at_scored_steps(study):
    """The RMSE as releases up to ca9e348 gave it, with the same weight for each of those steps."""
    results = study.run()
    return np.sqrt(np.mean(results.over_time["rmse"].to_numpy().reshape(len(results.summary), -1) ** 2, axis=1))


def errors_of(results):
    return results.summary["rmse"].to_numpy()


def drawn(stream):
    X, y = stream.sample(10, seed=1)
    return np.append(X, [] if y is None else y)


def score_plainly(model, s):
    return np.ravel(reference.loss_pairs(model, s["X"][:30], s["y"][:30]))


def first_batch(read, text, **options):
    Path("small.csv").write_text(text)
    return next(read("small.csv", **options))


def with_a_gap(s):
    return of.evaluate(of.OGD(), s["X"], np.where(np.arange(len(s["y"])) == 9, np.nan, s["y"]))


def alerted():
    monitor = of.Monitor(limit=0.1)
    monitor.update_many([0.4, 0.6] * 100)
    return monitor.alerts[0]


PICKLES = {name: part_way(*case) for name, case in CASES.items()}
PICKLES |= {
    "trace": (lambda s: of.evaluate(of.OGD(), s["X"], s["y"], every=50), lambda one, _: one.to_frame().to_numpy()),
    "alert": as_made(alerted, str),
    "standing": (lambda s: of.select([of.OGD(), of.RDA()], s["X"], s["y"]).table()[1], lambda one, _: repr(one)),
    "huber": part_way(lambda: of.OGD(loss=of.Huber(0.3)), regress),
    "stability": as_made(lambda: of.Averaged(of.OGD(), start=3).stability, lambda rate: rate(np.arange(1, 9))),
    "wrapped loss": part_way(lambda: of.Standardised(of.Averaged(of.OGD(loss="absolute"))), regress),
    "functions": as_made(
        lambda: [of.evaluate, of.select, of.save, of.load, of.register, io.read, io.read_losses, extend.check],
        lambda functions: " ".join(function.__name__ for function in functions),
    ),
    "data error": caught(ValueError, with_a_gap),
    "divergence": caught(of.DivergenceError, lambda s: of.evaluate(of.OGD(learning_rate=1e9), s["X"], s["y"])),
    "not fitted": caught(AttributeError, lambda s: of.OGD().predict(s["X"])),
    "checkpoint error": caught(of.CheckpointError, lambda s: of.load("table.csv")),
    "dependence warning": as_made(lambda: of.DependenceWarning("ordered"), repr),
    "huge loss warning": as_made(lambda: of.HugeLossWarning("huge"), repr),
    "wild value warning": as_made(lambda: of.WildValueWarning(1e5, 3, 1, "age"), str),
    "served trace": (
        lambda s: of.evaluate(of.OGD(), s["X"], s["y"], every=50, predictions=True),
        lambda one, _: one.prediction,
    ),
    "by classes": part_way(
        lambda: of.OGD(loss="softmax", classes=5, learning_rate="by_classes"),
        trained_on(targets=lambda y: np.digitize(y, [-1, -0.3, 0.3, 1])),
    ),
    # Users' parts
    "own loss": part_way(lambda: of.OGD(loss=extend.Loss(own.cubic, step=0.1)), regress),
    "own learner": part_way(own.Descent, regress),
    "own estimator": part_way(own.Fixed, estimate),
    "own stream": as_made(own.Line, drawn),
    "scores": as_made(lambda: extend.Scores(np.arange(3.0)), lambda scores: scores.values),
    "contract error": as_made(lambda: extend.ContractError("broken"), repr),
    # Adapters
    "tracked": part_way(tracked, row_by_row(lambda one, x, y: one.update(y))),
    "river regressor": part_way(
        lambda: TrackedRegressor(own.RiverLevel()), row_by_row(lambda one, x, y: one.learn_one({"x": x[0]}, y))
    ),
    "river classifier": part_way(
        lambda: TrackedClassifier(own.RiverShare()), row_by_row(lambda one, x, y: one.learn_one({"x": x[0]}, y > 0))
    ),
    "river error rate": part_way(
        lambda: TrackedClassifier(own.RiverShare(), loss="error_rate", snapshot=True),
        row_by_row(lambda one, x, y: one.learn_one({"x": x[0]}, y > 0)),
    ),
    "river absolute": part_way(
        lambda: TrackedRegressor(own.RiverLevel(), loss="absolute"),
        row_by_row(lambda one, x, y: one.learn_one({"x": x[0]}, y)),
    ),
    "tracked model": part_way(lambda: TrackedModel(own.ScikitLevel(), batch_size=8), fit_more),
    "online regressor": part_way(OnlineRegressor, fit_more),
    "online classifier": part_way(OnlineClassifier, partial(fit_more, targets=np.sign, classes=[-1, 1])),
    "tracker": part_way(tracker, row_by_row(torch_step)),
    "anchored river": part_way(
        lambda: TrackedClassifier(
            own.RiverShare(), estimator=of.BlendedOeuvre(anchored=True), scorecard=of.Scorecard(["log_loss"])
        ),
        with_its_scorecard(row_by_row(lambda one, x, y: one.learn_one({"x": x[0]}, y > 0))),
    ),
    "scored tracked model": part_way(
        lambda: TrackedModel(own.ScikitLevel(), scorecard=of.Scorecard(["mae"])), with_its_scorecard(fit_more)
    ),
    "scored regressor": part_way(lambda: OnlineRegressor(scorecard=of.Scorecard(["r2"])), with_its_scorecard(fit_more)),
    "anchored tracker": part_way(lambda: tracker(estimator=of.Oeuvre(anchored=True)), row_by_row(torch_step)),
    # Files
    "reader": as_made(lambda: after_one_batch(io.read, "table.csv", target="y"), rest_of),
    "shuffled reader": as_made(lambda: after_one_batch(io.read, "table.csv", target="y", shuffle=True), rest_of),
    "loss reader": as_made(lambda: after_one_batch(io.read_losses, "losses.csv"), rest_of),
    "batch": as_made(lambda: first_batch(io.read, table(9), target="y"), lambda b: repr([b.X, b.y, b.where(3)])),
    "loss batch": as_made(
        lambda: first_batch(io.read_losses, "current,previous\n1,2\n3,4\n"), lambda b: repr([b.previous, b.where(1)])
    ),
    "column": as_made(lambda: io.read("table.csv", target="y").columns[2], repr),
    "read error": caught(io.ReadError, lambda s: io.read("table.csv", target="absent")),
    "bad row": caught(io.BadRowError, lambda s: list(io.read("bad.csv", target="y"))),
    "resume error": caught(io.ResumeError, lambda s: io.read("table.csv", target="y", resume={})),
    "stopped error": caught(io.StoppedError, lambda s: io.read("table.csv", target="y", stop=lambda: True)),
    # Studies
    "study": as_made(small_study, errors_at_scored_steps),
    "study from a file": as_made(lambda: studies.Study.read("study.toml"), errors_at_scored_steps),
    "results": as_made(lambda: small_study().run(), errors_of),
    "swept study": as_made(swept_study, errors_at_scored_steps),
    "swept results": as_made(lambda: swept_study().run(), errors_of),
    "sweep": as_made(lambda: studies.Sweep(of.EMA, alpha=[0.1, 0.01]), repr),
    "correlated stream": as_made(lambda: studies.LinearRegression(features=3, correlation=0.5), drawn),
    "tuned": as_made(lambda: studies.Tuned(of.SlidingWindow, size=[5, 50]), repr),
    "regression stream": as_made(lambda: studies.LinearRegression(features=3, drift="sudden"), drawn),
    "classification stream": as_made(lambda: studies.Classification(features=3, population=50), drawn),
    "experts stream": as_made(lambda: studies.Experts(count=3), drawn),
    "table stream": as_made(lambda: studies.Table(np.eye(4), np.arange(4.0)), drawn),
    # A reference model pickles only with a loss of the user's own.
    "reference": part_way(
        lambda: reference.Standardised(
            reference.Averaged(reference.OGD(WIDTH, loss=(own.cubic, own.cubic_slope, 0.1))), WIDTH, target=True
        ),
        score_plainly,
    ),
}
