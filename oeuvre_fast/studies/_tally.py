"""The kernel that adds up, over runs, how far an estimator was from the true loss."""

import numpy as np

from oeuvre_fast._jit.compose import inline

# `sums` is indexed by place, measure and moment. The places are the recorded steps, and then each run's mean over all
# of those and over their second half. The moments are a count, a sum and a sum of squares.
_MEASURES, _MOMENTS = 5, 3
ERROR, ABSOLUTE, SQUARED, COVERED, INTERVAL_WIDTH = range(_MEASURES)
WHOLE_RUN, SECOND_HALF = -2, -1


def no_sums(estimators: int, points: int) -> np.ndarray:
    """Empty `sums` for each estimator."""
    return np.zeros((estimators, points + 2, _MEASURES, _MOMENTS))


@inline
def _add(sums: np.ndarray, measure: int, place: int, x: float) -> None:
    sums[place, measure, 0] += 1.0
    sums[place, measure, 1] += x
    sums[place, measure, 2] += x * x


def tally(
    sums: np.ndarray, truth: np.ndarray, estimate: np.ndarray, half_width: np.ndarray, failed_at: np.ndarray
) -> None:
    """Add up one estimator's runs, but for those that failed. `half_width` may be empty, and counts where finite."""
    points = truth.shape[1]
    for run in range(len(truth)):
        if failed_at[run]:
            continue
        count = errors = absolutes = squares = intervals = hits = widths = 0.0
        for point in range(points - 1, -1, -1):
            i = run * points + point
            error = estimate[i] - truth[run, point]
            _add(sums, ERROR, point, error)
            _add(sums, ABSOLUTE, point, abs(error))
            _add(sums, SQUARED, point, error * error)
            count, errors, absolutes, squares = count + 1, errors + error, absolutes + abs(error), squares + error**2
            if len(half_width) and half_width[i] < np.inf:
                hit = 1.0 if abs(error) <= half_width[i] else 0.0
                _add(sums, COVERED, point, hit)
                _add(sums, INTERVAL_WIDTH, point, 2 * half_width[i])
                intervals, hits, widths = intervals + 1, hits + hit, widths + 2 * half_width[i]
            for place in range(points, points + 2):
                if point == (0 if place == points else points // 2):
                    _add(sums, ERROR, place, errors / count)
                    _add(sums, ABSOLUTE, place, absolutes / count)
                    _add(sums, SQUARED, place, squares / count)
                    if intervals:
                        _add(sums, COVERED, place, hits / intervals)
                        _add(sums, INTERVAL_WIDTH, place, widths / intervals)
