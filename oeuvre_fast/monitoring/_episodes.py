"""An episode of high loss: where it most likely began, what its alert says, and when it is over.

The constants are heuristics, and docs/monitoring.md measures how often one episode gives one alert.
"""

import math

import numpy as np

from oeuvre_fast._jit.access import store_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import lanes, maximum, minimum
from oeuvre_fast._jit.pointers import signed
from oeuvre_fast.estimators._summaries import covering, start_window
from oeuvre_fast.monitoring._state import BLOCK_STEPS, Detector, has_limit, with_min_rise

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
