"""A ratio of two means, E[u] / E[v], as one mean.

With r and m the running means of the ratio and of v, a row gives r + (u - r v) / m. Its expectation is the ratio, but
for an error of second order in those of r and m. `reference.ratio_losses` is the same method.
"""

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import minimum
from oeuvre_fast.metrics._runs import Runs

PACE = 8.0  # over the number of rows, for the running means, which must keep up with a model that learns
FIRST_ROWS = 8  # that only start those means


class Ratio(Record):
    rows: float
    mass: float  # these are running means of the weight, and of it times u and v
    top: float
    bottom: float
    total_mass: float
    mean_label: float  # of all the rows


@inline
def _take(s: Ratio, u: float, v: float, old_u: float, old_v: float, w: float) -> tuple[float, float]:
    s.rows += 1
    pace, ratio = minimum(1.0, PACE / (s.rows + PACE - 1)) if s.rows > FIRST_ROWS else 1 / s.rows, s.top / s.bottom
    is_known = s.rows > FIRST_ROWS and s.bottom > 0
    s.mass, s.top = s.mass + pace * (w - s.mass), s.top + pace * (w * u - s.top)
    s.bottom += pace * (w * v - s.bottom)
    if not (is_known and s.bottom > 0):
        return np.nan, np.nan
    per_mean = s.mass / s.bottom  # with this row, so that a large v cannot give a wild loss
    return ratio + (u - ratio * v) * per_mean, ratio + (old_u - ratio * old_v) * per_mean


def to_unexplained(states: Records[Ratio], runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
    """Replace the squared errors in `pairs` by losses whose mean is 1 - R²."""
    for k in range(len(runs.slots)):
        s = states[runs.slots[k]]
        for i in range(runs.starts[k], runs.starts[k + 1]):
            w = weight[i] if len(weight) else 1.0
            s.total_mass += w
            deviation = y[i] - s.mean_label
            s.mean_label += deviation * (w / s.total_mass)
            square = deviation * (y[i] - s.mean_label)  # as in Welford's method
            pairs[0, i], pairs[1, i] = _take(s, pairs[0, i], square, pairs[1, i], square, w)


def to_label_ratio(states: Records[Ratio], runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
    """Replace the predictions in `pairs` by losses whose mean is the mean label over the mean prediction.

    That is the calibration ratio upside down, since the mean of a rare label would be a poor divisor.
    """
    for k in range(len(runs.slots)):
        s = states[runs.slots[k]]
        for i in range(runs.starts[k], runs.starts[k + 1]):
            w = weight[i] if len(weight) else 1.0
            pairs[0, i], pairs[1, i] = _take(s, y[i], pairs[0, i], y[i], pairs[1, i], w)
