"""OEUVRE with a known stability rate r(t): the weight that minimises a bound on the variance.

With b the standard deviation of a loss, and c r(t) that of current - previous, the bound is
V <- (g b + (1 - g) c r)**2 + (1 - g)**2 V. The constants b and c are given, or estimated from earlier steps.
"""

import math
from typing import Any

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.compose import inline
from oeuvre_fast.estimators._default_rule import ANYTIME_FROM, LEVEL, LOG_FLOOR, MAX_GAIN, PREDICTED, REALISED
from oeuvre_fast.estimators._dependence import Order, watch

BURN_IN = 30

STATE = state_of(
    "power",  # r(t) = max(1, t - lag) ** -power, unless `memory` lists r for the steps after `listed_from`
    "lag",
    "listed_from",
    "given_b",  # NaN where it must be estimated
    "given_c",
    "guaranteed",
    "steps",
    "level",
    # V = bb b**2 + 2 bc b c + cc c**2, so that all of it follows the latest estimates of b and c.
    "bb",
    "bc",
    "cc",
    "realised",
    "log_floor",
    "mean",  # of the current losses
    "squares",  # their squared deviations, summed
    "ratio2",  # the sum of ((current - previous) / r)**2
    "jump_sum",  # of the non-zero (previous - last current)**2 / 2
    "jumps",
    "last_current",
    "first_breach",  # the first step at which |current - previous| passed c r
    order=Order.dtype,
)


@inline
def _constants(s: Any) -> tuple[float, float]:
    b, c, t = s.given_b, s.given_c, s.steps + 1
    if math.isnan(b):
        # As in the default rule, allow for a few jumps not yet seen.
        b = math.sqrt(s.squares / max(1.0, t - 2) + 16 * s.jump_sum / (max(1.0, s.jumps) * t))
    if math.isnan(c):
        c = math.sqrt(s.ratio2 / max(1.0, t - 2))
    return b, c


@inline
def _observe(s: Any, a: float, p: float, rate: float) -> None:
    t = s.steps + 1
    gap = a - s.mean
    s.mean += gap / t
    s.squares += gap * (a - s.mean)
    if t > 1:
        if rate > 0:
            s.ratio2 += ((a - p) / rate) ** 2
        s.jump_sum += 0.5 * (p - s.last_current) ** 2
        s.jumps += p != s.last_current
        if s.guaranteed and not s.first_breach and abs(a - p) > s.given_c * rate + 1e-9 * s.given_b:
            s.first_breach = t
    s.last_current = a


def update(s: Any, rates: Any, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray) -> int:
    watch(s.order, current, previous)
    estimated = math.isnan(s.given_b) or math.isnan(s.given_c)
    for i in range(len(current)):
        a, p, t = current[i], previous[i], s.steps + 1
        rate = rates[np.int64(s.steps - s.listed_from)] if len(rates) else max(1.0, t - s.lag) ** -s.power
        b, c = _constants(s)
        ready = b > 0 and not (estimated and t <= BURN_IN)

        gain = 1 / t
        if t == 1:
            s.level, s.log_floor = a, np.inf
        else:
            if ready:
                bound, step = s.bb * b * b + 2 * s.bc * b * c + s.cc * c * c, c * rate
                best = (bound - step * (b - step)) / (bound + (b - step) ** 2) if step < b else MAX_GAIN
                gain = min(MAX_GAIN, max(gain, best))
            change = gain * (a - s.level) + (1 - gain) * (a - p)
            s.level += change
            s.realised = (1 - gain) ** 2 * s.realised + change * change
            if s.log_floor < np.inf:
                s.log_floor += 2 * math.log1p(-gain)
        keep2, carried = (1 - gain) ** 2, (1 - gain) * rate
        s.bb, s.bc, s.cc = keep2 * s.bb + gain * gain, keep2 * s.bc + gain * carried, keep2 * s.cc + carried * carried
        bound = s.bb * b * b + 2 * s.bc * b * c + s.cc * c * c
        if ready and s.log_floor == np.inf and (s.guaranteed or t >= ANYTIME_FROM):
            s.log_floor = math.log(bound if s.guaranteed else max(bound, s.realised))

        _observe(s, a, p, rate)
        s.steps = t
        out[LEVEL, i], out[PREDICTED, i] = s.level, bound if ready else np.inf
        out[REALISED, i], out[LOG_FLOOR, i] = s.realised, s.log_floor
    return len(current)
