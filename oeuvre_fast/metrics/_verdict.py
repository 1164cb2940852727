"""Which of two models is better, by tests on the weighted gaps that may be read after every row.

The first verdict usually comes from the paired t statistic of the whole stream. A z statistic that is watched all the
time crosses a high level z at the rate z phi(z) for each unit of log(rows). So a level that rises very slowly can
spread alpha over a stream of any length.

Eight fading sums notice a gap that opens late, and only they can overturn a verdict. One with a short memory gets many
more chances to cross, and its level is higher by as much.

All this rests on the normal approximation. docs/comparing.md measures it.
"""

import functools
import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from oeuvre_fast._core.limits import LARGEST, SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import smallest
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, maximum, minimum, sqrt

NOBODY = -1

# Set by simulation, with benchmarks/reports/comparing.py.
FEWEST_ROWS = 100  # before any verdict, so that rare large losses have had a chance to show
LEVEL_SCALE, HORIZON = 23.0, 12.0  # z^2 = 2 log(LEVEL_SCALE (1 + (log(rows / FEWEST_ROWS) / HORIZON)^2) / alpha)
# A model that mostly wins a little and sometimes loses a lot looks too good until enough of its losses are in. So t
# must pass z by (UNSEEN_SKEW + SEEN_SKEW z^2 (the skewness against the leader)) / sqrt(rows), as in Cornish-Fisher.
UNSEEN_SKEW, SEEN_SKEW = 2.8, 0.16
MEMORIES = 32.0 * 4.0 ** np.arange(WIDTH)  # of the fading sums, in rows on which the models differ
FADING_PENALTY = 50.0  # each fading sum spends about this many times less of alpha than the t statistic
FADING_STRIDE = 16  # they are tested once in this many rows, to save time
FEWEST_UNTIED = 10  # rows on which the models differ, for a recent measure of noise
_KEPT = 1 - 1 / MEMORIES
_ROUNDING = 1e-6  # below this share of the mean square, rounding may be all there is to a variance


class Span(Record):
    """Sums over some rows, for the noise of a gap."""

    untied: float  # rows on which the models differ
    mass: float  # the squared weights
    gaps: float  # those times the gaps
    squares: float  # and times the squared gaps


class Evidence(Record):
    alpha: float
    winner: int = NOBODY
    rows: int  # of positive weight
    mass: float  # their squared weights
    sum: float  # of their weighted gaps, and of the squares and cubes of those
    squares: float
    cubes: float
    level: float  # z^2
    span_end: int  # a span ends each time that the rows double, so a wild start is forgotten
    span: Span
    last_span: Span
    fading_sum: Annotated[np.ndarray, float, WIDTH]
    fading_squares: Annotated[np.ndarray, float, WIDTH]
    fading_rows: Annotated[np.ndarray, float, WIDTH]  # its variance, for gaps of variance 1
    fading_level: Annotated[np.ndarray, float, WIDTH]


def weigh(s: Evidence, gaps: np.ndarray, weights: np.ndarray) -> None:
    """Take these rows. A gap is the first model's loss less the second's, and `weights` may be empty."""
    for i in range(len(gaps)):
        w = weights[i] if len(weights) else 1.0
        if w == 0:
            continue
        if s.rows >= s.span_end:
            _start_span(s)
        x = minimum(maximum(w * gaps[i], -LARGEST), LARGEST)  # so that its cube is finite
        s.rows, s.mass, s.span.mass = s.rows + 1, s.mass + w * w, s.span.mass + w * w
        if x != 0:
            _add(s, x, w)
        if s.rows < FEWEST_ROWS:
            continue
        if s.winner == NOBODY and _whole_stream_decides(s):
            _name(s, int(s.sum > 0))
        elif s.rows % FADING_STRIDE == 0:
            _test_fading_sums(s)


@inline
def _whole_stream_decides(s: Evidence) -> bool:
    if s.sum * s.sum * (s.rows + s.level) <= s.level * s.squares * s.rows:  # |t| <= z, without dividing
        return False
    mean = s.sum / s.rows
    squares = maximum(s.squares - mean * s.sum, _ROUNDING * s.squares)
    if squares < SMALLEST_SQUARE:
        return False
    cubes = s.cubes - mean * (3 * s.squares - 2 * mean * s.sum)
    skew = -math.copysign(1.0, s.sum) * cubes / squares / math.sqrt(squares / s.rows)
    allowance = (UNSEEN_SKEW + SEEN_SKEW * s.level * maximum(skew, 0.0)) / math.sqrt(s.rows)
    return abs(s.sum) / math.sqrt(squares) > math.sqrt(s.level) + allowance


@inline
def _test_fading_sums(s: Evidence) -> None:
    # A short memory may hold none of the rare large gaps, so the variance is at least what the last two spans show.
    mean_square = (s.span.squares + s.last_span.squares) / maximum(s.span.untied + s.last_span.untied, 1.0)
    variance = maximum(load_whole(s.fading_squares, 0), mean_square * load_whole(s.fading_rows, 0))
    bound = sqrt(load_whole(s.fading_level, 0) * maximum(variance, SMALLEST_SQUARE))
    if s.winner != 0 and smallest(bound + load_whole(s.fading_sum, 0)) < 0:
        _name(s, 0)
    elif s.winner != 1 and smallest(bound - load_whole(s.fading_sum, 0)) < 0:
        _name(s, 1)


@inline
def _name(s: Evidence, model: int) -> None:
    """Only later rows can speak for the other model."""
    s.winner = model
    store_whole(s.fading_sum, 0, lanes(0.0))


@inline
def _add(s: Evidence, x: float, w: float) -> None:
    s.sum, s.squares, s.cubes = s.sum + x, s.squares + x * x, s.cubes + x * x * x
    s.span.untied, s.span.gaps, s.span.squares = s.span.untied + 1, s.span.gaps + w * x, s.span.squares + x * x
    kept = load_whole(_KEPT, 0)
    store_whole(s.fading_sum, 0, fma(kept, load_whole(s.fading_sum, 0), x))
    store_whole(s.fading_squares, 0, fma(kept * kept, load_whole(s.fading_squares, 0), x * x))
    store_whole(s.fading_rows, 0, fma(kept * kept, load_whole(s.fading_rows, 0), 1.0))


@inline
def _start_span(s: Evidence) -> None:
    old, new = s.last_span, s.span
    old.untied, old.mass, old.gaps, old.squares = new.untied, new.mass, new.gaps, new.squares
    new.untied = new.mass = new.gaps = new.squares = 0.0
    s.span_end = max(2 * s.rows, FEWEST_ROWS)
    s.level = 2 * math.log(LEVEL_SCALE * (1 + (math.log(s.span_end / FEWEST_ROWS) / HORIZON) ** 2) / s.alpha)
    for j in range(WIDTH):
        s.fading_level[j] = s.level + 2 * math.log(FADING_PENALTY * (1 + s.span_end / MEMORIES[j]))


def recent_noise(s: Evidence) -> float:
    """The variance of one row's gap, over the last two spans, or over the whole stream if those are nearly all ties."""
    untied, mass, gaps, squares = (
        float(s["span"][name] + s["last_span"][name]) for name in ("untied", "mass", "gaps", "squares")
    )
    if untied < FEWEST_UNTIED:
        mass, gaps, squares = s["mass"], 0.0, s["squares"]
    return max(squares / mass - (gaps / mass) ** 2, 0.0) if mass else 0.0


@functools.cache
def kernel() -> Callable[[Evidence, np.ndarray, np.ndarray], None]:
    return specialise(weigh, Evidence.new()[0], np.empty(0), np.empty(0))
