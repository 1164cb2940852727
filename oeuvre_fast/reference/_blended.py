"""The blend of eight Kalman filters, with or without anchors. `estimators._kalman` explains the constants `k`."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from oeuvre_fast import _fitted as fitted
from oeuvre_fast.reference._design_effect import LEAST_VARIANCE, design_effects
from oeuvre_fast.reference._oeuvre import BURN_IN, WARM_UP, HugeLosses, Noise, difference

# Eight Kalman filters and their weights. Each has a mean, and a covariance in units of the loss variance b2.

FILTERS = 8
LEVEL, TREND, NEWER, OLDER = range(4)  # the states; the last two are the gaps to the anchors, if there are any


class Filters:
    def __init__(self, states: int) -> None:
        self.axes = np.eye(states)
        self.believe(0.0, np.ones(FILTERS) / FILTERS)

    def believe(self, loss: float, prior: np.ndarray) -> None:
        self.mean, self.cov = np.tile(loss * self.axes[LEVEL], (FILTERS, 1)), np.zeros((FILTERS, *self.axes.shape))
        self.cov[:, LEVEL, LEVEL], self.weight = 1, prior

    def transform(self, entries: dict[tuple[int, int], np.ndarray | float]) -> None:
        """Multiply the state by a matrix that is the identity but for these entries."""
        step = np.tile(self.axes, (FILTERS, 1, 1))
        for (row, column), entry in entries.items():
            step[:, row, column] = entry
        self.mean, self.cov = np.einsum("jab,jb->ja", step, self.mean), step @ self.cov @ step.swapaxes(1, 2)

    def disturb(self, direction: np.ndarray, variance: np.ndarray | float, mean: np.ndarray | float = 0.0) -> None:
        """Move the state along a direction, which may differ between the filters, by a random amount."""
        direction = np.broadcast_to(direction, self.mean.shape)
        self.mean = self.mean + np.reshape(mean, (-1, 1)) * direction
        self.cov = self.cov + np.reshape(variance, (-1, 1, 1)) * direction[:, :, None] * direction[:, None, :]

    def expect(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the state along a direction."""
        return self.mean @ direction, (self.cov @ direction @ direction).clip(min=0)

    def observe(self, direction: np.ndarray, value: float, noise: np.ndarray | float) -> None:
        (mean, variance), covariance = self.expect(direction), self.cov @ direction
        gain = covariance / (variance + noise)[:, None]
        self.mean = self.mean + gain * (value - mean[:, None])
        self.cov = self.cov - gain[:, :, None] * covariance[:, None, :]

    def mix(self, fresh: float, prior: np.ndarray, jump: np.ndarray, unit: float) -> None:
        """Move a share of the weight back to the prior. It takes the mixture's mean and covariance along."""
        gap = self.mean - self.weight @ self.mean
        outer = gap[:, :, None] * unit * gap[:, None, :]
        pooled = np.tensordot(self.weight, self.cov + outer, 1)
        self.weight = (1 - fresh) * self.weight + fresh * prior
        share = (fresh * prior / self.weight)[:, None, None]
        self.mean = self.mean - share[:, 0] * gap
        self.cov = (1 - share) * (self.cov + share * outer) + share * pooled
        self.disturb(self.axes[LEVEL], share[:, 0, 0] * jump)


# What anchors add to the blend: the gaps u = newer - current and v = older - newer, as two more states.

FIRST_SNAPSHOT, GROWTH = 8, 4  # the next is due after a quarter more steps, and at least 8
UNKNOWN_GAP = 100  # its variance
FIRST_STEPS, UNKNOWN_NOISE, LEAST_NOISE = 8, 1e6, 1e-9
LONGEST_GAP_BLOCK, SHORTEST_GAP_BLOCK, BLOCK_GAIN, BLOCK_LEVEL_GAIN = 128, 8, 2, 0.2
MOST_MISS, MOST_GAP = 10, 1e12  # standard deviations
MEMORY, BLOCK_SHARE, UNSEEN, REGRESSION = 0.5, 0.05, 5, 0.25  # as in `estimators._anchored_kernel`
MEASURED = [OLDER, NEWER, LEVEL]  # the states that v, u and the current loss measure


