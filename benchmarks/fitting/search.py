"""An evolution strategy, with Adam, that lowers the error and narrows the intervals while they still hold."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from benchmarks.fitting.cases import Case
from benchmarks.fitting.measures import HALF_WIDTH, MISSES, SECOND_HALF, SOFT_MISSES, WHOLE, Stream, measure
from oeuvre_fast._fitted import Constants
from oeuvre_fast.estimators._tuning import tuning_of

_SHARES = {
    "trust",
    "cancelled",
    "rescaling",
    "regression",
    "gap_tempering",
    "gap_evidence",
    "renewal",
    "block_gap_share",
}
_PAIRS, _CASES_PER_PAIR = 32, 40  # in one round
_SPREAD, _STEP = 0.12, 0.12  # of a trial and of a round, in the logarithms of the constants
_PULL = 2e-4  # towards the first values, so that a constant which hardly matters does not wander


class Goal(NamedTuple):
    """What is lowered is the mean, over the cases, of the logarithm of the whole run's error plus these terms."""

    second_half: float = 0.6  # times the logarithm of that error
    half_width: float = 0.4
    drift: float = 0.6  # the weight of a case that drifts
    worst: float = 1.03  # an error above this multiple of the best baseline's counts more and more
    worst_weight: float = 40.0
    most_misses: float = 0.07  # misses beyond this share in any one case count more and more
    miss_weight: float = 1.0


class Problem(NamedTuple):
    cases: list[Case]
    streams: list[Stream]
    baselines: np.ndarray
    has_anchors: bool

    def assess(self, constants: Constants) -> np.ndarray:
        """Each case's measures, with the errors as multiples of the best baseline's."""
        tuning, runs = tuning_of(constants), np.arange(len(self.streams[0].truth))
        means = np.mean([measure(tuning, self.has_anchors, self.streams, np.full(len(self.cases), r)) for r in runs], 0)
        means[:, :MISSES] /= self.baselines
        return means


def _coding(constants: Constants, fixed: Collection[str]) -> tuple[np.ndarray, Callable[[np.ndarray], Constants]]:
    """A vector that may take any values, and the way back. A constant of 0 stays so."""
    values = np.concatenate([np.ravel(value) for value in constants.values()]).astype(float)
    names = np.concatenate([[name] * np.size(value) for name, value in constants.items()])
    free = (values != 0) & ~np.isin(names, list(fixed))
    is_share = np.isin(names[free], list(_SHARES))

    def decode(vector: np.ndarray) -> Constants:
        flat = values.copy()
        flat[free] = np.where(is_share, expit(vector), np.exp(vector))
        return {name: flat[names == name].reshape(np.shape(value)).tolist() for name, value in constants.items()}

    return np.where(is_share, logit(values[free].clip(max=0.999)), np.log(values[free])), decode


def _slopes(goal: Goal, cases: list[Case], means: np.ndarray) -> np.ndarray:
    """Of the objective, in each measure of each case."""
    slopes, weight = np.zeros_like(means), np.array([goal.drift if case.drifts else 1.0 for case in cases])
    too_high = goal.worst_weight * np.log(means[:, WHOLE] / goal.worst).clip(0, 0.2)
    slopes[:, WHOLE] = (weight + too_high * bool(goal.drift)) / means[:, WHOLE]
    slopes[:, SECOND_HALF] = goal.second_half * weight / means[:, SECOND_HALF]
    slopes[:, HALF_WIDTH] = goal.half_width * weight
    excess = (means[:, MISSES] - goal.most_misses).clip(0, 0.1)
    slopes[:, SOFT_MISSES] = goal.miss_weight * (0.5 + 300 * excess) * (weight > 0)
    return slopes


def fit(
    problem: Problem, start: Constants, goal: Goal, fixed: Collection[str], rounds: int, seed: int = 0
) -> Constants:
    rng, (first, decode) = np.random.default_rng(seed), _coding(start, fixed)
    vector, momentum, square, average = first.copy(), 0 * first, 0 * first, first.copy()
    for number in range(1, rounds + 1):
        if number % 15 == 1:
            slopes = _slopes(goal, problem.cases, problem.assess(decode(vector)))
            slopes[:, :MISSES] /= problem.baselines
        gradient = _PULL * (vector - first)
        for nudge in rng.choice([-_SPREAD, _SPREAD], (_PAIRS, len(vector))):
            picked = rng.permutation(len(problem.cases))[:_CASES_PER_PAIR]
            streams, runs = [problem.streams[i] for i in picked], rng.integers(1000, size=len(picked))
            up, down = (
                measure(tuning_of(decode(vector + x)), problem.has_anchors, streams, runs) for x in (nudge, -nudge)
            )
            gradient += (slopes[picked] * (up - down)).sum(1).mean() / (2 * nudge * _PAIRS)
        momentum, square = 0.8 * momentum + 0.2 * gradient, square + (gradient**2 - square) / min(number, 30)
        vector -= _STEP * (1.2 - number / rounds) * momentum / np.sqrt(square)
        average += (vector - average) * min(1, 8 / number)
    return decode(average)
