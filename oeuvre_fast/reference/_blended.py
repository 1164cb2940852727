"""The blend of eight Kalman filters. Each has a mean (level, trend), and a covariance in units of b2."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast.reference._dependence import LEAST_VARIANCE, dependence
from oeuvre_fast.reference._oeuvre import BURN_IN, WARM_UP, Noise, difference

# The filters' settings, fitted to simulated streams.
#   TRUST    1 if the level follows d = current - previous, 0 if it follows the trend
#   WANDER   how fast the level moves, and BEND the trend, for a given noise in d: the model's own changes
#   DRIFT    how fast the level moves, and SWING the trend, whatever d does: changes in the data
#   FADE     the trend dies away as t**-FADE
#   PRIOR    the share of fresh weight
#   CAUTION  the filter's variance counts in the interval by this times its weight
TRUST = np.array([1, 0, 0, 0, 0, 0, 0, 0])
WANDER = np.array([10, 0.35, 2e-3, 2e-3, 2e-5, 0, 0, 0])
BEND = np.array([0, 3.5, 40, 3.5, 2e-4, 0, 0, 0])
DRIFT = np.array([0, 0, 0, 0, 0, 0.28, 0, 0])
SWING = np.array([0, 0, 0, 0, 0, 80, 90, 0])
FADE = np.array([8, 1.5, 6, 1.5, 1.5, 1.5, 6, 50])
PRIOR = np.array([0.04, 0.3, 0.025, 0.02, 0.05, 0.075, 0.008, 0.482])
CAUTION = np.array([0.25, 0.25, 0.25, 0.25, 0.25, 1, 160, 0.25])
LEVEL, TREND = 0, 1

# The recent noise, which cuts back a b2 that is out of date.
MOST_PACE = 0.25  # of its forgetting
EARLY_STEPS, FORGETTING = 32, 8  # that pace is at least (EARLY_STEPS / t)**2, and FORGETTING / t
STALE = 30  # b2 is at most this multiple of it

WILD = 10  # a block with more than this multiple of the usual noise is scored as being that noisy
TEMPERING = 4  # divides a filter's squared miss; 2 would give the normal likelihood
MOST_CAUTION = 2.5  # times a filter's variance, however great its weight
S2_PER_VARIANCE = 12  # the variance has s2 over this added, for the model's last change
# After a wild block, the latest losses hold the estimate up.
UPSET, FIRST_UPSET = 1000, 1e6  # times the noise of all the steps before it; the second is for the warm-up
START, FALL = 32, 1e-12  # in this many steps, a block with this share of the noise shows that one was wild
LEAST_RECOVERY, SPAN = 5000, 16  # steps
SUPPORT = 0.7  # of the least of the last three spans' means

LONGEST_BLOCK = 32
STEPS_PER_LENGTH = 32  # a block is no longer than t over this
SURPRISE = 5  # standard deviations of the longest block's sum, which end a block
LEAST_B2, LEAST_RATIO = 1e-30, 1e-9  # guards against dividing by nothing


class Blend(NamedTuple):
    estimate: np.ndarray
    variance: np.ndarray  # infinite until the data can support an interval


class Filters:
    def __init__(self, first: float) -> None:
        self.mean, self.cov = np.tile([first, 0.0], (len(PRIOR), 1)), np.tile(np.diag([1.0, 0.0]), (len(PRIOR), 1, 1))
        self.weight = PRIOR

    def move(self, reach: np.ndarray | float, kept: np.ndarray | float, which: int, inflow: np.ndarray) -> None:
        """Add `reach` times the trend to the level, keep a share of the trend, and add variance to one of them."""
        step = np.tile(np.eye(2), (len(PRIOR), 1, 1))
        step[:, LEVEL, TREND], step[:, TREND, TREND] = reach, kept
        self.mean, self.cov = np.einsum("jab,jb->ja", step, self.mean), step @ self.cov @ step.swapaxes(1, 2)
        self.cov[:, which, which] += inflow

    def advance(self, steps: float, d_sum: float, inflow: np.ndarray) -> None:
        self.move(steps * (1 - TRUST), 1, LEVEL, steps * inflow)
        self.mean[:, LEVEL] += TRUST * d_sum

    def observe(self, which: int, value: float, noise: np.ndarray | float) -> None:
        gain = self.cov[:, which] / (self.cov[:, which, which] + noise)[:, None]
        self.mean = self.mean + gain * (value - self.mean[:, which, None])
        self.cov = self.cov - gain[:, :, None] * self.cov[:, None, which]

    def mix(self, fresh: float, unit: float) -> None:
        """Move a share of the weight back to the prior. It takes the mixture's mean and covariance along."""
        gap = self.mean - self.weight @ self.mean
        outer = gap[:, :, None] * gap[:, None, :] * unit
        pooled = np.tensordot(self.weight, self.cov + outer, 1)
        self.weight = (1 - fresh) * self.weight + fresh * PRIOR
        share = (fresh * PRIOR / self.weight)[:, None, None]
        self.mean = self.mean - share[:, 0] * gap
        self.cov = (1 - share) * (self.cov + share * outer) + share * pooled


