"""OEUVRE's recursion and its rules for the weight. Each rule returns one row for each of its results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast.reference._design_effect import design_effects

# The noise
JUMP_GUARD = 16  # b2 is raised by this many typical jumps over t, lest a rare loss has not yet been seen
FORGETTING, FORGETTING_DELAY = 8, 32  # the n-th value counts for at least FORGETTING / (n + FORGETTING_DELAY)
BURN_IN = 30  # steps before the noise is trusted
MOST_RISE = 4  # one step adds at most this multiple of b2, or of s2, to it
LEAST_S2_CAP = 1 / 16  # of b2, so that an s2 of 0 can still rise

# The gain
MAX_GAIN = 0.99
WARM_UP = 4  # steps of a plain mean
STALE = 100  # V is cut back to this multiple of Q, and the noise with it
MOST_Q_OVER_V = 10  # beyond this, Q sets the gain
RESTING_GUARD = 16  # while the model does not move, s2 is at least this many b2 / t**2

# The blocks, within which the gain is fixed
LONGEST_BLOCK = 256
STEPS_PER_LENGTH = 32  # a block is no longer than t over this
MOST_BLOCK_GAIN = 0.5  # its length times its gain
ANYTIME_FROM = 100  # the all-steps interval starts here, and so must a block
VECTOR = 8  # a longer block is a whole number of the kernel's vectors
SURPRISE = 4  # a squared change of this many V ends it


class Result(NamedTuple):
    estimate: np.ndarray
    predicted: np.ndarray  # V, infinite until the data can support an interval
    realised: np.ndarray  # Q
    gain: np.ndarray


def difference(loss: np.ndarray, other: np.ndarray | float) -> np.ndarray:
    """Losses that differ only by rounding are equal."""
    return np.where(np.abs(loss - other) > 1e-12 * np.abs(loss), loss - other, 0.0)


class Noise:
    """The local variance b2 of a loss, and mean square s2 of current - previous."""

    def __init__(self) -> None:
        self.b2 = self.s2 = self.jump = self.jumps = 0.0

    def guarded_b2(self, t: int) -> float:
        return self.b2 + JUMP_GUARD * self.jump / t

    def rescale(self, factor: float) -> None:
        self.b2, self.s2, self.jump = factor * self.b2, factor * self.s2, factor * self.jump

    def fold(self, a: np.ndarray, p: np.ndarray, start: int, stop: int) -> None:
        """Take in the block of steps with indices `start` to `stop`."""
        t = start + 1
        rate, b2 = max(1 / (t - 1), FORGETTING / (t - 1 + FORGETTING_DELAY)), self.guarded_b2(t)
        x, d2 = (
            difference(p[start:stop], a[start - 1 : stop - 1]) ** 2 / 2,
            difference(a[start:stop], p[start:stop]) ** 2,
        )
        if t > BURN_IN and b2 > 0:
            x, d2 = x.clip(max=MOST_RISE * b2 / rate), d2.clip(max=MOST_RISE * max(self.s2 / rate, LEAST_S2_CAP * b2))
        self.b2 += rate * (x - self.b2).sum()
        self.s2 += rate * (d2 - self.s2).sum()
        if seen := int(np.count_nonzero(x)):
            self.jumps += seen
            jump_rate = max(1 / self.jumps, FORGETTING / (self.jumps + FORGETTING_DELAY))
            self.jump += min(1, seen * jump_rate) * (x.sum() / seen - self.jump)


def oeuvre(a: np.ndarray, p: np.ndarray) -> Result:
    """The default rule, for current losses `a` and previous losses `p`."""
    level, v, q, noise, runs, huge = a[0], 0.0, 0.0, Noise(), design_effects(a, p), HugeLosses()
    rows = [(level, np.inf, np.inf, 1.0)]
    while (start := len(rows)) < len(a):
        t, moving = start + 1, difference(a[start - 1], p[start - 1]) != 0
        if t > WARM_UP and moving and 0 < STALE * q < v:
            noise.rescale(STALE * q / v)
            v = STALE * q
        b2 = noise.guarded_b2(t)
        s2 = noise.s2 if moving or not noise.s2 else max(noise.s2, RESTING_GUARD * b2 / t**2)
        inflation, effect = runs.inflation[start], runs.effect[start]
        ready, prior = t > WARM_UP and b2 > 0, max(v, q * effect / inflation / MOST_Q_OVER_V) + s2
        g = min(MAX_GAIN, max(1 / t, prior / (prior + b2))) if ready else 1 / t
        to_anytime = ANYTIME_FROM - t if t < ANYTIME_FROM else t
        length = (
            max(1, min(LONGEST_BLOCK, t // STEPS_PER_LENGTH, int(MOST_BLOCK_GAIN / g), to_anytime)) if b2 > 0 else 1
        )
        length -= length % VECTOR if length > VECTOR else 0
        for i in range(start, min(len(a), start + length)):
            change = g * (a[i] - level) + (1 - g) * (a[i] - p[i])
            surprised = change**2 > SURPRISE * v
            level, v, q = level + change, (1 - g) ** 2 * (v + s2) + g**2 * b2, (1 - g) ** 2 * q + change**2
            if surprised or i + 1 == start + length:
                huge.follow(i + 1, a[i], level, noise.guarded_b2(i + 1), follows=True)
            rows.append(
                (level + huge.mean, inflation * v + huge.below if ready else np.inf, effect * q + huge.below, g)
            )
            if surprised:
                break
        noise.fold(a, p, start, len(rows))
        if t == WARM_UP:
            v = noise.b2 / WARM_UP + noise.s2
    return Result(*np.array(rows).T)


def oeuvre_with_rate(
    a: np.ndarray, p: np.ndarray, rate: Callable[[int], float], *, b: float | None = None, c: float | None = None
) -> Result:
    """The rule for a known rate. A constant that is not given is estimated from earlier steps.

    An approximate interval multiplies both variances by the design effect, and a guaranteed one does not.
    """
    r = np.array([0.0, *(rate(t) for t in range(2, len(a) + 1))])
    level, q, gains, rows = a[0], 0.0, np.zeros(0), []

    def bound(b: float, c: float) -> float:
        """V after the gains so far, with these constants."""
        terms = (gains * b + (1 - gains) * c * r[: len(gains)]) ** 2
        return terms @ np.append(np.cumprod((1 - gains[:0:-1]) ** 2)[::-1], 1)

    for i in range(len(a)):
        t, x = i + 1, difference(p[1:i], a[: max(0, i - 1)]) ** 2 / 2
        guard = JUMP_GUARD * x.sum() / max(1, np.count_nonzero(x)) / t
        b_now = b or (np.sqrt(difference(a[:i], a[0]).var(ddof=1) + guard) if i > 1 else 0)
        c_now = c if c is not None else np.sqrt(np.mean((difference(a[1:i], p[1:i]) / r[1:i]) ** 2)) if i > 1 else 0
        ready, g, s = b_now > 0 and (t > BURN_IN or None not in (b, c)), 1 / t, c_now * r[i]
        if t > 1:
            if ready:
                v = bound(b_now, c_now)
                g = np.clip((v - s * (b_now - s)) / (v + (b_now - s) ** 2), 1 / t, MAX_GAIN) if s < b_now else MAX_GAIN
            new = a[i] + (1 - g) * (level - p[i])
            level, q = new, (1 - g) ** 2 * q + (new - level) ** 2
        gains = np.append(gains, g)
        rows.append((level, bound(b_now, c_now) if ready else np.inf, q, g))
    return Result(*np.array(rows).T)


# What an estimator does about a huge loss: it raises its estimate, and widens its interval.

HUGE, HUGE_FROM = 10, 100  # times the noise of all the steps before it; and the steps before any is huge
ALONE_STEPS, ALONE_SHARE = 24, 0.05  # it was alone if, so many steps on, the level has moved by no more of it
RECURRING, MISSES = 1.1, (0.5, 35)  # they count once their effective number is this, or if one is of such a size
ALONE_RISE = 50  # and it still dwarfs the noise, or has raised that by less than this factor
FORGOTTEN = 16  # times the step of the last
Z = 1.96


class HugeLosses:
    """What they add to the estimate, and to the variance below and above it."""

    def __init__(self) -> None:
        self.alone: list[float] = []
        self.usual = self.pending = self.size = self.level = self.b2 = self.mean = self.below = self.above = 0.0
        self.last, self.settles_at, self.are_real = 0, 0, False

    def follow(self, t: int, loss: float, level: float, b2: float, follows: bool = False) -> None:
        """Take the last loss of a block. A level that `follows` them in part gets only what it lacks."""
        if t > HUGE_FROM and abs(loss - level) > np.sqrt(HUGE * t * b2) > 0:
            self.usual = self.usual if self.last else level
            self.level, self.b2 = (self.level, self.b2) if self.pending else (level, b2)
            if abs(loss - level) > abs(self.pending):
                self.last, self.size = t, abs(loss - self.level)
            self.pending, self.settles_at = self.pending + loss - level, t + ALONE_STEPS
        if self.pending and t >= self.settles_at:
            is_calm = self.size**2 > HUGE * t * b2 or b2 < ALONE_RISE * self.b2
            if is_calm and abs(level - self.level) < ALONE_SHARE * self.size:
                self.alone.append(self.pending)
                recur = sum(self.alone) ** 2 > RECURRING * np.square(self.alone).sum()
                self.are_real |= recur or MISSES[0] <= self.size <= MISSES[1]
            self.pending = 0.0
        excesses, counted = np.array([*self.alone, self.pending]), sum(self.alone) * self.are_real
        if t > FORGOTTEN * self.last or not (total := excesses.sum()):
            self.alone, self.are_real, self.last, self.mean, self.below, self.above = [], False, 0, 0.0, 0.0, 0.0
            return
        squares = excesses @ excesses
        lean = Z**2 * min(squares / abs(total), np.sqrt(squares)) / 2
        reach, self.mean = np.sqrt(Z**2 * squares + lean**2), counted / t
        if follows:
            self.mean = float(np.median([0, self.usual + self.mean - level, self.mean]))
        reaches = min(np.inf if follows else reach - lean, abs(counted)), abs(total - counted) + reach + lean
        near, far = np.square(reaches) / (Z * t) ** 2
        self.below, self.above = (near, far) if total > 0 else (far, near)
