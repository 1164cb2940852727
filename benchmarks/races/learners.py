"""A small network beside PyTorch, and users' own parts beside built-in ones."""

from typing import NamedTuple

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.races import Job, Race
from oeuvre_fast import extend

WIDTH, RATE = 16, 0.003


def ours(make, X, y):
    return Job(lambda: of.evaluate(make(), X, y, estimator=of.Oeuvre(), every=1000), len(y))


def pytorch(X, y, hidden, batch):
    """One forward and one backward pass for a step, in float32, with no previous model and no estimate."""
    import torch

    torch.set_num_threads(1)
    rows, targets = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)[:, None]
    batches = list(zip(rows.split(batch), targets.split(batch), strict=True))

    def run():
        torch.manual_seed(0)
        layers = [torch.nn.Linear(*shape) for shape in zip((WIDTH, *hidden), (*hidden, 1), strict=True)]
        parameters = [tensor for layer in layers for tensor in layer.parameters()]
        for h, target in batches:
            for layer in layers[:-1]:
                h = torch.relu(layer(h))
            loss = torch.nn.functional.mse_loss(layers[-1](h), target)
            gradients = torch.autograd.grad(loss, parameters)
            with torch.no_grad():  # quicker than torch.optim.SGD, which does the same after its bookkeeping
                torch._foreach_add_(parameters, gradients, alpha=-RATE)
            loss.item()

    return Job(run, len(y))


def network_race(hidden, batch, target):
    def prepare(folder):
        X, y = linear_data(sized(64_000, 4 * batch), WIDTH)
        few = min(len(y), 1000 * batch)
        settings = {"hidden": hidden, "batch_size": batch, "learning_rate": RATE, "power": 0}
        return ours(lambda: of.MLP(**settings), X, y), pytorch(X[:few], y[:few], hidden, batch)

    shape = "-".join(map(str, (WIDTH, *hidden, 1)))
    return Race("MLP", "PyTorch", f"{shape}, {f'batches of {batch}' if batch > 1 else 'row by row'}", target, prepare)


class Descent(NamedTuple):
    weights: np.ndarray

    def predict(self, row):
        return extend.dot(self.weights, row)

    def learn(self, row, y, weight, loss):
        extend.add_row(self.weights, row, -RATE * weight * extend.slope(loss, extend.predict(self, row), y))


class OwnLearner(extend.Learner):
    def build(self, width):
        return Descent(np.zeros(width))


def squared(score, y):
    return (score - y) ** 2


def squared_slope(score, y):
    return 2 * (score - y)


def built_in(loss="squared"):
    return of.OGD(loss=loss, learning_rate=RATE, power=0, fit_intercept=False)


def own_race(case, make):
    def prepare(folder):
        X, y = linear_data(sized(1_000_000, 100), 32)
        return ours(make, X, y), ours(built_in, X, y)

    return Race("A user's part", "the built-in OGD", case, 0.5, prepare)


RACES = [
    network_race((32,), 1, 10),
    network_race((64, 64), 1, 10),
    network_race((32,), 32, 1),
    network_race((256, 256), 128, 1),
    own_race("a learner", OwnLearner),
    own_race("a loss with its slope", lambda: built_in(extend.Loss(squared, slope=squared_slope))),
    own_race("a loss as a plain function", lambda: built_in(squared)),
]
