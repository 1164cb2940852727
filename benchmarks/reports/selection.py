"""Figures for docs/accuracy.md: the leader beside the best window, the intervals, and dropping."""

import logging
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

import oeuvre_fast as of
from benchmarks.common import sized

RUNS, STEPS = sized(20, 1), sized(12_000, 600)
WINDOWS = 10, 30, 100, 200, 300, 500, 1000, 2000, 3000, 6000, 12_000
EVERY, LOOK = 5, 300  # steps between readings of the truth, and of the table


class Case(NamedTuple):
    """Gradient descent with `count` step sizes from `low` to `high`, on standard normal features."""

    low: float
    high: float
    count: int = 12
    width: int = 16
    power: float = 0.0
    noise: float = 0.8
    metric: str = "squared"
    tails: float | None = None
    jump: float = 0.0  # how far the target moves half way
    walk: float = 0.0  # how far it moves at each step

    @property
    def rates(self):
        return np.geomspace(self.low, self.high, self.count)

    def learners(self):
        loss = "squared" if self.metric == "squared" else "logistic"
        settings = {"loss": loss, "metric": self.metric, "power": self.power, "fit_intercept": False}
        return [of.OGD(learning_rate=rate, **settings) for rate in self.rates]


CASES = {
    "constant steps": Case(1e-4, 0.03),
    "low noise": Case(3e-4, 0.04, noise=0.1),
    "60 features": Case(1e-4, 0.01, width=60),
    "4 candidates": Case(5e-4, 0.04, count=4, width=6),
    "some diverge": Case(2e-4, 0.4, count=16),
    "heavy tails": Case(1e-4, 0.03, tails=5),
    "target jumps": Case(1e-4, 0.03, jump=0.6),
    "target wanders": Case(1e-4, 0.03, walk=0.008),
    "falling steps": Case(2e-3, 0.15, power=0.5),
    "log loss": Case(1e-3, 0.4, metric="logistic"),
    "error rate": Case(1e-3, 0.4, metric="error_rate"),
}


def _true_loss(case, w, target):
    if case.metric == "squared":
        return ((w - target) ** 2).sum(-1) + case.noise**2
    size = np.linalg.norm(w, axis=-1)
    agreement = (w * target).sum(-1) / (size * np.sqrt((target**2).sum(-1) + case.noise**2))
    if case.metric == "error_rate":
        return np.arccos(agreement) / np.pi
    u, mass = np.polynomial.hermite_e.hermegauss(40)
    right = ndtr(u * (agreement / np.sqrt(1 - agreement**2))[..., None])
    return 2 * (right * np.logaddexp(0, -size[..., None] * u)) @ mass / mass.sum()


def simulate(case, runs=RUNS):
    """X, y, each candidate's losses, and its true loss at every EVERY-th step, all with a first axis of runs.

    It uses NumPy alone, so that the truth does not depend on the library.
    """
    rng, d = np.random.default_rng(7), case.width
    X = rng.normal(size=(runs, STEPS, d))
    shock = rng.standard_t(case.tails, X.shape[:2]) * np.sqrt(1 - 2 / case.tails) if case.tails else None
    y = case.noise * (rng.normal(size=X.shape[:2]) if shock is None else shock)
    target, w, rates = rng.normal(size=(runs, 1, d)) / np.sqrt(d), np.zeros((runs, case.count, d)), case.rates
    losses, truth = np.empty((runs, STEPS, case.count)), []
    with np.errstate(all="ignore"):
        for t in range(1, STEPS + 1):
            if move := case.walk + case.jump * (t == STEPS // 2):
                target = target + move * rng.normal(size=target.shape) / np.sqrt(d)
            x = X[:, t - 1, :, None]
            seen, score = y[:, t - 1 : t], (w @ x)[..., 0]
            seen += (target @ x)[..., 0]
            if case.metric == "squared":
                losses[:, t - 1], slope = (score - seen) ** 2, 2 * (score - seen)
            else:
                seen[:] = np.sign(seen)
                losses[:, t - 1] = seen * score <= 0 if case.metric == "error_rate" else np.logaddexp(0, -seen * score)
                slope = -seen * expit(-seen * score)
            if t % EVERY == 0:
                truth.append(_true_loss(case, w, target))
            w -= (rates / t**case.power * slope)[..., None] * x.swapaxes(1, 2)
    return X, y, np.nan_to_num(losses, nan=1e9).clip(max=1e9), np.nan_to_num(np.stack(truth, 1), nan=np.inf)


def _excess(leader, truth):
    """The true loss of the candidate chosen for each step, over the best one's: for the whole run and its last half."""
    excess = truth[np.arange(len(truth)), leader[EVERY - 2 :: EVERY]] - truth.min(1)
    return excess.mean(), excess[len(excess) // 2 :].mean()


def _window_leader(losses, size):
    sums = losses.cumsum(0)
    sums[size:] = sums[size:] - sums[:-size]
    return sums.argmin(1)


def measure(case, runs=RUNS):
    ours, dropping, windows, held, work, lost = [], [], [], [], [], []
    for X, y, losses, truth in zip(*simulate(case, runs), strict=True):
        selection = of.Selection(case.learners())
        for stop in range(LOOK, STEPS + 1, LOOK):
            now = truth[stop // EVERY - 1]
            for row in selection.update_many(X[stop - LOOK : stop], y[stop - LOOK : stop]).table():
                if row.status == "running":
                    loss, gap = now[row.position], now[row.position] - now[selection.best_index]
                    held.append((row.lower <= loss <= row.upper, row.gap_lower <= gap <= row.gap_upper))
        ours.append(_excess(selection.leader, truth))
        windows.append([_excess(_window_leader(losses, size), truth) for size in WINDOWS])
        short = of.select(case.learners(), X, y, drop=True)
        dropping.append(_excess(short.leader, truth))
        work.append(sum(one.steps for one in short.learners) / sum(one.steps for one in selection.learners))
        lost.append(short.learners[truth[-len(truth) // 10 :].mean(0).argmin()].steps < STEPS)
    best = np.mean(windows, 0).min(0)
    whole, half = np.mean(ours, 0) / best
    return whole, half, *np.mean(held, 0), np.mean(dropping, 0)[0] / best[0], np.mean(work), np.mean(lost)


def main():
    warnings.simplefilter("ignore", of.DependenceWarning)
    logging.getLogger("oeuvre_fast.select").setLevel(logging.ERROR)
    print("| Case | Whole run | Last half | Loss held | Gap held | With `drop` | Work | Winner dropped |")
    print("|---" * 8 + "|")
    ratios = []
    for name, case in CASES.items():
        figures = measure(case)
        ratios.append(figures[:2])
        print(
            "| {} | {:.2f} | {:.2f} | {:.0%} | {:.0%} | {:.2f} | {:.0%} | {:.0%} |".format(name, *figures), flush=True
        )
    print("| geometric mean | {:.2f} | {:.2f} | | | | | |".format(*np.exp(np.log(ratios).mean(0))))


if __name__ == "__main__":
    main()
