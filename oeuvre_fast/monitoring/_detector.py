"""The monitor's kernel: its state, its test, the baseline and bets of each block, its episodes, and the loop."""

import math
from typing import Annotated, Any

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    clip,
    fma,
    lanes,
    load_whole,
    maximum,
    minimum,
    store_whole,
    total,
    where,
)
from oeuvre_fast._jit.pointers import rarely, signed
from oeuvre_fast.estimators._design_effect import DesignEffect, bound, doubt, effect
from oeuvre_fast.estimators._summaries import Block, Window, add_step, close_block, covering, drop_window, start_window

BLOCK_STEPS = 32  # the baseline and the bets are fixed for this long
WINDOWS = 16


class Detector(Record):
    limit: float  # NaN to watch for a rise
    min_rise: float
    critical_wealth: float  # 1 / alpha
    steps: float
    skipped: float  # steps of weight 0, which `steps` leaves out
    warmup: float
    effect: float = 1.0  # the design effect, by which each variance of a mean is multiplied
    bound: float  # its bound and the doubt about it, for the bets
    doubt: float
    ceiling: float = math.inf  # on the effect and its bound
    # The episode.
    alerting: float
    threshold: float
    peak: float  # how high the loss has surely been in it
    calm_steps: float  # the fewest that can end it
    # The plan for this block.
    deposit: float  # the wealth that each step adds to each bet; 0 when not betting
    floor: float  # what the loss is taken never to be under
    cap: float  # on a loss, as the baseline sees it
    usual_cap: float  # the same, were there no recent outlier
    outlier: float  # the fading memory of how far a loss over the usual cap was above the baseline
    base_count: float  # the baseline's window
    base_mean: float
    base_excess: float  # this block's sum of loss - base_mean
    used: int  # windows
    bet: Annotated[np.ndarray, float, WIDTH]
    margin: Annotated[np.ndarray, float, WIDTH]  # added to the threshold, for each bet
    worth: Annotated[np.ndarray, float, WIDTH]  # of a row, as a share of an independent one
    wealth: Annotated[np.ndarray, float, WIDTH]
    recent: Annotated[np.ndarray, float, BLOCK_STEPS]  # the last losses, by step modulo their number
    block: Block
    windows: Annotated[Records[Window], Window, WINDOWS]


@inline
def has_limit(s: Detector) -> bool:
    return not math.isnan(s.limit)


@inline
def with_min_rise(s: Detector, baseline: float) -> float:
    """The threshold of a monitor that has no limit."""
    return baseline + s.min_rise * abs(baseline)


# The monitor's test: bets that the loss is above a threshold, started afresh at every step.
#
#     wealth <- (wealth + deposit) (1 + bet (loss - threshold) / (threshold - floor))
#
# With a bet below 1, the second factor cannot be expected to exceed 1 while the mean loss is at most the threshold,
# whatever the tails. Each step makes a deposit on each of eight bets, and all the deposits ever made sum to under 1.
# By Ville's inequality the total wealth then reaches 1 / alpha with chance at most alpha.
#
# If a row is worth only k of an independent one, a factor 1 + u is raised to the power k, by the Padé approximant
# 1 + k u (6 + (1 + k) u) / (6 + (4 - 2 k) u). That is at most 1 + k u, so the proof holds for any k from earlier rows.
#
# That holds for any bets and any schedule of deposits. The constants here are heuristics that decide how soon a rise
# is found, which docs/accuracy.md measures.

_TINY = math.sqrt(SMALLEST_SQUARE)
MOST_GROWTH = 20.0  # of the wealth in one step, so that one wild loss seldom raises an alert

ALL_DEPOSITS = 2 / 3  # the rest is headroom, since the baseline and the floor are only estimates
HORIZON, TAIL_ROOT = 3000.0, 3  # a share (1 + t / HORIZON) ** (-1 / TAIL_ROOT) of the deposits comes after step t

