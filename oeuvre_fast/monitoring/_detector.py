"""The monitor's loop: it settles the bets at each step, and between blocks follows an episode or plans new bets."""

import numpy as np

from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import clip, maximum, minimum
from oeuvre_fast._jit.pointers import signed
from oeuvre_fast.estimators._design_effect import DesignEffect
from oeuvre_fast.estimators._summaries import add_step, close_block, drop_window
from oeuvre_fast.monitoring._baseline import plan_block
from oeuvre_fast.monitoring._betting import note_runs, settle_bets
from oeuvre_fast.monitoring._episodes import begin_episode, episode_is_over
from oeuvre_fast.monitoring._state import BLOCK_STEPS, WINDOWS, Detector, has_limit, with_min_rise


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
def _close_block(s: Detector) -> None:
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