def snapshot_steps(steps: int) -> list[int]:
    """The steps after which a snapshot is taken, of the model that they scored."""
    taken = [FIRST_SNAPSHOT]
    while taken[-1] < steps:
        taken.append(taken[-1] + max(FIRST_SNAPSHOT, taken[-1] // GROWTH))
    return taken[:-1]


class Measurement(NamedTuple):
    direction: np.ndarray
    value: float
    noise: float  # of one step


class Gaps:
    def __init__(self, f: Filters, k: SimpleNamespace, a: np.ndarray, newer: np.ndarray, older: np.ndarray) -> None:
        self.f, self.k, self.snapshots = f, k, set(snapshot_steps(len(a)))
        self.columns = np.array([older - newer, -difference(a, newer), a])
        self.most_gap = 0.0
        self.forget(1)

    def forget(self, t: int) -> None:
        f, self.moments, self.ties, self.last_snapshot = self.f, np.zeros((3, 3)), 0.0, t
        self.usual, self.noise = np.zeros(2), np.zeros(2)  # of v and u
        self.trust = self.trend = self.seen = 0.0
        self.gap = self.correction = self.gap_gain = self.level_gain = self.most_miss = 0.0
        f.disturb(f.axes[NEWER], UNKNOWN_GAP)
        f.disturb(f.axes[OLDER], UNKNOWN_GAP)

    def step(self, i: int, d: float) -> float:
        """Within a block, follow u as the model moves. Return what that has added to the level."""
        moved = self.trust * d + self.trend
        miss = self.columns[1, i].clip(-self.most_gap, self.most_gap) - (self.gap - moved)
        self.gap += self.gap_gain * miss - moved
        self.correction -= self.level_gain * miss.clip(-self.most_miss, self.most_miss)
        return self.correction

    def differ(self, start: int, t: int) -> bool:
        """Whether the model's loss has been other than its newer anchor's."""
        return bool(self.columns[1, start:t].clip(-self.most_gap, self.most_gap).any())

    def measurements(
        self, start: int, t: int, level: float, unit: float, wild: float, s2: float, jump: float
    ) -> list[Measurement]:
        """Three combinations of the block's means whose noise is independent. `unit` is that of the last block."""
        k, n, age, block = self.k, t - start, t - self.last_snapshot, self.columns[:, start:t].copy()
        block[:2] = block[:2].clip(-self.most_gap, self.most_gap)
        centred = block - np.append(self.usual, level)[:, None]
        products = centred @ centred.T / wild

        unseen = UNSEEN * self.ties * jump * unit / (age + 1)
        unseen += LEAST_NOISE if t > FIRST_STEPS and unit else UNKNOWN_NOISE
        expected = unit * self.moments.diagonal()[:2] + unseen + [0, k.gap_growth * n * n / age * s2]
        own = BLOCK_SHARE * unit * products.diagonal()[:2] / n
        self.noise, self.seen = np.maximum(expected, own), max(unit * self.moments[1, 1], own[1]) / age
        covariance = REGRESSION * unit * self.moments
        np.fill_diagonal(covariance, [*self.noise, max(unit * self.moments[2, 2], LEAST_NOISE)])
        root = np.linalg.cholesky(covariance)
        combinations = np.linalg.inv(root / root.diagonal())
        noises = root.diagonal() ** 2 / [1, 1, covariance[2, 2]]

        rate = n / (n + 1 + MEMORY * age)
        self.moments += rate * (products / n - self.moments)
        self.ties += rate * ((block[1] == 0).mean() / wild - self.ties)
        directions, values = combinations @ self.f.axes[MEASURED], combinations @ block.mean(axis=1)
        return list(map(Measurement, directions, values, noises))

    def advance(self, steps: float, t: int, moved: np.ndarray, model_noise: np.ndarray) -> None:
        """Whatever the model gains by its own changes, its gap to the newer anchor opens by."""
        f = self.f
        f.disturb(np.outer(1 - self.k.cancelled, f.axes[LEVEL]) - f.axes[NEWER], steps * model_noise, moved)
        for state, noise in zip(MEASURED, self.noise, strict=False):
            f.disturb(f.axes[state], steps * self.k.gap_noise * noise / t**2)

    def plan(self, longest: int, b2: float, model_noise: np.ndarray, is_ordered: bool) -> int:
        """Set the next block's filter for u. Return that block's length, which is at most `longest`."""
        k, f, inflow, noise = self.k, self.f, (self.f.weight * model_noise).sum(), self.noise[1]
        by_gain = BLOCK_GAIN * np.sqrt(min(noise, 1) / inflow) if inflow else np.inf
        by_level = BLOCK_LEVEL_GAIN / (f.weight @ f.expect(f.axes[LEVEL])[1])
        length = min(longest, max(SHORTEST_GAP_BLOCK, int(min(LONGEST_GAP_BLOCK, by_gain, by_level))))
        prior = f.weight @ f.expect(f.axes[NEWER])[1] + inflow * length / 4
        shared = np.clip(
            (f.weight * (1 - k.cancelled) * model_noise).sum() * length / 4 - f.weight @ f.cov[:, LEVEL, NEWER],
            0,
            prior,
        )
        self.gap_gain, self.level_gain = np.array([prior, shared]) / (noise + prior * (1 + length / 4))
        self.trust = 0.0 if is_ordered else (f.weight * k.trust).sum()
        self.trend = f.weight @ ((1 - k.trust) * (k.data_trend_noise == 0) * f.mean[:, TREND])
        self.usual = f.weight @ f.mean[:, MEASURED[:2]]
        self.gap, self.correction = self.usual[1], 0.0
        self.most_miss, self.most_gap = MOST_MISS * np.sqrt(b2 * (1 + noise)), MOST_GAP * np.sqrt(b2)
        return length

    def snapshot(self, t: int, b2: float) -> None:
        """u becomes v, and starts again from 0."""
        f, shift = self.f, np.array([[0, 1, 0], [0, 0, 0], [0, 0, 1]])
        f.transform({(OLDER, OLDER): 0, (OLDER, NEWER): 1, (NEWER, NEWER): 0})
        f.disturb(
            f.axes[NEWER] - f.axes[OLDER], self.k.snapshot_noise * min(1, self.moments[1, 1] / max(b2, 1e-300)) ** 2
        )
        self.moments, self.usual, self.last_snapshot = shift @ self.moments @ shift.T, np.array([self.usual[1], 0]), t
        self.gap = self.gap_gain = self.level_gain = 0.0


# After a wild loss, the estimate is held up.

UPSET, FIRST_UPSET = 1000, 1e6  # times the noise of all the steps before it; the second is for the warm-up
START, FALL = 32, 1e-12  # in this many steps, a block with this share of the noise shows that one was wild
LEAST_RECOVERY, SPAN = 5000, 16  # steps
SUPPORT = 0.7  # of the least of the last three spans' means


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


# The blend itself.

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
                held_up = max(estimate + self.huge.mean, least)
                rows.append((max(held_up + (gaps.step(i, d) if gaps else 0), least), *self.variances))
                centred = minus(a[start:t], self.level)
                is_over = t == start + self.length or abs(centred.sum()) > self.limit
                if is_over or (gaps and t in gaps.snapshots):
                    self._take_block(start, t, centred, minus(a[start:t], p[start:t]), t - is_over)
                    if is_over:
                        least = self.floors[i] + self.recovery.support
                        rows[-1] = max(self.level + self.huge.mean, least), *self.variances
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
        is_new = [is_frozen, has_runs] != self.regime
        self.regime, self.k = [is_frozen, has_runs], self.tables[is_frozen]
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
        uses_d = inflation == 1 and seen < (self.runs.drift_step or np.inf)
        unit = 1 / self.b2 if self.b2 > LEAST_VARIANCE else 0.0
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
        self.trust = uses_d * (f.weight * kept * k.trust).sum()
        self.trend = f.weight @ (reach * f.mean[:, TREND])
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
