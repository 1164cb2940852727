"""`select` beside River's selector, and beside training the candidates one by one."""

from functools import partial

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.races import Job, Race


def _rates(count, width):
    return np.geomspace(1e-4, 0.2, count) / width  # all stable, so that neither side saves work on one that diverges


def _grid(count, width, loss="squared"):
    return [of.OGD(loss=loss, learning_rate=rate, power=0) for rate in _rates(count, width)]


def _beside_greedy(width, folder):
    from river import linear_model, model_selection, optim

    X, y = linear_data(sized(8_000_000 // width, 300), width)
    rows = [(dict(enumerate(x)), target) for x, target in zip(X[:1500].tolist(), y.tolist(), strict=False)]

    def greedy():
        models = [
            linear_model.LinearRegression(optimizer=optim.SGD(rate), intercept_lr=rate) for rate in _rates(16, width)
        ]
        selector = model_selection.GreedyRegressor(models)
        for x, target in rows:
            selector.learn_one(x, target)

    return Job(lambda: of.select(_grid(16, width), X, y), len(y)), Job(greedy, len(rows))


def _beside_evaluate(width, loss, folder):
    X, y = linear_data(sized(min(500_000, 32_000_000 // width), 300), width, loss)

    def one_by_one():
        for learner in _grid(64, width, loss):
            of.evaluate(learner, X, y, estimator=of.BlendedOeuvre(), every=1000)

    return Job(lambda: of.select(_grid(64, width, loss), X, y, every=1000), len(y)), Job(one_by_one, len(y))


RACES = [
    *(
        Race("select, 16 step sizes", "River's GreedyRegressor", f"d = {width}", 50, partial(_beside_greedy, width))
        for width in (8, 32, 256)
    ),
    *(
        Race(
            "select, 64 step sizes",
            "64 evaluate calls with BlendedOeuvre",
            f"{loss}, d = {width}",
            1.5,
            partial(_beside_evaluate, width, loss),
        )
        for loss in ("squared", "logistic")
        for width in (8, 32, 256)
    ),
]