class Recovery:
    """How far above the floor the estimate must be."""

    def __init__(self) -> None:
        self.until, self.support = 0, 0.0
        self.span: list[float] = []
        self.means = [0.0] * 3

    def follow(self, t: int, squares: float, b2: float, losses: np.ndarray, floor: float) -> None:
        if 0 < (UPSET if t > WARM_UP else FIRST_UPSET) * t * b2 < squares or (t <= START and 0 < squares < FALL * b2):
            self.until, self.span, self.means = t + max(t, LEAST_RECOVERY), [], [0.0] * 3
        elif t < self.until:
            self.span += losses.tolist()
            if len(self.span) >= SPAN:
                self.span, self.means = [], [*self.means[1:], float(np.mean(self.span)) - floor]
        self.support = SUPPORT * min(self.means) if t < self.until else 0.0


def blended(a: np.ndarray, p: np.ndarray) -> Blend:
    """`BlendedOeuvre`, for current losses `a` and previous losses `p`."""
    f, noise, recent = Filters(a[0]), Noise(), 0.0
    level, variance, trust, trend, gain, limit, length = a[0], np.inf, 1.0, 0.0, 0.5, 0.0, 1
    floors, recovery = np.minimum.accumulate(a).clip(max=0), Recovery()
    rows, ordered_from = [(level, variance)], dependence(a, p) or np.inf
    while (start := len(rows)) < len(a):
        # Within a block, one filter with the mixture's settings.
        estimate, surprised, minus = level, False, np.subtract if limit and start >= 32 else difference
        while len(rows) < min(len(a), start + length) and not surprised:
            i = len(rows)
            estimate = gain * a[i] + (1 - gain) * (estimate + trust * (a[i] - p[i]) + trend)
            rows.append((max(estimate, floors[i] + recovery.support), variance))
            centred = minus(a[start : i + 1], level)
            surprised = abs(centred.sum()) > limit
        t = len(rows)
        n, losses, d = t - start, a[start:t], minus(a[start:t], p[start:t])
        if n < length and not surprised:
            break

        x, d2 = (difference(p[start:t], a[start - 1 : t - 1]) ** 2).sum() / 2, (d**2).sum()
        recovery.follow(t, x + d2, noise.b2, losses, floors[t - 1])
        noise.fold(a, p, start, t)
        if x > 0:
            pace = min(MOST_PACE, max(2 * np.sqrt(d2 / x), (EARLY_STEPS / (t + 1)) ** 2, FORGETTING / (t + 1)))
            recent = x / n + np.exp(-n * pace) * (recent - x / n)
            if t >= BURN_IN and STALE * recent < noise.b2:
                noise.rescale(STALE * recent / noise.b2)
        b2 = max(noise.guarded_b2(t + 1), noise.s2 / 2, LEAST_B2 * (x + d2 + centred.sum() ** 2))
        unit = 1 / b2 if b2 > LEAST_VARIANCE else 0.0
        ratio, own = noise.s2 * unit, (x + d2) * unit
        wild = max(1, own / t)
        d, inflow = (t < ordered_from) * d / wild, WANDER * ratio + DRIFT / np.sqrt(t)

        f.move(0, 1 / (1 + FADE * n / t), TREND, (BEND * ratio + SWING / t) * n / t**2)
        f.observe(TREND, d.mean(), np.where(SWING, np.inf, (max(ratio, d2 * unit / t) + LEAST_RATIO) / n))
        f.advance((n + 1) / 2, d.cumsum().mean(), inflow)
        spread = f.cov[:, LEVEL, LEVEL] + max(1, own / (WILD * n)) / n
        miss = (losses.mean() - f.mean[:, LEVEL]) ** 2 * unit / spread
        f.observe(LEVEL, losses.mean(), wild / n)
        f.advance((n - 1) / 2, d.sum() - d.cumsum().mean(), inflow)
        w = f.weight * np.exp((miss.min() - miss) / TEMPERING) / np.sqrt(spread)
        w = f.weight = w / w.sum()

        level, own_variance = w @ f.mean[:, LEVEL], f.cov[:, LEVEL, LEVEL]
        variance = b2 * (CAUTION * w).clip(max=MOST_CAUTION) @ own_variance + w @ (f.mean[:, LEVEL] - level) ** 2
        variance = variance + noise.s2 / S2_PER_VARIANCE if unit and noise.jumps and t > WARM_UP else np.inf
        rows[-1] = max(level, floors[t - 1] + recovery.support), variance
        length, prior = max(1, min(LONGEST_BLOCK, (t + 1) // STEPS_PER_LENGTH)), w @ (own_variance + inflow)
        trust, trend = (t < ordered_from) * w @ TRUST, w @ ((1 - TRUST) * f.mean[:, TREND])
        gain = prior / (1 + prior * (length + 1) / 2)
        limit = SURPRISE * np.sqrt(LONGEST_BLOCK * b2 * (1 + LONGEST_BLOCK * prior))
        f.mix(n / (2 * t), unit)

    return Blend(*np.array(rows).T)
