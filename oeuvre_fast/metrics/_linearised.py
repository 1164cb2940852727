"""Metrics that are no means, made into means: each row is given a loss, about summaries of the earlier rows.

Each kernel takes the `Pages` of those summaries, as their `addresses` and `new`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, clip, fma, lanes, load_whole, maximum, minimum, total
from oeuvre_fast._jit.pointers import rarely
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, follow, steady_steps
from oeuvre_fast.estimators._keyed import record_in

WHOLE = 0  # the slot of all the rows together; each segment has one of those that follow


class Groups(NamedTuple):
    """Rows in the order of their slots. Group k is from `starts[k]` to `starts[k + 1]`, and belongs to `slots[k]`."""

    slots: np.ndarray
    starts: np.ndarray


def whole(rows: int) -> Groups:
    return Groups(np.array([WHOLE]), np.array([0, rows]))


# AUC as a mean: each row's score is placed among the latest scores of the other class.
#
# With A the AUC of those kept scores, a row whose class has the share s of all rows gives A + (placement - A) / s. Its
# expectation is the current AUC, but for an error of second order in that of the kept scores. The kernel works with
# 1 - AUC, which falls as a loss does. Where rows come in runs the latest scores are a row's own neighbours, and would
# give the AUC within runs. So only about one score of each run is then kept.
# `reference.ranking_losses` is the same method.

KEPT = 32  # scores of each class; a power of two
SHARE_MEMORY = 128  # the share of positives is a mean over at most about this many rows of the rarer class
STRIDE = 2.0  # rows between kept scores, for each unit by which their design effect is above 1
_SHARPNESS = 1e305  # makes any difference between two scores at least 1, which is a quick way to its sign
_RECOUNT = 4096  # rows between counts of the pairs from scratch, which clear away rounding


class Scores(Record):
    """A ring of one class's latest scores. The positives' are negated, so either class should be below the other."""

    seen: int
    passed: int  # how many of those were not kept
    due: float  # how many more are to pass
    mass: float  # of those that are kept
    recent: float  # the running mean of this class's weight in a row
    values: Annotated[np.ndarray, float, KEPT]
    weights: Annotated[np.ndarray, float, KEPT]  # 0 where there is no score


class Ranking(Record):
    wrong_pairs: float  # their total weight, with ties as halves
    negatives: Scores
    positives: Scores
    runs: DesignEffect  # of the scores


@inline
def _wrong_pairs(others: Scores, value: float) -> float:
    """The weight of the other class's scores that are on the wrong side of this one."""
    balance = lanes(0.0)
    for j in range(0, KEPT, WIDTH):
        sign = clip((load_whole(others.values, j) + value) * _SHARPNESS, 1.0)
        balance = fma(load_whole(others.weights, j), sign, balance)
    return 0.5 * (others.mass + total(balance))


@inline
def _recount(s: Ranking) -> None:
    negatives, positives = s.negatives, s.positives
    s.wrong_pairs = negatives.mass = positives.mass = 0.0
    for j in range(KEPT):
        negatives.mass, positives.mass = negatives.mass + negatives.weights[j], positives.mass + positives.weights[j]
    for j in range(KEPT):
        s.wrong_pairs += negatives.weights[j] * _wrong_pairs(positives, negatives.values[j])


