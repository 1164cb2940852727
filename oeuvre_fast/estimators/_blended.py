"""`BlendedOeuvre`: the estimator to leave on."""

import numpy as np

from oeuvre_fast.estimators import _blend_loop as blend
from oeuvre_fast.estimators import _dependence as dependence
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._blend_rule import BlendState
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.kernels._feed import ESTIMATE


class BlendedOeuvre(Estimator):
    """The current model's loss, with less error than `Oeuvre` and nothing to tune.

    Eight filters run side by side. One follows current - previous as `Oeuvre` does, some take only a trend from
    it, some expect the data to drift, and one expects nothing to change. Each is weighted by how well it has
    predicted recent losses. This estimator is this project's own. It accepts some bias for lower error,
    stays near the loss on ordered data, and has an approximate interval at one step but none for all steps at once.

    Example:
        >>> estimator = BlendedOeuvre()
        >>> trace = estimator.update_many([0.2, 0.4] * 500, [0.2, 0.4] * 500)
        >>> round(estimator.estimate, 2)
        0.3
    """

    def __init__(self) -> None:
        self._start(EstimatorEngine(blend.update, BlendState.new(), columns=2))
        self._finding = dependence.finding_in(self._engine.state["order"])

    @property
    def _variance(self) -> float:
        """Of the estimate, or infinity while there is none."""
        self._flush()
        return float(np.nan_to_num(self._engine.ledger[ESTIMATE + blend.VARIANCE], nan=np.inf, posinf=np.inf))

    def _after(self) -> None:
        if self._finding[0] > 0:
            dependence.warn_once(
                self._finding,
                "BlendedOeuvre then follows the recent loss, which may not be the loss on other rows, and its interval "
                "may be too narrow.",
            )

    def _half_width(self, columns: np.ndarray, alpha: float, anytime: bool) -> np.ndarray:
        if anytime:
            raise NotImplementedError("BlendedOeuvre has no interval for all steps at once; Oeuvre has")
        return intervals.normal(columns[blend.VARIANCE], alpha)
