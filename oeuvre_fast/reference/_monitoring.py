"""The monitor's change test, from the whole history of the losses."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast.reference._design_effect import design_effects

BLOCK_STEPS = 32
WINDOWS = 16

# The baseline, and the floor beneath it
SETTLED_Z2 = 3  # a shorter window takes over if it is lower by about this squared number of standard errors
UNSEEN_DEPTH = 8  # after n losses, the floor is deeper than their least by a share UNSEEN_DEPTH / n
FEW_LOSSES = 100  # and the depth is at least a share FEW_LOSSES / n of the level, up to all of it
CAP_ERRORS = 2  # a loss is capped at this many standard deviations of the baseline's sum

# The bets
RISES = np.array([8, 2.5, 1, 0.45, 0.2, 0.08, 0.03, 0.008])  # that each bet suits, as shares of threshold - floor
LEAST_BETS = np.array([0.4, 0, 0, 0, 0, 0, 0, 0])
LEAST_BETS_BY_ROOT = np.array([0, 0.7, 0.15, 0, 0, 0, 0, 0])
DOUBTS = np.array([0.4, 0.5, 0.33, 2.5, 5, 5, 5, 5])  # the share of the doubt about runs that each one has
MOST_SIGNAL = 4  # depth**2 / variance
CHOICE_MARGIN = 0.3  # the threshold allows for the choice of the baseline's window,
ERROR_MARGIN = 2  # for the error in its mean,
CHANGE_MARGIN = 2.5  # and for the model's own changes
MOST_GROWTH = 20.0  # of a bet's wealth in one step
BUDGET = 2 / 3  # the wealth given out in all; the rest is headroom, since the baseline and the floor are only estimates
HORIZON = 3000  # a share (1 + t / HORIZON)**(-1/3) of it is given out after step t

# The end of an alert
FEWEST_STEPS = 2  # behind an alert's estimate
PEAK_OF_EXCESS, PEAK_OF_DEPTH = 2 / 3, 0.6  # the peak starts above the threshold by the lesser of these shares
PEAK_ERRORS = 3  # and rises to the mean since, less this many standard errors
LIMIT_SLACK = 0.1  # standard deviations by which a calm window's bound may pass a limit
WIDER = 4  # the spread is also taken from a window this many times as long
CALM_Z2, CALM_Z2_WITH_LIMIT = 7, 11


class Alarm(NamedTuple):
    step: int
    estimate: float
    standard_error: float
    threshold: float


class History:
    """The capped losses and changes since the last alert, and where the windows on them start."""

    def __init__(self, losses: list[float]) -> None:
        self.losses, self.changes = losses, [0.0] * len(losses)
        self.starts, self.closed = [0] if losses else [], len(losses)

    def close_block(self) -> None:
        if len(self.starts) == WINDOWS:
            lengths = self.closed - np.array(self.starts)
            del self.starts[1 + np.argmin(lengths[:-2] / lengths[2:])]
        self.starts.append(self.closed)
        self.closed = len(self.losses)

    def windows(self) -> list[np.ndarray]:
        losses = np.array(self.losses)
        return [losses[start:] for start in self.starts]

    def settled(self, effect: float) -> np.ndarray:
        best, *shorter = self.windows()
        for x in shorter:
            noise = effect * best.var() * (1 / len(x) - 1 / len(best))
            if best.mean() - x.mean() > np.sqrt(SETTLED_Z2 * noise * (1 + np.log(len(best) / len(x)))):
                best = x
        return best


class BlockPlan:
    """What is fixed for a block: the baseline, the floor, the bets and their margins."""

    def __init__(self, history: History, limit: float | None, effect: float, bound: float, doubt: float) -> None:
        x = self.base = history.settled(effect)
        n, level = len(x), x.mean() if limit is None else limit
        depth = max((level - x.min()) * (1 + UNSEEN_DEPTH / n), abs(level) * min(1, FEW_LOSSES / n))
        depth = min(depth, level) if x.min() >= 0 and level > 0 else depth
        self.floor = level - depth
        self.usual_cap = x.mean() + CAP_ERRORS * x.std() * np.sqrt(n) if np.ptp(x) else np.inf

        height = x.mean() - self.floor
        variance = x.var() * max(1, depth / height) if height > 0 else x.var()
        signal = min(MOST_SIGNAL, depth**2 / variance) if variance else MOST_SIGNAL
        root = np.sqrt(signal / (1 + signal))
        self.bets = np.maximum(1 - 1 / (1 + RISES * signal), LEAST_BETS + LEAST_BETS_BY_ROOT * root)
        cautions = bound + np.maximum(DOUBTS * doubt, min(doubt, 0.7))
        self.worth = np.minimum(1, max(1, depth**2 / variance / MOST_SIGNAL if variance else np.inf) / cautions)
        self.margins = (self.worth * cautions - 1) * self.bets * (variance / depth / 2 if depth > 0 else 0)
        if limit is None:
            self.margins += CHOICE_MARGIN * x.std() * np.sqrt(bound * (1 / n - 1 / len(history.losses)))
            self.margins += ERROR_MARGIN * bound * x.var() / (depth * n) if depth else 0
            self.margins += CHANGE_MARGIN * self.bets * np.abs(history.changes[-n:]).mean()

    def growth(self, loss: float, level: float) -> np.ndarray:
        thresholds = level + self.margins
        if thresholds[0] <= self.floor:
            return MOST_GROWTH * (loss > thresholds)
        u, k = np.maximum(self.bets * (loss - thresholds) / (thresholds - self.floor), -1), self.worth
        return np.minimum(1 + k * u * (6 + (1 + k) * u) / (6 + (4 - 2 * k) * u), MOST_GROWTH)


def likely_episode(candidates: list[np.ndarray], threshold: float, depth: float) -> np.ndarray:
    def clearness(x: np.ndarray) -> float:
        excess = max(0, x.mean() - threshold)
        return len(x) * (excess / depth - np.log1p(excess / depth) if depth > 0 else excess**2)

    return max(candidates, key=clearness)


def is_calm(
    windows: list[np.ndarray], fewest: float, threshold: float, peak: float, limited: bool, effect: float
) -> bool:
    whole = windows[0]
    for x in windows[1:]:
        line = threshold + min((peak - threshold) / 2, LIMIT_SLACK * x.std() if limited else np.inf)
        if len(x) >= fewest and x.mean() <= (threshold if limited else line):
            wider = [whole, *(y for y in windows if len(y) >= WIDER * len(x) and np.ptp(y))][-1]
            shrink = (line - wider.min()) / (wider.mean() - wider.min()) if line < wider.mean() else 1
            z = np.sqrt((CALM_Z2_WITH_LIMIT if limited else CALM_Z2) + 2 * np.log(len(whole) / len(x)))
            if x.mean() + z * max(x.std(), abs(shrink) * wider.std()) * np.sqrt(effect / len(x)) <= line:
                return True
    return False


def monitor(
    a: np.ndarray, p: np.ndarray, limit: float | None = None, alpha: float = 0.05, min_rise: float = 0.0
) -> list[Alarm]:
    """The alerts for current losses `a` and previous losses `p`."""
    alarms: list[Alarm] = []
    history, plan, alerting, runs = History([]), None, False, design_effects(a, p)
    wealth, deposit, cap, record, peak, fewest = np.zeros(len(RISES)), 0.0, np.inf, 0.0, 0.0, 0.0
    ceiling = np.inf  # an episode looks like a run, so after one the design effect has a ceiling
    for t, (loss, change) in enumerate(zip(a, a - p, strict=True), 1):
        if plan is not None:
            best = plan.base.mean()
            if loss > plan.usual_cap:
                record = max(record, loss - best)
            loss, change = min(loss, cap), np.clip(change, best - cap, cap - best)
        history.losses.append(loss)
        history.changes.append(change)
        block, bound = history.losses[history.closed :], min(runs.bound[t - 1], ceiling)

        if plan is not None:
            mean = (plan.base.sum() + sum(block)) / (len(plan.base) + len(block))
            seen, level = (loss, mean + min_rise * abs(mean)) if limit is None else (a[t - 1], limit)
            wealth = (wealth + deposit) * plan.growth(seen, level)
            if wealth.sum() >= 1 / alpha:
                threshold = best + min_rise * abs(best) if limit is None else limit
                history.close_block()
                ceiling = 2 * bound
                effect = min(runs.effect[t - 1], ceiling)
                candidates = [a[t - k : t] for k in range(FEWEST_STEPS, BLOCK_STEPS + 1)]
                candidates += [x for x in history.windows() if BLOCK_STEPS < len(x) <= len(plan.base) + BLOCK_STEPS]
                x = likely_episode(candidates, threshold, threshold - plan.floor)
                excess = x.mean() - threshold
                error = np.hypot(x.std() * np.sqrt(effect / len(x)), excess / len(x))
                alarms.append(Alarm(t, x.mean(), error, threshold))
                rise = min(PEAK_OF_EXCESS * excess, PEAK_OF_DEPTH * (threshold - plan.floor))
                peak = threshold + (rise if limit is None else 0)
                history, plan, alerting = History(list(x)), None, True
                wealth, fewest = np.zeros(len(RISES)), len(x) / 2
                continue

        if len(block) == BLOCK_STEPS:
            history.close_block()
            effect = min(runs.effect[t - 1], ceiling)
            if alerting:
                windows = history.windows()
                peak = max(peak, windows[0].mean() - PEAK_ERRORS * np.sqrt(effect * windows[0].var() / len(windows[0])))
                alerting = not is_calm(windows, fewest, alarms[-1].threshold, peak, limit is not None, effect)
            if not alerting:
                plan = BlockPlan(history, limit, effect, bound, runs.doubt[t - 1])
                deposit = BUDGET * (1 + (t + BLOCK_STEPS) / HORIZON) ** (-4 / 3) / (3 * HORIZON) / len(RISES)
                record *= 1 - BLOCK_STEPS / t
                cap = max(plan.usual_cap, plan.base.mean() + record)
    return alarms
