"""One of each public kind of object, and how to take it along a stream. A new kind needs one line in CASES."""

import json
from pathlib import Path

import numpy as np
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast import reference

ROWS, CUT, WIDTH = 900, 437, 5


def make_stream():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(ROWS, WIDTH))
    y = X @ rng.normal(size=WIDTH) / 2 + 0.3 * rng.normal(size=ROWS)
    # The loss jumps on each side of the cut, so that a monitor has an alert to keep and another to come.
    step = np.arange(ROWS)
    current = rng.uniform(0.1, 0.3, ROWS) + 0.4 * (((step > 200) & (step < 260)) | (step > 750))
    return {"X": X, "y": y, "current": current, "previous": current + 0.02 * rng.normal(size=ROWS) / (step + 1) ** 0.5}


def part(stream, start, stop):
    return {name: column[start:stop] for name, column in stream.items()}


def estimate(estimator, s):
    trace = estimator.update_many(s["current"], s["previous"], every=25)
    return np.concatenate([trace.to_frame().to_numpy().ravel(), [estimator.steps]])


def alert_numbers(monitor):
    return [number for alert in monitor.alerts for number in (alert.step, alert.estimate, *alert.interval)]


def watch(monitor, s):
    return np.concatenate([estimate(monitor, s), alert_numbers(monitor)])


def watch_keys(monitor, s):
    monitor.update_many([7 if y > 0 else "=a" for y in s["y"]], s["current"], s["previous"])
    return np.concatenate([monitor.steps, monitor.estimate, *monitor.interval(), alert_numbers(monitor)])


def trained_on(rows=lambda X: X, targets=lambda y: y):
    def train(learner, s):
        trace = of.evaluate(learner, rows(s["X"]), targets(s["y"]), estimator=of.Prequential(), every=25)
        return np.concatenate([trace.current, trace.previous, trace.estimate])

    return train


def choose(selection, s):
    selection.update_many(s["X"], s["y"])
    figures = [number for row in selection.table() for number in row[3:]]
    return np.concatenate([selection.leader, selection.trace.estimate, figures])


def judge(comparison, s):
    comparison.update_many(s["current"], 0.25 + 0.1 * s["y"])
    return np.array([comparison.gap, *comparison.interval(), comparison.winner == 0, comparison.winner == 1])


def serve(model, s):
    """Half as a table, and half as events whose labels come late."""
    rows = [{"x": x[0], "gappy": x[1] if x[2] < 1 else None, "kind": f"k{round(x[3])}"} for x in s["X"].tolist()]
    labels, half, first = ["yes" if y > 0 else "no" for y in s["y"]], len(rows) // 2, model.steps + model.waiting
    if model.waiting:
        model.label(first - 1, "yes")
    numbers = [*model.learn_many(rows[:half], labels[:half], every=25).estimate] if half else []
    for k in range(half, len(rows)):
        numbers.append(model.predict_proba_one(rows[k], id=first + k)["yes"])
        if k > half:
            model.label(first + k - 1, labels[k - 1])
    return np.array(
        [*numbers, model.estimate, *model.interval(), model.served.estimate, *model.scorecard["auc"].interval()]
    )


def anchored_pair():
    return {"blend": of.BlendedOeuvre(anchored=True), "oeuvre": of.Oeuvre(anchored=True)}


def guaranteed_model():
    estimator = of.Oeuvre.guaranteed(of.OGD(radius=2), row_norm=6, target_bound=8)
    return of.OnlineModel(of.OGD(radius=2), task="regression", standardise=False, estimator=estimator)


def learn_table(model, s):
    return model.learn_many(s["X"], s["y"], every=25).to_frame().to_numpy().ravel()


def watched_scorecard():
    card = of.Scorecard(["auc", "f1", "log_loss", "calibration", "r2"])
    card.watch("log_loss", limit=0.1)
    return card


def score(card, s):
    current, previous = (1 / (1 + np.exp(-s["y"] - s["X"][:, 0] - s[side])) for side in ("current", "previous"))
    keys = [7 if x > 0 else "=a" for x in s["X"][:, 1]]
    card.update_many(s["y"] > 0, current, previous, keys, sample_weight=s["current"])
    return np.array([*(number for row in card.table() for number in row[2:6]), *alert_numbers(card.monitors[0])])


regress = trained_on()

