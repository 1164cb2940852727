import copy

import numpy as np
import pytest

import oeuvre_fast as of


class Log(of.Prequential):
    """An estimator that also keeps what it is given."""

    def __init__(self):
        super().__init__()
        self.pairs, self.weights = [], []

    def update(self, current, previous=None, weight=None):
        super().update(current, previous, weight=weight)
        self.pairs.append((current, previous))
        self.weights.append(weight)


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def by_deepcopy():
    """The loss pairs from the definition: keep a copy of the last model."""

    def pairs(model, samples, learn, score):
        found, last = [], copy.deepcopy(model)
        for sample in samples:
            now = copy.deepcopy(model)
            found.append((score(now, *sample), score(last, *sample)))
            learn(model, *sample)
            last = now
        return np.array(found)

    return pairs
