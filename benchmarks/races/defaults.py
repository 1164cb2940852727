"""The paths that users take: the command's default model, frames, small batches and the other learners."""

from functools import partial
from itertools import product

import numpy as np

import oeuvre_fast as of
from benchmarks.common import CONTAINERS, in_container, sized
from benchmarks.races import Job, Race
from benchmarks.races.training import EVERY, SLOW_ROWS, data, scikit_learn

LOSSES, WIDTHS, BATCH = ("squared", "logistic"), (8, 32, 256), 16

MODELS = {
    "`OGD`": lambda loss: (of.OGD(loss=loss), of.Oeuvre()),
    "the default model": lambda loss: (of.Standardised(of.OGD(loss=loss)), of.BlendedOeuvre()),
}


def whole(make, X, y):
    def run():
        learner, estimator = make()
        of.evaluate(learner, X, y, estimator=estimator, every=EVERY)

    return Job(run, len(y))


def default_model(width, loss, folder):
    """Ours scales rows that need it. scikit-learn is given rows that are already scaled."""
    X, y = data(width, loss)
    raw = X * np.geomspace(0.01, 100, width) + np.arange(width)
    return whole(partial(MODELS["the default model"], loss), raw, y), scikit_learn(X, y, loss)


def container(kind, width, loss, folder):
    """Bare `OGD` is the quickest learner, so it hides the least of the conversion."""
    X, y = data(width, loss)
    make = partial(MODELS["`OGD`"], loss)
    return whole(make, in_container(kind, X), y), whole(make, X, y)


def small_batches(model, loss, folder):
    from river import linear_model, metrics

    X, y = (values[: sized(40_000, 2 * BATCH)] for values in data(32, loss))
    batches = [(X[i : i + BATCH], y[i : i + BATCH]) for i in range(0, len(y), BATCH)]
    logistic = loss == "logistic"
    targets = (y > 0 if logistic else y)[:SLOW_ROWS].tolist()
    events = [(dict(enumerate(row)), target) for row, target in zip(X[:SLOW_ROWS].tolist(), targets, strict=True)]

    def ours():
        learner, estimator = MODELS[model](loss)
        for rows, targets in batches:
            of.evaluate(learner, rows, targets, estimator=estimator, every=EVERY)

    def river():
        learner = linear_model.LogisticRegression() if logistic else linear_model.LinearRegression()
        metric = metrics.LogLoss() if logistic else metrics.MSE()
        predict = learner.predict_proba_one if logistic else learner.predict_one
        for x, target in events:
            metric.update(target, predict(x))
            learner.learn_one(x, target)

    return Job(ours, len(y)), Job(river, len(events))


def five_classes(width):
    score = data(width, "squared")[1]
    return np.digitize(score, np.quantile(score, [0.2, 0.4, 0.6, 0.8]))


def learner(name, width, loss, folder):
    X, y = data(width, loss)
    peer = whole(partial(MODELS["`OGD`"], loss), X, y)
    if name == "Softmax, 5 classes":
        return whole(lambda: (of.OGD(loss="softmax", classes=5), of.Oeuvre()), X, five_classes(width)), peer
    make = partial(of.FTRL, loss=loss) if name == "`FTRL`" else partial(of.OMD, loss=loss, mirror="entropic")
    return whole(lambda: (make(), of.Oeuvre()), X, y), peer


def races_for(loss, width):
    case, target = f"{loss}, d = {width}", 2 if width == 8 else 2.5
    yield Race(
        "The default model", "scikit-learn's SGD, training only", case, target, partial(default_model, width, loss)
    )
    for kind in CONTAINERS:
        yield Race(
            f"`OGD` on {kind} columns", "the same rows as a C array", case, 1 / 2, partial(container, kind, width, loss)
        )
    for name, most in {"`FTRL`": 2.5, "Entropic `OMD`": 6, "Softmax, 5 classes": 4}.items() if width > 8 else ():
        yield Race(name, "`OGD`", case, 1 / most, partial(learner, name, width, loss))
    for model in MODELS if width == 32 else ():
        peer = "River's predict, metric and learn"
        yield Race(f"Batches of {BATCH} rows", peer, f"{model}, {case}", 5, partial(small_batches, model, loss))


RACES = [race for loss, width in product(LOSSES, WIDTHS) for race in races_for(loss, width)]
