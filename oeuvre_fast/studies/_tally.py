"""Kernels that average an estimator's errors within each run, and add them up over runs, in order."""

import functools
import math
from typing import NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline

# `sums` is indexed by place, measure and moment. The places are the scored steps, and then each run's mean over all
# of those and over their second half. The moments are a count, a sum and a sum of squares.
MEASURES, MOMENTS = 5, 3
ERROR, ABSOLUTE, SQUARED, COVERED, INTERVAL_WIDTH = range(MEASURES)
WHOLE_RUN, SECOND_HALF = -2, -1

Moments: TypeAlias = tuple[float, float, float]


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


def average_runs(scored: Errors, second_half: int, means: np.ndarray) -> None:
    """Fill `means`, which starts as NaN, by run, period and measure. The periods are the last two places of `sums`."""
    runs, points = scored.error.shape
    for run in range(runs):
        count = errors = absolutes = squares = intervals = hits = widths = 0.0
        for point in range(points - 1, -1, -1):
            error = scored.error[run, point]
            count, errors, absolutes, squares = count + 1, errors + error, absolutes + abs(error), squares + error**2
            if scored.width.size and scored.width[run, point] < np.inf:
                intervals += 1
                hits, widths = hits + scored.covered[run, point], widths + scored.width[run, point]
            for period in range(2):
                if point == (second_half if period else 0):
                    means[run, period, ERROR], means[run, period, ABSOLUTE] = errors / count, absolutes / count
                    means[run, period, SQUARED] = squares / count
                    if intervals:
                        means[run, period, COVERED] = hits / intervals
                        means[run, period, INTERVAL_WIDTH] = widths / intervals


@inline
def _read(sums: np.ndarray, point: int, measure: int) -> Moments:
    return sums[point, measure, 0], sums[point, measure, 1], sums[point, measure, 2]


@inline
def _write(sums: np.ndarray, point: int, measure: int, moments: Moments) -> None:
    sums[point, measure, 0], sums[point, measure, 1], sums[point, measure, 2] = moments


@inline
def _plus(moments: Moments, x: float) -> Moments:
    return moments[0] + 1.0, moments[1] + x, moments[2] + x * x


def add_steps(sums: np.ndarray, scored: Errors) -> None:
    """Add each run's errors at each scored step. One thread does this for all workers, so sums stay in registers."""
    runs, points = scored.error.shape
    for point in range(points):
        errors, absolutes, squares = (
            _read(sums, point, ERROR),
            _read(sums, point, ABSOLUTE),
            _read(sums, point, SQUARED),
        )
        for run in range(runs):
            error = scored.error[run, point]
            errors, absolutes, squares = _plus(errors, error), _plus(absolutes, abs(error)), _plus(squares, error**2)
        _write(sums, point, ERROR, errors)
        _write(sums, point, ABSOLUTE, absolutes)
        _write(sums, point, SQUARED, squares)
    for point in range(scored.width.shape[1]):
        hits, widths = _read(sums, point, COVERED), _read(sums, point, INTERVAL_WIDTH)
        for run in range(runs):
            if scored.width[run, point] < np.inf:
                hits, widths = _plus(hits, 1.0 * scored.covered[run, point]), _plus(widths, scored.width[run, point])
        _write(sums, point, COVERED, hits)
        _write(sums, point, INTERVAL_WIDTH, widths)


def add_runs(sums: np.ndarray, values: np.ndarray) -> None:
    """Add values, by run and then the two indices of `sums`. NaN is none."""
    for run in range(len(values)):
        for i in range(sums.shape[0]):
            for j in range(sums.shape[1]):
                if not math.isnan(values[run, i, j]):
                    _write(sums, i, j, _plus(_read(sums, i, j), values[run, i, j]))


class Kernels(NamedTuple):
    average_runs: Function
    add_steps: Function
    add_runs: Function


@functools.cache
def kernels() -> Kernels:
    cube, errors = np.empty((2, 2, 2)), without_interval(np.empty((2, 2)))
    return Kernels(
        specialise(average_runs, errors, 0, cube), specialise(add_steps, cube, errors), specialise(add_runs, cube, cube)
    )
