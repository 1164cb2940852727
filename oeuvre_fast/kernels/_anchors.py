"""Anchors: two frozen snapshots of a learner, which score each row while it is still in the cache.

A snapshot is taken each time the stream has grown by a quarter, and replaces the older one. The loop is reached through
its address, so a learner is not compiled again for anchors, and pays nothing for them unless they are asked for.
"""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import inline, optional_method
from oeuvre_fast._jit.pointers import Bound, call, copy_bytes, floats_at, part, rarely, signed, unbind, unsigned
from oeuvre_fast._jit.rows import Row, row_at
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, Tile, expect, predict
from oeuvre_fast.kernels._feed import ANCHORS_SIZE, NEWER, OLDER, SNAPSHOTS, Outlet
from oeuvre_fast.kernels._loop import feed_tile, to_losses
from oeuvre_fast.kernels._rows import is_sound
from oeuvre_fast.kernels._scoring import keep_score


@inline
def next_snapshot(steps: int) -> int:
    """The step after which the next snapshot is due, if one is taken after this many."""
    return steps + max(8, steps // 4)


class AnchorTimes(Record):
    steps: int  # that the learner has taken
    due: int
    snapshots: int


class AnchorPair(NamedTuple):
    """The snapshots go to the two kernels in turn, so that each takes one copy."""

    even: LearnerKernel
    odd: LearnerKernel
    metric: LossKernel
    tile: Tile  # its `current` is the even kernel's, and its `previous` the odd one's
    schedule: Records[AnchorTimes]
    copies: np.ndarray  # for each array of state: its address in `even`, in `odd` and in the learner, and its size
    checks_rows: bool  # a user's code is never given a row that is not sound


class AnchoredLoop(NamedTuple):
    anchors: AnchorPair
    loop: int  # the address of `fused_loop`
    parts: int  # and of its first argument
    tile: Tile  # the one in those parts


def anchored_loop(bound: Bound[AnchoredLoop], samples: Samples, start: int, stop: int, outlet: Outlet) -> int:
    """As `fused_loop`, for an outlet that takes anchors."""
    anchors, loop, parts, tile = unbind(bound)
    s, batch = anchors.schedule[0], anchors.tile.batch
    while start < stop:
        snapshot_if_due(anchors)
        size = min(len(anchors.tile.current), stop - start, (s.due - s.steps) * batch)
        call(loop, (parts, samples, start, start + size, Outlet(signed(0), signed(0), signed(0))))
        _score_tile(anchors, samples, start, size)
        to_losses(anchors.metric, samples, start, size, anchors.tile)
        hand_over(anchors, size // batch, outlet)
        taken = feed_tile(samples, start, size, tile, outlet)
        start, s.steps = start + taken, s.steps + taken // batch
        if taken < size:
            break
    return start


@inline
def snapshot_if_due(anchors: AnchorPair) -> None:
    """The learner is one step behind, so the snapshot is of the very model that the last step was about."""
    s, copies = anchors.schedule[0], anchors.copies
    if rarely(s.steps >= s.due):
        s.snapshots, s.due = s.snapshots + 1, next_snapshot(s.steps)
        for k in range(len(copies)):
            copy_bytes(copies[k, s.snapshots % 2], copies[k, 2], copies[k, 3])


@optional_method
def _predict_with(learner: LearnerKernel, other: LearnerKernel, row: Row) -> tuple[Score, Score]:
    return predict(learner, row), predict(other, row)


@inline
def _score_tile(anchors: AnchorPair, samples: Samples, first: int, size: int) -> None:
    even, odd, metric, tile = anchors.even, anchors.odd, anchors.metric, anchors.tile
    for n in range(size):
        row, y = row_at(samples.rows, first + n), samples.y[unsigned(first + n)]
        following = row_at(samples.rows, first + min(n + 1, size - 1))
        expect(even, following)
        expect(odd, following)
        if anchors.checks_rows and not is_sound(row):
            tile.current[unsigned(n)] = tile.previous[unsigned(n)] = np.nan
        else:
            of_even, of_odd = _predict_with(even, odd, row)
            tile.current[unsigned(n)] = keep_score(metric, of_even, y)
            tile.previous[unsigned(n)] = keep_score(metric, of_odd, y)


@inline
def hand_over(anchors: AnchorPair, steps: int, outlet: Outlet) -> None:
    """Leave the tile's losses where the outlet's estimators will find them."""
    target, tile, snapshots = floats_at(outlet.anchors, ANCHORS_SIZE), anchors.tile, anchors.schedule[0].snapshots
    even, odd = part(target, OLDER if snapshots % 2 else NEWER, 0), part(target, NEWER if snapshots % 2 else OLDER, 0)
    for i in range(unsigned(steps)):
        even[i], odd[i], part(target, SNAPSHOTS, 0)[i] = tile.current[i], tile.previous[i], snapshots
