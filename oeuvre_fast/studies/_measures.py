"""What is measured of each run, and what the runs add up to.

Runs are added one at a time, in the order of their seeds. So no number depends on the workers, on an interruption,
or on whether the last seeds were an afterthought.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.monitoring._monitor import Monitor

# `sums` is indexed by place, measure and moment. The places are the scored steps, and then each run's mean over
# each of three periods. The moments are a count, a sum and a sum of squares.
_PERIODS = EARLY, WHOLE_RUN, SECOND_HALF = -3, -2, -1
_ERROR, _ABSOLUTE, _SQUARED, _COVERED, _WIDTH = range(5)
MEASURES = {"rmse": _SQUARED, "mae": _ABSOLUTE, "bias": _ERROR, "coverage": _COVERED, "width": _WIDTH}
FIRST_RUNS = 300  # whose own measures are always kept: enough to pair two studies, and a bound on memory

Moments: TypeAlias = tuple[float, float, float]

# A finding is of a whole run, and only of some estimators.
_OF_INTERVALS, _OF_BOUNDS = ("anytime_miss", "anytime_width"), ("breached",)
_OF_MONITORS = "false_alarm", "detected", "delay"
FINDINGS = *_OF_INTERVALS, *_OF_BOUNDS, *_OF_MONITORS


def findings_of(estimator: Estimator, anytime: bool) -> tuple[str, ...]:
    """Those that apply to it."""
    has_bound = isinstance(estimator, Oeuvre) and None not in (estimator.stability_constant, estimator.loss_range)
    has_interval = anytime and estimator.traits.has_anytime_interval
    return _OF_INTERVALS * has_interval + _OF_BOUNDS * has_bound + _OF_MONITORS * isinstance(estimator, Monitor)


class Errors(NamedTuple):
    """One estimator's, by run and scored step. If it has no interval, the last two have no steps."""

    error: np.ndarray
    covered: np.ndarray
    width: np.ndarray  # an interval counts only where this is finite


def without_interval(error: np.ndarray) -> Errors:
    return Errors(error, np.empty((len(error), 0), bool), np.empty((len(error), 0)))


class Outcome(NamedTuple):
    """What each of some runs gave. Nothing is added up yet, so that how the seeds are shared out changes no number."""

    diverged: np.ndarray  # rows of seed and step; the rest is of the other runs
    errors: list[Errors]  # of each estimator, and last the true loss itself; or none, if every run diverged
    means: np.ndarray  # of each of those, by run, period and measure
    findings: np.ndarray  # by run, estimator and finding; NaN for none


def means_of(errors: list[Errors], spans: np.ndarray) -> np.ndarray:
    """For an `Outcome`, given each step's weight in each period."""
    means = np.full((len(errors), len(errors[0].error), len(_PERIODS), len(MEASURES)), np.nan)
    for own_errors, own_means in zip(errors, means, strict=True):
        _kernels().average_runs(own_errors, spans, own_means)
    return means


class Totals:
    """What the first runs of a cell add up to."""

    def __init__(self, estimators: Sequence[Estimator], points: int, anytime: bool, keep_runs: bool) -> None:
        count, self._keeps_all = len(estimators), keep_runs
        self._sums = np.zeros((count + 1, points + len(_PERIODS), len(MEASURES), 3))  # last, of the true loss
        self._findings = np.zeros((count, len(FINDINGS), 3))
        self._diverged = [np.empty((0, 2), np.int64)]
        # The `means` and the `findings` of the outcomes, for the runs that are kept.
        self._kept_means = [np.empty((count + 1, 0, len(_PERIODS), len(MEASURES)))]
        self._kept_findings = [np.empty((0, count, len(FINDINGS)))]

    @property
    def done(self) -> int:
        """How many seeds have run."""
        return int(self._sums[-1, WHOLE_RUN, _ERROR, 0]) + sum(map(len, self._diverged))

    @property
    def diverged(self) -> np.ndarray:
        """Rows of seed and step."""
        return np.concatenate(self._diverged)

    def add(self, outcome: Outcome) -> None:
        _, add_steps, add_runs = _kernels()  # any compiling is done while Ctrl-C is still heard
        with Uninterrupted():
            if len(outcome.diverged):
                self._diverged.append(outcome.diverged)
            if not outcome.errors:
                return
            for sums, errors, means in zip(self._sums, outcome.errors, outcome.means, strict=True):
                add_steps(sums, errors)
                add_runs(sums[EARLY:], means)
            add_runs(self._findings, outcome.findings)
            room = None if self._keeps_all else FIRST_RUNS - sum(map(len, self._kept_findings))
            if room != 0:
                self._kept_means.append(outcome.means[:, :room])
                self._kept_findings.append(outcome.findings[:room])

    def measures(self) -> dict[str, np.ndarray]:
        """Each, and its standard error, by estimator and place."""
        found = _means_and_errors({name: self._sums[:, :, measure] for name, measure in MEASURES.items()})
        rmse = found["rmse"] = np.sqrt(found["rmse"])
        np.divide(found["rmse_se"], 2 * rmse, out=found["rmse_se"], where=rmse > 0)  # by the delta method
        return found

    def findings(self) -> dict[str, np.ndarray]:
        """Each, and its standard error, by estimator. Breaches are counted."""
        moments = dict(zip(FINDINGS, self._findings.swapaxes(0, 1), strict=True))
        runs, breaches, _ = moments.pop("breached").T
        return _means_and_errors(moments) | {"breached": np.where(runs > 0, breaches, np.nan)}

    def of_each_run(self, estimator: int, period: int) -> dict[str, np.ndarray]:
        """Its measures and the true loss, in the runs that were kept."""
        means, truth = (np.concatenate([some[i, :, period] for some in self._kept_means]).T for i in (estimator, -1))
        found = {name: means[measure] for name, measure in MEASURES.items()}
        return found | {"rmse": np.sqrt(found["rmse"]), "true_loss": truth[_ERROR]}

    def findings_of_each_run(self, estimator: int) -> dict[str, np.ndarray]:
        return dict(zip(FINDINGS, np.concatenate([some[:, estimator] for some in self._kept_findings]).T, strict=True))

    def arrays(self) -> dict[str, np.ndarray]:
        kept = {"kept_means": np.hstack(self._kept_means), "kept_findings": np.vstack(self._kept_findings)}
        return {"sums": self._sums, "findings": self._findings, "diverged": self.diverged, **kept}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """From `arrays`. KeyError or ValueError if they do not fit."""
        self._sums = saved["sums"].reshape(self._sums.shape).astype(np.float64)
        self._findings = saved["findings"].reshape(self._findings.shape)
        self._diverged = [saved["diverged"]]
        self._kept_means, self._kept_findings = [saved["kept_means"]], [saved["kept_findings"]]


