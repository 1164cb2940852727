"""Accuracy on streams with a known true loss, tracked so that losing it shows as losing speed does.

The score and the baselines are those of a study, worked out here on simulations that share no code with one.
"""

import contextlib
import copy
import warnings
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import oeuvre_fast as of
from benchmarks.common import needs, sized
from benchmarks.known_truth import DRIFTING, STEADY, snapshots_before


class Score(NamedTuple):
    """RMSE as a multiple of the best baseline's, and the 95% interval's record (NaN where there is none)."""

    whole: float
    second_half: float
    coverage: float
    half_width: float  # the median, as a share of the true loss


def simulate(name, runs=20):
    make, steps = (STEADY | DRIFTING)[name]
    return make(sized(runs, 2), sized(steps, 300))


def update_anchored(estimator, current, previous, newer, older):
    """As `update_many`, with the losses of anchors that were taken as a learner's are."""
    from oeuvre_fast.estimators._base import Recorder  # older commits, which asv also measures, have neither
    from oeuvre_fast.kernels._feed import NEWER, OLDER, SNAPSHOTS, TILE

    recorder, snapshots = Recorder([estimator], 1).start(len(current)), snapshots_before(len(current))
    cuts = np.union1d(np.flatnonzero(np.diff(snapshots)) + 1, [*range(0, len(current), TILE), len(current)])
    for start, stop in pairwise(cuts):
        for place, column in (NEWER, newer), (OLDER, older), (SNAPSHOTS, snapshots):
            recorder.sinks.value.anchors[place : place + stop - start] = column[start:stop]
        recorder.feed_quietly(current[start:stop].copy(), previous[start:stop].copy(), np.empty(0))
    recorder.notify()
    return recorder.traces()[0]


def follow(make, runs):
    """A trace of each run from a new estimator. Some streams drift or have huge losses on purpose, so none may warn."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if getattr(make(), "anchored", False):
            columns = runs.current, runs.previous, runs.newer, runs.older
            return [update_anchored(make(), *run) for run in zip(*columns, strict=True)]
        return [make().update_many(a, p) for a, p in zip(runs.current, runs.previous, strict=True)]


def _at_every_step(values, truth):
    """A step with no known truth takes the value at the nearest step that has one."""
    known = np.flatnonzero(np.isfinite(truth[0]))
    return values[..., known[np.searchsorted((known[1:] + known[:-1]) / 2, np.arange(truth.shape[1]))]]


def errors(traces, truth, burn_in=0):
    """The RMSE over all runs and steps, and over their second half."""
    squares = _at_every_step(np.mean(([trace.estimate for trace in traces] - truth) ** 2, 0), truth)
    return np.sqrt([squares[first:].mean() for first in (burn_in, len(squares) // 2)])


def best_baseline(runs, burn_in=0):
    """The least `errors` of all the settings that `Tuned` tries by default, each chosen with the truth in hand."""
    from oeuvre_fast.studies import Tuned

    kinds = of.SlidingWindow, of.EMA, of.FadingFactor, of.PolynomialMean, of.ADWIN
    candidates = [one for kind in kinds for one in Tuned(kind).candidates()]
    return np.min([errors(follow(partial(copy.deepcopy, one), runs), runs.truth, burn_in) for one in candidates], 0)


def interval_record(traces, truth, anytime=False):
    """Whether the 95% interval missed at each step, and its median half-width as a share of the truth."""
    lower, upper = _at_every_step(np.stack([trace.interval(anytime=anytime) for trace in traces], 1), truth)
    truth = _at_every_step(truth, truth)
    return (truth < lower) | (upper < truth), np.median((upper - lower) / (2 * truth))


def score(make, runs, baseline, burn_in=0):
    traces = follow(make, runs)
    ratios = errors(traces, runs.truth, burn_in) / baseline
    try:
        missed, half_width = interval_record(traces, runs.truth)
    except NotImplementedError:
        return Score(*ratios, np.nan, np.nan)
    return Score(*ratios, 1 - missed[:, burn_in:].mean(), half_width)


def score_all(estimators):
    """Each estimator's scores, as a Score of arrays over the steady cases and then the drifting ones."""
    rows = []
    for case in STEADY | DRIFTING:
        runs = simulate(case)
        baseline = best_baseline(runs)
        rows.append([score(make, runs, baseline) for make in estimators.values()])
    return {name: Score(*columns) for name, columns in zip(estimators, np.transpose(rows, (1, 2, 0)), strict=True)}


def steady_mean(ratios):
    return float(np.exp(np.log(ratios[: len(STEADY)]).mean()))


class Accuracy:
    params = ("Oeuvre", "BlendedOeuvre", "Oeuvre, anchored", "BlendedOeuvre, anchored")
    param_names = ("estimator",)
    unit = "ratio"
    timeout = 900

    def setup_cache(self):
        makers = {}
        for name in self.params:
            with contextlib.suppress(NotImplementedError):
                makers[name] = self._maker(name)
        return {name: tuple(s) for name, s in score_all(makers).items()} if makers else {}

    def _maker(self, name):
        kind, _, anchored = name.partition(", ")
        needs("PolynomialMean")
        needs(kind, anchored)
        return partial(getattr(of, kind), anchored=True) if anchored else getattr(of, kind)

    def setup(self, scores, estimator):
        self._maker(estimator)
        self.score = Score(*scores[estimator])

    def track_rmse_whole_run(self, *_):
        return steady_mean(self.score.whole)

    def track_rmse_second_half(self, *_):
        return steady_mean(self.score.second_half)

    def track_worst_rmse_whole_run(self, *_):
        return float(self.score.whole.max())

    def track_worst_rmse_second_half(self, *_):
        return float(self.score.second_half.max())

    def track_mean_coverage_gap(self, *_):
        return float(abs(self.score.coverage[: len(STEADY)].mean() - 0.95))

    def track_worst_coverage_gap(self, *_):
        return float(abs(self.score.coverage[: len(STEADY)] - 0.95).max())

    def track_interval_half_width(self, *_):
        return steady_mean(self.score.half_width)

    def track_widest_half_width(self, *_):
        return float(self.score.half_width.max())
