"""`Snapshots`: the two frozen copies that an anchored estimator needs, of another library's model."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Generic, NamedTuple, TypeVar

from oeuvre_fast.kernels._anchors import next_snapshot

Model = TypeVar("Model")


class AnchorLosses(NamedTuple):
    newer: float
    older: float
    snapshots: int


class Snapshots(Generic[Model]):
    """They are taken at the same steps as a built-in learner's."""

    def __init__(self) -> None:
        self._models: tuple[Model, ...] = ()
        self._steps, self._due, self._count = 0, next_snapshot(0), 0

    def losses(self, score: Callable[[Model], object], current: float) -> AnchorLosses:
        """The current loss stands in for that of an anchor which has none, as when it has learnt too little."""
        newer, older = (
            float(loss) if isinstance(loss, Real) and math.isfinite(loss) else float(current)
            for loss in list(map(score, self._models)) or [None, None]
        )
        return AnchorLosses(newer, older, self._count)

    def after_step(self, copy_of_current: Callable[[], Model]) -> None:
        """The copy must be of the model that the step's current loss came from."""
        self._steps += 1
        if not self._models:
            self._models = (copy_of_current(),) * 2
        elif self._steps >= self._due:
            self._models = copy_of_current(), self._models[0]
            self._due, self._count = next_snapshot(self._steps), self._count + 1