RISES = np.array([8, 2.5, 1, 0.45, 0.2, 0.08, 0.03, 0.008])  # that each bet suits, as shares of threshold - floor
# Each bet's share of the doubt about runs. Short, strong runs mislead the boldest, and long, weak ones the timid.
DOUBTS = np.array([0.4, 0.5, 0.33, 2.5, 5, 5, 5, 5])
LINGERING_DOUBT = 0.7  # every bet has the whole doubt once it is this small
MORE_AFTER_ALERT = 2.0  # see `note_runs`
MOST_SIGNAL = 4.0  # keeps the bets away from 1, at which one loss on the floor would take all the wealth
# Heavy tails and rare errors make all those bets tiny, so the boldest have lower bounds, for large rises.
LEAST_BETS = np.array([0.4, 0, 0, 0, 0, 0, 0, 0])
LEAST_BETS_BY_ROOT = np.array([0, 0.7, 0.15, 0, 0, 0, 0, 0])


@inline
def settle_bets(s: Detector, loss: float, level: float) -> bool:
    """Take one step against the threshold `level` plus the margins. Return whether the wealth calls for an alert."""
    threshold = level + load_whole(s.margin, 0)
    excess, depth = loss - threshold, threshold - s.floor
    won, k = maximum(load_whole(s.bet, 0) * excess, -depth), load_whole(s.worth, 0)  # u = won / depth, undivided
    growth = 1.0 + k * won * fma(1.0 + k, won, 6.0 * depth) / (depth * fma(4.0 - 2.0 * k, won, 6.0 * depth))
    if rarely(level - s.floor <= _TINY):
        growth = where(depth > _TINY, growth, (excess > _TINY) * MOST_GROWTH)
    wealth = (load_whole(s.wealth, 0) + s.deposit) * minimum(growth, MOST_GROWTH)
    store_whole(s.wealth, 0, wealth)
    return total(wealth) >= s.critical_wealth


@inline
def note_runs(s: Detector, runs: DesignEffect, has_alerted: bool) -> None:
    """Between blocks. An episode looks like a run, and must not hide the next. So the effect then has a ceiling.

    Each alert raises that, in case they are all runs after all.
    """
    s.bound = minimum(bound(runs), s.ceiling)
    if has_alerted:
        s.ceiling = MORE_AFTER_ALERT * s.bound
    s.effect, s.doubt = minimum(effect(runs), s.ceiling), doubt(runs)


@inline
def allow_for_runs(s: Detector, depth: float, variance: float, bet: Lanes) -> Lanes:
    """Set what a row is worth to each bet, and return a margin for its threshold.

    A small variance leaves the bets far below Kelly's. They then need not slow down, and the margin pays for the runs.
    """
    effects = s.bound + maximum(load_whole(DOUBTS, 0) * s.doubt, minimum(s.doubt, LINGERING_DOUBT))
    slack = maximum(1.0, depth * depth / (MOST_SIGNAL * variance)) if variance > 0 else np.inf
    store_whole(s.worth, 0, minimum(slack / effects, 1.0))
    return (minimum(effects, slack) - 1.0) * bet * (variance / (2 * depth) if depth > 0 else 0.0)


@inline
def deposit_at(step: float) -> float:
    """On each bet. It falls with time, so it is a safe value for every earlier step."""
    return ALL_DEPOSITS * (1 + step / HORIZON) ** (-(TAIL_ROOT + 1) / TAIL_ROOT) / (TAIL_ROOT * HORIZON * WIDTH)


@inline
def choose_bets(depth: float, variance: float) -> Lanes:
    """For a threshold this far above the floor, and losses of this variance.

    A small bet is near Kelly's for its rise, which is the rise times the signal.
    """
    signal = depth * depth / variance if MOST_SIGNAL * variance > depth * depth else MOST_SIGNAL
    odds = load_whole(RISES, 0) * signal
    least = load_whole(LEAST_BETS, 0) + load_whole(LEAST_BETS_BY_ROOT, 0) * math.sqrt(signal / (1 + signal))
    return maximum(odds / (1 + odds), least)


