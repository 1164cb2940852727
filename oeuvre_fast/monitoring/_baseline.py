"""What the monitor fixes before each block: the baseline, the cap and the floor on a loss, and the bets.

The baseline is the mean of the longest window in which the loss has not clearly fallen. With no limit, it sets the
threshold. The constants are heuristics, and docs/monitoring.md measures the false alerts that they give.
"""

import math

import numpy as np

from oeuvre_fast._jit.access import store_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import Lanes, maximum, minimum
from oeuvre_fast.estimators._summaries import Window
from oeuvre_fast.monitoring._betting import allow_for_runs, choose_bets, deposit_at
from oeuvre_fast.monitoring._state import BLOCK_STEPS, Detector, has_limit

CLEAR_FALL = 3.0  # the least squared z-score of a fall that moves the baseline
CAP_ERRORS = 2.0  # the standard errors by which a lone wild loss may move the baseline

# For a baseline of n losses, the floor lies under the level by the greater of two depths.
FLOOR_PAST_LOWEST = 8.0  # the lowest loss's depth, and this over n of it again
FLOOR_AT_ZERO_STEPS = 100.0  # the level's own size until this many steps, and then this over n of it

# The baseline may be too low for three reasons, and the threshold has a margin for each.
SELECTION_MARGIN = 0.3  # its window was picked for being low: in standard errors of its gap from the longest window
UNSEEN_LOSSES = 2.0  # it may have missed this many rare losses
FLUCTUATION_MARGIN = 2.5  # a model that still learns moves about its level: in means of |current - previous|


@inline
def plan_block(s: Detector) -> None:
    base, age = _settled_window(s), s.steps - s.warmup
    s.base_count, s.base_mean, s.base_excess = base.count, base.mean, 0.0
    s.deposit = deposit_at(age + BLOCK_STEPS)
    _set_cap(s, base, age)

    level = s.limit if has_limit(s) else base.mean
    depth = _depth_of_floor(base, level)
    s.floor = level - depth

    height = base.mean - s.floor
    variance_at_level = base.variance * depth / height if 0 < height < depth else base.variance
    bet = choose_bets(depth, variance_at_level)
    store_whole(s.bet, 0, bet)
    margin = allow_for_runs(s, depth, variance_at_level, bet)
    store_whole(s.margin, 0, margin if has_limit(s) else margin + _margins(base, s.windows[0], depth, bet, s.bound))


@inline
def _settled_window(s: Detector) -> Window:
    """The longest window that no shorter one is clearly below. There are more short ones, so they need more proof."""
    best = s.windows[0]
    for i in range(1, s.used):
        w = s.windows[i]
        fall, clear = best.mean - w.mean, CLEAR_FALL * s.effect * (best.variance * (1 / w.count - 1 / best.count))
        # The second test only spares most windows the logarithm.
        if fall > 0 and fall * fall > clear and fall * fall > clear * (1 + math.log(best.count / w.count)):
            best = w
    return best


@inline
def _set_cap(s: Detector, base: Window, age: float) -> None:
    """A lone wild loss is capped. If such losses recur, they count in full."""
    deviation = math.sqrt(base.variance)
    s.usual_cap = base.mean + CAP_ERRORS * deviation * math.sqrt(base.count) if deviation > 0 else np.inf
    s.outlier *= 1 - BLOCK_STEPS / maximum(age, BLOCK_STEPS)
    s.cap = maximum(s.usual_cap, base.mean + s.outlier)


@inline
def _depth_of_floor(base: Window, level: float) -> float:
    """The floor is a little under the lowest loss, and nearer to zero while there are few to judge by."""
    n = base.count
    depth = maximum(
        (level - base.low) * (1 + FLOOR_PAST_LOWEST / n), abs(level) * minimum(1.0, FLOOR_AT_ZERO_STEPS / n)
    )
    return minimum(depth, level) if base.low >= 0 and level > 0 else depth


@inline
def _margins(base: Window, longest: Window, depth: float, bet: Lanes, effect: float) -> Lanes:
    n, variance = base.count, effect * base.variance
    selection = SELECTION_MARGIN * math.sqrt(variance) * math.sqrt(maximum(0.0, 1 / n - 1 / longest.count))
    unseen = UNSEEN_LOSSES * variance / (depth * n) if depth > 0 else 0.0
    return selection + unseen + FLUCTUATION_MARGIN * base.abs_change / n * bet
