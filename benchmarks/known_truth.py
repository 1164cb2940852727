"""Learners on streams whose true expected loss is known, in plain NumPy, with many runs side by side.

Nothing here uses the library, so a fault in a learner cannot hide one in an estimator. A table is sampled with
replacement, which makes the mean over its rows the exact expected loss.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, ndtr, ndtri, softmax


class Runs(NamedTuple):
    """Arrays of runs by steps. The truth is NaN at steps where it was not worked out."""

    current: np.ndarray
    previous: np.ndarray
    truth: np.ndarray


def _follow(
    model: np.ndarray,
    steps: int,
    draw: Callable[[int], Any],
    loss: Callable[..., np.ndarray],
    learn: Callable[..., np.ndarray],
    risk: Callable[..., np.ndarray],
    *,
    risk_every: int = 1,
    averaged: bool = False,
) -> Runs:
    """Score and then train `model`, which has a row for each run. If `averaged`, its running mean is scored."""
    out = np.full((3, len(model), steps), np.nan)
    served = before = model
    for t in range(1, steps + 1):
        sample = draw(t)
        out[:2, :, t - 1] = loss(served, *sample), loss(before, *sample)
        if t % risk_every == 0:
            out[2, :, t - 1] = risk(served, t)
        model = learn(model, t, *sample)
        before, served = served, served + (model - served) / t if averaged else model
    return Runs(*out)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def regression(
    runs: int,
    steps: int,
    *,
    seed: int = 0,
    width: int = 15,
    rate: float = 0.025,
    power: float = 0.5,
    noise: float = 0.6,
    tails: float | None = None,
    drift: str | None = None,
    averaged: bool = False,
) -> Runs:
    """Gradient descent on squared loss. `tails` is the noise's Student-t degrees of freedom.

    `drift` is "concept" (the target moves once), "step" (the noise rises once) or "wave" (it rises and falls).
    """
    rng = np.random.default_rng(seed)
    first, move = rng.normal(size=(2, runs, width)) / np.sqrt(width)
    late = np.arange(steps + 1) > 0.6 * steps
    shapes = {"step": 1 + 0.4 * late, "wave": 1 + 0.4 * np.sin(np.linspace(0, 5 * np.pi, steps + 1))}
    spread = noise * shapes.get(drift or "", np.ones(steps + 1))

    def target(t: int) -> np.ndarray:
        return first + 0.6 * move if drift == "concept" and late[t] else first

    def draw(t: int) -> tuple[np.ndarray, np.ndarray]:
        x = rng.standard_normal((runs, width))
        shock = rng.standard_t(tails, runs) * np.sqrt(1 - 2 / tails) if tails else rng.standard_normal(runs)
        return x, _dot(x, target(t)) + spread[t] * shock

    return _follow(
        np.zeros((runs, width)),
        steps,
        draw,
        lambda w, x, y: (_dot(w, x) - y) ** 2,
        lambda w, t, x, y: w - (2 * rate / t**power * (_dot(w, x) - y))[:, None] * x,
        lambda w, t: _dot(w - target(t), w - target(t)) + spread[t] ** 2,
        averaged=averaged,
    )


def _margin_loss(margin: np.ndarray, errors: bool) -> np.ndarray:
    return 1.0 * (margin <= 0) if errors else np.logaddexp(0, -margin)


def _logistic(start: np.ndarray, steps: int, draw: Any, risk: Any, rate: float, errors: bool, **options: Any) -> Runs:
    """Logistic regression, on samples that have been multiplied by their label of ±1."""
    return _follow(
        start,
        steps,
        draw,
        lambda w, x: _margin_loss(_dot(w, x), errors),
        lambda w, t, x: w + (rate / np.sqrt(t) * expit(-_dot(w, x)))[:, None] * x,
        risk,
        risk_every=20,
        **options,
    )


def odd_digits(runs: int, steps: int, *, seed: int = 0, errors: bool = False, averaged: bool = False) -> Runs:
    """Logistic regression that tells odd from even in scikit-learn's digits, by log loss or error rate."""
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(seed)
    X, digit = load_digits(return_X_y=True)
    rows = np.c_[(X - X.mean(0)) / 8, np.ones(len(X))] * np.where(digit % 2, 1, -1)[:, None]
    return _logistic(
        np.zeros((runs, rows.shape[1])),
        steps,
        lambda t: (rows[rng.integers(len(rows), size=runs)],),
        lambda w, t: _margin_loss(w @ rows.T, errors).mean(1),
        0.2,
        errors,
        averaged=averaged,
    )


