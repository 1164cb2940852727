"""The two stopping rules, from the whole history of the losses."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast.reference._design_effect import design_effects

# The looks, each of which starts a window
SHORTEST_GAP, STEPS_PER_GAP = 8, 16  # the next look comes after t / STEPS_PER_GAP steps, or SHORTEST_GAP
WINDOWS = 48
FEWEST_STEPS = 32  # in a window that is tested

# How far the losses may reach
TAIL_MASS = 16.5  # their range is trusted once their shares of it sum to this,
TAIL_RELIEF = 12  # less this times a typical share
PATIENCE, PATIENCE_IF_CONSTANT = 10_000, 1000  # steps after which it is trusted anyway

# The bound on the loss
Z2_ALLOWANCE, Z2_PER_LOG = 1.5, 3  # added to z**2 for looking often, and for choosing among windows
REACH_WEIGHT = 0.8  # of the range term, as in a Bernstein bound
REACH_DOUBT = 0.1  # that term's share of the doubt about runs
CHANGE_WEIGHT, CHANGE_LOOKS = 1.5, 3  # of the mean |current - previous| since this many looks ago

# The bound on the gain
Z_FACTOR = 1.25
SLOPE_FACTOR = 3  # times the fall in loss for each doubling of the steps
LEAST_COVER = 0.7  # of the stream, in a window that is fitted
CLEAR_GAIN = 0.5  # of the norm of the changes
TOP_ERRORS = 2  # standard errors taken off the highest mean loss so far
CLEAR_FALL = 2  # tolerances below that, for the loss to have clearly fallen
SLOW_START = 3000  # steps over which the bound is widened, if it has not


class Stop(NamedTuple):
    step: int
    reason: str
    bound: float


def covering(a: np.ndarray, starts: list[int], count: float) -> int:
    """The last of `starts` with this many losses after it, not all equal; or else the first."""
    return max((s for s in starts if len(a) - s >= count and np.ptp(a[s:])), default=starts[0])


def shows_its_tail(shares: np.ndarray) -> bool:
    return shares.sum() > TAIL_MASS - TAIL_RELIEF * (shares**2).sum() / shares.sum()


def reach(a: np.ndarray, starts: list[int], start: int) -> float:
    x, latest = a[start:], covering(a, starts, max(2 * (len(a) - start), len(a) / 2))
    wider = [a[s:] for s in starts if s <= latest]
    if trusted := [y for y in wider if np.ptp(y) and shows_its_tail((y - y.min()) / np.ptp(y))]:
        return trusted[-1].max() - x.mean()
    if len(a) < (PATIENCE if np.ptp(wider[0]) else PATIENCE_IF_CONSTANT):
        return np.inf
    return wider[0].max() - x.mean() if np.ptp(wider[0]) else abs(x.mean()) or 1.0


def loss_bound(a: np.ndarray, d: np.ndarray, starts: list[int], alpha: float, effect: float, doubt: float) -> float:
    def bound(start: int) -> float:
        x = a[start:]
        z2 = 2 * np.log(1 / alpha) + Z2_ALLOWANCE + Z2_PER_LOG * np.log(len(a) / len(x))
        of_range = REACH_WEIGHT * (effect + REACH_DOUBT * doubt) * z2 * reach(a, starts, start) / len(x)
        return x.mean() + np.sqrt((effect + doubt) * z2 / len(x)) * x.std() + of_range

    recent_change = np.abs(d[starts[-CHANGE_LOOKS] :]).mean()
    return min(bound(s) for s in starts if len(a) - s >= FEWEST_STEPS) + CHANGE_WEIGHT * recent_change


def gain_bound(a: np.ndarray, starts: list[int], alpha: float, effect: float) -> float:
    t, z, edges = len(a), Z_FACTOR * np.sqrt(2 * np.log(1 / alpha)), np.array([*starts, len(a)])
    doublings = np.repeat(np.log2(2 * t / (edges[:-1] + 1 + edges[1:])), np.diff(edges))

    def bound(start: int) -> float:
        x, u = a[start:], doublings[start - t :]
        error = x.std() / u.std() * np.sqrt(effect / len(x)) + reach(a, starts, start) / len(x)
        return SLOPE_FACTOR * max(0, np.polyfit(u, x, 1)[0]) + z * error

    return min(bound(s) for s in starts if t - s >= LEAST_COVER * t)


def is_speeding_up(a: np.ndarray, d: np.ndarray, starts: list[int]) -> bool:
    quarter, half = covering(a, starts, 0.75 * len(a)), covering(a, starts, len(a) / 2)
    gain, earlier_gain = -d[half:].sum(), -d[quarter:half].sum()
    return gain > CLEAR_GAIN * np.linalg.norm(d[half:]) and gain > earlier_gain


def early_stop(
    a: np.ndarray,
    p: np.ndarray,
    target: float | None = None,
    tolerance: float | None = None,
    relative: bool = False,
    alpha: float = 0.05,
    min_steps: int = 100,
) -> Stop | None:
    """Where and why current losses `a` and previous losses `p` stop the stream, if they do."""
    looks, top, runs = [0], -np.inf, design_effects(a, p)
    while (t := looks[-1] + max(SHORTEST_GAP, looks[-1] // STEPS_PER_GAP)) <= len(a):
        x, d, starts = a[:t], (a - p)[:t], looks[-WINDOWS:]
        looks.append(t)
        effect, doubt = runs.bound[t - 1], runs.doubt[t - 1]
        whole = x[starts[0] :]
        top = max(top, whole.mean() - TOP_ERRORS * np.sqrt((effect + doubt) * whole.var() / len(whole)))
        if t < min_steps:
            continue
        if target is not None and (bound := loss_bound(x, d, starts, alpha, effect, doubt)) < target:
            return Stop(t, "target", bound)
        if tolerance is None or is_speeding_up(x, d, starts):
            continue
        level = x[covering(x, starts, t / 4) :].mean()
        allowed = tolerance * abs(level) if relative else tolerance
        bound = gain_bound(x, starts, alpha, effect + doubt) * (
            1 if top - level >= CLEAR_FALL * allowed else np.sqrt(1 + SLOW_START / t)
        )
        if bound < allowed:
            return Stop(t, "plateau", bound)
    return None
