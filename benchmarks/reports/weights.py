"""Figures for docs/accuracy.md: estimates from weighted rows and from late labels, beside the truth."""

import warnings
from typing import NamedTuple

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized

RUNS, STEPS, WIDTH, RATE = sized(200, 2), sized(10_000, 400), 5, 0.02
TARGETS, NOISE = np.array([[0.5] * WIDTH, [0.2] * WIDTH]), np.array([0.5, 1.0])


class Case(NamedTuple):
    """Regression on rows from two groups. The second has a share of the rows, and another target and noise."""

    share: float = 0.2
    weights: tuple[float, float] = (1.0, 1.0)
    spread: float = 0.0  # each weight is also multiplied by a log-normal with this sigma
    delays: tuple[float, float] = (0.0, 0.0)  # each group's mean delay, in rows; the delays are exponential
    stale: int = 0  # score with the models of this many steps ago


WEIGHTED = {
    "no weights": Case(),
    "20% of rows weigh 4": Case(weights=(1, 4)),
    "80% of rows weigh 0": Case(weights=(0, 1)),
    "2% of rows weigh 49": Case(share=0.02, weights=(1, 49)),
    "log-normal weights": Case(weights=(1, 4), spread=1.0),
}
LATE = {
    "random delays": Case(delays=(STEPS / 20, STEPS / 20)),
    "one group is late": Case(delays=(0, STEPS / 20)),
    "one group never comes": Case(delays=(0, np.inf)),
    "scored when predicted": Case(stale=STEPS // 20),
}


class Runs(NamedTuple):
    """Each has axes of runs and steps, with the steps in the order that the labels come."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    current: np.ndarray
    previous: np.ndarray
    truth: np.ndarray  # the weighted loss of the current model, over both groups


def simulate(case, runs=RUNS, steps=STEPS):
    """Weighted gradient descent in NumPy alone, so that the truth does not depend on the library."""
    rng, shares = np.random.default_rng(3), np.array([1 - case.share, case.share])
    group = 1 * (rng.random((runs, 2 * steps)) < case.share)
    arrival = np.arange(2 * steps) + np.take(case.delays, group) * rng.exponential(size=group.shape)
    group = np.take_along_axis(group, arrival.argsort(1)[:, :steps], 1)
    X = rng.normal(size=(runs, steps, WIDTH))
    y = (X * TARGETS[group]).sum(2) + NOISE[group] * rng.normal(size=group.shape)
    weight = np.take(case.weights, group) * rng.lognormal(-(case.spread**2) / 2, case.spread, group.shape)
    weight /= shares @ case.weights
    w = np.zeros_like(X)
    for t in range(1, steps):
        error = (w[:, t - 1] * X[:, t - 1]).sum(1) - y[:, t - 1]
        w[:, t] = w[:, t - 1] - (2 * RATE / t**0.5 * weight[:, t - 1] * error)[:, None] * X[:, t - 1]
    ago = (np.maximum(np.arange(steps) - case.stale - k, 0) for k in (0, 1))
    current, previous = (((w[:, then] * X).sum(2) - y) ** 2 for then in ago)
    by_group = ((w[:, :, None] - TARGETS) ** 2).sum(3) + NOISE**2
    return Runs(X, y, weight, current, previous, by_group @ (shares * case.weights) / (shares @ case.weights))


def score(runs, make, span=slice(None), truth=None):
    """Over a span of steps: the bias and RMSE, as shares of the true loss, and how often the interval held."""
    truth, errors, held = runs.truth if truth is None else truth, [], []
    for a, p, weight, true in zip(runs.current, runs.previous, runs.weight, truth, strict=True):
        trace = make().update_many(a, p, sample_weight=weight)
        lower, upper = trace.interval()
        errors.append((trace.estimate / true - 1)[span])
        held.append(((lower <= true) & (true <= upper))[span])
    return np.mean(errors), np.sqrt(np.mean(np.square(errors))), np.mean(held)


def main():
    warnings.simplefilter("ignore", of.DependenceWarning)
    spans = {"early": slice(STEPS // 100, STEPS // 10), "late": slice(STEPS // 10, None)}
    print("Each cell is bias, RMSE and coverage.\n\n| Case | Steps | `Oeuvre` | `BlendedOeuvre` |\n|---|---|---|---|")
    for name, case in (WEIGHTED | LATE).items():
        runs = simulate(case)
        for when, span in spans.items():
            cells = (
                "{:+.1%}, {:.1%}, {:.0%}".format(*score(runs, make, span)) for make in (of.Oeuvre, of.BlendedOeuvre)
            )
            print(f"| {name} | {when} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