def rare_errors(
    runs: int, steps: int, *, seed: int = 0, share: float = 0.01, rate: float = 0.3, errors: bool = True
) -> Runs:
    """Logistic regression on two Gaussian classes whose best error rate is `share`. At `rate` 0 it is the best."""
    rng = np.random.default_rng(seed)
    centre = np.full(5, -ndtri(share) / np.sqrt(5))
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)

    def risk(w: np.ndarray, t: int) -> np.ndarray:
        mean, spread = w @ centre, np.sqrt(_dot(w, w))
        if errors:
            return ndtr(-mean / spread)
        return _margin_loss(mean[:, None] + spread[:, None] * nodes, False) @ weights / weights.sum()

    start = np.tile(0 * centre if rate else 2 * centre, (runs, 1))
    return _logistic(start, steps, lambda t: (centre + rng.standard_normal((runs, 5)),), risk, rate, errors)


def experts(runs: int, steps: int, *, seed: int = 0, count: int = 30) -> Runs:
    """Hedge over experts that each lose 0 or 1. The model is the logarithm of its weights."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(0.2, 0.7, (runs, count))
    return _follow(
        np.zeros((runs, count)),
        steps,
        lambda t: (1.0 * (rng.random((runs, count)) < means),),
        lambda scores, losses: _dot(softmax(scores, axis=1), losses),
        lambda scores, t, losses: (scores * np.sqrt(t - 1) - 2 * losses) / np.sqrt(t),
        lambda scores, t: _dot(softmax(scores, axis=1), means),
    )


def digits_network(runs: int, steps: int, *, seed: int = 0, hidden: int = 24, batch: int = 4) -> Runs:
    """A network with one tanh layer on scikit-learn's digits, by mini-batch gradient descent with a constant step."""
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(seed)
    X, digit = load_digits(return_X_y=True)
    X, Y = X / 16, np.eye(10)[digit]

    # A model holds both layers in one matrix: the first above the transpose of the second.
    def forward(model: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = np.tanh(x @ model[:, :64])
        return units, log_softmax(units @ model[:, 64:].swapaxes(1, 2), axis=2)

    def loss(model: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -(y * forward(model, x)[1]).sum(2).mean(1)

    def learn(model: np.ndarray, t: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        units, logs = forward(model, x)
        error = np.exp(logs) - y
        inner = (error @ model[:, 64:]) * (1 - units**2)
        return model - 0.04 / batch * np.concatenate([x.swapaxes(1, 2) @ inner, error.swapaxes(1, 2) @ units], 1)

    def draw(t: int) -> tuple[np.ndarray, np.ndarray]:
        picked = rng.integers(len(X), size=(runs, batch))
        return X[picked], Y[picked]

    start = rng.normal(size=(runs, 74, hidden)) / 8
    return _follow(start, steps, draw, loss, learn, lambda model, t: loss(model, X, Y), risk_every=40)


# Each case is a function of the runs and steps, and the steps that it is scored on.
STEADY: dict[str, tuple[Callable[..., Runs], int]] = {
    "regression": (regression, 12_000),
    "150 features": (partial(regression, width=150, rate=0.007, noise=0.4), 12_000),
    "low noise": (partial(regression, width=30, rate=0.02, noise=0.1), 8_000),
    "heavy tails": (partial(regression, tails=5), 12_000),
    "constant step": (partial(regression, width=25, rate=0.0015, power=0), 12_000),
    "averaged weights": (partial(regression, rate=0.04, averaged=True), 8_000),
    "frozen model": (partial(regression, rate=0), 8_000),
    "experts": (experts, 8_000),
    "digits, log loss": (odd_digits, 8_000),
    "digits, error rate": (partial(odd_digits, errors=True), 8_000),
    "digits, averaged": (partial(odd_digits, averaged=True), 8_000),
    "digits, network": (digits_network, 3_000),
    "1% errors": (rare_errors, 12_000),
    "long run": (partial(regression, width=8), 150_000),
}
DRIFTING: dict[str, tuple[Callable[..., Runs], int]] = {
    "new concept": (partial(regression, rate=0.0025, power=0, drift="concept"), 12_000),
    "noise step": (partial(regression, drift="step"), 12_000),
    "noise wave": (partial(regression, drift="wave"), 12_000),
}
