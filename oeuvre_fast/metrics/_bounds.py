"""From a belief about a loss to a metric's value and interval."""

import numpy as np

from oeuvre_fast.estimators._intervals import error_rate, normal
from oeuvre_fast.metrics._definitions import Metric
from oeuvre_fast.metrics._tallies import Belief


def value_and_bounds(metric: Metric, belief: Belief, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All three are NaN where the metric is not defined. A bound is infinite where the rows cannot yet give one."""
    z = normal(np.ones(1), error_rate(level))
    estimate, half = np.maximum(belief.estimate, 0), z * np.sqrt(belief.variance)
    # Each bound is the further of the normal one, which suits an estimate that lags, and one that suits few rows.
    reach = z * np.sqrt(belief.variance + np.maximum(belief.more_above, 0))
    low, high = np.maximum(estimate - half, 0), estimate + reach
    if belief.scarcity is None:
        high = _poisson_upper(estimate, reach, z * z * belief.unseen)
    else:
        other_low, other_high = _wilson(estimate, half, z * z * belief.scarcity)
        low, high = np.minimum(low, other_low).clip(min=0), np.maximum(high, other_high).clip(max=1)
    value, *ends = (metric.scale.of_loss(loss) for loss in (estimate, low, high))
    lower, upper = ends[::-1] if metric.scale.higher_is_better else ends
    return tuple(np.where(np.isfinite(value), x, np.nan) for x in (value, lower, upper))  # type: ignore[return-value]


def _wilson(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, which is wide on few rows even if they all agree."""
    centre, reach = estimate + padding / 2, np.hypot(half, padding / 2)
    return (centre - reach) / (1 + padding), (centre + reach) / (1 + padding)


def _poisson_upper(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """The score bound for a loss whose variance grows with its mean: rows that lack its rare values understate both."""
    lean = np.fmax(np.minimum(half * half / (2 * estimate), half), padding / 2)
    return estimate + lean + np.hypot(half, lean)
