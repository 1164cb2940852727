"""The monitor's test: bets that the loss is above a threshold, started afresh at every step.

    wealth <- (wealth + deposit) (1 + bet (loss - threshold) / (threshold - floor))

With a bet below 1, the second factor cannot be expected to exceed 1 while the mean loss is at most the threshold,
whatever the tails. Each step makes a deposit on each of eight bets, and all the deposits ever made sum to under 1.
By Ville's inequality the total wealth then reaches 1 / alpha with chance at most alpha.

If a row is worth only k of an independent one, a factor 1 + u is raised to the power k, by the Padé approximant
1 + k u (6 + (1 + k) u) / (6 + (4 - 2 k) u). That is at most 1 + k u, so the proof holds for any k from earlier rows.

That holds for any bets and any schedule of deposits. The constants here are heuristics that decide how soon a rise
is found, which docs/monitoring.md measures.
"""

import math

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, maximum, minimum, where
from oeuvre_fast._jit.pointers import rarely
from oeuvre_fast.estimators._design_effect import DesignEffect, bound, doubt, effect
from oeuvre_fast.monitoring._state import Detector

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
