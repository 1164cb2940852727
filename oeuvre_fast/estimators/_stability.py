"""Stability rates: how fast the change that one update makes to any sample's loss falls."""

from collections.abc import Callable
from typing import overload

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._core.component import Component

_POWERS = {"1/t": 1.0, "1/sqrt(t)": 0.5, "constant": 0.0}


class Stability(Component):
    """The rate r(t) = 1 / max(1, t - lag) ** power.

    A learner's own rate has `lag=1`, because the two models of step t differ by the update of step t - 1.
    """

    def __init__(self, power: float, *, lag: int = 0) -> None:
        self.power = number("power", power)
        self.lag = whole_number("lag", lag, least=0)

    @overload
    def __call__(self, t: float) -> float: ...
    @overload
    def __call__(self, t: np.ndarray) -> np.ndarray: ...
    def __call__(self, t: float | np.ndarray) -> float | np.ndarray:
        return np.maximum(1.0, np.subtract(t, self.lag)) ** -self.power

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stability) and (self.power, self.lag) == (other.power, other.lag)

    def __hash__(self) -> int:
        return hash((self.power, self.lag))


def as_rate(stability: str | Callable[[int], float]) -> Callable[[int], float]:
    if callable(stability):
        return stability
    if isinstance(stability, str) and (name := stability.replace(" ", "")) in _POWERS:
        return Stability(_POWERS[name])
    raise ValueError(
        f"stability must be one of {list(_POWERS)}, a learner's .stability or a function; got {stability!r}"
    )
