"""The blend of eight Kalman filters, with or without anchors. `estimators._tuning` explains the constants `k`."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from oeuvre_fast import _fitted as fitted
from oeuvre_fast.reference._anchored import Gaps, Measurement
from oeuvre_fast.reference._design_effect import LEAST_VARIANCE, design_effects
from oeuvre_fast.reference._huge import HugeLosses, Recovery
from oeuvre_fast.reference._mixture import FILTERS, LEVEL, NEWER, TREND, Filters
from oeuvre_fast.reference._oeuvre import BURN_IN, WARM_UP, Noise, difference

# The recent noise, which cuts back a b2 that is out of date.
MOST_PACE = 0.25  # of its forgetting
EARLY_STEPS, FORGETTING = 32, 8  # that pace is at least (EARLY_STEPS / t)**2, and FORGETTING / t
STALE = 30  # b2 is at most this multiple of it
COLLAPSE = 1e-16  # in the early steps, a block with this share of b2 replaces it

LONGEST_BLOCK = 32
STEPS_PER_LENGTH = 32  # a block is no longer than t over this
SURPRISE = 5  # standard deviations of the longest block's sum, which end a block
LOST = 400  # times the noise: a block whose mean misses by this squared starts the filters again
FROZEN_AFTER = 64  # times the step of the last update that showed
MOST_SKEW, STRONG_RUNS, RUN_NOISE, MOST_RUN_EVIDENCE = 0.5, 2, 2, 4
LEAST_B2, LEAST_RATIO = 1e-30, 1e-9  # guards against dividing by nothing

Anchors = tuple[np.ndarray, np.ndarray]


class Constants(SimpleNamespace):
    def __getattr__(self, name: str) -> np.ndarray:
        return np.zeros(())


class Blend(NamedTuple):
    estimate: np.ndarray
    variance: np.ndarray  # for the lower bound; infinite until the data can support an interval
    variance_above: np.ndarray


def blended(a: np.ndarray, p: np.ndarray, anchors: Anchors | None = None, floor: float = 0.0) -> Blend:
    """`BlendedOeuvre`, for current losses `a`, previous losses `p`, and any losses of the newer and older anchors."""
    return _Mixture(
        [fitted.BLEND if anchors is None else fitted.ANCHORED_BLEND, fitted.FROZEN], a, p, anchors, floor
    ).run()


def anchored_oeuvre(a: np.ndarray, p: np.ndarray, anchors: Anchors) -> Blend:
    """`Oeuvre(anchored=True)`: the same, with filters that all follow current - previous in full."""
    return _Mixture([fitted.ANCHORED_OEUVRE] * 2, a, p, anchors, 0.0).run()


class _Mixture:
    def __init__(
        self, tables: list[fitted.Table], a: np.ndarray, p: np.ndarray, anchors: Anchors | None, floor: float
    ) -> None:
        """The second table is for a frozen model."""
        self.tables = [Constants(**{name: np.array(x, float) for name, x in one.columns().items()}) for one in tables]
        for k in self.tables:
            k.prior = k.prior / k.prior.sum()
        self.k, self.regime, self.last_update = self.tables[0], [-1], 0
        self.a, self.p, self.floors, self.runs = a, p, np.minimum.accumulate(a).clip(max=floor), design_effects(a, p)
        self.f = Filters(2 if anchors is None else 4)
        self.gaps = None if anchors is None else Gaps(self.f, self.k, a, *anchors)
        self.noise, self.recovery, self.huge, self.recent, self.b2 = Noise(), Recovery(), HugeLosses(), 0.0, 0.0
        self._believe_loss_at(1)

    def _believe_loss_at(self, t: int) -> None:
        self.level, self.variances = self.a[t - 1], (self.b2 or np.inf, self.b2 or np.inf)
        self.f.believe(self.level, self.k.prior)
        if self.gaps:
            self.gaps.forget(t)
        # Within a block, one filter runs with the mixture's settings.
        self.trust, self.trend, self.gain, self.most_change, self.limit, self.length = 1.0, 0.0, 0.5, np.inf, 0.0, 1

    def run(self) -> Blend:
        a, p, gaps = self.a, self.p, self.gaps
        rows = [(self.level, *self.variances)]
        while (start := len(rows)) < len(a):
            estimate, minus = self.level, np.subtract if self.limit and start >= 32 else difference
            for i in range(start, len(a)):
                t, least = i + 1, self.floors[i] + self.recovery.support
                d = np.clip(minus(a[i], p[i]), -self.most_change, self.most_change)
                estimate = self.gain * a[i] + (1 - self.gain) * (estimate + self.trust * d + self.trend)
                rows.append(
                    (
                        max(max(estimate + self.huge.mean, least) + (gaps.step(i, d) if gaps else 0), least),
                        *self.variances,
                    )
                )
                centred = minus(a[start:t], self.level)
                is_over = t == start + self.length or abs(centred.sum()) > self.limit
                if is_over or (gaps and t in gaps.snapshots):
                    self._take_block(start, t, centred, minus(a[start:t], p[start:t]), t - is_over)
                    if is_over:
                        rows[-1] = (
                            max(self.level + self.huge.mean, self.floors[i] + self.recovery.support),
                            *self.variances,
                        )
                    if gaps and t in gaps.snapshots:
                        gaps.snapshot(t, self.b2)
                    break
        return Blend(*np.array(rows).T)

    def _follow_noise(self, start: int, t: int, centred: np.ndarray, d2: float) -> float:
        """Bring b2 up to date, and return the block's own squares."""
        noise, n = self.noise, t - start
        x = (difference(self.p[start:t], self.a[start - 1 : t - 1]) ** 2).sum() / 2
        self.recovery.follow(t, x + d2, noise.b2, self.a[start:t], self.floors[t - 1])
        if t <= EARLY_STEPS and 0 < x < COLLAPSE * noise.b2:
            self.recent = x / n
            noise.rescale(self.recent / noise.b2)
        noise.fold(self.a, self.p, start, t)
        if x > 0:
            pace = min(MOST_PACE, max(2 * np.sqrt(d2 / x), (EARLY_STEPS / (t + 1)) ** 2, FORGETTING / (t + 1)))
            self.recent = x / n + np.exp(-n * pace) * (self.recent - x / n)
            if t >= BURN_IN and STALE * self.recent < noise.b2:
                noise.rescale(STALE * self.recent / noise.b2)
        self.b2 = max(noise.guarded_b2(t + 1), noise.s2 / 2, LEAST_B2 * (x + d2 + centred.sum() ** 2))
        return x + d2

    def _choose_constants(self, start: int, t: int, d2: float, has_runs: bool) -> bool:
        """Return whether they, or the runs, are new."""
        if d2 > 1e-24 * (self.level**2 + self.b2) or (self.gaps and self.gaps.differ(start, t)):
            self.last_update = t
        is_frozen = t > FROZEN_AFTER * self.last_update
        is_new, self.regime, self.k = (
            [is_frozen, has_runs] != self.regime,
            [is_frozen, has_runs],
            self.tables[is_frozen],
        )
        if self.gaps:
            self.gaps.k = self.k
        return is_new

    def _take_block(self, start: int, t: int, centred: np.ndarray, d: np.ndarray, seen: int) -> None:
        """The design effect has `seen` this many steps."""
        f, gaps, n, last_b2, d2 = self.f, self.gaps, t - start, self.b2, (d**2).sum()
        self.huge.follow(t, self.a[t - 1], self.level, last_b2)
        squares = self._follow_noise(start, t, centred, d2)
        inflation = self.runs.inflation[seen]
        is_new, k = self._choose_constants(start, t, d2, inflation > STRONG_RUNS), self.k
        uses_d, unit = (
            inflation == 1 and seen < (self.runs.drift_step or np.inf),
            1 / self.b2 if self.b2 > LEAST_VARIANCE else 0.0,
        )
        s2, own = self.noise.s2 * unit, squares * unit
        wild = max(1, own / t)
        followed = uses_d / wild * d.clip(-self.most_change, self.most_change).cumsum()

        measurements, change, kept = [Measurement(f.axes[LEVEL], self.level + centred.mean(), 1.0)], s2, 1.0
        if gaps:
            last_unit = 1 / last_b2 if last_b2 > LEAST_VARIANCE else unit
            measurements = gaps.measurements(start, t, self.level, last_unit, wild, s2, self.noise.jump)
            change, kept = s2 + k.s2_from_gap * gaps.seen, 1 - k.cancelled

        is_of_data = k.data_trend_noise + np.zeros(FILTERS) > 0
        reach, model_noise = np.where(is_of_data, 1, kept * (1 - k.trust)), (k.trust**2 + k.model_level_noise) * change
        data_noise = k.fast_level_noise / np.sqrt(t) + k.slow_level_noise / t**2
        trend_noise = (k.model_trend_noise * change + k.data_trend_noise / t) / t
        f.transform({(TREND, TREND): 1 / (1 + k.trend_decay * n / t)})
        f.disturb(f.axes[TREND], trend_noise * n / t, -k.improvement * np.sqrt(trend_noise * self.b2) * n / t)
        d_noise = np.where(is_of_data, np.inf, (max(s2, d2 * unit / t) + LEAST_RATIO) / n)
        f.observe(f.axes[TREND], uses_d / wild * d.mean(), d_noise)

        def advance(steps: float, moved: float) -> None:
            f.transform(
                {(LEVEL, TREND): steps * reach}
                | ({(NEWER, TREND): -steps * (1 - k.trust) * ~is_of_data} if gaps else {})
            )
            f.disturb(f.axes[LEVEL], steps * data_noise)
            if gaps:
                gaps.advance(steps, t, k.trust * moved, model_noise)
            else:
                f.disturb(f.axes[LEVEL], steps * model_noise, k.trust * moved)

        advance((n + 1) / 2, followed.mean())
        of_runs = (inflation > STRONG_RUNS) * max(RUN_NOISE, centred.mean() ** 2 * unit / MOST_RUN_EVIDENCE)
        self._measure(measurements, unit / inflation, wild / n, max(1, k.block_noise_share * own / n, of_runs) / n)
        advance((n - 1) / 2, followed[-1] - followed.mean())

        self.level, longest = f.weight @ f.mean[:, LEVEL], max(1, (t + 1) // STEPS_PER_LENGTH)
        self._set_interval(t, inflation, has_interval=bool(unit and self.noise.jumps and t > WARM_UP))
        self.length = gaps.plan(longest, self.b2, model_noise, not uses_d) if gaps else min(longest, LONGEST_BLOCK)
        prior = f.weight @ (f.expect(f.axes[LEVEL])[1] + kept**2 * model_noise + data_noise)
        self.trust, self.trend = (
            uses_d * (f.weight * kept * k.trust).sum(),
            f.weight @ (reach * f.mean[:, TREND]),
        )
        self.gain = prior / (1 + prior * (self.length + 1) / 2)
        self.limit = SURPRISE * np.sqrt(LONGEST_BLOCK * inflation * self.b2 * (1 + LONGEST_BLOCK * prior))
        f.mix((1 if is_new else k.renewal * n / t), k.prior, k.jump, unit / inflation)
        if centred.mean() ** 2 * unit / inflation > LOST * max(1, own / n):
            self._believe_loss_at(t)

    def _measure(self, measurements: list[Measurement], unit: float, noise: float, seen_noise: float) -> None:
        """Take in the measurements, of which the last is of the level, and weight each filter by its misses."""
        k, f, of_gaps = self.k, self.f, np.zeros(FILTERS)
        for direction, value, share in measurements[:-1]:
            mean, variance = f.expect(direction)
            spread = variance + share * noise
            of_gaps -= k.gap_tempering * ((value - mean) ** 2 * unit / spread + np.log(spread)) / 2
            f.observe(direction, value, share * noise)
        direction, value, share = measurements[-1]
        mean, variance = f.expect(direction)
        spread = variance + share * seen_noise
        log_likelihood = -(k.tempering * (value - mean) ** 2 * unit / spread + np.log(spread)) / 2
        if self.gaps:
            of_gaps -= of_gaps.max()
            log_likelihood += k.gap_evidence * (of_gaps - np.log(f.weight @ np.exp(of_gaps)))
        f.observe(direction, value, share * noise)
        weight = f.weight * np.exp(log_likelihood - log_likelihood.max())
        f.weight = weight / weight.sum()

    def _set_interval(self, t: int, inflation: float, *, has_interval: bool) -> None:
        if not has_interval:
            self.variances, self.most_change = (np.inf, np.inf), np.inf
            return
        k, f = self.k, self.f
        (levels, variances), height = f.expect(f.axes[LEVEL]), self.level - self.floors[t - 1]
        own = inflation * self.b2 * (k.inflation * f.weight) @ variances + k.last_update * self.noise.s2
        error, offsets = np.sqrt(own), levels - self.level
        apart, lag = (k.spread * f.weight).clip(max=1) * offsets**2, (k.lag * offsets).sum()
        skew = min(MOST_SKEW, error / height) if height > 0 else MOST_SKEW
        below = ((error + max(0, -lag)) ** 2 + apart[offsets < 0].sum()) / (1 + skew)
        above = ((error + max(0, lag)) ** 2 + apart[offsets > 0].sum()) * (1 + skew)
        self.variances, self.most_change = (below + self.huge.below, above + self.huge.above), k.most_change * error
