"""A test that the samples are independent draws from one distribution, which every estimate here assumes.

x = previous - last current compares one model on two samples. If they are i.i.d. it is symmetric about zero, however
the model learns and whatever its tails. Summed under a triangular window, it gives the change in the mean loss from
one span of steps to the next that the model's updates do not explain. The same steps give that sum's variance, so
a wild loss or a rare error raises both alike. Each lane takes spans of another length, and runs a CUSUM test:

    evidence <- max(0, evidence + change**2 / variance - SLACK)
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from oeuvre_fast._core.errors import DependenceWarning
from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.warning import warn
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import largest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, Real, fma, lane_numbers, lanes, maximum, where, with_lane
from oeuvre_fast._jit.pointers import signed

SHORTEST = 128
SPANS = SHORTEST * 2.0 ** np.arange(WIDTH)
# These are heuristics, which trade false alarms against delay.
SLACK = 3.0  # a squared score averages 1 on i.i.d. samples, so evidence against them drains away
THRESHOLD, GROWTH = 22.0, 3.5  # the bar rises with log(steps), which bounds the false alarms of an endless stream

MEAN_SQUARED_HEIGHT = 1 / 3  # of a triangle of height 1

# The sums of x, of x times its position, of x**2 and of d**2, and where each lies in an array.
Sums: TypeAlias = tuple[Real, Real, Real, Real]
_X, _MOMENT, _X2, _D2 = range(0, 4 * WIDTH, WIDTH)


class Order(Record):
    steps: float
    last_current: float
    found: float  # the step at which the test failed, or 0; negative once the user has been told
    pending: Annotated[np.ndarray, float, 4 * WIDTH]  # the unfinished shortest span's sums; step i is in lane i % WIDTH
    sums: Annotated[np.ndarray, float, 4 * WIDTH]  # the sums of each lane's unfinished span
    filled: Annotated[np.ndarray, float, WIDTH]
    rise: Annotated[np.ndarray, float, WIDTH]  # the last span's half of the triangle
    rise_variance: Annotated[np.ndarray, float, WIDTH]
    evidence: Annotated[np.ndarray, float, WIDTH]


@inline
def _score_spans(s: Order) -> None:
    """Hand a finished shortest span to every lane, and score the lanes whose own span it finishes."""
    new, old, filled, span = _load(s.pending), _load(s.sums), load_whole(s.filled, 0), load_whole(SPANS, 0)
    added = total(new[0])
    x, moment = old[0] + added, old[1] + fma(filled, added, total(new[1]))
    x2, d2 = old[2] + total(new[2]), old[3] + total(new[3])
    filled += SHORTEST
    done = filled == span

    # A span is the falling half of one triangle, and then the rising half of the next.
    rise, variance = moment * (1.0 / span), fma(x2, 0.5 / (span * span), d2 * MEAN_SQUARED_HEIGHT)
    last_rise, last_variance = load_whole(s.rise, 0), load_whole(s.rise_variance, 0)
    change, change_variance = last_rise + (x - rise), last_variance + variance
    scored = done * (span < s.steps) * (change_variance > SMALLEST_SQUARE)
    score = where(scored, change * change / change_variance - SLACK, 0.0)
    evidence = maximum(load_whole(s.evidence, 0) + score, 0.0)
    most = largest(evidence)
    if most > THRESHOLD and most > THRESHOLD + GROWTH * math.log(s.steps / SHORTEST):
        s.found = s.steps

    _store(s.pending, new, 0.0)
    _store(s.sums, (x, moment, x2, d2), 1.0 - done)
    store_whole(s.filled, 0, where(done, 0.0, filled))
    store_whole(s.rise, 0, where(done, rise, last_rise))
    store_whole(s.rise_variance, 0, where(done, variance, last_variance))
    store_whole(s.evidence, 0, evidence)


@inline
def watch(s: Order, current: np.ndarray, previous: np.ndarray) -> None:
    """Test these steps, of which there is at least one. All zeros is the starting state."""
    if s.steps == 0:
        s.last_current = previous[0]
    i, pending = signed(0), s.pending
    while i < len(current) and not s.found:
        position = int(s.steps) & (SHORTEST - 1)
        count = min(SHORTEST - position, len(current) - i) & -WIDTH
        if count and not position % WIDTH:
            sums, places = _load(pending), lane_numbers() + position
            for k in range(i, i + count, WIDTH):
                p = load_whole(previous, k)
                last = load_whole(current, k - 1) if k else _prefixed(s.last_current, current)
                sums = _add(sums, places, p - last, load_whole(current, k) - p)
                places += WIDTH
            _store(pending, sums, 1.0)
        else:
            count, j = 1, position % WIDTH
            one = pending[_X + j], pending[_MOMENT + j], pending[_X2 + j], pending[_D2 + j]
            one = _add(one, position, previous[i] - s.last_current, current[i] - previous[i])
            pending[_X + j], pending[_MOMENT + j], pending[_X2 + j], pending[_D2 + j] = one
        i += count
        s.steps += count
        s.last_current = current[i - 1]
        if position + count == SHORTEST:
            _score_spans(s)


@inline
def _add(sums: Sums[Real], position: Real, x: Real, d: Real) -> Sums[Real]:
    return sums[0] + x, fma(position, x, sums[1]), fma(x, x, sums[2]), fma(d, d, sums[3])


@inline
def _load(array: np.ndarray) -> Sums[Lanes]:
    return load_whole(array, _X), load_whole(array, _MOMENT), load_whole(array, _X2), load_whole(array, _D2)


@inline
def _store(array: np.ndarray, sums: Sums[Lanes], kept: Lanes | float) -> None:
    store_whole(array, _X, sums[0] * kept)
    store_whole(array, _MOMENT, sums[1] * kept)
    store_whole(array, _X2, sums[2] * kept)
    store_whole(array, _D2, sums[3] * kept)


@inline
def _prefixed(first: float, rest: np.ndarray) -> Lanes:
    x = lanes(first)
    for j in range(1, WIDTH):
        x = with_lane(x, j, rest[j - 1])
    return x


def warn_once(finding: memoryview, consequence: str) -> None:
    """Call this when a view of `found` is above 0: the test has failed, and the user has not been told."""
    step = finding[0]
    finding[0] = -step
    warn(
        f"the samples look ordered or drifting, not independent (seen by step {step:.0f}). {consequence} "
        "If the order means nothing, shuffle the rows.",
        DependenceWarning,
    )