def standard_error(values: np.ndarray) -> float:
    return values.std(ddof=1) / np.sqrt(len(values))


def _means_and_errors(moments: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The mean of each over runs, and its standard error. NaN where there is too little data."""
    found = {}
    for name, own in moments.items():
        count, total, squares = np.moveaxis(own, -1, 0)
        with np.errstate(all="ignore"):
            mean = found[name] = total / count
            variance = np.maximum(squares / count - mean**2, 0)
            found[f"{name}_se"] = np.sqrt(variance / np.where(count > 1, count - 1, np.nan))
    return found


def _average_runs(scored: Errors, spans: np.ndarray, means: np.ndarray) -> None:
    """Fill `means`, which starts as NaN, by run, period and measure. The periods are the last places of `sums`."""
    runs, points = scored.error.shape
    for run in range(runs):
        for period in range(len(spans)):
            steps = errors = absolutes = squares = intervals = hits = widths = 0.0
            for point in range(points):
                span, error = spans[period, point], scored.error[run, point]
                if not span:
                    continue
                steps, errors = steps + span, errors + span * error
                absolutes, squares = absolutes + span * abs(error), squares + span * error**2
                if scored.width.size and scored.width[run, point] < np.inf:
                    intervals += span
                    hits, widths = hits + span * scored.covered[run, point], widths + span * scored.width[run, point]
            if steps:
                means[run, period, _ERROR], means[run, period, _ABSOLUTE] = errors / steps, absolutes / steps
                means[run, period, _SQUARED] = squares / steps
            if intervals:
                means[run, period, _COVERED], means[run, period, _WIDTH] = hits / intervals, widths / intervals


@inline
def _read(sums: np.ndarray, point: int, measure: int) -> Moments:
    return sums[point, measure, 0], sums[point, measure, 1], sums[point, measure, 2]


@inline
def _write(sums: np.ndarray, point: int, measure: int, moments: Moments) -> None:
    sums[point, measure, 0], sums[point, measure, 1], sums[point, measure, 2] = moments


@inline
def _plus(moments: Moments, x: float) -> Moments:
    return moments[0] + 1.0, moments[1] + x, moments[2] + x * x


def _add_steps(sums: np.ndarray, scored: Errors) -> None:
    """Add each run's errors at each scored step. One thread does this for all workers, so sums stay in registers."""
    runs, points = scored.error.shape
    for point in range(points):
        errors, absolutes = _read(sums, point, _ERROR), _read(sums, point, _ABSOLUTE)
        squares = _read(sums, point, _SQUARED)
        for run in range(runs):
            error = scored.error[run, point]
            errors, absolutes, squares = _plus(errors, error), _plus(absolutes, abs(error)), _plus(squares, error**2)
        _write(sums, point, _ERROR, errors)
        _write(sums, point, _ABSOLUTE, absolutes)
        _write(sums, point, _SQUARED, squares)
    for point in range(scored.width.shape[1]):
        hits, widths = _read(sums, point, _COVERED), _read(sums, point, _WIDTH)
        for run in range(runs):
            if scored.width[run, point] < np.inf:
                hits, widths = _plus(hits, 1.0 * scored.covered[run, point]), _plus(widths, scored.width[run, point])
        _write(sums, point, _COVERED, hits)
        _write(sums, point, _WIDTH, widths)


def _add_runs(sums: np.ndarray, values: np.ndarray) -> None:
    """Add values, by run and then the two indices of `sums`. NaN is none."""
    for run in range(len(values)):
        for i in range(sums.shape[0]):
            for j in range(sums.shape[1]):
                if not math.isnan(values[run, i, j]):
                    _write(sums, i, j, _plus(_read(sums, i, j), values[run, i, j]))


class _Kernels(NamedTuple):
    average_runs: Function
    add_steps: Function
    add_runs: Function


@functools.cache
def _kernels() -> _Kernels:
    cube, errors = np.empty((2, 2, 2)), without_interval(np.empty((2, 2)))
    return _Kernels(
        specialise(_average_runs, errors, errors.error, cube),
        specialise(_add_steps, cube, errors),
        specialise(_add_runs, cube, cube),
    )
