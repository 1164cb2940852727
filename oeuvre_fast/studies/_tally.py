"""The kernel that adds up, run after run, how far an estimator was from the true loss."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.compose import inline

# `sums` is indexed by place, measure and moment. The places are the scored steps, and then each run's mean over all
# of those and over their second half. The moments are a count, a sum and a sum of squares.
MEASURES, MOMENTS = 5, 3
ERROR, ABSOLUTE, SQUARED, COVERED, INTERVAL_WIDTH = range(MEASURES)
WHOLE_RUN, SECOND_HALF = -2, -1


class Errors(NamedTuple):
    """One estimator's, by run and scored step. If it has no interval, the last two have no steps."""

    error: np.ndarray
    covered: np.ndarray
    width: np.ndarray  # an interval counts only where this is finite


def without_interval(error: np.ndarray) -> Errors:
    return Errors(error, np.empty((len(error), 0), bool), np.empty((len(error), 0)))


def no_sums(estimators: int, points: int) -> np.ndarray:
    """Empty `sums` for each estimator."""
    return np.zeros((estimators, points + 2, MEASURES, MOMENTS))


@inline
def _add(sums: np.ndarray, measure: int, place: int, x: float) -> None:
    sums[place, measure, 0] += 1.0
    sums[place, measure, 1] += x
    sums[place, measure, 2] += x * x


def tally(sums: np.ndarray, scored: Errors, second_half: int, means: np.ndarray) -> None:
    """Add one estimator's runs, and write each run's own measures into `means`, which starts as NaN."""
    runs, points = scored.error.shape
    for run in range(runs):
        count = errors = absolutes = squares = intervals = hits = widths = 0.0
        for point in range(points - 1, -1, -1):
            error = scored.error[run, point]
            _add(sums, ERROR, point, error)
            _add(sums, ABSOLUTE, point, abs(error))
            _add(sums, SQUARED, point, error * error)
            count, errors, absolutes, squares = count + 1, errors + error, absolutes + abs(error), squares + error**2
            if scored.width.size and scored.width[run, point] < np.inf:
                hit, width = 1.0 if scored.covered[run, point] else 0.0, scored.width[run, point]
                _add(sums, COVERED, point, hit)
                _add(sums, INTERVAL_WIDTH, point, width)
                intervals, hits, widths = intervals + 1, hits + hit, widths + width
            for place in range(points, points + 2):
                if point == (0 if place == points else second_half):
                    means[run, ERROR], means[run, ABSOLUTE] = errors / count, absolutes / count
                    means[run, SQUARED] = squares / count
                    if intervals:
                        means[run, COVERED], means[run, INTERVAL_WIDTH] = hits / intervals, widths / intervals
                    for measure in range(MEASURES if intervals else COVERED):
                        _add(sums, measure, place, means[run, measure])
