"""The monitor's change test, from the whole history of the losses."""

from typing import NamedTuple

import numpy as np

RISES = np.array([8, 2.5, 1, 0.45, 0.2, 0.08, 0.03, 0.008])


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
        if len(self.starts) == 16:
            lengths = self.closed - np.array(self.starts)
            del self.starts[1 + np.argmin(lengths[:-2] / lengths[2:])]
        self.starts.append(self.closed)
        self.closed = len(self.losses)

    def windows(self) -> list[np.ndarray]:
        losses = np.array(self.losses)
        return [losses[start:] for start in self.starts]

    def settled(self) -> np.ndarray:
        best, *shorter = self.windows()
        for x in shorter:
            noise = best.var() * (1 / len(x) - 1 / len(best))
            if best.mean() - x.mean() > np.sqrt(3 * noise * (1 + np.log(len(best) / len(x)))):
                best = x
        return best


class Plan:
    """What is fixed for a block: the baseline, the floor, the bets and their margins."""

    def __init__(self, history: History, limit: float | None) -> None:
        x = self.base = history.settled()
        n, level = len(x), x.mean() if limit is None else limit
        depth = max((level - x.min()) * (1 + 8 / n), abs(level) * min(1, 100 / n))
        depth = min(depth, level) if x.min() >= 0 and level > 0 else depth
        self.floor = level - depth
        self.usual_cap = x.mean() + 2 * x.std() * np.sqrt(n) if np.ptp(x) else np.inf

        height = x.mean() - self.floor
        variance = x.var() * max(1, depth / height) if height > 0 else x.var()
        signal = min(4, depth**2 / variance) if variance else 4
        root = np.sqrt(signal / (1 + signal))
        self.bets = np.maximum(1 - 1 / (1 + RISES * signal), [0.4, 0.7 * root, 0.15 * root, 0, 0, 0, 0, 0])
        self.margins = np.zeros(8)
        if limit is None:
            self.margins += 0.3 * x.std() * np.sqrt(1 / n - 1 / len(history.losses))
            self.margins += 2 * x.var() / (depth * n) if depth else 0
            self.margins += 2.5 * self.bets * np.abs(history.changes[-n:]).mean()

    def growth(self, loss: float, level: float) -> np.ndarray:
        thresholds = level + self.margins
        if thresholds[0] <= self.floor:
            return 20.0 * (loss > thresholds)
        return np.clip(1 + self.bets * (loss - thresholds) / (thresholds - self.floor), 0, 20)


def likely_episode(candidates: list[np.ndarray], threshold: float, depth: float) -> np.ndarray:
    def clearness(x: np.ndarray) -> float:
        excess = max(0, x.mean() - threshold)
        return len(x) * (excess / depth - np.log1p(excess / depth) if depth > 0 else excess**2)

    return max(candidates, key=clearness)


def is_calm(windows: list[np.ndarray], fewest: float, threshold: float, peak: float, limited: bool) -> bool:
    whole = windows[0]
    for x in windows[1:]:
        line = threshold + min((peak - threshold) / 2, 0.1 * x.std() if limited else np.inf)
        if len(x) >= fewest and x.mean() <= (threshold if limited else line):
            wider = [whole, *(y for y in windows if len(y) >= 4 * len(x) and np.ptp(y))][-1]
            shrink = (line - wider.min()) / (wider.mean() - wider.min()) if line < wider.mean() else 1
            z = np.sqrt((11 if limited else 7) + 2 * np.log(len(whole) / len(x)))
            if x.mean() + z * max(x.std(), abs(shrink) * wider.std()) / np.sqrt(len(x)) <= line:
                return True
    return False


def monitor(
    a: np.ndarray, p: np.ndarray, limit: float | None = None, alpha: float = 0.05, min_rise: float = 0.0
) -> list[Alarm]:
    """The alerts for current losses `a` and previous losses `p`."""
    alarms: list[Alarm] = []
    history, plan, alerting = History([]), None, False
    stakes, opening, cap, record, peak, fewest = np.zeros(8), 0.0, np.inf, 0.0, 0.0, 0.0
    for t, (loss, change) in enumerate(zip(a, a - p, strict=True), 1):
        if plan is not None:
            best = plan.base.mean()
            if loss > plan.usual_cap:
                record = max(record, loss - best)
            loss, change = min(loss, cap), np.clip(change, best - cap, cap - best)
        history.losses.append(loss)
        history.changes.append(change)
        block = history.losses[history.closed :]

        if plan is not None:
            mean = (plan.base.sum() + sum(block)) / (len(plan.base) + len(block))
            seen, level = (loss, mean + min_rise * abs(mean)) if limit is None else (a[t - 1], limit)
            stakes = (stakes + opening) * plan.growth(seen, level)
            if stakes.sum() >= 1 / alpha:
                threshold = best + min_rise * abs(best) if limit is None else limit
                history.close_block()
                candidates = [a[t - k : t] for k in range(2, 33)]
                candidates += [x for x in history.windows() if 32 < len(x) <= len(plan.base) + 32]
                x = likely_episode(candidates, threshold, threshold - plan.floor)
                excess = x.mean() - threshold
                alarms.append(Alarm(t, x.mean(), np.hypot(x.std() / np.sqrt(len(x)), excess / len(x)), threshold))
                peak = threshold + (min(2 / 3 * excess, 0.6 * (threshold - plan.floor)) if limit is None else 0)
                history, plan, alerting, stakes, fewest = History(list(x)), None, True, np.zeros(8), len(x) / 2
                continue

        if len(block) == 32:
            history.close_block()
            if alerting:
                windows = history.windows()
                peak = max(peak, windows[0].mean() - 3 * windows[0].std() / np.sqrt(len(windows[0])))
                alerting = not is_calm(windows, fewest, alarms[-1].threshold, peak, limit is not None)
            if not alerting:
                plan = Plan(history, limit)
                opening = 2 / 3 * (1 + (t + 32) / 3000) ** (-4 / 3) / 9000 / 8
                record *= 1 - 32 / t
                cap = max(plan.usual_cap, plan.base.mean() + record)
    return alarms
