"""`Inbox`: where `Estimator.update` leaves its steps, and the short way from there to the kernel."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oeuvre_fast._core.records import quick_view
from oeuvre_fast._jit.binding import Bound, unbind
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import call, part
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.kernels._feed import Outlet

if TYPE_CHECKING:
    from oeuvre_fast.estimators._base import Estimator


class _Route(NamedTuple):
    outlet: Outlet
    table: np.ndarray  # rows of current losses, previous losses and weights


def _feed_from(bound: Bound[_Route], start: int, count: int, weighted: int) -> int:
    """It takes only numbers, which Numba unpacks in a fraction of the time that it needs for arrays."""
    outlet, values = unbind(bound)
    width = values.shape[1]
    current, previous = part(values, start, count), part(values, width + start, count)
    weight = part(values, 2 * width + start, count if weighted else 0)
    return call(outlet.feed, (outlet.sinks, current, previous, weight))


@functools.cache
def _feeder() -> Function:
    return specialise(_feed_from, Bound(_Route(Outlet(0, 0), np.empty((3, 2)))), 0, 0, 0)


class Inbox:
    """Room for `size` steps that wait, and for one more that does not, in `single`.

    Attributes:
        anchors: For an anchored estimator, where the anchors of the step in `single` go.
        feed: Gives the kernel some steps: from which, how many, and whether they have weights.
    """

    def __init__(self, estimator: "Estimator", size: int) -> None:
        table, self._recorder = np.empty((3, size + 1)), Recorder([estimator])
        self.current, self.previous, self.single = map(quick_view, (table[0, :size], table[1, :size], table[:, size]))
        self.anchors = quick_view(self._recorder.sinks.value.anchors)
        self._run = functools.partial(_feeder(), Bound(_Route(self._recorder.outlet, table)))
        self.feed: Function = self._run
        if self._recorder.runs_users_code or estimator._engine.needs_preparing:
            self.feed = self._feed_with_care
        else:
            self._recorder.prepare(1, weighted=False)

    def _feed_with_care(self, start: int, count: int, weighted: bool) -> None:
        self._recorder.prepare(count, weighted)
        with self._recorder.undoing():
            self._run(start, count, weighted)
