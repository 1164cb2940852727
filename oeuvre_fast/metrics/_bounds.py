"""From a belief about a loss to a metric's value and interval."""

import numpy as np

from oeuvre_fast.estimators._intervals import error_rate, normal
from oeuvre_fast.metrics._definitions import Metric
from oeuvre_fast.metrics._tallies import Belief


def value_and_bounds(metric: Metric, belief: Belief, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All three are NaN where the metric is not defined. A bound is infinite where the rows cannot yet give one."""
    z = normal(np.ones(1), error_rate(level))
    estimate = np.maximum(belief.estimate, 0)
    if belief.scarcity is None:
        low, high = _poisson_score(estimate, z * np.sqrt(belief.variance))
    else:
        low, high = _wilson(estimate, z * z * belief.variance, z * z * belief.scarcity)
    value, *ends = (metric.scale.of_loss(loss) for loss in (estimate, low, high))
    lower, upper = ends[::-1] if metric.scale.higher_is_better else ends
    return tuple(np.where(np.isfinite(value), x, np.nan) for x in (value, lower, upper))  # type: ignore[return-value]


def _wilson(estimate: np.ndarray, half_squared: np.ndarray, padding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, which is wide on few rows even if they all agree."""
    centre, half = estimate + padding / 2, np.sqrt(half_squared + padding * padding / 4)
    low, high = ((centre + side * half) / (1 + padding) for side in (-1, 1))
    return np.clip(low, 0, estimate), np.clip(high, estimate, 1)


def _poisson_score(estimate: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a loss whose variance grows with its mean: rows that lack its rare large values understate both.

    On many rows this is the estimate, give or take `half`.
    """
    lean = np.minimum(half * half / (2 * estimate), half)
    reach = np.hypot(half, lean)
    return np.where(half < np.inf, np.maximum(estimate + lean - reach, 0), 0), estimate + lean + reach