# What the monitor fixes before each block: the baseline, the cap and the floor on a loss, and the bets.
#
# The baseline is the mean of the longest window in which the loss has not clearly fallen. With no limit, it sets the
# threshold. The constants are heuristics, and docs/accuracy.md measures the false alerts that they give.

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


# An episode of high loss: where it most likely began, what its alert says, and when it is over.
#
# The constants are heuristics, and docs/accuracy.md measures how often one episode gives one alert.

# The kernel's log of alerts: their number, then step, estimate, standard error and threshold for each.
ALERT_SIZE = 4
FEWEST_STEPS = 2  # behind an alert's estimate

# The peak is how high the loss has surely been.
FIRST_PEAK_SHARE = 2 / 3  # with no limit it starts above the threshold, by this share of the alert's excess
MOST_FIRST_PEAK = 0.6  # but by no more than this share of threshold - floor
PEAK_ERRORS = 3.0  # later it is the episode's mean, less this many standard errors

# An episode is over when a window is clearly under a line, which lies halfway from the threshold to the peak.
MOST_SLACK = 0.1  # the standard deviations of a loss by which that line may be above a limit
CALM_UNDER_LIMIT, CALM_AFTER_RISE = 11.0, 7.0  # the least squared z-scores that are clear
WIDER = 4.0  # a window may be low for lack of rare large losses, so the spread also comes from one this much longer


