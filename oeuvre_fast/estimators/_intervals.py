"""Confidence intervals, from what an estimator records at each step."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.settings import number

Margins: TypeAlias = tuple[np.ndarray, np.ndarray]  # how far an interval reaches below the estimate, and above it

# From the closed form of the stitched boundary in Howard, Ramdas, McAuliffe and Sekhon (2021):
# SCALE sqrt(v (log log 2v + ALPHA_WEIGHT log(ALPHA_SCALE / alpha))).
_SCALE, _ALPHA_WEIGHT = 1.7, 0.72
_ALPHA_SCALE = 10.4  # twice their 5.2, since the interval has two sides


def error_rate(level: float) -> float:
    if number("level", level, above=0, most=1) == 1:
        raise ValueError("level must be below 1")
    return 1 - float(level)


def bounds(estimate: np.ndarray, margins: Margins, within: Range) -> tuple[np.ndarray, np.ndarray]:
    """The interval, kept within a range that the true loss cannot leave, or (-inf, inf) where there is none yet."""
    below, above = margins
    exists = below < np.inf
    lower, upper = (np.minimum(np.maximum(end, within[0]), within[1]) for end in (estimate - below, estimate + above))
    return np.where(exists, lower, -np.inf), np.where(exists, upper, np.inf)


def more_above(columns: np.ndarray, row: int) -> np.ndarray | float:
    """The row that has what the upper bound adds to the variance. Steps that an earlier release took have none."""
    return np.where(np.isnan(columns[row]), 0.0, columns[row]) if row < len(columns) else 0.0


def skewed(variance: np.ndarray, more: np.ndarray | float, alpha: float) -> Margins:
    """As `normal`, with more variance above than below."""
    z = normal_quantile(alpha)
    return z * np.sqrt(variance), z * np.sqrt(np.maximum(variance + more, 0))


def normal(variance: np.ndarray, alpha: float) -> np.ndarray:
    """At one step, by the normal approximation."""
    return normal_quantile(alpha) * np.sqrt(variance)


def normal_quantile(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


def sub_gaussian(proxy: np.ndarray, alpha: float) -> np.ndarray:
    """At one step, for any sample size, given a sub-Gaussian variance proxy."""
    return np.sqrt(2 * proxy * math.log(2 / alpha))


def stitched(variance: np.ndarray, log_floor: np.ndarray, alpha: float) -> np.ndarray:
    """At all steps at once: the stitched boundary of Howard, Ramdas, McAuliffe and Sekhon (2021).

    The floor is the variance at the boundary's first step, discounted as the error has been since. It underflows,
    so it comes as a logarithm, which is infinite before that first step.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        log_variance = np.maximum(np.log(variance), log_floor)
        epochs = np.log(math.log(2) + log_variance - log_floor)
        half = _SCALE * np.exp(log_variance / 2) * np.sqrt(epochs + _ALPHA_WEIGHT * math.log(_ALPHA_SCALE / alpha))
    return np.where(np.isfinite(log_variance), half, np.inf)
