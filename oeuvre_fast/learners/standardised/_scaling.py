"""The kernel of `Standardised`, as plain equations. `_held` has the fast path."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import choose, inline, is_number, method, optional_method
from oeuvre_fast._jit.lanes import fma, lane_numbers, sqrt, where
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast._jit.rows import Row, length, with_entries
from oeuvre_fast.kernels._contracts import LossKernel, Score, expect, hold, learn, predict
from oeuvre_fast.learners._base import as_linear
from oeuvre_fast.learners.standardised._dense import DenseScaler, refresh_lanes
from oeuvre_fast.learners.standardised._sparse import SparseScaler
from oeuvre_fast.learners.standardised._wild import WildLog

Scaler = DenseScaler | SparseScaler

# A scale is held for a 64th of the rows so far, and at most this many. A refresh then moves the model no more than a
# step of gradient descent does, so no estimator takes it for a wild step.
_LONGEST_HOLD, _HELD_SHARE = 256, 1 / 64


class ScalingState(Record):
    rows: float  # those of weight 0 do not count: such a row may hold anything, and must not move the scale
    due: float  # the count at which the scales are next refreshed
    y_mean: float
    y_spread: float


@method
def scale(scaler: Scaler, row: Row, out: np.ndarray) -> bool:
    """Write the scaled entries, in whole lanes. Return whether the row is ordinary; if not, it calls for a refresh."""
    raise NotImplementedError


@optional_method
def add(scaler: Scaler, row: Row) -> None:
    """Take in an ordinary row, and leave the scales as they are."""


@method
def _refresh(scaler: Scaler, row: Row, count: float, log: WildLog) -> None:
    """Take in the `count`-th row, and renew the scales."""


@inline
def _refresh_all(k: "Scaling", row: Row, y: float) -> float:
    """Return the target to learn, which in place of a wild one is the mean."""
    s = k.state[0]
    s.due = s.rows + min(_LONGEST_HOLD, 1 + int(s.rows * _HELD_SHARE))
    _refresh(k.scaler, row, s.rows, k.wild_log[0])
    if k.scales_target:
        is_wild = refresh_lanes(k.target, signed(0), where(lane_numbers() == 0.0, y, 0.0), s.rows, k.wild_log[0])
        s.y_mean, s.y_spread = k.target.means[0], sqrt(k.target.squares[0] / s.rows)
        return s.y_mean if is_wild else y
    return y


def in_target_units(score: Score, s: ScalingState) -> Score:
    return fma(score, s.y_spread, s.y_mean)


def _in_scaled_units(score: Score, s: ScalingState) -> Score:
    return (score - s.y_mean) / s.y_spread if s.y_spread else 0.0


# The scores of several classes have no units.
choose(in_target_units)(lambda score, s: in_target_units if is_number(score) else lambda score, s: score)
choose(_in_scaled_units)(lambda score, s: _in_scaled_units if is_number(score) else lambda score, s: score)


class Scaling(NamedTuple):
    inner: Any  # a `LearnerKernel`, whose fast paths are found when it is compiled
    scaler: Scaler
    target: DenseScaler  # unless `scales_target`, it is never refreshed, and leaves a target as it is
    scales_target: bool
    state: Records[ScalingState]
    wild_log: Records[WildLog]
    scratch: np.ndarray  # has room for two scaled rows

    def predict(self, row: Row) -> Score:
        scale(self.scaler, row, self.scratch)
        score = predict(self.inner, with_entries(row, part(self.scratch, 0, length(row))))
        return in_target_units(score, self.state[0])

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        s, target, is_ordinary = self.state[0], self.target, scale(self.scaler, row, self.scratch)
        s.rows += weight > 0
        if not weight > 0:
            y = target.means[0] if self.scales_target else y
        elif is_ordinary and s.rows < s.due and target.lows[0] <= y <= target.highs[0]:
            add(self.scaler, row)
            gap = y - target.means[0]
            target.sums[0], target.squares[0] = target.sums[0] + gap, fma(gap, gap, target.squares[0])
        else:
            y = _refresh_all(self, row, y)
            scale(self.scaler, row, self.scratch)
        scaled = with_entries(row, part(self.scratch, 0, length(row)))
        learn(self.inner, scaled, (y - target.means[0]) * target.factors[0], weight, loss)

    def expect(self, row: Row) -> None:
        expect(self.inner, row)

    def hold(self, score: Score) -> None:
        hold(self.inner, _in_scaled_units(score, self.state[0]))

    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        s, (coef, intercept), scaler = self.state[0], as_linear(self.inner).coefficients(), self.scaler
        coef = np.array(coef)
        scaled = coef[..., : len(scaler.guards if isinstance(scaler, DenseScaler) else scaler.factors)]
        scaled *= scaler.factors[: scaled.shape[-1]]
        if isinstance(scaler, DenseScaler):
            intercept = intercept - scaled @ scaler.means[: scaled.shape[-1]]
        return coef * s["y_spread"], intercept * s["y_spread"] + s["y_mean"]
