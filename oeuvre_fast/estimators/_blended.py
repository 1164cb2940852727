"""`BlendedOeuvre`, the estimator to leave on, and the watch on runs and huge losses that it shares with `Oeuvre`."""

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import quick_view
from oeuvre_fast._core.settings import flag
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._anchored_kernel import COLUMNS, AnchoredState, check_saved, update_blend
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._blend_kernel import BlendState
from oeuvre_fast.estimators._design_effect import read_effects
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.kernels._contracts import EstimatorKernel
from oeuvre_fast.kernels._feed import ESTIMATE


class WatchedEstimator(Estimator):
    @property
    def design_effect(self) -> float:
        """How many rows of this stream are worth one independent row. It is 1 until the rows clearly come in runs."""
        self._flush()
        return float(read_effects(self._runs)[0])

    def _start_watched(self, engine: EstimatorEngine, watched: np.ndarray) -> None:
        """`watched` is the part of the state that has the fields `runs` and `huge`."""
        self._start(engine)
        self._runs, self._huge = watched["runs"], watched["huge"]
        self._drift_step, self._has_huge = quick_view(self._runs["drift_step"]), quick_view(self._huge["found"])

    def _start_anchored(self, kernel: EstimatorKernel) -> None:
        state = AnchoredState.new()
        self._start_watched(EstimatorEngine(kernel, state, columns=COLUMNS, needs_anchors=True), state["blend"])

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if self._engine.needs_anchors:
            check_saved(self._engine.state[0])

    def _after(self) -> None:
        if self._has_huge[0] > 0:
            huge.warn_once(self._huge[0])


class BlendedOeuvre(WatchedEstimator):
    """The current model's loss, with nothing to tune, and usually with less error than `Oeuvre`.

    Eight filters run side by side. Some follow the trend in current - previous, each at its own pace. Some expect
    the data to drift, and some expect little to change. Each is weighted by how well it has predicted recent losses.
    A frozen model's estimate is a weighted mean of its losses. This estimator is this project's own. It accepts some
    bias for lower error, follows a drift, allows for rows that come in runs, and has an approximate interval at one
    step but none for all steps at once.

    Args:
        anchored: Whether to score each sample on two frozen snapshots of the model too, which lowers the error. It
            needs the model itself, as `evaluate`, `OnlineModel`, a study or an adapter has it.

    Examples:
        >>> estimator = BlendedOeuvre()
        >>> trace = estimator.update_many([0.2, 0.4] * 500, [0.2, 0.4] * 500)
        >>> round(estimator.estimate, 2)
        0.3
    """

    _migrations = older.WATCHED_ESTIMATOR

    def __init__(self, *, anchored: bool = False) -> None:
        self.anchored = flag("anchored", anchored)
        if anchored:
            self._start_anchored(update_blend)
        else:
            state = BlendState.new()
            self._start_watched(EstimatorEngine(blend.update, state, columns=blend.COLUMNS), state)

    @property
    def _variance(self) -> float:
        """Of the estimate, by the wider side of its interval; or infinity while there is none."""
        self._flush()
        variance, more = self._engine.ledger[[ESTIMATE + blend.VARIANCE, ESTIMATE + blend.MORE_ABOVE]]
        return float(np.nan_to_num(variance + np.fmax(more, 0), nan=np.inf, posinf=np.inf))

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> intervals.Margins:
        return intervals.skewed(columns[blend.VARIANCE], intervals.more_above(columns, blend.MORE_ABOVE), alpha)
