"""Learners on streams whose true expected loss is known, in plain NumPy, with many runs side by side.

Nothing here uses the library, so a fault in a learner cannot hide one in an estimator. A table is sampled with
replacement, which makes the mean over its rows the exact expected loss.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv, log_softmax, ndtr, ndtri, softmax


class Runs(NamedTuple):
    """Arrays of runs by steps. The truth is NaN at steps where it was not worked out."""

    current: np.ndarray
    previous: np.ndarray
    truth: np.ndarray
    newer: Any = None  # the losses of the two anchors
    older: Any = None


def snapshots_before(steps: int) -> np.ndarray:
    """How many snapshots have been taken before each step."""
    counts, due = np.zeros(steps), 0
    while (due := due + max(8, due // 4)) < steps:
        counts[due:] += 1
    return counts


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
    out, snapshots = np.full((5, len(model), steps), np.nan), np.diff(snapshots_before(steps), prepend=0)
    served = before = newer = older = model
    for t in range(1, steps + 1):
        if snapshots[t - 1]:
            newer, older = before, newer
        sample = draw(t)
        out[[0, 1, 3, 4], :, t - 1] = [loss(one, *sample) for one in (served, before, newer, older)]
        if t % risk_every == 0 or (t < 8 * risk_every and t % (1 + t // 16) == 0):  # errors fall fast at first
            out[2, :, t - 1] = risk(served, t)
        model = learn(model, t, *sample)
        before, served = served, served + (model - served) / t if averaged else model
    return Runs(*out)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def in_sessions(rng: np.random.Generator, shape: tuple[int, ...], size: float, share: float) -> Iterator[np.ndarray]:
    """Standard normal arrays, with runs first. Sessions have this mean size, and share this much of the variance."""
    shared = rng.standard_normal(shape)
    while True:
        is_new = rng.random(shape[0]) < 1 / size
        shared[is_new] = rng.standard_normal((is_new.sum(), *shape[1:]))
        yield np.sqrt(share) * shared + np.sqrt(1 - share) * rng.standard_normal(shape)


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
    size: float = 1.0,
    at: float = 0.6,
    spectrum: float = 0.0,
    averaged: bool = False,
    sessions: tuple[float, float] | None = None,
) -> Runs:
    """Gradient descent on squared loss. `tails` is the noise's Student-t degrees of freedom.

    `drift` is "concept" (the target moves once), "gradual" (it keeps moving), "step" (the noise rises once), "ramp"
    (it keeps rising) or "wave". `size` scales it, and it comes after the share `at` of the run, or has waves that long.
    The k-th feature's variance is k to minus the power `spectrum`. `sessions` is as for `in_sessions`.
    """
    rng = np.random.default_rng(seed)
    first, move = rng.normal(size=(2, runs, width)) / np.sqrt(width)
    time, scales = np.arange(steps + 1) / steps, np.arange(1, width + 1) ** (-spectrum / 2)
    shapes = {"step": 0.4 * (time > at), "ramp": 0.4 * time, "wave": 0.4 * np.sin(3 * np.pi * time / at)}
    spread = noise * (1 + size * shapes.get(drift or "", 0 * time))
    moved = size * {"concept": 0.6 * (time > at), "gradual": time}.get(drift or "", 0 * time)
    rows = sessions and in_sessions(rng, (runs, width + 1), *sessions)

    def draw(t: int) -> tuple[np.ndarray, np.ndarray]:
        if rows:
            row = next(rows)
            x, shock = row[:, 1:] * scales, row[:, 0]
        else:
            x = rng.standard_normal((runs, width)) * scales
            shock = rng.standard_t(tails, runs) * np.sqrt(1 - 2 / tails) if tails else rng.standard_normal(runs)
        return x, _dot(x, first + moved[t] * move) + spread[t] * shock

    return _follow(
        np.zeros((runs, width)),
        steps,
        draw,
        lambda w, x, y: (_dot(w, x) - y) ** 2,
        lambda w, t, x, y: w - (2 * rate / t**power * (_dot(w, x) - y))[:, None] * x,
        lambda w, t: (w - first - moved[t] * move) ** 2 @ scales**2 + spread[t] ** 2,
        averaged=averaged,
    )


def _margin_loss(margin: np.ndarray, errors: bool) -> np.ndarray:
    return 1.0 * (margin <= 0) if errors else np.logaddexp(0, -margin)


def _logistic(
    start: np.ndarray, steps: int, draw: Any, risk: Any, rate: float, errors: bool, power: float = 0.5, **options: Any
) -> Runs:
    """Logistic regression, on samples that have been multiplied by their label of ±1."""
    return _follow(
        start,
        steps,
        draw,
        lambda w, x: _margin_loss(_dot(w, x), errors),
        lambda w, t, x: w + (rate / t**power * expit(-_dot(w, x)))[:, None] * x,
        risk,
        risk_every=20,
        **options,
    )


def on_table(
    runs: int,
    steps: int,
    X: np.ndarray,
    is_positive: np.ndarray,
    *,
    seed: int = 0,
    rate: float = 0.2,
    errors: bool = False,
    **options: Any,
) -> Runs:
    """Logistic regression on the rows of a table, by log loss or error rate."""
    rng = np.random.default_rng(seed)
    rows = np.c_[X, np.ones(len(X))] * np.where(is_positive, 1, -1)[:, None]
    return _logistic(
        np.zeros((runs, rows.shape[1])),
        steps,
        lambda t: (rows[rng.integers(len(rows), size=runs)],),
        lambda w, t: _margin_loss(w @ rows.T, errors).mean(1),
        rate,
        errors,
        **options,
    )


def odd_digits(runs: int, steps: int, **options: Any) -> Runs:
    """Telling odd from even in scikit-learn's digits."""
    from sklearn.datasets import load_digits

    X, digit = load_digits(return_X_y=True)
    return on_table(runs, steps, (X - X.mean(0)) / 8, digit % 2, **options)