@inline
def _place(
    s: Ranking, is_positive: bool, current: float, previous: float, w: float, stride: float
) -> tuple[float, float]:
    own, others, sign = (s.positives, s.negatives, -1.0) if is_positive else (s.negatives, s.positives, 1.0)
    rows, wrong = own.seen + others.seen + 1, _wrong_pairs(others, sign * current)
    pace = maximum(2 / (rows + 1), minimum(own.seen, others.seen) / (rows * SHARE_MEMORY * stride))
    own.recent, others.recent = own.recent + pace * (w - own.recent), others.recent * (1 - pace)

    now = before = np.nan
    if others.seen:
        per_mass, per_share = 1 / others.mass, (own.recent + others.recent) / own.recent
        kept_loss = s.wrong_pairs * per_mass / own.mass if own.seen else wrong * per_mass
        now = before = kept_loss + (wrong * per_mass - kept_loss) * per_share
        if previous != current:
            before = kept_loss + (_wrong_pairs(others, sign * previous) * per_mass - kept_loss) * per_share

    if own.due >= 1:
        own.seen, own.passed, own.due = own.seen + 1, own.passed + 1, own.due - 1
        return now, before
    j, own.due = (own.seen - own.passed) & (KEPT - 1), (stride - 1) * own.seen / rows
    leaving = own.weights[j]
    s.wrong_pairs += w * wrong - leaving * _wrong_pairs(others, own.values[j])
    own.seen, own.mass, own.values[j], own.weights[j] = own.seen + 1, own.mass + (w - leaving), sign * current, w
    if rarely(rows & (_RECOUNT - 1) == 0 or leaving > _RECOUNT * own.mass):
        _recount(s)
    return now, before


def to_ranking_losses(
    pages: np.ndarray, new: Records[Ranking], groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Replace the current and the previous scores in `pairs`. Until both classes have come, the losses are NaN."""
    for k in range(len(groups.slots)):
        s, start = record_in(pages, new, groups.slots[k]), groups.starts[k]
        while start < groups.starts[k + 1]:
            stop = start + steady_steps(s.runs, groups.starts[k + 1] - start)
            stride = 1 + STRIDE * (effect(s.runs) - 1)
            follow(s.runs, pairs[0, start:stop], pairs[1, start:stop], True)
            for i in range(start, stop):
                w = weight[i] if len(weight) else 1.0
                pairs[0, i], pairs[1, i] = _place(s, y[i] > 0, pairs[0, i], pairs[1, i], w, stride)
            start = stop


# A ratio of two means, E[u] / E[v], as one mean.
#
# With r and m the running means of the ratio and of v, a row gives r + (u - r v) / m. Its expectation is the ratio, but
# for an error of second order in those of r and m. `reference.ratio_losses` is the same method.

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
def _divide(s: Ratio, u: float, v: float, old_u: float, old_v: float, w: float) -> tuple[float, float]:
    s.rows += 1
    pace, ratio = minimum(1.0, PACE / (s.rows + PACE - 1)) if s.rows > FIRST_ROWS else 1 / s.rows, s.top / s.bottom
    is_known = s.rows > FIRST_ROWS and s.bottom > 0
    s.mass, s.top = s.mass + pace * (w - s.mass), s.top + pace * (w * u - s.top)
    s.bottom += pace * (w * v - s.bottom)
    if not (is_known and s.bottom > 0):
        return np.nan, np.nan
    per_mean = s.mass / s.bottom  # with this row, so that a large v cannot give a wild loss
    return ratio + (u - ratio * v) * per_mean, ratio + (old_u - ratio * old_v) * per_mean


def to_unexplained(
    pages: np.ndarray, new: Records[Ratio], groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Replace the squared errors in `pairs` by losses whose mean is 1 - R²."""
    for k in range(len(groups.slots)):
        s = record_in(pages, new, groups.slots[k])
        for i in range(groups.starts[k], groups.starts[k + 1]):
            w = weight[i] if len(weight) else 1.0
            s.total_mass += w
            deviation = y[i] - s.mean_label
            s.mean_label += deviation * (w / s.total_mass)
            square = deviation * (y[i] - s.mean_label)  # as in Welford's method
            pairs[0, i], pairs[1, i] = _divide(s, pairs[0, i], square, pairs[1, i], square, w)


def to_label_ratio(
    pages: np.ndarray, new: Records[Ratio], groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Replace the predictions in `pairs` by losses whose mean is the mean label over the mean prediction.

    That is the calibration ratio upside down, since the mean of a rare label would be a poor divisor.
    """
    for k in range(len(groups.slots)):
        s = record_in(pages, new, groups.slots[k])
        for i in range(groups.starts[k], groups.starts[k + 1]):
            w = weight[i] if len(weight) else 1.0
            pairs[0, i], pairs[1, i] = _divide(s, y[i], pairs[0, i], y[i], pairs[1, i], w)
