"""The options of `evaluate`, users' own parts in its loop, and what is read from its results."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, needs, sized, sparse_data
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.races.learners import OwnLearner, built_in, squared
from oeuvre_fast import extend

ROWS = sized(500_000, 300)

OPTIONS = {
    "every": lambda: 1,
    "sample_weight": lambda: np.linspace(0.5, 1.5, ROWS),
    "metric": lambda: "error_rate",
    "estimator": lambda: {"plain": of.Oeuvre(), "blend": of.BlendedOeuvre(), "window": of.SlidingWindow()},
    "predictions": lambda: True,
    "scorecard": lambda: of.Scorecard(["auc", "f1"]),
}


class Options:
    params = (tuple(OPTIONS),)
    param_names = ("option",)

    def setup(self, option):
        needs("evaluate", option)
        self.X, self.y = linear_data(ROWS, 8, "logistic")
        self.time_evaluate(option)

    def time_evaluate(self, option):
        of.evaluate(of.OGD(loss="logistic"), self.X, self.y, **{"every": 1000, option: OPTIONS[option]()})


class Anchors:
    params = (("Oeuvre", "BlendedOeuvre"), ("dense", "sparse"))
    param_names = ("estimator", "rows")

    def setup(self, estimator, rows):
        needs(estimator, "anchored")
        self.data = linear_data(ROWS, 32, "logistic") if rows == "dense" else sparse_data(ROWS // 5, sized(2**18, 64))
        self.time_evaluate(estimator, rows)

    def time_evaluate(self, estimator, rows):
        of.evaluate(of.OGD(loss="logistic"), *self.data, estimator=getattr(of, estimator)(anchored=True), every=1000)

    track_peak_memory = peak_memory(time_evaluate)


class Guaranteed:
    def setup(self):
        needs("Oeuvre.guaranteed")
        self.data = linear_data(ROWS, 8, "logistic")
        self.time_evaluate()

    def time_evaluate(self):
        learner = of.OGD(loss="logistic", radius=3)
        of.evaluate(learner, *self.data, estimator=of.Oeuvre.guaranteed(learner, row_norm=10), every=1000)


class Results:
    def setup(self):
        self.learner, (self.X, self.y) = of.OGD(), linear_data(ROWS, 8)
        of.evaluate(self.learner, self.X[:100], self.y[:100]).to_frame()
        self.time_predict()

    def time_predict(self):
        self.learner.predict(self.X)

    def time_full_trace(self):
        trace = of.evaluate(of.OGD(), self.X, self.y, estimator=of.Oeuvre())
        trace.interval(anytime=True)
        trace.to_frame()

    track_peak_memory = peak_memory(time_full_trace)
    track_kept_memory = kept_memory(time_full_trace)


class FixedWeight(extend.Estimator):
    def __init__(self):
        super().__init__(state={"estimate": 0})

    @staticmethod
    def step(state, memory, current, previous):
        state.estimate = current + 0.99 * (state.estimate - previous)
        return state.estimate


OWN_PARTS = {
    "learner": (OwnLearner, of.Oeuvre),
    "loss": (lambda: built_in(squared), of.Oeuvre),
    "estimator": (built_in, FixedWeight),
}


class OwnParts:
    params = (tuple(OWN_PARTS),)
    param_names = ("part",)

    def setup(self, part):
        self.X, self.y = linear_data(ROWS, 8)
        self.time_evaluate(part)

    def time_evaluate(self, part):
        learner, estimator = OWN_PARTS[part]
        of.evaluate(learner(), self.X, self.y, estimator=estimator(), every=1000)
