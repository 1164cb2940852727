"""The upper bounds that the stopping rules act on: one on the current loss, and one on the gain still to come.

Both take it that training does not make the model worse, so that a window's mean loss is no less than the current one.
The constants are heuristics that carry no proof, and docs/stopping.md measures the wrong stops that they give.
"""

import math

import numpy as np

from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum
from oeuvre_fast.estimators._summaries import FullWindow, covering
from oeuvre_fast.stopping._state import Criteria

# The bound on the loss.
FEWEST_STEPS = 32  # in a window that is tested
LOOKS_PENALTY = 1.5  # added to z**2, since the bound is looked at many times
WINDOWS_PENALTY = 3.0  # so is this times log(steps / the window's steps), since there are more short windows
RANGE_FACTOR, RANGE_DOUBT = 0.8, 0.1
FLUCTUATION_MARGIN = 1.5  # a model that still learns moves about its level: in means of |current - previous|
RECENT_BLOCKS = 3  # over which that mean is taken

# The bound on the gain.
Z_FACTOR = 1.25  # makes about three standard errors at alpha = 0.05
LEAST_COVER = 0.7  # the share of the stream that a slope must rest on
DOUBLINGS = 3.0  # two lie ahead; the third allows for stopping at the look where the slope happens to be least

# A window has shown its tail once its losses add up to many times the largest.
TAIL_MULTIPLE = 16.5  # how many times, at most
TWO_VALUES_REBATE = 12.0  # how many fewer, if the losses take only two values
HEAVY_TAIL_WAIT = 10_000  # steps before trusting the largest loss, while a few make up the whole sum
EQUAL_LOSSES_WAIT = 1000  # steps before trusting losses that are all equal


@inline
def loss_bound(s: Criteria) -> float:
    """An upper bound on the current loss, meant to hold at all looks at once.

    It is the least, over windows of n steps, of a bound in the empirical Bernstein form:

        mean + sqrt(z**2 variance / n) + RANGE_FACTOR z**2 range / n
    """
    bound = np.inf
    for i in range(s.used):
        w = s.windows[i]
        if w.count >= FEWEST_STEPS:
            z2_per_n = (s.z_squared + LOOKS_PENALTY + WINDOWS_PENALTY * math.log(s.steps / w.count)) / w.count
            own = w.mean + math.sqrt(z2_per_n * s.caution * w.variance)
            own += RANGE_FACTOR * z2_per_n * s.range_caution * _upper_range(s, i)
            bound = minimum(bound, own)
    recent = s.windows[max(0, s.used - RECENT_BLOCKS)]
    return bound + FLUCTUATION_MARGIN * recent.abs_change / recent.count


@inline
def gain_bound(s: Criteria) -> float:
    """An upper bound on the fall in loss from training four times as long, unless progress speeds up.

    Regress the loss on u, the number of doublings of the stream since each block. The slope is the gain from one
    doubling, and the bound is the least, over long windows of n steps, of

        DOUBLINGS slope + z (the slope's standard error + range / n)
    """
    z, bound = Z_FACTOR * math.sqrt(s.z_squared), np.inf
    origin = s.windows[s.used - 1].mean  # losses are summed about it, so that an offset costs no digits
    n = loss_sum = u_sum = uu_sum = u_loss_sum = 0.0
    for i in range(s.used - 1, -1, -1):
        w = s.windows[i]  # one block longer than the last
        block_steps, block_sum = w.count - n, w.count * (w.mean - origin) - loss_sum
        u = math.log2(s.steps / (s.steps - n - (block_steps - 1) / 2))
        n, loss_sum = w.count, loss_sum + block_sum
        u_sum, uu_sum, u_loss_sum = u_sum + block_steps * u, uu_sum + block_steps * u * u, u_loss_sum + u * block_sum
        if n >= LEAST_COVER * s.steps:
            u_scatter = uu_sum - u_sum * u_sum / n
            slope = (u_loss_sum - u_sum * loss_sum / n) / u_scatter
            error = math.sqrt(s.caution * w.variance / u_scatter) + _upper_range(s, i) / n
            bound = minimum(bound, DOUBLINGS * maximum(slope, 0.0) + z * error)
    return bound


@inline
def _upper_range(s: Criteria, index: int) -> float:
    """How far above a window's mean a loss can be. A window is often low for lack of large ones, so look further."""
    w, wider = s.windows[index], s.windows[0]
    for i in range(covering(s.windows, index + 1, maximum(2 * w.count, s.steps / 2)), -1, -1):
        wider = s.windows[i]
        if _shows_its_tail(wider):
            return wider.high - w.mean
    if wider.variance > 0:
        # A few losses make up the whole sum. The next large one may be far larger, so wait a good while for it.
        return wider.high - w.mean if s.steps >= HEAVY_TAIL_WAIT else np.inf
    # All the losses are equal. After a while, take zeros for an error rate.
    return np.inf if s.steps < EQUAL_LOSSES_WAIT else abs(w.mean) if w.mean else 1.0


@inline
def _shows_its_tail(w: FullWindow) -> bool:
    span, height = w.high - w.low, w.mean - w.low
    if not height > 0:
        return False
    # Over the lowest loss, mean square / mean is the whole span if there are only two values, and less otherwise.
    return w.count * height / span > TAIL_MULTIPLE - TWO_VALUES_REBATE * (w.variance / height + height) / span
