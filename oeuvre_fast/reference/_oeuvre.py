"""OEUVRE's recursion and its rules for the weight. Each rule returns one row for each of its results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    estimate: np.ndarray
    predicted: np.ndarray  # V, infinite until the data can support an interval
    realised: np.ndarray  # Q
    gain: np.ndarray


class Noise:
    """The local variance b2 of a loss, and mean square s2 of current - previous."""

    def __init__(self) -> None:
        self.b2 = self.s2 = self.jump = self.jumps = 0.0

    def guarded_b2(self, t: int) -> float:
        return self.b2 + 16 * self.jump / t

    def rescale(self, factor: float) -> None:
        self.b2, self.s2, self.jump = factor * self.b2, factor * self.s2, factor * self.jump

    def fold(self, a: np.ndarray, p: np.ndarray, start: int, stop: int) -> None:
        """Take in the block of steps with indices `start` to `stop`."""
        t = start + 1
        rate, b2 = max(1 / (t - 1), 8 / (t + 31)), self.guarded_b2(t)
        x, d2 = (p[start:stop] - a[start - 1 : stop - 1]) ** 2 / 2, (a[start:stop] - p[start:stop]) ** 2
        if t > 30 and b2 > 0:
            x, d2 = x.clip(max=4 * b2 / rate), d2.clip(max=4 * max(self.s2 / rate, b2 / 16))
        self.b2 += rate * (x - self.b2).sum()
        self.s2 += rate * (d2 - self.s2).sum()
        if seen := int(np.count_nonzero(x)):
            self.jumps += seen
            self.jump += min(1, seen * max(1 / self.jumps, 8 / (self.jumps + 32))) * (x.sum() / seen - self.jump)


def oeuvre(a: np.ndarray, p: np.ndarray) -> Result:
    """The default rule, for current losses `a` and previous losses `p`."""
    level, v, q, noise = a[0], 0.0, 0.0, Noise()
    rows = [(level, np.inf, np.inf, 1.0)]
    while (start := len(rows)) < len(a):
        t, moving = start + 1, a[start - 1] != p[start - 1]
        if t > 4 and moving and 0 < 100 * q < v:
            noise.rescale(100 * q / v)
            v = 100 * q
        b2 = noise.guarded_b2(t)
        s2 = noise.s2 if moving or not noise.s2 else max(noise.s2, 16 * b2 / t**2)
        ready, prior = t > 4 and b2 > 0, max(v, q / 10) + s2
        g = min(0.99, max(1 / t, prior / (prior + b2))) if ready else 1 / t
        length = max(1, min(256, t // 32, int(0.5 / g), 100 - t if t < 100 else t)) if b2 > 0 else 1
        length -= length % 8 if length > 8 else 0
        for i in range(start, min(len(a), start + length)):
            change = g * (a[i] - level) + (1 - g) * (a[i] - p[i])
            surprised = change**2 > 4 * v
            level, v, q = level + change, (1 - g) ** 2 * (v + s2) + g**2 * b2, (1 - g) ** 2 * q + change**2
            rows.append((level, v if ready else np.inf, q, g))
            if surprised:
                break
        noise.fold(a, p, start, len(rows))
        if t == 4:
            v = noise.b2 / 4 + noise.s2
    return Result(*np.array(rows).T)


def oeuvre_with_rate(
    a: np.ndarray, p: np.ndarray, rate: Callable[[int], float], *, b: float | None = None, c: float | None = None
) -> Result:
    """The rule for a known rate. A constant that is not given is estimated from earlier steps."""
    r = np.array([0.0, *(rate(t) for t in range(2, len(a) + 1))])
    level, q, gains, rows = a[0], 0.0, np.zeros(0), []

    def bound(b: float, c: float) -> float:
        """V after the gains so far, with these constants."""
        terms = (gains * b + (1 - gains) * c * r[: len(gains)]) ** 2
        return terms @ np.append(np.cumprod((1 - gains[:0:-1]) ** 2)[::-1], 1)

    for i in range(len(a)):
        t, x = i + 1, (p[1:i] - a[: max(0, i - 1)]) ** 2 / 2
        b_now = b or (np.sqrt(a[:i].var(ddof=1) + 16 * x.sum() / max(1, np.count_nonzero(x)) / t) if i > 1 else 0)
        c_now = c if c is not None else np.sqrt(np.mean(((a - p)[1:i] / r[1:i]) ** 2)) if i > 1 else 0
        ready, g, s = b_now > 0 and (t > 30 or None not in (b, c)), 1 / t, c_now * r[i]
        if t > 1:
            if ready:
                v = bound(b_now, c_now)
                g = np.clip((v - s * (b_now - s)) / (v + (b_now - s) ** 2), 1 / t, 0.99) if s < b_now else 0.99
            new = a[i] + (1 - g) * (level - p[i])
            level, q = new, (1 - g) ** 2 * q + (new - level) ** 2
        gains = np.append(gains, g)
        rows.append((level, bound(b_now, c_now) if ready else np.inf, q, g))
    return Result(*np.array(rows).T)
