"""The monitor's change test, from the whole history of the losses, and that for a log with segments or dates."""

from collections import defaultdict
from collections.abc import Sequence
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


# A log's whole and its segments. A row's terms, and their sums over a window, are the lines of a table.
ROWS, DAILY, WEEKLY = range(3)  # the first line has the count, the weight and the weighted loss
TOTAL, SIGNAL, ALLOWED, SQUARES, NOISE = range(5)  # the others have these
NO_DAY, ANY_DAYS, WEEKDAYS, WEEKS = range(4)


def _hour_of_week(hour: float) -> int:
    return int(hour + 3 * 24) % 168  # from Monday


def _mean(sums: np.ndarray) -> float:
    return sums[1] / sums[0] if sums[0] else 0.0


class Stream:
    """A past is its total weight and weighted loss. `sums[k]` is of the first k rows' terms."""

    def __init__(self) -> None:
        self.sums, self.starts, self.closed, self.stretch = [np.zeros((3, 5))], [0], 0, 0
        self.week, self.now, self.overall = np.zeros((168, 2)), np.zeros(2), np.zeros(2)
        self.hour = self.first_hour = self.edge = np.nan
        self.known, self.leeway, self.earlier = NO_DAY, 0.0, [self.overall] * 2
        self.variance, self.cap, self.depth, self.scores = 0.0, np.inf, 0.0, list[float]()
        self.last_stretch: tuple[float, float] | None = None
        self.alerting = self.is_suspect = self.may_be_weekly = False
        self.line, self.alert_hour, self.renewed = 0.0, -np.inf, (0.0, 0.0)

    @property
    def rows(self) -> int:
        return len(self.sums) - 1

    @property
    def is_first_day(self) -> bool:
        return self.known == NO_DAY and not np.isnan(self.hour)

    def since(self, start: int) -> np.ndarray:
        return self.sums[-1] - self.sums[start]

    def capped(self, loss: float) -> float:
        return np.clip(loss, _mean(self.overall) - self.cap, _mean(self.overall) + self.cap)

    def open_hour(self, hour: float) -> None:
        self.first_hour = hour if np.isnan(self.hour) else self.first_hour
        self.hour, self.now, age, at = hour, np.zeros(2), abs(hour - self.first_hour), _hour_of_week(hour)
        days, before = (self.week[one % 24 :: 24].sum(axis=0) for one in (at, at - 1))
        weekdays = self.week[[one for one in range(at % 24, 108, 24) if one >= 12]].sum(axis=0)
        self.edge = max(0, _mean(before) - _mean(days)) if before[0] else np.nan
        if age < 24 or not days[0]:
            self.known = NO_DAY
        elif age >= 168 and self.week[at, 0]:
            self.known, self.leeway, self.earlier = WEEKS, 0.0, [days, self.week[at].copy()]
        elif weekdays[0] and 12 <= at < 108:
            self.known, self.leeway, self.earlier = WEEKDAYS, min(0.04 + 0.06 * age / 24, 0.5), [days, weekdays]
        else:
            self.known, self.leeway, self.earlier = ANY_DAYS, 0.5, [days, days]

    def noise(self, sums: np.ndarray, effect: float) -> float:
        return effect * max(sums[SQUARES], self.variance * sums[NOISE]) + 1e-290

    def evidence(self, window: np.ndarray, past: int, gap: float, effect: float) -> float:
        noise = self.noise(window[past], effect)
        if gap < np.sqrt(2 * noise):
            return 0.0
        shape = window[ROWS, 0] / effect * 4 / max(1, self.depth**2 / (9 * self.variance + 1e-290))
        return gap * np.sqrt(shape / noise) - shape * np.log1p(gap / np.sqrt(noise * shape))

    def settle(self, window: np.ndarray, hours: int) -> None:
        self.overall = window[ROWS, 1:3] / 4 if np.isnan(self.hour) else self.overall
        self.alerting, self.is_suspect, self.renewed = False, False, (self.hour, self.hour + hours)
        self.starts = [self.rows]


def _raised(effect: float, scores: list[float], share: float) -> float:
    mean = 0.0
    for k, score in enumerate(scores, 1):
        mean += (min(score, 6 * max(1, mean)) - mean) * max(2 / (k + 1), 1 / 256)
    return effect + max(0, share * mean - effect) * len(scores) / (len(scores) + 8)


