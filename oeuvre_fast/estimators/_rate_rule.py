"""OEUVRE with a known stability rate r(t): the weight g that minimises a bound V on the variance.

With b the standard deviation of a loss, and c r(t) that of current - previous,

    L <- current + (1 - g) (L - previous),    V <- (g b + (1 - g) c r)**2 + (1 - g)**2 V

The constants b and c are given, or estimated from earlier steps.
"""

import math
from collections.abc import Callable
from typing import overload

import numpy as np

from oeuvre_fast._core.component import Component
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.estimators._default_rule import (
    ANYTIME_FROM,
    FLOOR_DECAY,
    LEVEL,
    LOG_FLOOR,
    MAX_GAIN,
    MORE_ABOVE,
    PREDICTED,
    REALISED,
    first_log_floor,
)
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, follow, steady_steps
from oeuvre_fast.estimators._huge import HugeLosses
from oeuvre_fast.estimators._noise import UNSEEN_JUMPS, difference

_POWERS = {"1/t": 1.0, "1/sqrt(t)": 0.5, "constant": 0.0}

BURN_IN = 30  # steps of a plain mean, while estimates of b and c are too rough to steer by
_ROUNDING = 1e-9  # the share of b by which |current - previous| may pass c r without breaking the guarantee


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


class RateState(Record):
    power: float  # r(t) = max(1, t - lag) ** -power, unless `memory` lists r for the steps after `listed_from`
    lag: float
    listed_from: float
    given_b: float  # NaN where it must be estimated
    given_c: float
    guaranteed: float
    steps: float
    level: float
    # V = bb b**2 + 2 bc b c + cc c**2, so that all of it follows the latest estimates of b and c.
    bb: float
    bc: float
    cc: float
    realised: float
    log_floor: float  # see `intervals.stitched`
    mean: float  # of the current losses
    squares: float  # their squared deviations, summed
    ratio2: float  # the sum of ((current - previous) / r)**2
    jump_sum: float  # of the non-zero (previous - last current)**2 / 2
    jumps: float
    last_current: float
    first_breach: float  # the first step at which |current - previous| passed c r
    runs: DesignEffect
    huge: HugeLosses  # always empty: this rule sets no loss aside


@inline
def _best_gain(variance: float, b: float, cr: float) -> float:
    """The g at which the next V is least."""
    return (variance - cr * (b - cr)) / (variance + (b - cr) * (b - cr)) if cr < b else MAX_GAIN


@inline
def _move_level(s: RateState, current: float, previous: float, gain: float) -> None:
    keep = 1 - gain
    change = gain * (current - s.level) + keep * (current - previous)
    s.level += change
    s.realised = keep * keep * s.realised + change * change
    if s.log_floor < np.inf:
        s.log_floor += 2 * math.log1p(-gain) - (0.0 if s.guaranteed else FLOOR_DECAY / (s.steps + 1))


@inline
def _move_variance(s: RateState, gain: float, rate: float) -> None:
    keep2, carried = (1 - gain) * (1 - gain), (1 - gain) * rate
    s.bb, s.bc, s.cc = keep2 * s.bb + gain * gain, keep2 * s.bc + gain * carried, keep2 * s.cc + carried * carried


@inline
def _variance(s: RateState, b: float, c: float) -> float:
    return s.bb * b * b + 2 * s.bc * b * c + s.cc * c * c


def update(
    s: RateState, rates: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    current = part(current, 0, steady_steps(s.runs, len(current)))
    widening = 1.0 if s.guaranteed else effect(s.runs)  # the proof is for independent rows, and no estimate extends it
    estimated = math.isnan(s.given_b) or math.isnan(s.given_c)
    for i in range(len(current)):
        a, p, t = current[i], previous[i], s.steps + 1
        rate = rates[signed(s.steps - s.listed_from)] if len(rates) else maximum(1.0, t - s.lag) ** -s.power
        b, c = _constants(s)
        ready = b > 0 and not (estimated and t <= BURN_IN)

        gain = 1 / t
        if t == 1:
            s.level, s.log_floor = a, np.inf
        else:
            if ready:
                gain = minimum(MAX_GAIN, maximum(gain, _best_gain(_variance(s, b, c), b, c * rate)))
            _move_level(s, a, p, gain)
        _move_variance(s, gain, rate)
        variance = _variance(s, b, c)
        if ready and s.log_floor == np.inf and (s.guaranteed or t >= ANYTIME_FROM):
            s.log_floor = (
                math.log(variance) if s.guaranteed else first_log_floor(maximum(variance, s.realised), s.level, t)
            )

        _observe(s, a, p, rate)
        s.steps = t
        out[LEVEL, i], out[PREDICTED, i] = s.level, widening * variance if ready else np.inf
        out[REALISED, i], out[LOG_FLOOR, i] = widening * s.realised, s.log_floor
        out[MORE_ABOVE, i] = 0.0
    follow(s.runs, current, previous, not s.guaranteed)
    return len(current)


@inline
def _constants(s: RateState) -> tuple[float, float]:
    """b and c, as given or by the steps so far."""
    b, c, t = s.given_b, s.given_c, s.steps + 1
    if math.isnan(b):
        b = math.sqrt(s.squares / maximum(1.0, t - 2) + UNSEEN_JUMPS * s.jump_sum / (maximum(1.0, s.jumps) * t))
    if math.isnan(c):
        c = math.sqrt(s.ratio2 / maximum(1.0, t - 2))
    return b, c


@inline
def _observe(s: RateState, current: float, previous: float, rate: float) -> None:
    """Add a step to the sums behind b and c, and check it against a guarantee."""
    t, deviation = s.steps + 1, difference(current, s.mean)
    s.mean += deviation / t
    s.squares += deviation * (current - s.mean)
    if t > 1:
        d, jump = difference(current, previous), difference(previous, s.last_current)
        if rate > 0:
            s.ratio2 += (d / rate) * (d / rate)
        s.jump_sum += 0.5 * (jump * jump)
        s.jumps += jump != 0
        if s.guaranteed and not s.first_breach and abs(d) > s.given_c * rate + _ROUNDING * s.given_b:
            s.first_breach = t
    s.last_current = current
