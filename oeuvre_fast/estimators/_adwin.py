"""`ADWIN`: the mean of a window that shrinks when the losses change."""

import math
from typing import Annotated

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._engine import EstimatorEngine

_LEVELS = 62  # a bucket at level k sums 2**k losses
# These three give the same numbers as River's defaults.
_SLOTS = 6  # a level that fills up passes its two oldest buckets on as one
_SHORTEST = 5  # of either side of a cut
_GRACE = 10  # a window no longer than this is not tested


class Histogram(Record):
    """The window, as an exponential histogram. Each level's buckets are oldest first."""

    delta: float
    width: float
    total: float
    clock: int
    wait: int  # steps since the last test
    levels: int  # in use
    restart: bool
    changed: bool
    count: Annotated[np.ndarray, int, _LEVELS]  # of each level's buckets
    sums: Annotated[np.ndarray, float, _LEVELS, _SLOTS]
    scatter: Annotated[np.ndarray, float, _LEVELS, _SLOTS]  # the sum of squares about the bucket's mean


@inline
def _cut_threshold(old: float, new: float, variance: float, log_term: float) -> float:
    """How far apart the means of `old` and of `new` losses may be: Bifet and Gavaldà's bound, in River's form."""
    scaled = log_term * (1 / (old - _SHORTEST + 1) + 1 / (new - _SHORTEST + 1))
    return math.sqrt(2 * variance * scaled) + scaled * 2 / 3


@inline
def _has_cut(s: Histogram) -> bool:
    """Whether some older part of the window has a mean too far from that of the rest."""
    variance, log_term = _variance(s), math.log(2 * math.log(s.width) / s.delta)
    old, old_total = 0.0, 0.0
    for level in range(s.levels - 1, -1, -1):
        for k in range(s.count[level]):
            old, old_total = old + (1 << level), old_total + s.sums[level, k]
            new = s.width - old
            if old >= _SHORTEST and new >= _SHORTEST:
                gap = old_total / old - (s.total - old_total) / new
                if abs(gap) > _cut_threshold(old, new, variance, log_term):
                    return True
    return False


@inline
def _variance(s: Histogram) -> float:
    mean, scatter = s.total / s.width, 0.0
    for level in range(s.levels):
        losses = float(1 << level)
        for k in range(s.count[level]):
            gap = s.sums[level, k] - losses * mean
            scatter += s.scatter[level, k] + gap * gap * (1 / losses)
    return scatter / s.width


@inline
def _remove_oldest(s: Histogram, level: int, buckets: int) -> None:
    s.count[level] -= buckets
    for k in range(s.count[level]):
        s.sums[level, k], s.scatter[level, k] = s.sums[level, k + buckets], s.scatter[level, k + buckets]


@inline
def _insert(s: Histogram, loss: float) -> None:
    s.width += 1
    s.total += loss
    total, scatter, per_loss = loss, 0.0, 0.5  # 1 / 2**(level + 1), for the bucket that a merge makes
    for level in range(_LEVELS):
        k = s.count[level]
        s.sums[level, k], s.scatter[level, k], s.count[level] = total, scatter, k + 1
        if k + 1 < _SLOTS:
            s.levels = max(s.levels, level + 1)
            return
        gap = s.sums[level, 0] - s.sums[level, 1]
        total = s.sums[level, 0] + s.sums[level, 1]
        scatter = s.scatter[level, 0] + s.scatter[level, 1] + per_loss * gap * gap
        _remove_oldest(s, level, 2)
        per_loss *= 0.5


@inline
def _drop_oldest(s: Histogram) -> None:
    top = s.levels - 1
    _remove_oldest(s, top, 1)
    s.width -= 1 << top
    s.levels -= s.count[top] == 0
    s.total = 0.0  # added up afresh, so that a huge loss leaves no rounding error behind
    for level in range(s.levels):
        for k in range(s.count[level]):
            s.total += s.sums[level, k]


def _update(
    s: Histogram, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    for i in range(len(current)):
        if s.changed and s.restart:
            for level in range(s.levels):
                s.count[level] = 0
            s.levels, s.width, s.total = 0, 0.0, 0.0
        s.changed = False
        _insert(s, current[i])
        s.wait += 1
        if s.wait >= s.clock:
            s.wait = 0
            if s.width > _GRACE:
                while _has_cut(s):
                    _drop_oldest(s)
                    s.changed = True
        out[0, i] = s.total / s.width
    return len(current)


class ADWIN(Estimator):
    """The mean of the current losses over a window that drops its older part when that part's mean differs.

    With the defaults it gives the same numbers as `estimation` of River's `drift.ADWIN`. Its threshold assumes losses
    of order 1.

    Args:
        delta: The significance level of each test.
        clock: The window is tested every this many steps.
        restart: Whether the step after a change begins an empty window, as in River. If not, the part that passed
            the test is kept, as in the paper.

    See Bifet and Gavaldà (2007).
    """

    def __init__(self, delta: float = 0.002, *, clock: int = 32, restart: bool = True) -> None:
        self.delta = number("delta", delta, above=0, most=1)
        self.clock, self.restart = whole_number("clock", clock), bool(restart)
        s = Histogram.new(delta=self.delta, clock=self.clock, restart=self.restart)
        self._start(EstimatorEngine(_update, s, needs_previous=False))

    @property
    def width(self) -> int:
        """How many losses the window holds."""
        self._flush()
        return int(self._engine.state["width"][0])

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        count, levels = self._engine.state["count"][0], self._engine.state["levels"][0]
        sound = levels in range(_LEVELS) and ((count > 0) == (np.arange(_LEVELS) < levels)).all()
        if not (sound and 0 <= count.min() <= count.max() < _SLOTS and count @ 2.0 ** np.arange(_LEVELS) == self.width):
            raise ValueError("the saved state is damaged: its buckets do not make up its window")