class Panel:
    """Give it each row in turn. `alarms` has the row, from 0, the segment or None, and the alarm."""

    def __init__(
        self, limit: float | None, min_rise: float, alpha: float, is_squared: bool = False, is_signed: bool = False
    ) -> None:
        self.limit, self.min_rise, self.alpha = limit, max(min_rise, 1e-12), alpha
        self.is_squared, self.is_signed = is_squared, is_signed
        self.whole, self.segments = Stream(), defaultdict[object, Stream](Stream)
        self.unspent, self.rise, self.thin, self.row = 1.0, 0.0, 0.0, 0
        self.residuals, self.scores, self.alarms = list[float](), list[float](), list[tuple[int, object, Alarm]]()
        self.runs = design_effects(np.zeros(1), np.zeros(1))

    def take(self, losses: Sequence[float], key: object, weight: float, time: float) -> None:
        """The losses are in the whole and in the segment. The key may be None, and the time in hours NaN."""
        whole, streams = self.whole, {None: self.whole} | ({} if key is None else {key: self.segments[key]})
        for name, s in streams.items():
            self._find_pasts(s, name, time)
        own = dict(zip(streams, losses, strict=False))
        terms, like = {name: self._terms(s, s, own[name], weight) for name, s in streams.items()}, None
        if key is not None:
            s = streams[key]
            is_thin = (s.known < whole.known or not s.rows) and s.rows < 2000
            self.thin += (is_thin - self.thin) / min(whole.rows + 1, 5000)
            if self.thin < 0.4 and self.limit is None:
                like, terms[None] = key, self._terms(whole, s, own[key], weight) * (s.known >= whole.known)

        s = streams[like]
        usual = s.now if s.is_first_day else self._pasts(s)[0][1]
        self.residuals.append(weight * (s.capped(own[like]) - _mean(usual)) if usual[0] else 0.0)
        if (t := len(self.residuals)) % min(max(32, 2 ** t.bit_length() // 32), 1024) == 0:
            self.runs = design_effects(np.array(self.residuals), np.array(self.residuals))

        for name, s in streams.items():
            row = weight * np.array([1, s.capped(own[name])])
            s.depth, s.now = max(s.depth, _mean(s.overall) - _mean(row)) if s.rows else 0.0, s.now + row
            s.overall = s.overall if s.alerting or (s.is_suspect and not np.isnan(time)) else s.overall + row
            s.sums.append(s.sums[-1] + [[1, weight, weight * own[name], 0, 0], *terms[name]])
            if s.rows - s.closed == BLOCK_STEPS:
                self._close_block(s, name, s.known == NO_DAY)
        self.row += 1

    def _find_pasts(self, s: Stream, key: object, time: float) -> None:
        if not (np.isnan(time) or s.hour - 1 <= time < s.hour + 1):
            if s.rows - s.starts[-1] >= 8:
                self._close_block(s, key, True)
            renews = any(one.renewed[0] <= s.hour < one.renewed[1] for one in (s, self.whole))
            if s.now[0] and (renews or not s.alerting):
                s.week[_hour_of_week(s.hour)] = s.now + (0 if renews else s.week[_hour_of_week(s.hour)])
            s.open_hour(np.floor(time))
        if s.is_first_day:
            s.leeway = 1.0 if time % 24 == 0 else min(1, 0.25 + 0.075 * abs(s.hour - s.first_hour))

    def _pasts(self, s: Stream) -> list[tuple[float, np.ndarray]]:
        """Each one's weight before this hour, and its sums with this hour."""
        if s.known != NO_DAY:
            return [(past[0], past + s.now) for past in s.earlier]
        past = s.overall if self.limit is None else 1e100 * np.array([1, self.limit])
        return [(past[0], past)] * 2

    def _in_losses(self, s: Stream, share: float) -> float:
        size = np.sqrt(s.variance) if self.is_signed else abs(_mean(self._pasts(s)[1][1]))
        return size * ((1 + share) ** (1 + self.is_squared) - 1)

    def _terms(self, s: Stream, like: Stream, loss: float, weight: float) -> np.ndarray:
        leeway, shared, whole, terms = self._in_losses(like, s.leeway), 0.0, self.whole, np.zeros((2, 5))
        if s is not whole:
            with_whole = 2 * max(0, self.rise) * np.sqrt(s.variance or whole.variance)
            leeway = min(leeway, with_whole) if s.known == WEEKDAYS else leeway
            shared = with_whole * (whole.alerting and len(self.segments) > 20 and s.rows < whole.rows / 20)
        for k, (earlier, past) in enumerate(self._pasts(like)):
            if earlier:
                gain, allowed = weight * earlier / (past[0] + weight), max(k * leeway, self.min_rise * abs(_mean(past)))
                term, signal = gain * (like.capped(loss) - _mean(past)), gain * earlier / past[0]
                terms[k] = term, signal, signal * (shared + allowed), term**2, gain**2 * (1 + weight / past[0])
        return terms

    def _close_block(self, s: Stream, key: object, is_aligned: bool) -> None:
        block, longest, s.closed = s.since(s.closed), s.since(s.starts[0]), s.rows
        own = longest[DAILY, SQUARES] / (longest[DAILY, NOISE] or 1)
        s.variance = max(own, self.whole.variance * (1 - longest[ROWS, 0] / 500))
        s.cap = CAP_ERRORS * np.sqrt(s.variance * s.rows) if s.variance and s.rows >= BLOCK_STEPS else np.inf
        s.depth *= 1 - block[ROWS, 0] / s.rows
        deposit = BUDGET * (1 + s.rows / HORIZON) ** (-4 / 3) / (3 * HORIZON)
        if key is not None:
            self.unspent *= 1 - deposit * block[ROWS, 0] / len(self.segments)
        elif block[WEEKLY, SIGNAL] and s.variance:
            rise = block[WEEKLY, TOTAL] / block[WEEKLY, SIGNAL] / np.sqrt(s.variance)
            self.rise += (rise - self.rise) * block[ROWS, 0] / 1024

        effect = _raised(_raised(self.runs.bound[-1], self.scores, 1), s.scores, 0.75) + self.runs.doubt[-1]
        if key is not None and len(self.segments) == 1:
            s.starts = [s.rows]
        elif s.alerting:
            self._follow_episode(s, effect)
        else:
            self._look_back(s, effect)
            alpha = self.alpha * (1 if key is None else self.unspent / len(self.segments))
            self._test(s, key, effect, -np.log(2.5 * alpha * deposit), is_aligned)

        if is_aligned and s.rows - s.stretch >= min(s.rows / 24, 4096):
            self._end_stretch(s)
        if is_aligned and s.starts[-1] < s.rows:
            if len(s.starts) == WINDOWS:
                lengths = s.rows - np.array(s.starts)
                del s.starts[1 + np.argmin(lengths[:-2] / lengths[2:])]
            s.starts.append(s.rows)

    def _end_stretch(self, s: Stream) -> None:
        count, sums, s.stretch = s.rows - s.stretch, s.since(s.stretch)[DAILY], s.rows
        if sums[SIGNAL] and s.variance and not (s.alerting or s.is_first_day):
            last, new = s.last_stretch, (sums[TOTAL] / sums[SIGNAL], s.variance * sums[NOISE] / sums[SIGNAL] ** 2)
            score, s.last_stretch = (new[0] - last[0]) ** 2 / (new[1] + last[1]) if last else 1.0, new
            s.scores.append(score)
            self.scores += [score] * (count >= 64)

    def _look_back(self, s: Stream, effect: float) -> None:
        for w in map(s.since, s.starts if self.limit is None else []):
            clear = 8 + np.log(s.rows / max(1, w[ROWS, 0]))
            if s.evidence(w, DAILY, abs(w[DAILY, TOTAL]), effect) > clear:
                s.may_be_weekly |= s.known == ANY_DAYS or (s is self.whole and s.known != NO_DAY)
                if w[DAILY, TOTAL] < 0 and s.evidence(w, WEEKLY, -w[WEEKLY, TOTAL], effect) > clear:
                    s.settle(w, 168)
                    return

    def _test(self, s: Stream, key: object, effect: float, bar: float, is_aligned: bool) -> None:
        edge = 0 if is_aligned else self._in_losses(s, 1) if np.isnan(s.edge) else s.edge
        veto, found = 1.5 if s.may_be_weekly or self.whole.may_be_weekly else 3, []
        for w in map(s.since, s.starts):
            gaps = w[:, TOTAL] - w[:, ALLOWED] - edge * s.since(s.starts[-1])[:, SIGNAL]
            by_days, by_weeks = (s.evidence(w, past, gaps[past], effect) for past in (DAILY, WEEKLY))
            if by_weeks:
                times = max(1, 1.3 * np.log1p(gaps[WEEKLY] / w[WEEKLY, SIGNAL] / np.sqrt(s.variance or np.inf)))
                clearness = times * np.clip(by_days, by_weeks, veto * by_weeks) + np.log(w[ROWS, 0])
                found.append((clearness, w, w[DAILY if by_days > by_weeks else WEEKLY]))
        s.is_suspect = bool(found)
        if found and (best := max(found, key=lambda one: one[0]))[0] >= bar:
            _, w, sums = best
            mean, over = _mean(w[ROWS, 1:3]), (sums[TOTAL] - sums[ALLOWED]) / sums[SIGNAL]
            error = np.sqrt(s.noise(sums, effect)) / sums[SIGNAL]
            self.alarms.append((self.row, key, Alarm(s.rows, mean, error, mean - over)))
            s.renewed = s.hour + (0 if s.hour <= s.alert_hour + 192 else 168), np.inf
            s.alerting, s.is_suspect, s.alert_hour, s.starts = True, False, s.hour, [s.rows]
            s.line = w[DAILY, ALLOWED] / w[DAILY, SIGNAL] + over / 3

    def _follow_episode(self, s: Stream, effect: float) -> None:
        windows = list(map(s.since, s.starts))
        if (sums := windows[0][WEEKLY])[SIGNAL]:
            s.line = max(s.line, (sums[TOTAL] - PEAK_ERRORS * np.sqrt(s.noise(sums, effect))) / sums[SIGNAL] / 2)
        for w in windows:
            if (sums := w[WEEKLY])[SIGNAL] and (self.limit is None or sums[TOTAL] <= 0):
                z = np.sqrt(CALM_Z2 + 2 * np.log(windows[0][ROWS, 0] / w[ROWS, 0]))
                if sums[TOTAL] + z * np.sqrt(s.noise(sums, effect)) <= s.line * sums[SIGNAL]:
                    s.settle(w, 0)
                    return
