"""`EMA`: an exponential moving average."""

from typing import Any

import numpy as np

from oeuvre_fast._core.arguments import number
from oeuvre_fast._core.records import state_of
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._engine import EstimatorEngine

_STATE = state_of("alpha", "total", "mass")


def _update(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray) -> int:
    total, mass = s.total, s.mass
    for i in range(len(current)):
        share = s.alpha if mass > 0 else 1.0
        total = (1 - share) * total + share * weight[i] * current[i]
        mass = (1 - share) * mass + share * weight[i]
        out[0, i] = total / mass if mass > 0 else current[i]
    s.total, s.mass = total, mass
    return len(current)


class EMA(Estimator):
    """L <- L + alpha (current - L), starting from the first loss."""

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = number("alpha", alpha, above=0, most=1)
        self._start(EstimatorEngine(_update, np.zeros(1, _STATE), needs_previous=False, takes_weights=True))
        self._engine.state["alpha"] = self.alpha
