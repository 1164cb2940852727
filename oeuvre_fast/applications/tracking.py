"""What the monitor and the stopping rule share: beside its test, each tracks the loss for traces and plots."""

from typing import Any

import numpy as np

from oeuvre_fast import intervals
from oeuvre_fast.component import number
from oeuvre_fast.estimators.base import Estimator
from oeuvre_fast.estimators.default_rule import STATE as TRACKER
from oeuvre_fast.estimators.default_rule import update as track

__all__ = ["TRACKER", "Tracking", "error_chance", "track"]


class Tracking(Estimator):
    _column_count = 4
    _needs_previous = False

    def _half_width(self, columns: np.ndarray, alpha: float, anytime: bool) -> np.ndarray:
        return intervals.normal((2 * columns[1] + columns[2]) / 3, alpha)


def error_chance(alpha: Any) -> float:
    return number("alpha", alpha, least=1e-15, most=0.5)
