"""The monitor's test: bets that the loss is above a threshold, started afresh at every step.

A stake multiplied each step by 1 + f (loss - threshold) / (threshold - floor), with f below 1, cannot be expected to
grow while the mean loss is at most the threshold, whatever the tails. Each step opens new stakes on eight bets f, and
the stakes ever opened sum to under 1. By Ville's inequality the total then reaches 1 / alpha with chance at most alpha.

The threshold is the user's limit, or the mean of the longest window in which the loss has not clearly fallen.
"""

import math
from typing import Any

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lanes, maximum, minimum, where
from oeuvre_fast.estimators._summaries import BLOCK, WINDOW, add_step, close_block, covering, drop_window, start_window

BLOCK_STEPS = 32
WINDOWS = 16
FEWEST_STEPS = 2  # behind an alert's estimate
HORIZON = 3000.0  # a share (1 + t / HORIZON)**(-1/3) of the stakes is opened after step t
STAKED = 2 / 3  # in all; the rest is headroom, since the baseline and the floor are only estimates
MOST_GROWTH = 20.0  # of a stake in one step, so that one wild loss seldom raises an alert

_RISES = np.array([8, 2.5, 1, 0.45, 0.2, 0.08, 0.03, 0.008])  # that each bet suits, as shares of threshold - floor
# Heavy tails and rare errors make all those bets tiny, so the boldest have lower bounds, for large rises.
_LEAST_BETS = np.array([0.4, 0, 0, 0, 0, 0, 0, 0])
_LEAST_BETS_BY_ROOT = np.array([0, 0.7, 0.15, 0, 0, 0, 0, 0])

# The kernel's log of alerts: their number, then step, estimate, standard error and threshold for each.
ALERT_SIZE = 4

_LANES = np.float64, (WIDTH,)
TEST = state_of(
    "limit",  # NaN to watch for a rise
    "scale",  # of the best loss's size, added to it
    "goal",  # 1 / alpha
    "steps",
    "warmup",
    "alerting",
    "threshold",
    "peak",  # how high the loss has surely been in this episode
    "calm_steps",  # the fewest that can end it
    "opening",  # the stake that each step of this block opens on each bet; 0 when not betting
    "floor",
    "cap",
    "usual_cap",
    "record",  # the fading memory of a loss over the usual cap
    "base_count",
    "base_mean",
    "base_excess",  # this block's sum of loss - base_mean
    used=np.int64,
    bet=_LANES,
    margin=_LANES,
    stake=_LANES,
    recent=(np.float64, (BLOCK_STEPS,)),  # the last losses, by step modulo their number
    block=BLOCK,
    windows=(WINDOW, (WINDOWS,)),
)


