"""The design effect, and the test for drift behind `DependenceWarning`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LEAST_VARIANCE = 1e-290  # that can safely be divided by
SPANS_TO_RETIRE, LAST_SHORTEST = 128, 512  # until then the shortest span gives way to one 256 times as long
LAST_GAP = 1024  # between readings, which until then come 16 times as the stream doubles
LONGEST_RUNS, FEW = 2048, 5  # a span is read if it is no longer than this, and has this many scores
MEMORY, MOST_SCORE, SURPRISE, CLIP = 256, 8, 6, 4
SCORE_VARIANCE, CLIPPED_VARIANCE, PAIRED = 3.5, 2.1, 0.65
HINT, STRONG_HINT, STILL_SURE, SURE = 0.9, 2.2, 2, 3  # standard errors
HINTS_FADE = 12_000  # steps
LEVELLED, MOST_UNLEVELLED, NEIGHBOURS = 2.5, 3, 1.1
DOUBT, DOUBT_STEPS = 3500, 700
SHORTEST_DRIFT, SLACK, THRESHOLD, GROWTH = 128, 3, 22, 3.5


class Readings(NamedTuple):
    """Those in force at each step, and then after the last."""

    effect: np.ndarray
    inflation: np.ndarray  # of a variance that comes from successive differences
    bound: np.ndarray  # a verdict takes the effect to be this, plus a share of the doubt
    doubt: np.ndarray
    drift_step: int | None


@dataclass
class Scale:
    span: int
    start: int = 0
    scores: int = 0
    mean: float = 0.0
    clipped: float = 0.0
    echoes: int = 0  # how many more scores overlap a surprise
    evidence: float = 0.0

    def squared_z(self, x: np.ndarray, d: np.ndarray, t: int, signs: list[int]) -> float | None:
        """Of the last spans' mean losses, taken with these signs: a change, or a change in the change."""
        m, first = self.span, t - self.span * len(signs)
        if first < self.start or (t - self.start) % m:
            return None
        weights = np.cumsum(np.repeat(signs, m)[::-1])[::-1] / m
        x2, d2 = (x[first:t].reshape(-1, m) ** 2).sum(axis=1), (d[first:t] ** 2).sum()
        variance = np.square(signs) @ x2 / (2 * m * m) + d2 / 3
        return (weights @ x[first:t]) ** 2 / variance if variance > LEAST_VARIANCE else None


def design_effects(a: np.ndarray, p: np.ndarray, allows_runs: bool = True) -> Readings:
    """For current losses `a` and previous losses `p`. Unless it `allows_runs`, they count as drift."""
    x, d, scales = np.append(0, p[1:] - a[:-1]), a - p, [Scale(32 << j) for j in range(8)]
    rows = np.tile([1, 1, 1, _doubt(0)], (len(a) + 1, 1))
    t, within, has_runs, drift_step = 0, 0.0, False, None
    while (t := t + (m := scales[0].span)) <= len(a):
        doubt = _doubt(t)
        if (x2 := x[t - m : t] @ x[t - m : t]) > LEAST_VARIANCE:
            within += (min(m, 2 * m * a[t - m : t].var() / x2) - within) / min(MEMORY, t / m)
        usuals = [max(1, one.mean) for one in [scales[0], *scales[:-1]]]
        for one, usual in zip(scales, usuals, strict=True):
            score, is_echo = one.squared_z(x, d, t, [1, -2, 1]), one.echoes > 0
            one.echoes -= is_echo and (t - one.start) % one.span == 0
            if score is not None and (one.span == 32 or t - one.start > 3 * one.span):
                score = usual if is_echo else score
                one.echoes = 2 if score > SURPRISE * max(usual, one.mean) else one.echoes
                one.scores = min(one.scores + 1, MEMORY)
                one.mean += (min(score, MOST_SCORE * usual) - one.mean) / one.scores
                one.clipped += (min(score, CLIP) - one.clipped) / one.scores
            if one.span >= SHORTEST_DRIFT and (score := one.squared_z(x, d, t, [-1, 1])) is not None:
                allowed = max(rows[t - 1, 1], scales[0].mean) * (1 + doubt) if allows_runs else 1
                one.evidence = max(0, one.evidence + score / allowed - SLACK)
                if one.evidence > THRESHOLD + GROWTH * np.log(t / SHORTEST_DRIFT):
                    drift_step = drift_step or t
        if m < LAST_SHORTEST and t == SPANS_TO_RETIRE * m:
            within += scales.pop(0).mean / (2 * m)
            scales.append(Scale(256 * m, t))
        if t % min(max(32, 2 ** t.bit_length() // 32), LAST_GAP) == 0:
            has_runs, *readings = _read(scales, within, has_runs, t)
            rows[t : t + LAST_GAP] = *readings, doubt
    return Readings(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3], drift_step)


def _doubt(t: int) -> float:
    return (DOUBT / (t + DOUBT_STEPS)) ** 2


def _read(scales: list[Scale], within: float, had_runs: bool, t: int) -> tuple[bool, float, float, float]:
    span, scores, mean, clipped = np.array([(one.span, one.scores, one.mean, one.clipped) for one in scales]).T
    is_known = (scores >= FEW) & (span <= LONGEST_RUNS)
    mean, z = mean * is_known, is_known * (clipped - 1) * np.sqrt(scores / CLIPPED_VARIANCE)
    surety = max(z.max(), PAIRED * (z[1:] + z[:-1]).max())
    has_runs = bool(surety > (STILL_SURE if had_runs else SURE))
    belief = 1 if has_runs else np.interp(surety, [HINT, STRONG_HINT], [0, 1]) * min(1, HINTS_FADE / t)

    variance = max(1, within + (mean / span).sum() / 2)
    levelled = mean[np.append(True, mean[1:] < LEVELLED * mean[:-1])].max()
    bound = min((mean * (1 + np.sqrt(SCORE_VARIANCE / scores.clip(1)))).max(), MOST_UNLEVELLED * levelled) / variance
    shown = max(0, belief * (mean.max() / variance - 1), 2 * (within - NEIGHBOURS))
    inflation = max(1, levelled) if has_runs else 1
    return has_runs, max(1, inflation / variance), inflation, 1 + belief * max(0, bound - 1) + _doubt(t) * shown
