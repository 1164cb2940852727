"""The plain means of the current loss: `EMA`, `FadingFactor`, `Prequential`, `PolynomialMean` and `SlidingWindow`."""

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.kernels._feed import WEIGHTED


class EMAState(Record):
    alpha: float
    total: float  # the moving average of weight * loss
    mass: float  # and that of the weights


def _update_ema(
    s: EMAState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    total, mass = s.total, s.mass
    for i in range(len(current)):
        gain = s.alpha if mass > 0 else 1.0
        total = (1 - gain) * total + gain * weight[i] * current[i]
        mass = (1 - gain) * mass + gain * weight[i]
        out[0, i] = total / mass if mass > 0 else current[i]
    s.total, s.mass = total, mass
    return len(current)


class EMA(Estimator):
    """L <- L + alpha (current - L), starting from the first loss."""

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = number("alpha", alpha, above=0, most=1)
        self._start(EstimatorEngine(_update_ema, EMAState.new(alpha=self.alpha), needs_previous=False, takes=WEIGHTED))


class FadingState(Record):
    factor: float
    total: float  # the faded sum of weight * loss
    mass: float  # and that of the weights


def _update_fading(
    s: FadingState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    factor, total, mass = s.factor, s.total, s.mass
    for i in range(len(current)):
        total = factor * total + weight[i] * current[i]
        mass = factor * mass + weight[i]
        out[0, i] = total / mass if mass > 0 else current[i]
    s.total, s.mass = total, mass
    return len(current)


class FadingFactor(Estimator):
    """The mean of the current losses so far, in which one k steps old has weight `factor ** k`."""

    def __init__(self, factor: float = 0.999) -> None:
        self.factor = number("factor", factor, above=0, most=1)
        self._start(
            EstimatorEngine(_update_fading, FadingState.new(factor=self.factor), needs_previous=False, takes=WEIGHTED)
        )


class Prequential(FadingFactor):
    """The mean of all the current losses so far: the usual test-then-train score."""

    def __init__(self) -> None:
        super().__init__(1.0)


class PolynomialState(Record):
    power: float
    steps: float
    total: float  # the mean of weight * loss
    mass: float  # and that of the weights


def _update_polynomial(
    s: PolynomialState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    steps, total, mass = s.steps, s.total, s.mass
    for i in range(len(current)):
        steps += 1
        gain = (s.power + 1) / (steps + s.power)
        total = (1 - gain) * total + gain * weight[i] * current[i]
        mass = (1 - gain) * mass + gain * weight[i]
        out[0, i] = total / mass if mass > 0 else current[i]
    s.steps, s.total, s.mass = steps, total, mass
    return len(current)


class PolynomialMean(Estimator):
    """The mean of the current losses so far, in which that of step t counts about as t ** power.

        L <- L + (power + 1) / (t + power) (current - L)

    The mean age of its losses is the stream's length over power + 2. A power of 0 gives `Prequential`.
    """

    def __init__(self, power: float = 1.0) -> None:
        self.power = number("power", power, most=1e6)
        state = PolynomialState.new(power=self.power)
        self._start(EstimatorEngine(_update_polynomial, state, needs_previous=False, takes=WEIGHTED))


class RingState(Record):
    total: float  # this lap's sum of weight * loss
    mass: float  # and that of the weights
    position: int


def _update_window(
    s: RingState, ring: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    # Nothing is ever subtracted, so a huge loss leaves no rounding error behind. The ring holds this lap's weighted
    # losses and weights in turn up to `position`, and past it the sums from there to the end of the last lap.
    total, mass, at, end = s.total, s.mass, s.position, len(ring) - 2
    for i in range(len(current)):
        ring[at], ring[at + 1] = weight[i] * current[i], weight[i]
        total, mass, at = total + ring[at], mass + weight[i], at + 2
        window_mass = mass + ring[at + 1]
        out[0, i] = (total + ring[at]) / window_mass if window_mass > 0 else current[i]
        if at == end:
            for j in range(end - 1, -1, -1):
                ring[j] += ring[j + 2]
            total, mass, at = 0.0, 0.0, 0
    s.total, s.mass, s.position = total, mass, at
    return len(current)


class SlidingWindow(Estimator):
    """The mean of the last `size` current losses, or of all of them while there are fewer."""

    def __init__(self, size: int = 1000) -> None:
        self.size = whole_number("size", size)
        ring = np.zeros(2 * self.size + 2)
        self._start(EstimatorEngine(_update_window, RingState.new(), ring, needs_previous=False, takes=WEIGHTED))

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if self._engine.state["position"][0] not in range(0, 2 * self.size, 2):
            raise ValueError("the saved state is damaged: its position lies outside the window")