def log_size(steps: int) -> int:
    """Room for all the alerts of this many steps: an episode lasts at least a block."""
    return 1 + ALERT_SIZE * (steps // BLOCK_STEPS + 1)


@inline
def _settled_window(s: Any) -> Any:
    """The longest window that no shorter one is clearly below. There are more short ones, so they need more proof."""
    best = s.windows[0]
    for i in range(1, s.used):
        w = s.windows[i]
        fall, noise = best.mean - w.mean, best.variance * (1 / w.count - 1 / best.count)
        if fall > 0 and fall * fall > 3 * noise and fall * fall > 3 * noise * (1 + math.log(best.count / w.count)):
            best = w
    return best


@inline
def _plan_block(s: Any) -> None:
    base, age = _settled_window(s), s.steps - s.warmup
    n, deviation, rising = base.count, math.sqrt(base.variance), math.isnan(s.limit)
    s.base_count, s.base_mean, s.base_excess = n, base.mean, 0.0
    s.opening = STAKED * (1 + (age + BLOCK_STEPS) / HORIZON) ** (-4 / 3) / (3 * HORIZON * WIDTH)

    # A lone wild loss may move the baseline by two standard errors. If such losses recur, they count in full.
    s.usual_cap = base.mean + 2 * deviation * math.sqrt(n) if deviation > 0 else np.inf
    s.record *= 1 - BLOCK_STEPS / max(age, BLOCK_STEPS)
    s.cap = base.mean + s.record if base.mean + s.record > s.usual_cap else s.usual_cap

    # The floor is a little under the lowest loss, and nearer to zero while there are few to judge by.
    level = base.mean if rising else s.limit
    depth = max((level - base.low) * (1 + 8 / n), abs(level) * min(1.0, 100 / n))
    if base.low >= 0 and level > 0:
        depth = min(depth, level)
    s.floor = level - depth

    height = base.mean - s.floor
    variance = base.variance * depth / height if 0 < height < depth else base.variance  # were the loss at `level`
    signal = depth * depth / variance if 4 * variance > depth * depth else 4.0
    odds = load_whole(_RISES, 0) * signal
    least = load_whole(_LEAST_BETS, 0) + load_whole(_LEAST_BETS_BY_ROOT, 0) * math.sqrt(signal / (1 + signal))
    bet = maximum(odds / (1 + odds), least)
    margin = lanes(0.0)
    if rising:
        # The baseline is too low if the window was picked for it, or has missed a rare loss or two. And a model
        # that still learns wanders about its level, by about as much as one update changes a loss.
        picked = 0.3 * deviation * math.sqrt(max(0.0, 1 / n - 1 / s.windows[0].count))
        missed = 2 * base.variance / (depth * n) if depth > 0 else 0.0
        margin = picked + missed + 2.5 * base.jitter / n * bet
    store_whole(s.bet, 0, bet)
    store_whole(s.margin, 0, margin)


@inline
def _episode_is_over(s: Any) -> bool:
    whole, rising = s.windows[0], math.isnan(s.limit)
    s.peak = max(s.peak, whole.mean - 3 * math.sqrt(whole.variance / whole.count))
    for i in range(1, s.used):
        w = s.windows[i]
        if w.count < s.calm_steps:
            break
        slack = (s.peak - s.threshold) / 2
        if not rising:
            slack = min(slack, 0.1 * math.sqrt(w.variance))
        room = s.threshold + slack - w.mean
        if room >= 0 and (rising or w.mean <= s.limit):
            # A window may be low for lack of the rare large losses, so take the spread from a longer one too.
            wider = s.windows[covering(s.windows, i + 1, 4 * w.count)]
            line, height = w.mean + room - wider.low, wider.mean - wider.low
            shrink = line / height if line < height else 1.0
            variance = max(w.variance, wider.variance * shrink * shrink)
            if room * room * w.count >= variance * ((7 if rising else 11) + 2 * math.log(whole.count / w.count)):
                return True
    return False


@inline
def _close_block(s: Any) -> None:
    if s.used == WINDOWS:
        # Drop the window that its neighbours stand in for best, which keeps the lengths near a geometric series.
        closest, ratio = 1, np.inf
        for i in range(1, WINDOWS - 1):
            if s.windows[i - 1].count < ratio * s.windows[i + 1].count:
                closest, ratio = i, s.windows[i - 1].count / s.windows[i + 1].count
        drop_window(s.windows, WINDOWS, closest)
        s.used -= 1
    close_block(s.block, s.windows, s.used)
    s.used += 1


@inline
def _clearness(s: Any, count: float, mean: float) -> float:
    """How clearly this mean is above the threshold: the log likelihood ratio for gamma losses over the floor."""
    excess, depth = max(0.0, mean - s.threshold), s.threshold - s.floor
    return count * (excess / depth - math.log1p(excess / depth) if depth > 0 else excess * excess)


@inline
def _likely_episode(s: Any) -> tuple[float, float, float, float]:
    """The count, mean, variance and least of the last losses, back to where the loss most likely rose."""
    count, mean, spread, low = 0.0, 0.0, 0.0, np.inf
    best, found = -1.0, (count, mean, spread, low)
    for k in range(BLOCK_STEPS):
        loss = s.recent[(np.int64(s.steps) - k) % BLOCK_STEPS]
        count, gap, low = count + 1, loss - mean, min(low, loss)
        mean += gap / count
        spread += gap * gap * (count - 1) / count
        clearness = _clearness(s, count, mean)
        if count >= FEWEST_STEPS and clearness > best:
            best, found = clearness, (count, mean, spread / count, low)
    for i in range(s.used):
        w = s.windows[i]
        clearness = _clearness(s, w.count, w.mean)
        if BLOCK_STEPS < w.count <= s.base_count + BLOCK_STEPS and clearness > best:
            best, found = clearness, (w.count, w.mean, w.variance, w.low)
    return found


@inline
def _begin_episode(s: Any, log: np.ndarray) -> None:
    rising = math.isnan(s.limit)
    s.threshold = s.base_mean + s.scale * abs(s.base_mean) if rising else s.limit
    count, mean, variance, low = _likely_episode(s)
    error = math.sqrt(variance / count + ((mean - s.threshold) / count) ** 2)  # equal losses leave some doubt too
    at = 1 + ALERT_SIZE * np.int64(log[0])
    log[at], log[at + 1], log[at + 2], log[at + 3] = s.steps, mean, error, s.threshold
    log[0] += 1

    # The windows start again from the steps that raised the alert. Those were picked for being high, and so only a
    # rise, whose end moves the baseline and cannot set off a second alert, takes a peak from their mean.
    s.alerting, s.opening, s.used = 1.0, 0.0, 1
    excess = min(2 / 3 * (mean - s.threshold), 0.6 * (s.threshold - s.floor)) if rising else 0.0
    s.peak, s.calm_steps = s.threshold + excess, count / 2
    start_window(s.windows[0], count, mean, variance, low)
    store_whole(s.stake, 0, lanes(0.0))


@inline
def _bet_on(s: Any, loss: float, capped: float) -> bool:
    """Settle one step's bets, and say whether the stakes have reached the goal."""
    level, seen = s.limit, loss
    if math.isnan(level):
        # With this step in the mean, the bet is fair for losses in any random order.
        s.base_excess += capped - s.base_mean
        level, seen = s.base_mean + s.base_excess / (s.base_count + s.block.count), capped
        level += s.scale * abs(level)
    threshold = level + load_whole(s.margin, 0)
    excess, depth = seen - threshold, threshold - s.floor
    growth = where(depth > 0, 1 + load_whole(s.bet, 0) * excess / depth, (excess > 0) * MOST_GROWTH)
    growth = minimum(maximum(growth, 0.0), MOST_GROWTH)
    stake = (load_whole(s.stake, 0) + s.opening) * growth
    store_whole(s.stake, 0, stake)
    return total(stake) >= s.goal


@inline
def watch(s: Any, log: np.ndarray, current: np.ndarray, previous: np.ndarray) -> None:
    """Test these steps, and add any alerts to the log."""
    for i in range(len(current)):
        s.steps += 1
        if s.steps <= s.warmup:
            continue
        loss, change = current[i], current[i] - previous[i]
        capped = s.recent[np.int64(s.steps) % BLOCK_STEPS] = loss
        if s.opening > 0:
            reach = s.cap - s.base_mean
            capped, change = minimum(loss, s.cap), minimum(maximum(change, -reach), reach)
            if loss > s.usual_cap:
                s.record = max(s.record, loss - s.base_mean)
        add_step(s.block, capped, change)
        won = s.opening > 0 and _bet_on(s, loss, capped)
        if won or s.block.count == BLOCK_STEPS:
            _close_block(s)
            if won:
                _begin_episode(s, log)
            elif not s.alerting or _episode_is_over(s):
                s.alerting = 0.0
                _plan_block(s)
