"""`WatchedEstimator`: one whose kernel also tests what the estimate assumes, so that the user can be warned."""

from typing import ClassVar

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast.estimators import _dependence as dependence
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators._anchored_loop import COLUMNS
from oeuvre_fast.estimators._anchored_rule import AnchoredState, check_saved
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.kernels._contracts import EstimatorKernel


class WatchedEstimator(Estimator):
    _if_ordered: ClassVar[str | None]  # what ordered samples do to it, if that is worth a warning

    def _start_watched(self, engine: EstimatorEngine, watched: np.ndarray) -> None:
        """`watched` is the part of the state that has the fields `order` and `huge`."""
        self._start(engine)
        self._huge = watched["huge"]
        self._is_ordered, self._has_huge = watched["order"]["found"].data, self._huge["found"].data  # read soonest so

    def _start_anchored(self, kernel: EstimatorKernel) -> None:
        state = AnchoredState.new()
        self._start_watched(EstimatorEngine(kernel, state, columns=COLUMNS, needs_anchors=True), state["blend"])

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if self._engine.needs_anchors:
            check_saved(self._engine.state[0])

    def _after(self) -> None:
        if self._is_ordered[0] > 0 and self._if_ordered:
            dependence.warn_once(self._is_ordered, self._if_ordered)
        if self._has_huge[0] > 0:
            huge.warn_once(self._huge[0])