def log_size(steps: int) -> int:
    """Room for all the alerts of this many steps: an episode lasts at least a block."""
    return 1 + ALERT_SIZE * (steps // BLOCK_STEPS + 1)


@inline
def begin_episode(s: Detector, log: np.ndarray) -> None:
    s.threshold = s.limit if has_limit(s) else with_min_rise(s, s.base_mean)
    count, mean, variance, low = _since_change_point(s)
    excess = mean - s.threshold
    error = math.sqrt(s.effect * variance / count + (excess / count) ** 2)  # equal losses leave some doubt too
    at = 1 + ALERT_SIZE * signed(log[0])
    log[at], log[at + 1], log[at + 2], log[at + 3] = s.steps + s.skipped, mean, error, s.threshold
    log[0] += 1

    # The windows start again from the steps that raised the alert. Those were picked for being high, and so only a
    # rise, whose end moves the baseline and cannot set off a second alert, takes a peak from their mean.
    s.alerting, s.deposit, s.used = 1.0, 0.0, 1
    rise = 0.0 if has_limit(s) else minimum(FIRST_PEAK_SHARE * excess, MOST_FIRST_PEAK * (s.threshold - s.floor))
    s.peak, s.calm_steps = s.threshold + rise, count / 2
    start_window(s.windows[0], count, mean, variance, low)
    store_whole(s.wealth, 0, lanes(0.0))


@inline
def _log_likelihood_ratio(s: Detector, count: float, mean: float) -> float:
    """Of this mean against the threshold, for gamma losses over the floor."""
    excess, depth = maximum(0.0, mean - s.threshold), s.threshold - s.floor
    return count * (excess / depth - math.log1p(excess / depth) if depth > 0 else excess * excess)


@inline
def _since_change_point(s: Detector) -> tuple[float, float, float, float]:
    """The count, mean, variance and least of the last losses, back to where the loss most likely rose."""
    count, mean, squares, low = 0.0, 0.0, 0.0, np.inf
    best, found = -1.0, (count, mean, squares, low)
    for k in range(BLOCK_STEPS):
        loss = s.recent[(signed(s.steps) - k) % BLOCK_STEPS]
        count, deviation, low = count + 1, loss - mean, minimum(low, loss)
        mean += deviation / count
        squares += deviation * deviation * (count - 1) / count
        ratio = _log_likelihood_ratio(s, count, mean)
        if count >= FEWEST_STEPS and ratio > best:
            best, found = ratio, (count, mean, squares / count, low)
    for i in range(s.used):
        w = s.windows[i]
        ratio = _log_likelihood_ratio(s, w.count, w.mean)
        if BLOCK_STEPS < w.count <= s.base_count + BLOCK_STEPS and ratio > best:
            best, found = ratio, (w.count, w.mean, w.variance, w.low)
    return found


@inline
def episode_is_over(s: Detector) -> bool:
    """Bring the peak up to date, and say whether any window shows that the loss has come back down."""
    whole, limited = s.windows[0], has_limit(s)
    s.peak = maximum(s.peak, whole.mean - PEAK_ERRORS * math.sqrt(s.effect * whole.variance / whole.count))
    for i in range(1, s.used):
        w = s.windows[i]
        if w.count < s.calm_steps:
            break
        slack = (s.peak - s.threshold) / 2
        if limited:
            slack = minimum(slack, MOST_SLACK * math.sqrt(w.variance))
        room = s.threshold + slack - w.mean
        if room >= 0 and (not limited or w.mean <= s.limit):
            wider = s.windows[covering(s.windows, i + 1, WIDER * w.count)]
            line, height = w.mean + room - wider.low, wider.mean - wider.low
            shrink = line / height if line < height else 1.0
            variance = maximum(w.variance, wider.variance * shrink * shrink)
            z_squared = (CALM_UNDER_LIMIT if limited else CALM_AFTER_RISE) + 2 * math.log(whole.count / w.count)
            if room * room * w.count >= s.effect * variance * z_squared:
                return True
    return False


# The monitor's loop: it settles the bets at each step, and between blocks follows an episode or plans new bets.


@inline
def watch(s: Detector, runs: DesignEffect, log: np.ndarray, current: np.ndarray, previous: np.ndarray) -> None:
    """Test these steps, and add any alerts to the log."""
    for i in range(len(current)):
        s.steps += 1
        if s.steps <= s.warmup:
            continue
        loss, change = current[i], current[i] - previous[i]
        capped = s.recent[signed(s.steps) % BLOCK_STEPS] = loss
        if s.deposit > 0:
            capped, change = minimum(loss, s.cap), clip(change, s.cap - s.base_mean)
            if loss > s.usual_cap:
                s.outlier = maximum(s.outlier, loss - s.base_mean)
        add_step(s.block, capped, change)
        alert = s.deposit > 0 and _bet_on(s, loss, capped)
        if alert or s.block.count == BLOCK_STEPS:
            _close_block(s)
            note_runs(s, runs, alert)
            if alert:
                begin_episode(s, log)
            elif not s.alerting or episode_is_over(s):
                s.alerting = 0.0
                plan_block(s)


@inline
def _bet_on(s: Detector, loss: float, capped: float) -> bool:
    """Set the whole loss against a limit, or else the capped one against the baseline."""
    level = s.limit
    if not has_limit(s):
        # With this step in the mean, the bet is fair for losses in any random order.
        s.base_excess += capped - s.base_mean
        loss, level = capped, with_min_rise(s, s.base_mean + s.base_excess / (s.base_count + s.block.count))
    return settle_bets(s, loss, level)


@inline
def thin(windows: Records[Any]) -> None:
    """Drop the window that its neighbours stand in for best, which keeps the lengths near a geometric series."""
    closest, ratio = 1, np.inf
    for i in range(1, WINDOWS - 1):
        if windows[i - 1].count < ratio * windows[i + 1].count:
            closest, ratio = i, windows[i - 1].count / windows[i + 1].count
    drop_window(windows, WINDOWS, closest)


@inline
def _close_block(s: Detector) -> None:
    if s.used == WINDOWS:
        thin(s.windows)
        s.used -= 1
    close_block(s.block, s.windows, s.used)
    s.used += 1
