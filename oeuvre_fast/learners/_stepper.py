"""`Stepper`: a learner that takes one row at a time, in about a microsecond."""

import functools
import struct
from collections.abc import Sequence

import numpy as np

from oeuvre_fast._core.records import quick_view
from oeuvre_fast._inputs.rows import DenseRows, Rows, Samples, SparseRows, as_rows, copy_of
from oeuvre_fast._jit.binding import Bound
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.kernels._anchors import AnchorPair
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._feed import Outlet
from oeuvre_fast.kernels._step import Last, Replicas, learn_anchored, learn_new, score_new

_FIRST_ROOM = 64  # entries of a sparse row


class Stepper:
    """Put a row in `row`, or `stage` its entries. Then call `score` or `learn`, which return what became of it.

    Attributes:
        row: Room for a dense row.
        cells: The same, in the form that Python writes soonest.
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
        held: Samples,
        steps: int,
        classes: int | None,
        anchors: AnchorPair | None,
    ) -> None:
        self._anchors = None if anchors is None else Bound(anchors)
        self._kernels, self._is_sparse = (lead, lagged, *objectives, outlet), isinstance(held.rows, SparseRows)
        self._last = Last.new(steps=steps, y=held.y.sum(), weight=held.weight[0] if len(held.weight) else 1.0)
        self.both_scores, self.losses = np.zeros((2, classes) if classes else 2), np.zeros(3)
        self.scores = quick_view(self.both_scores[:1].ravel())
        self._lay_out(as_rows(held.rows), max(_FIRST_ROOM, as_rows(held.rows).values.size))

    def _lay_out(self, held: Rows, room: int) -> None:
        """Make room for two rows, of which the last one learnt is `held`, and point the kernels at it."""
        if isinstance(held, SparseRows):
            new, self._held = (
                SparseRows(np.zeros(2, np.int64), np.zeros(room, np.int32), np.zeros(room)) for _ in "ab"
            )
            self._held.starts[1] = count = len(held.values)
            self._held.indices[:count], self._held.values[:count] = held.indices, held.values
            self._new: Rows = new
        else:
            self._new, self._held = (DenseRows(np.zeros((1, held.values.shape[1]))) for _ in "ab")  # type: ignore[assignment]
            self._held.values[: len(held.values)] = held.values
        self.row = self._new.values.ravel()
        self.cells = quick_view(self.row)
        bound = Bound(Replicas(*self._kernels, self._new, self._held, self._last, self.both_scores, self.losses))
        self.score = functools.partial(specialise(score_new, bound, 0.0), bound)
        learn, *parts = (learn_new, bound) if self._anchors is None else (learn_anchored, self._anchors, bound)
        self.learn = functools.partial(specialise(learn, *parts, 0.0, 0.0, 0.0), *parts)

    def stage(self, indices: Sequence[int], values: Sequence[float]) -> None:
        """The indices must increase, and be within the learner's width."""
        if not self._is_sparse:
            self.row.fill(0.0)
            cells = self.cells
            for index, value in zip(indices, values, strict=False):
                cells[index] = value
            return
        if (count := len(values)) > len(self.row):
            self._lay_out(self._held.cut(0, 1), 2 * count)
        starts, places, _ = self._new  # type: ignore[misc]
        struct.pack_into(f"{count}d", self.cells, 0, *values)  # in half the time that NumPy takes over a list
        struct.pack_into(f"{count}i", places.data, 0, *indices)
        starts[1] = count

    @property
    def staged(self) -> Rows:
        """The row that `score` or `learn` would take."""
        return self._new

    @property
    def steps(self) -> int:
        return int(self._last["steps"][0])

    def held(self) -> Samples:
        """A copy of the row that the lagged replica is yet to learn, if there is one."""
        return copy_of(Samples(self._held, self._last["y"], self._last["weight"]).cut(0, min(1, self.steps)))