# name: (a function that makes the object, one that advances it and returns numbers that depend on all its state)
CASES = {
    "oeuvre": (of.Oeuvre, estimate),
    "oeuvre with a rate": (lambda: of.Oeuvre(stability=of.OGD().stability), estimate),
    "oeuvre guaranteed": (lambda: of.Oeuvre(stability="1/sqrt(t)", stability_constant=1, loss_range=(0, 1)), estimate),
    "blended": (of.BlendedOeuvre, estimate),
    "prequential": (of.Prequential, estimate),
    "window": (lambda: of.SlidingWindow(50), estimate),
    "ema": (lambda: of.EMA(0.02), estimate),
    "fading": (lambda: of.FadingFactor(0.99), estimate),
    "polynomial": (lambda: of.PolynomialMean(3), estimate),
    "adwin": (of.ADWIN, estimate),
    "monitor": (lambda: of.Monitor(limit=0.3), watch),
    "monitor of a rise": (of.Monitor, watch),
    "keyed monitor": (lambda: of.KeyedMonitor(limit=0.3), watch_keys),
    "stopping": (lambda: of.EarlyStopping(target=0.3, tolerance=0.01, min_steps=500), estimate),
    "ogd": (lambda: of.OGD(l2=0.01, radius=2), regress),
    "ogd sparse": (
        lambda: of.OGD(loss="logistic"),
        trained_on(lambda X: sparse.csr_array(X * (X > 0.3)), lambda y: np.where(y > 0, "yes", "no")),
    ),
    "softmax": (
        lambda: of.OGD(loss="softmax", classes=3, metric="error_rate"),
        trained_on(targets=lambda y: np.digitize(y, [-0.5, 0.5])),
    ),
    "omd": (lambda: of.OMD(mirror="entropic"), regress),
    "ftrl": (lambda: of.FTRL(l1=0.1), regress),
    "rda": (lambda: of.RDA(l1=0.01), regress),
    "ftl": (lambda: of.FTL(), regress),
    "averaged": (lambda: of.Averaged(of.OGD()), regress),
    "mlp": (lambda: of.MLP(hidden=(4,), batch_size=8), regress),
    "hedge": (lambda: of.Hedge(loss="squared"), regress),
    "standardised": (lambda: of.Standardised(of.OGD()), regress),
    "online model": (lambda: of.OnlineModel(classes=["no", "yes"], metrics=["auc"]), serve),
    "anchored model": (
        lambda: of.OnlineModel(classes=["no", "yes"], metrics=["auc"], estimator=anchored_pair()),
        serve,
    ),
    "guaranteed model": (guaranteed_model, learn_table),
    "scorecard": (watched_scorecard, score),
    "comparison": (of.Comparison, judge),
    "selection": (
        lambda: of.Selection(
            {"slow": of.OGD(learning_rate=1e-4), "usual": of.OGD(), 3: of.RDA()}, drop=True, min_steps=200
        ),
        choose,
    ),
}


def as_corrected(name, expected):
    """Kept numbers as later steps now give them: bounds keep to the range of the loss."""
    if name == "river error rate":
        return np.clip(expected, 0, 1)
    if name == "oeuvre guaranteed":
        expected = np.array(expected)
        records = expected[:-1].reshape(-1, 6)
        records[:, 4:] = records[:, 4:].clip(0, 1)
    return expected


# Up to this format the rows were taken as independent, and the blend had other filters. So later steps of the objects
# that hold one give other numbers, and verdicts come at other steps.
LAST_WITH_ANOTHER_BLEND = 5
WITH_A_BLEND = ("blended", "stopping", "selection", "scorecard", "comparison", "online model", "anchored model")
WITH_A_BLEND += ("monitor", "monitor of a rise", "keyed monitor")
# These give one estimate and then its bounds, which may now allow for runs.
WITH_AN_INTERVAL = ("comparison", "tracked", "river regressor", "anchored river", "anchored tracker")
WITH_AN_INTERVAL += ("scored tracked model", "swept study")


# Up to this format a scale moved at every row, so later steps of the objects that hold one give other numbers.
LAST_WITH_A_MOVING_SCALE = 4
WITH_A_SCALE = (
    "standardised",
    "online model",
    "anchored model",
    "wrapped loss",
    "online regressor",
    "online classifier",
    "scored regressor",
    "reference",
)


def predicted(one, rest):
    """What an object with a scale predicts before it takes another step, for rows that reach far beyond its own."""
    X = rest["X"][:6] * [[1], [1], [1], [5], [30], [1000]]
    if isinstance(one, of.OnlineModel):
        return one.predict_proba([{"x": x[0], "gappy": x[1], "kind": f"k{round(x[3])}"} for x in X])[:, 1].tolist()
    if isinstance(one, reference.Standardised):
        return [one.predict(x) for x in X]
    return getattr(one, "decision_function", one.predict)(X).tolist()


def assert_predicts_as_it_did(kept_in, name, one, rest):
    if name in WITH_A_SCALE:
        expected = json.loads((Path(__file__).parent / "predicted.json").read_text())  # by ca9e348
        np.testing.assert_allclose(predicted(one, rest), expected[kept_in][name], 1e-11, err_msg=name)


def shown(one):
    """What an object with a blend shows before it takes another step."""
    if isinstance(one, of.Selection):
        return [number for row in one.table() for number in row[3:]]
    if isinstance(one, of.Scorecard):
        return [number for row in one.table() for number in row[2:6]]
    if isinstance(one, of.Comparison):
        return [one.steps, one.gap, *one.interval(), -1 if one.winner is None else one.winner]
    return np.ravel([one.estimate, *one.interval()]).tolist()


def assert_goes_on(name, version, found, expected):
    expected = as_corrected(name, expected)
    is_another = name in WITH_A_BLEND and version <= LAST_WITH_ANOTHER_BLEND
    if is_another:  # any alerts come last
        found, expected = found[: len(expected)], expected[: len(found)]
    with np.errstate(invalid="ignore"):  # an early bound may be infinite
        differences = abs(np.subtract(found, expected)) / np.maximum(np.abs(expected), 0.05)
    if name in WITH_AN_INTERVAL and version <= LAST_WITH_ANOTHER_BLEND:
        assert differences[0] < 0.25 and np.isfinite(found).all(), name
    elif is_another:
        assert np.median(differences) < 0.03 and np.quantile(differences, 0.9) < 0.3, name  # bounds differ most
    elif name in WITH_A_SCALE and version <= LAST_WITH_A_MOVING_SCALE:
        assert np.median(differences) < 0.01 and np.quantile(differences, 0.9) < 0.08, name
    else:
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12, err_msg=name)


def table(rows):
    """CSV text with a category and gaps, made by arithmetic alone so that it is the same under any NumPy."""
    lines = (
        f"{i * 37 % 101 / 10},{'' if i % 13 == 0 else i * 11 % 17},{'abc'[i % 3]},{i * 37 % 101 / 20 + i % 3 + i % 5}"
        for i in range(rows)
    )
    return "\n".join(["x,gappy,kind,y", *lines, ""])


RUN_FLAGS = ["--target", "y", "--limit", "50", "--estimator", "window:size=20", "--json"]
