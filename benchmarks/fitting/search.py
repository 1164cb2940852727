"""An evolution strategy, with Adam, that lowers the error and narrows the intervals while they still hold."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from benchmarks.fitting.cases import Case
from benchmarks.fitting.measures import HALF_WIDTH, MISSES, SECOND_HALF, SOFT_MISSES, WHOLE, Stream, measure
from oeuvre_fast._fitted import Table
from oeuvre_fast.estimators._kalman import tunings_of

_SHARES = {"trust", "gap_tempering", "gap_evidence", "renewal"}
_PAIRS, _CASES_PER_PAIR = 32, 40  # in one round
_SPREAD, _STEP = 0.12, 0.12  # of a trial and of a round, in the logarithms of the constants
_PULL = 2e-4  # towards the first values, so that a constant which hardly matters does not wander


class Goal(NamedTuple):
    """What is lowered is the mean, over the cases, of the logarithm of the whole run's error plus these terms."""

    rounds: int
    second_half: float = 0.6  # times the logarithm of that error
    half_width: float = 0.4
    drift: float = 0.4  # the weight of a case that drifts
    worst: float = 1.03  # an error above this multiple of the best baseline's counts more and more
    worst_weight: float = 10.0
    most_misses: float = 0.05  # misses beyond this share in any one case count more and more
    most_drift_misses: float = 0.1
    miss_weight: float = 0.5  # of every miss
    fixed: Collection[str] = ()  # constants that stay as they start


class Problem(NamedTuple):
    cases: list[Case]
    streams: list[Stream]
    baselines: np.ndarray
    has_anchors: bool
    frozen: Table | None = None  # the constants for a frozen model, unless those are what is fitted

    def measure(self, table: Table, picked: np.ndarray, runs: np.ndarray) -> np.ndarray:
        tunings = tunings_of(table, self.frozen or table)
        return measure(tunings, self.has_anchors, [self.streams[i] for i in picked], runs)

    def assess(self, table: Table) -> np.ndarray:
        """Each case's measures, with the errors as multiples of the best baseline's."""
        every = np.arange(len(self.cases))
        means = np.mean([self.measure(table, every, 0 * every + run) for run in range(len(self.streams[0].truth))], 0)
        means[:, :MISSES] /= self.baselines
        return means


def _coding(start: Table, fixed: Collection[str]) -> tuple[np.ndarray, Callable[[np.ndarray], Table]]:
    """A vector that may take any values, and the way back. A whole number, written with no point, stays as it is."""
    rows = [start.shared, *start.filters]
    free = [(i, name) for i, row in enumerate(rows) for name in row if type(row[name]) is float and name not in fixed]
    values, is_share = np.array([rows[i][name] for i, name in free]), np.array([name in _SHARES for _, name in free])

    def decode(vector: np.ndarray) -> Table:
        shared, *filters = found = [dict(row) for row in rows]
        for (i, name), value in zip(free, np.where(is_share, expit(vector), np.exp(vector)).tolist(), strict=True):
            found[i][name] = value
        return Table(shared, filters)

    return np.where(is_share, logit(values.clip(max=0.999)), np.log(values)), decode


def _slopes(goal: Goal, cases: list[Case], means: np.ndarray) -> np.ndarray:
    """Of the objective, in each measure of each case."""
    slopes, weight = np.zeros_like(means), np.array([goal.drift if case.drifts else 1.0 for case in cases])
    too_high = goal.worst_weight * np.log(means[:, WHOLE] / goal.worst).clip(0, 0.2)
    slopes[:, WHOLE] = (weight + too_high * bool(goal.drift)) / means[:, WHOLE]
    slopes[:, SECOND_HALF] = goal.second_half * weight / means[:, SECOND_HALF]
    slopes[:, HALF_WIDTH] = goal.half_width * weight
    allowed = np.array([goal.most_drift_misses if case.drifts else goal.most_misses for case in cases])
    excess = (means[:, MISSES] - allowed).clip(0, 0.1)
    slopes[:, SOFT_MISSES] = (goal.miss_weight + 300 * excess) * (weight > 0)
    return slopes


def fit(problem: Problem, start: Table, goal: Goal, seed: int = 0) -> Table:
    rng, (first, decode), rounds = np.random.default_rng(seed), _coding(start, goal.fixed), goal.rounds
    vector, momentum, square, average = first.copy(), 0 * first, 0 * first, first.copy()
    for number in range(1, rounds + 1):
        if number % 15 == 1:
            slopes = _slopes(goal, problem.cases, problem.assess(decode(vector)))
            slopes[:, :MISSES] /= problem.baselines
        gradient = _PULL * (vector - first)
        for nudge in rng.choice([-_SPREAD, _SPREAD], (_PAIRS, len(vector))):
            picked = rng.permutation(len(problem.cases))[:_CASES_PER_PAIR]
            runs = rng.integers(1000, size=len(picked))
            up, down = (problem.measure(decode(vector + x), picked, runs) for x in (nudge, -nudge))
            gradient += (slopes[picked] * (up - down)).sum(1).mean() / (2 * nudge * _PAIRS)
        momentum, square = 0.8 * momentum + 0.2 * gradient, square + (gradient**2 - square) / min(number, 30)
        vector -= _STEP * (1.2 - number / rounds) * momentum / np.sqrt(square)
        average += (vector - average) * min(1, 8 / number)
    return decode(average)
