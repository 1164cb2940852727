"""`Stepper`: one row at a time, in about a microsecond, on two replicas of a learner.

The lead has learnt every row, and the lagged one all but the last. So a prediction needs no copy, and a step is scored
on both before anything changes, with nothing to roll back.
"""

import functools
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records, quick_view
from oeuvre_fast._inputs.rows import DenseRows, Rows, Samples, SparseRows, as_rows, copy_of
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import choose, class_of, inline
from oeuvre_fast._jit.lanes import lanes
from oeuvre_fast._jit.pointers import Bound, call, copy_bytes, part, signed, unbind
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._anchors import AnchorPair, hand_over, snapshot_if_due
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, hold, learn, predict
from oeuvre_fast.kernels._feed import Outlet
from oeuvre_fast.kernels._reading import put_score
from oeuvre_fast.kernels._rows import squared_norm
from oeuvre_fast.kernels._scoring import finish_losses, keep_score

TAKEN, NO_ROOM, UNSOUND, REFUSED = range(4)  # what becomes of a row. The second is for a log that is full

_FEWEST_LOGGED, _MOST_LOGGED = 256, 4096


class Last(Record):
    """The row that the lagged replica is yet to learn."""

    steps: int
    y: float
    weight: float
    logged: int  # rows, of which the log is to hold at most `room`
    room: int


class Replicas(NamedTuple):
    lead: LearnerKernel
    lagged: LearnerKernel
    loss: LossKernel
    metric: LossKernel
    outlet: Outlet
    new: Rows  # room for one row
    held: Rows
    last: Records[Last]
    scores: np.ndarray  # of one row, under the lead and the lagged replica: a number, or one for each class
    losses: np.ndarray  # the step's current and previous loss, and its weight
    log: np.ndarray  # the target and the weight of each row that has been taken


def _copy_row(target: Rows, source: Rows) -> None:
    copy_bytes(target.values.ctypes.data, source.values.ctypes.data, source.values.size * source.values.itemsize)


def _copy_sparse_row(target: SparseRows, source: SparseRows) -> None:
    target.starts[1] = count = source.starts[1]
    copy_bytes(target.indices.ctypes.data, source.indices.ctypes.data, count * source.indices.itemsize)
    copy_bytes(target.values.ctypes.data, source.values.ctypes.data, count * source.values.itemsize)


choose(_copy_row)(lambda target, source: _copy_sparse_row if class_of(source) is SparseRows else _copy_row)


@inline
def _loss_of(metric: LossKernel, score: Score, y: float) -> float:
    return finish_losses(metric, lanes(keep_score(metric, score, y)), lanes(y))[0]


def score_new(bound: Bound[Replicas], most_squared_norm: float) -> int:
    """Leave the new row's score under the lead in `scores`."""
    r = unbind(bound)
    row = row_at(r.new, signed(0))
    if not squared_norm(row) <= most_squared_norm:
        return UNSOUND
    put_score(r.scores, signed(0), predict(r.lead, row))
    return TAKEN


@inline
def learn_new(bound: Bound[Replicas], most_squared_norm: float, y: float, weight: float) -> int:
    """Score the new row on both replicas, feed its losses, and move both on."""
    r = unbind(bound)
    row, last = row_at(r.new, signed(0)), r.last[0]
    if last.logged >= last.room:
        return NO_ROOM
    if not squared_norm(row) <= most_squared_norm:
        return UNSOUND
    score = predict(r.lagged, row)
    put_score(r.scores, signed(1), score)
    r.losses[1] = _loss_of(r.metric, score, y)
    score = predict(r.lead, row)
    put_score(r.scores, signed(0), score)
    r.losses[0], r.losses[2] = _loss_of(r.metric, score, y), weight
    if not call(r.outlet.feed, (r.outlet.sinks, part(r.losses, 0, 1), part(r.losses, 1, 1), part(r.losses, 2, 1))):
        return REFUSED
    if last.steps:
        learn(r.lagged, row_at(r.held, signed(0)), last.y, last.weight, r.loss)
    hold(r.lagged, score)
    learn(r.lead, row, y, weight, r.loss)
    _copy_row(r.held, r.new)
    last.steps, last.y, last.weight = last.steps + 1, y, weight
    r.log[last.logged, 0], r.log[last.logged, 1], last.logged = y, weight, last.logged + 1
    return TAKEN