def frozen(
    runs: int,
    steps: int,
    *,
    seed: int = 0,
    shape: float | None = 0.5,
    level: float = 0.4,
    rise: float = 0.0,
    at: float = 0.8,
    slowly: bool = False,
    huge: tuple[float, float] = (0, 1),
    sessions: tuple[float, float] | None = None,
) -> Runs:
    """A model that does not learn. Its losses are gamma with this `shape`, or else 0 or 1.

    Their mean grows by the share `rise` after the share `at` of the run, at once or `slowly` until its end. `huge`
    is the chance that a loss is multiplied, and by what.
    """
    rng, (chance, factor) = np.random.default_rng(seed), huge
    since = np.arange(steps) - at * steps
    usual = np.tile(level * (1 + rise * (since.clip(0) / since[-1] if slowly else since >= 0)), (runs, 1))
    if sessions:
        ranks = ndtr(np.transpose(list(islice(in_sessions(rng, (runs,), *sessions), steps))))
        losses = gammaincinv(shape, ranks) * usual / shape if shape else 1.0 * (ranks < usual)
    else:
        losses = rng.gamma(shape, usual / shape) if shape else 1.0 * (rng.random(usual.shape) < usual)
    losses = np.where(rng.random(usual.shape) < chance, factor * usual, losses)
    return Runs(losses, losses, usual * (1 + chance * (factor - 1)), losses, losses)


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
            return ndtr(-mean / spread) if spread.all() else np.ones(len(w))  # a score of 0 is an error
        return _margin_loss(mean[:, None] + spread[:, None] * nodes, False) @ weights / weights.sum()

    start = np.tile(0 * centre if rate else 2 * centre, (runs, 1))
    return _logistic(start, steps, lambda t: (centre + rng.standard_normal((runs, 5)),), risk, rate, errors)


def clicks_by_id(runs: int, steps: int, *, seed: int = 0, ids: int = 500, base: float = -1, rate: float = 0.4) -> Runs:
    """Log loss, with an intercept and a weight for each of many equally common IDs. An update seldom shows."""
    rng, each, seen = np.random.default_rng(seed), np.arange(runs), np.zeros((runs, ids + 1))
    chances = expit(base + 1.5 * rng.normal(size=(runs, ids)))

    def draw(t: int) -> tuple[np.ndarray, np.ndarray]:
        picked = rng.integers(ids, size=runs)
        return picked, np.where(rng.random(runs) < chances[each, picked], 1, -1)

    def learn(w: np.ndarray, t: int, picked: np.ndarray, y: np.ndarray) -> np.ndarray:
        w, slope = w.copy(), y * expit(-y * (w[each, picked] + w[:, -1]))
        for column in picked, -1:
            seen[each, column] += slope**2
            w[each, column] += rate * slope / np.sqrt(0.1 + seen[each, column])
        return w

    def risk(w: np.ndarray, t: int) -> np.ndarray:
        scores = w[:, :-1] + w[:, -1:]
        return (np.logaddexp(0, scores) - chances * scores).mean(1)

    def loss(w: np.ndarray, picked: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _margin_loss(y * (w[each, picked] + w[:, -1]), False)

    return _follow(np.zeros((runs, ids + 1)), steps, draw, loss, learn, risk, risk_every=20)


def experts(runs: int, steps: int, *, seed: int = 0, count: int = 30, rate: float = 2, power: float = 0.5) -> Runs:
    """Hedge over experts that each lose 0 or 1. The model is the logarithm of its weights."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(0.2, 0.7, (runs, count))
    return _follow(
        np.zeros((runs, count)),
        steps,
        lambda t: (1.0 * (rng.random((runs, count)) < means),),
        lambda scores, losses: _dot(softmax(scores, axis=1), losses),
        lambda scores, t, losses: (scores * (t - 1) ** power - rate * losses) / t**power,
        lambda scores, t: _dot(softmax(scores, axis=1), means),
    )


def digits_network(
    runs: int, steps: int, *, seed: int = 0, hidden: int = 24, batch: int = 4, rate: float = 0.04
) -> Runs:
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
        return model - rate / batch * np.concatenate([x.swapaxes(1, 2) @ inner, error.swapaxes(1, 2) @ units], 1)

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
