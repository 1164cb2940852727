"""`compare`: the paired gap between two models' losses, and a verdict that may be read after every row."""

import numpy as np

from oeuvre_fast._core.arguments import number
from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.display import with_interval
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import UNBOUNDED
from oeuvre_fast._core.records import restore_array
from oeuvre_fast._inputs.columns import NOTHING, Column, UserData
from oeuvre_fast._inputs.frames import warn_if_misaligned
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.metrics import _verdict as verdict
from oeuvre_fast.metrics._comparison_gap import CurrentGap, make_room

_CHUNK = 8192  # rows, few enough to stay in the cache


class Comparison(Component):
    """Two models, compared by their losses on the same rows. `compare` makes one and feeds it.

    Args:
        alpha: The chance of ever naming a winner between equal models, however often you look.
    """

    def __init__(self, *, alpha: float = 0.05) -> None:
        self.alpha = number("alpha", alpha, least=1e-15, most=0.5)
        self._current = CurrentGap()
        self._evidence = verdict.Evidence.new(alpha=self.alpha)

    def update(self, loss_a: float, loss_b: float, weight: float | None = None) -> None:
        """Take one row: each model's loss on a sample that neither has learnt from."""
        try:
            self.update_many([loss_a], [loss_b], sample_weight=None if weight is None else [weight])
        except DataError as error:
            raise DataError(error.cause, self.steps) from None

    def update_many(self, losses_a: UserData, losses_b: UserData, *, sample_weight: UserData = None) -> "Comparison":
        """Continue the stream, and return this comparison. However the stream is cut, the numbers are the same.

        Raises:
            ValueError: At a loss or weight that cannot be used. The error has `.row`, and the rows before it are kept.
        """
        a = Column("losses_a", losses_a)
        b = Column("losses_b", losses_b, a.length)
        w = None if sample_weight is None else Column("sample_weight", sample_weight, a.length)
        warn_if_misaligned(losses_a, losses_b, sample_weight)
        room = make_room(min(a.length, _CHUNK))
        with self._lock:
            for start in range(0, a.length, _CHUNK):
                self._take(a, b, w, start, min(a.length, start + _CHUNK), room)
        return self

    def _take(self, a: Column, b: Column, w: Column | None, start: int, stop: int, room: np.ndarray) -> None:
        (first, a_error), (second, b_error) = a.checked(start, stop), b.checked(start, stop)
        weights, w_error = (NOTHING, None) if w is None else w.checked(start, stop, low=0)
        error = min(filter(None, (a_error, b_error, w_error)), key=lambda one: one.row, default=None)
        good = (error.row if error else stop) - start
        gaps, weigh = first[:good] - second[:good], verdict.kernel()
        with Uninterrupted():
            self._current.take_gaps(gaps, weights, room)
            weigh(self._evidence[0], gaps, weights)
        if error:
            raise error

    @property
    def steps(self) -> int:
        """How many rows it has taken."""
        return self._current.steps

    @property
    def gap(self) -> float:
        """The first model's current loss less the second's, or NaN before any data."""
        return self._gap()[0]

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the current gap, which is (-inf, inf) until the data can support one.

        It is for one step, chosen in advance. To stop as soon as there is an answer, read `winner`.
        """
        return self._interval(intervals.error_rate(level))

    @property
    def winner(self) -> int | None:
        """0 or 1 for the model that was last shown to have the lower loss, or else None.

        It is also None while the interval, at the level 1 - alpha, says that this model is now the worse one.
        """
        with self._lock:
            named = int(self._evidence["winner"][0])
            if named == verdict.NOBODY:
                return None
            lower, upper = self._interval(self.alpha)
        return None if (upper < 0 if named else lower > 0) else named

    def _gap(self) -> tuple[float, float]:
        with self._lock:
            return self._current.read(verdict.recent_noise(self._evidence[0]))

    def _interval(self, alpha: float) -> tuple[float, float]:
        gap, variance = map(np.array, self._gap())
        lower, upper = intervals.bounds(gap, intervals.skewed(variance, 0.0, alpha), UNBOUNDED)
        return float(lower), float(upper)

    def __repr__(self) -> str:
        if not self.steps:
            return super().__repr__()
        outcome = {None: "no winner", 0: "a wins", 1: "b wins"}[self.winner]
        gap = with_interval(self.gap, *self.interval())
        return f"<Comparison after {self.steps:,} steps: {outcome}; a less b is {gap}>"

    def _get_state(self) -> State:
        return {"current": self._current.get_state(), "evidence": self._evidence}

    def _set_state(self, state: State) -> None:
        self._current.set_state(state["current"])
        restore_array("evidence", self._evidence, state["evidence"])


def compare(
    losses_a: UserData, losses_b: UserData, *, sample_weight: UserData = None, alpha: float = 0.05
) -> Comparison:
    """Compare two models by their losses on the same rows, in the order in which the rows came.

    The result has the current `.gap` (a less b), its `.interval()`, and a `.winner` (0, 1 or None) that may be read
    after every row. Its `update` and `update_many` continue the stream.

    Args:
        losses_a: The first model's loss on each row, from before it learnt that row. Lower is better.
        losses_b: The same for the second model.
        sample_weight: A weight for each row.
        alpha: The chance of ever naming a winner between equal models.

    Example:
        >>> a, b = np.random.default_rng(0).exponential([1.0, 1.5], size=(1000, 2)).T
        >>> compare(a, b).winner
        0
    """
    return Comparison(alpha=alpha).update_many(losses_a, losses_b, sample_weight=sample_weight)