def learn_anchored(
    pair: Bound[AnchorPair], bound: Bound[Replicas], most_squared_norm: float, y: float, weight: float
) -> int:
    """As `learn_new`, for an outlet that takes anchors."""
    anchors, r = unbind(pair), unbind(bound)
    row, anchors.schedule[0].steps = row_at(r.new, signed(0)), r.last[0].steps
    snapshot_if_due(anchors)
    anchors.tile.current[0] = _loss_of(r.metric, predict(anchors.even, row), y)
    anchors.tile.previous[0] = _loss_of(r.metric, predict(anchors.odd, row), y)
    hand_over(anchors, signed(1), r.outlet)
    return learn_new(bound, most_squared_norm, y, weight)


class Stepper:
    """Write a row in `row`. Then call `score` or `learn`, which return what became of it.

    Attributes:
        scores: Where `score` leaves the row's score, or one for each class.
        both_scores: Where `learn` leaves those of the current and of the previous model.
        losses: The current and the previous loss of the last row given to `learn`.
    """

    def __init__(
        self,
        lead: LearnerKernel,
        lagged: LearnerKernel,
        objectives: tuple[LossKernel, LossKernel],
        outlet: Outlet,
        row: Rows,
        held: Samples,
        steps: int,
        classes: int | None,
        anchors: AnchorPair | None,
    ) -> None:
        self.row, self._held = row, _with_room(as_rows(held.rows), row)
        self._last = Last.new(steps=steps, y=held.y.sum(), weight=held.weight[0] if len(held.weight) else 1.0)
        self.both_scores, self.losses = np.zeros((2, classes) if classes else 2), np.zeros(3)
        self.scores = quick_view(self.both_scores[:1].ravel())
        self._log = np.empty((_MOST_LOGGED, 2))
        arrays = self.both_scores, self.losses, self._log
        bound = Bound(Replicas(lead, lagged, *objectives, outlet, row, self._held, self._last, *arrays))
        self.score = functools.partial(specialise(score_new, bound, 0.0), bound)
        learn, *parts = (learn_new, bound) if anchors is None else (learn_anchored, Bound(anchors), bound)
        self.learn = functools.partial(specialise(learn, *parts, 0.0, 0.0, 0.0), *parts)

    @property
    def steps(self) -> int:
        return int(self._last["steps"][0])

    def open_log(self) -> int:
        """Empty the log, and return how many rows it will take. Call this first, and whenever it is full."""
        self._last["logged"], self._last["room"] = 0, (room := min(max(self.steps, _FEWEST_LOGGED), _MOST_LOGGED))
        return room

    def logged(self) -> np.ndarray:
        """The targets and the weights of the rows that it has taken since."""
        return self._log[: self._last["logged"][0]].T.copy()

    def held(self) -> Samples:
        """A copy of the row that the lagged replica is yet to learn, if there is one."""
        return copy_of(Samples(self._held, self._last["y"], self._last["weight"]).cut(0, min(1, self.steps)))


def _with_room(held: Rows, like: Rows) -> Rows:
    """A copy of one row or none, which a row of any size that `like` can hold may replace."""
    if isinstance(held, SparseRows):
        count, room = len(held.values), (0, len(like.values))
        return SparseRows(np.array([0, count]), np.pad(held.indices, room), np.pad(held.values, room))
    return DenseRows(np.array(held.values, np.float64) if len(held.values) else np.zeros(like.values.shape))
