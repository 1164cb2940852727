"""A user's own parts and models. Kept pickles name them, so this file must not move, nor any name in it change."""

from typing import NamedTuple

import numpy as np
from river import base
from sklearn.base import BaseEstimator, RegressorMixin

from oeuvre_fast import extend, studies


def cubic(score, y):
    return abs(score - y) ** 3 / 10


def cubic_slope(score, y):
    return 0.3 * (score - y) * abs(score - y)


class DescentKernel(NamedTuple):
    rate: float
    weights: np.ndarray

    def predict(self, row):
        return extend.dot(self.weights, row)

    def learn(self, row, y, weight, loss):
        extend.add_row(self.weights, row, -self.rate * weight * extend.slope(loss, extend.predict(self, row), y))


class Descent(extend.Learner):
    def __init__(self, rate=0.01):
        super().__init__()
        self.rate = rate

    def build(self, width):
        return DescentKernel(self.rate, np.zeros(width))


class Fixed(extend.Estimator):
    def __init__(self):
        super().__init__(state={"estimate": 0})

    @staticmethod
    def step(state, memory, current, previous):
        state.estimate = current + 0.99 * (state.estimate - previous)
        return state.estimate


class Line(studies.Stream):
    def __init__(self, slope=2.0):
        super().__init__(probes=[[0.0], [1.0]], state={"slope": slope})
        self.slope = slope

    @staticmethod
    def draw(state, memory, step, x):
        x[0] = np.sin(step)
        return state.slope * x[0]

    @staticmethod
    def true_loss(state, memory, step, scores):
        return scores[0] ** 2 + (scores[1] - scores[0] - state.slope) ** 2 / 2


# The adapters' models are our own, so that another library's next release cannot break the kept files.


class Level:
    level = 0.0

    def learn(self, y):
        self.level += 0.01 * (y - self.level)

    def score(self, y):
        return (y - self.level) ** 2


class RiverLevel(Level, base.Regressor):
    def learn_one(self, x, y):
        self.learn(y)

    def predict_one(self, x):
        return self.level


class RiverShare(Level, base.Classifier):
    level = 0.5

    def learn_one(self, x, y):
        self.learn(y)

    def predict_proba_one(self, x):
        return {False: 1 - self.level, True: self.level}


class ScikitLevel(Level, RegressorMixin, BaseEstimator):
    def partial_fit(self, X, y):
        self.learn(np.mean(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.level)
