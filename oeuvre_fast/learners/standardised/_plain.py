"""The equations of online scaling, and a kernel that applies them one after another."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.compose import choose, inline, is_number, method
from oeuvre_fast._jit.lanes import WIDTH, Lanes, Real, clip, fma, sqrt, where
from oeuvre_fast._jit.pointers import part
from oeuvre_fast._jit.rows import Row, entries, gather, length, scatter, with_entries
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, expect, learn, predict
from oeuvre_fast.learners._base import as_linear


@inline
def welford(mean: Real, squares: Real, x: Real, share: float) -> tuple[Real, Real]:
    """Add x to a mean and to the sum of squared deviations from it. `share` is 1 over the new count."""
    gap = x - mean
    mean = fma(gap, share, mean)
    return mean, fma(gap, x - mean, squares)


@inline
def inverse_spread(squares: Lanes, count: Lanes | float) -> Lanes:
    """What a feature is multiplied by."""
    return where(squares > SMALLEST_SQUARE, sqrt(count / squares), 0.0)


class DenseScaler(NamedTuple):
    """z = (x - mean) / standard deviation"""

    clip: float
    means: np.ndarray
    squares: np.ndarray
    factors: np.ndarray

    def observe(self, row: Row, count: float) -> None:
        for j in range(0, length(row), WIDTH):
            mean, squares = welford(load_whole(self.means, j), load_whole(self.squares, j), entries(row, j), 1 / count)
            store_whole(self.means, j, mean)
            store_whole(self.squares, j, squares)
            store_whole(self.factors, j, inverse_spread(squares, count))

    def scaled(self, row: Row, j: int) -> Lanes:
        return clip((entries(row, j) - load_whole(self.means, j)) * load_whole(self.factors, j), self.clip)


class SparseScaler(NamedTuple):
    """z = x / the root mean square of the feature's non-zeros, which keeps a row sparse."""

    clip: float
    counts: np.ndarray
    squares: np.ndarray
    factors: np.ndarray

    def observe(self, row: Row, count: float) -> None:
        for j in range(0, length(row), WIDTH):
            x = entries(row, j)
            counts, squares = gather(self.counts, row, j) + (1.0 - (x == 0.0)), fma(x, x, gather(self.squares, row, j))
            scatter(self.counts, row, j, counts)
            scatter(self.squares, row, j, squares)
            scatter(self.factors, row, j, inverse_spread(squares, counts))

    def scaled(self, row: Row, j: int) -> Lanes:
        return clip(entries(row, j) * gather(self.factors, row, j), self.clip)

    def per_feature(self) -> tuple[str, ...]:
        return "counts", "squares", "factors"


@method
def _observe(scaler: DenseScaler | SparseScaler, row: Row, count: float) -> None:
    """Take in a row, which is the `count`-th."""


@method
def _scaled(scaler: DenseScaler | SparseScaler, row: Row, j: int) -> Lanes:
    raise NotImplementedError


class TargetScale(Record):
    rows: float  # those of weight 0 do not count: such a row may hold anything, and must not move the scale
    y_mean: float
    y_squares: float
    y_spread: float


@inline
def _observe_target(k: "Scaling", y: float, weight: float) -> float:
    """Count a row, and return its target as the inner learner is to see it."""
    s = k.state[0]
    s.rows += weight > 0
    if not k.scales_target:
        return y
    if weight > 0:
        s.y_mean, s.y_squares = welford(s.y_mean, s.y_squares, y, 1 / s.rows)
        s.y_spread = sqrt(s.y_squares * (1 / s.rows))
    return (y - s.y_mean) / s.y_spread if s.y_spread > 0 and weight > 0 else 0.0


def _in_target_units(score: Score, s: TargetScale) -> Score:
    return fma(score, s.y_spread, s.y_mean)


# The scores of several classes have no units.
choose(_in_target_units)(lambda score, s: _in_target_units if is_number(score) else lambda score, s: score)


@inline
def _scale_into_scratch(k: "Scaling", row: Row) -> None:
    for j in range(0, length(row), WIDTH):
        store_whole(k.scratch, j, _scaled(k.scaler, row, j))


class Scaling(NamedTuple):
    inner: LearnerKernel
    scaler: DenseScaler | SparseScaler
    scales_target: bool
    state: Records[TargetScale]
    scratch: np.ndarray
    scratch_plan: np.ndarray  # for the fast path

    def predict(self, row: Row) -> Score:
        _scale_into_scratch(self, row)
        score = predict(self.inner, with_entries(row, part(self.scratch, 0, length(row))))
        return _in_target_units(score, self.state[0])

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        y = _observe_target(self, y, weight)
        if weight > 0:
            _observe(self.scaler, row, self.state[0].rows)
        _scale_into_scratch(self, row)
        learn(self.inner, with_entries(row, part(self.scratch, 0, length(row))), y, weight, loss)

    def expect(self, row: Row) -> None:
        expect(self.inner, row)

    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        s, (coef, intercept) = self.state[0], as_linear(self.inner).coefficients()
        width = min(coef.shape[-1], len(self.scaler.factors))  # either may be padded, with factors of 0
        coef = coef[..., :width] * self.scaler.factors[:width]
        if isinstance(self.scaler, DenseScaler):
            intercept = intercept - coef @ self.scaler.means[:width]
        return coef * s["y_spread"], intercept * s["y_spread"] + s["y_mean"]
