"""Training with an estimate, beside libraries and loops that only train."""

import functools
import subprocess
import sys
import warnings
from itertools import product

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.races import Job, Race
from benchmarks.start import FIRST_RESULT
from oeuvre_fast import reference

VALUES = sized(48_000_000, 20_000)  # 384 MB as float64, far more than any cache
SLOW_ROWS = sized(4000, 20)  # for peers written in Python, whose speed does not depend on the cache
EVERY = 1000


@functools.lru_cache(maxsize=1)
def data(width, loss):
    return linear_data(VALUES // width, width, loss)


def ours(X, y, loss, every=EVERY):
    rate = 0.1 / X.shape[1]
    return Job(
        lambda: of.evaluate(of.OGD(loss=loss, learning_rate=rate), X, y, estimator=of.Oeuvre(), every=every), len(y)
    )


def scikit_learn(X, y, loss):
    from sklearn import config_context
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    rate = 0.1 / X.shape[1]
    one_pass = {"penalty": None, "shuffle": False, "learning_rate": "invscaling", "power_t": 0.5}

    # partial_fit, told the classes and to skip its check for NaN, is its quickest way through the data once.
    def run():
        with config_context(assume_finite=True), warnings.catch_warnings(action="ignore"):
            if loss == "logistic":
                SGDClassifier("log_loss", eta0=rate, **one_pass).partial_fit(X, y, classes=[-1.0, 1.0])
            else:
                SGDRegressor(eta0=2 * rate, **one_pass).partial_fit(X, y)

    return Job(run, len(y))


@functools.cache
def numba_loops():
    from numba import njit

    @njit(fastmath=True, error_model="numpy")
    def descend(X, y, rate, logistic):
        w, bias = np.zeros(X.shape[1]), 0.0
        for t in range(len(y)):
            score = bias
            for j in range(len(w)):
                score += w[j] * X[t, j]
            slope = -y[t] / (1 + np.exp(y[t] * score)) if logistic else 2 * (score - y[t])
            move = rate / np.sqrt(t + 1.0) * slope
            for j in range(len(w)):
                w[j] -= move * X[t, j]
            bias -= move
        return w

    @njit(fastmath=True)
    def add_up(values):
        result = 0.0
        for i in range(len(values)):
            result += values[i]
        return result

    return descend, add_up


def plain_loop(X, y, loss):
    return Job(lambda: numba_loops()[0](X, y, 0.1 / X.shape[1], loss == "logistic"), len(y))


def reading(X, y, loss):
    return Job(lambda: numba_loops()[1](X.ravel()), len(y))


def river(X, y, loss):
    from river import evaluate, linear_model, metrics, optim

    logistic = loss == "logistic"
    targets = (y > 0 if logistic else y)[:SLOW_ROWS].tolist()
    stream = [(dict(enumerate(row)), target) for row, target in zip(X[:SLOW_ROWS].tolist(), targets, strict=True)]

    def run():
        kind = linear_model.LogisticRegression if logistic else linear_model.LinearRegression
        model = kind(optim.SGD(optim.schedulers.InverseScaling(0.1 / X.shape[1])))
        evaluate.progressive_val_score(stream, model, metrics.LogLoss() if logistic else metrics.MSE())

    return Job(run, len(stream))


def plain_numpy(X, y, loss):
    def run():
        model = reference.OGD(X.shape[1], loss=loss, learning_rate=0.1 / X.shape[1])
        reference.oeuvre(*reference.loss_pairs(model, X[:SLOW_ROWS], y[:SLOW_ROWS]))

    return Job(run, SLOW_ROWS)


def beside(peer, width, loss, every=EVERY):
    return lambda folder: (ours(*data(width, loss), loss, every), peer(*data(width, loss), loss))


def single_precision(loss):
    X, y = data(256, loss)
    return ours(X.astype(np.float32), y, loss), ours(X, y, loss)


def default_step(loss):
    X, y = data(256, loss)
    return Job(lambda: of.evaluate(of.OGD(loss=loss), X, y, estimator=of.Oeuvre(), every=EVERY), len(y)), reading(
        X, y, loss
    )


def hedge(experts):
    losses = np.random.default_rng(0).random((VALUES // 2 // experts + SLOW_ROWS, experts))
    return (
        Job(lambda: of.evaluate(of.Hedge(), losses, estimator=of.Oeuvre(), every=EVERY), len(losses)),
        Job(lambda: reference.oeuvre(*reference.loss_pairs(reference.Hedge(experts), losses[:SLOW_ROWS])), SLOW_ROWS),
    )


def warm_start(folder):
    return tuple(
        Job(functools.partial(subprocess.run, [sys.executable, "-c", code], check=True))
        for code in (FIRST_RESULT, "import numba")
    )


def races_for(width, loss):
    case, name, fast = f"{loss}, d = {width}", "`evaluate(OGD)`", 2.5 if width == 8 else 4
    yield Race(name, "scikit-learn's SGD, training only", case, fast, beside(scikit_learn, width, loss))
    yield Race(f"{name}, `every=1`", "scikit-learn's SGD, training only", case, 2, beside(scikit_learn, width, loss, 1))
    yield Race(name, "a plain Numba loop, training only", case, 1, beside(plain_loop, width, loss))
    yield Race(name, "River's `progressive_val_score`", case, 300, beside(river, width, loss))
    yield Race(name, "the reference", case, 30 if width == 256 else 100, beside(plain_numpy, width, loss))
    if width == 256:
        yield Race(name, "only reading X", case, 1 / 1.7, beside(reading, width, loss))
        yield Race(f"{name}, default step", "only reading X", case, 1 / 1.7, lambda folder: default_step(loss))
        yield Race("float32 rows", "float64 rows", case, 1.6, lambda folder: single_precision(loss))


RACES = [
    *(race for loss, width in product(("squared", "logistic"), (8, 32, 256)) for race in races_for(width, loss)),
    *(Race("`Hedge`", "the reference", f"{k:,} experts", 30, lambda folder, k=k: hedge(k)) for k in (10, 100, 1000)),
    Race("A warm start to a first result", '`python -c "import numba"`', "", 1 / 4, warm_start, "launch"),
]
