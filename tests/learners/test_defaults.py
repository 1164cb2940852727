"""What the defaults and stability rates of softmax, networks, least squares and averaging promise."""

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks.reports.learners import regression

LEARNERS = {
    "ftl": of.FTL,
    "mlp": of.MLP,
    "mlp batches": lambda: of.MLP(batch_size=16),
    "averaged": lambda: of.Averaged(of.OGD(power=0)),
}


def three_classes(y):
    return np.digitize(y, [-0.43, 0.43])


def last_quarter(trace):
    return trace.current[-len(trace) // 4 :].mean()


@pytest.mark.parametrize("width", [1, 30, 300])
@pytest.mark.parametrize("name", LEARNERS)
def test_defaults_train_well_at_any_dimension(name, width):
    assert last_quarter(of.evaluate(LEARNERS[name](), *regression(12_000, width, 0))) < (0.25 if width < 100 else 0.33)


@pytest.mark.parametrize("width", [1, 30, 300])
@pytest.mark.parametrize("make", [of.OGD, of.MLP])
def test_softmax_defaults_come_near_the_best_model(make, width):
    X, y = regression(12_000, width, 0)  # guessing gives 1.10, and the best model 0.56
    assert last_quarter(of.evaluate(make(loss="softmax"), X, three_classes(y))) < (0.63 if width < 100 else 0.72)


@pytest.mark.parametrize("batch", [1, 16, 128])
def test_a_network_survives_features_that_are_all_alike(batch):
    X, y = regression(12_000, 1, 0)
    assert last_quarter(of.evaluate(of.MLP(batch_size=batch), np.tile(X, 100), y)) < 0.35


def test_a_network_learns_what_no_line_can():
    X = np.random.default_rng(0).normal(size=(20_000, 10))
    assert last_quarter(of.evaluate(of.MLP(), X, X[:, 0] * X[:, 1])) < 0.1


@pytest.mark.parametrize(
    "make",
    [
        of.FTL,
        lambda: of.OGD(loss="softmax"),
        lambda: of.Averaged(of.OGD(power=0)),
        lambda: of.MLP(hidden=8),
        lambda: of.MLP(hidden=8, batch_size=2, learning_rate=0.1),
        lambda: of.MLP(hidden=8, power=0),
    ],
)
def test_the_change_in_loss_falls_at_the_stated_rate(make):
    changes = []
    for seed in range(8):
        (X, y), learner = regression(64_000, 3, seed), make()
        trace = of.evaluate(learner, X, three_classes(y) if learner.loss == "softmax" else y)
        changes.append(abs(trace.current - trace.previous) / learner.stability(trace.step))
    mean, steps = np.mean(changes, axis=0), len(trace)
    assert 0.6 < mean[steps // 2 :].mean() / mean[steps // 32 : steps // 16].mean() < 1.4  # a square root is 4
