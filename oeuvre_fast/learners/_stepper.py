"""`Stepper`: a learner that takes one row at a time, in about a microsecond."""

import functools

import numpy as np

from oeuvre_fast._core.records import quick_view
from oeuvre_fast._inputs.rows import DenseRows, Rows, Samples, SparseRows, as_rows, copy_of
from oeuvre_fast._jit.binding import Bound
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.kernels._anchors import AnchorPair
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._feed import Outlet
from oeuvre_fast.kernels._step import Last, Replicas, learn_anchored, learn_new, score_new

_FEWEST_LOGGED, _MOST_LOGGED = 256, 4096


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
        """Empty the log, and return how many rows it will take. Call this first, and whenever it has been filled."""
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
