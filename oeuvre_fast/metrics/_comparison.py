"""`compare`: the paired gap between two models' losses, and a verdict that may be read after every row."""

import numpy as np

from oeuvre_fast._core.arguments import number
from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._display.tables import with_interval
from oeuvre_fast._inputs.columns import NOTHING, Column, UserData
from oeuvre_fast._inputs.frames import warn_if_misaligned
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._base import Recorder
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.metrics import _verdict as verdict
from oeuvre_fast.metrics._migrations import comparison_to_version_2

_CHUNK = 8192  # rows, few enough to stay in the cache


class _Gaps(BlendedOeuvre):
    """The blend of a frozen model, whose loss is the gap, with the tests for a verdict."""

    def __init__(self, alpha: float) -> None:
        state = verdict.VerdictState.new()
        state["evidence"]["alpha"], state["blend"]["floor"] = alpha, -LARGEST  # so that neither model is favoured
        self._start_watched(EstimatorEngine(verdict.update, state, columns=blend.COLUMNS), state["blend"])


class Comparison(Component):
    """Two models, compared by their losses on the same rows. `compare` makes one and feeds it.

    Args:
        alpha: The chance of ever naming a winner between equal models, however often you look.
    """

    _migrations = (comparison_to_version_2,)

    def __init__(self, *, alpha: float = 0.05) -> None:
        self.alpha = number("alpha", alpha, least=1e-15, most=0.5)
        self._gaps = _Gaps(self.alpha)
        self._recorder: Recorder | None = None  # which loads the kernel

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
        with self._lock:
            self._recorder = self._recorder or Recorder([self._gaps])
            for start in range(0, a.length, _CHUNK):
                self._take(a, b, w, start, min(a.length, start + _CHUNK), self._recorder)
        return self

    def _take(self, a: Column, b: Column, w: Column | None, start: int, stop: int, recorder: Recorder) -> None:
        (first, a_error), (second, b_error) = a.checked(start, stop), b.checked(start, stop)
        weights, w_error = (NOTHING, None) if w is None else w.checked(start, stop, low=0)
        error = min(filter(None, (a_error, b_error, w_error)), key=lambda one: one.row, default=None)
        good = (error.row if error else stop) - start
        gaps = np.clip(first[:good] - second[:good], -LARGEST, LARGEST)
        recorder.feed_quietly(gaps, gaps, weights)
        if error:
            raise error

    @property
    def steps(self) -> int:
        """How many rows it has taken."""
        return self._gaps.steps

    @property
    def gap(self) -> float:
        """The first model's current loss less the second's, or NaN before any data."""
        return self._gaps.estimate

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the current gap, which is (-inf, inf) until the data can support one.

        It is for one step, chosen in advance. To stop as soon as there is an answer, read `winner`.
        """
        return self._gaps.interval(level)

    @property
    def winner(self) -> int | None:
        """0 or 1 for the model that has been shown to have the lower loss, while the current gap supports that."""
        named = int(self._gaps._engine.state["evidence"]["winner"][0])
        return None if named == verdict.NOBODY else named

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, in the gap between the models."""
        return self._gaps.design_effect

    def __repr__(self) -> str:
        if not self.steps:
            return super().__repr__()
        outcome = {None: "no winner", 0: "a wins", 1: "b wins"}[self.winner]
        gap = with_interval(self.gap, *self.interval())
        return f"<Comparison after {self.steps:,} steps: {outcome}; a less b is {gap}>"

    def _get_state(self) -> State:
        return self._gaps._get_state()

    def _set_state(self, state: State) -> None:
        self._gaps._set_state(state)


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
        >>> a, b = np.random.default_rng(0).exponential([1.0, 1.5], size=(2000, 2)).T
        >>> compare(a, b).winner
        0
    """
    return Comparison(alpha=alpha).update_many(losses_a, losses_b, sample_weight=sample_weight)
