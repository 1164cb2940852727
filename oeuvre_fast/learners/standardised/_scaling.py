"""The equations of online scaling, and a kernel that applies them one after another."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import first_true
from oeuvre_fast._jit.compose import choose, inline, is_number, method
from oeuvre_fast._jit.lanes import WIDTH, Lanes, clip, fma, sqrt, where, with_lane
from oeuvre_fast._jit.pointers import part, rarely, signed
from oeuvre_fast._jit.rows import Row, entries, gather, length, scatter, with_entries
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, expect, learn, predict
from oeuvre_fast.kernels._rows import entry
from oeuvre_fast.learners._base import as_linear
from oeuvre_fast.learners.standardised import _wild as wild
from oeuvre_fast.learners.standardised._wild import Doubt, Guard, WildLog, welford


@inline
def inverse_spread(squares: Lanes, count: Lanes | float) -> Lanes:
    """What a feature is multiplied by."""
    return where(squares > SMALLEST_SQUARE, sqrt(count / squares), 0.0)


@inline
def needs_look(old_squares: Lanes, squares: Lanes, count: float) -> bool:
    return rarely(count <= wild.FIRST_ROWS or first_true(squares > old_squares * (1 + wild.NOTABLE)) < WIDTH)


@inline
def take_in(scaler: "DenseScaler", j: int, x: Lanes, count: float, share: float) -> tuple[Lanes, Lanes]:
    """The means and the sums of squares from feature j on, once they have the `count`-th row. `share` is 1 / count."""
    old_mean, old_squares = load_whole(scaler.means, j), load_whole(scaler.squares, j)
    mean, squares = welford(old_mean, old_squares, x, share)
    if needs_look(old_squares, squares, count):
        for k in range(min(WIDTH, len(scaler.guards) - j)):
            guard, log = scaler.guards[j + k], scaler.log[0]
            value, centre, others = wild.screen(guard, log, j + k, x[k], old_mean[k], old_squares[k], count)
            centre, others = welford(centre, others, value, share)
            mean, squares = with_lane(mean, k, centre), with_lane(squares, k, others)
    return mean, squares


class DenseScaler(NamedTuple):
    """z = (x - mean) / standard deviation"""

    clip: float
    means: np.ndarray
    squares: np.ndarray
    factors: np.ndarray
    guards: Records[Guard]
    log: Records[WildLog]

    def observe(self, row: Row, count: float) -> None:
        for j in range(0, length(row), WIDTH):
            mean, squares = take_in(self, j, entries(row, j), count, 1 / count)
            store_whole(self.means, j, mean)
            store_whole(self.squares, j, squares)
            if first_true(squares) < WIDTH:  # slots that no category has yet taken need no division
                store_whole(self.factors, j, inverse_spread(squares, count))

    def scaled_lanes(self, row: Row, j: int) -> Lanes:
        return clip((entries(row, j) - load_whole(self.means, j)) * load_whole(self.factors, j), self.clip)


class SparseScaler(NamedTuple):
    """z = x / the root mean square of the feature's non-zeros, which keeps a row sparse."""

    clip: float
    counts: np.ndarray
    squares: np.ndarray
    factors: np.ndarray
    doubts: Records[Doubt]
    log: Records[WildLog]

    def observe(self, row: Row, count: float) -> None:
        for j in range(0, length(row), WIDTH):
            x, squares = entries(row, j), gather(self.squares, row, j)
            counts = gather(self.counts, row, j) + (1.0 - (x == 0.0))
            huge = (counts > wild.FIRST_ROWS) * (x * x > wild.LEAST_GROWTH * squares)
            tiny = (counts <= wild.FIRST_ROWS + wild.DWARFED_RUN) * (x * x < wild.DWARFED * squares) * (x * x > 0.0)
            if rarely(first_true(huge + tiny) < WIDTH):
                for k in range(WIDTH):
                    if huge[k] or tiny[k]:
                        feature = entry(row, j + k)[0]
                        value, others = wild.screen_sparse(
                            self.doubts, self.log[0], feature, x[k], squares[k], counts[k]
                        )
                        x, squares = with_lane(x, k, value), with_lane(squares, k, others)
            squares = fma(x, x, squares)
            scatter(self.counts, row, j, counts)
            scatter(self.squares, row, j, squares)
            scatter(self.factors, row, j, inverse_spread(squares, counts))

    def scaled_lanes(self, row: Row, j: int) -> Lanes:
        return clip(entries(row, j) * gather(self.factors, row, j), self.clip)

    def per_feature(self) -> tuple[str, ...]:
        return "counts", "squares", "factors"


@method
def _observe(scaler: DenseScaler | SparseScaler, row: Row, count: float) -> None:
    """Take in a row, which is the `count`-th."""


@method
def scaled_lanes(scaler: DenseScaler | SparseScaler, row: Row, j: int) -> Lanes:
    raise NotImplementedError


class TargetScale(Record):
    rows: float  # those of weight 0 do not count: such a row may hold anything, and must not move the scale
    y_mean: float
    y_squares: float
    y_spread: float
    guard: Guard


@inline
def take_in_target(
    k: "Scaling", y: float, mean: float, squares: float, count: float, share: float
) -> tuple[float, float, float]:
    """As `take_in`, but first comes the target's deviation as it is to be learnt, which for a wild one is 0."""
    new_mean, new_squares = welford(mean, squares, y, share)
    if rarely(count <= wild.FIRST_ROWS or new_squares > squares * (1 + wild.NOTABLE)):
        value, mean, squares = wild.screen(
            k.state[0].guard, k.scaler.log[0], signed(wild.TARGET), y, mean, squares, count
        )
        new_mean, new_squares = welford(mean, squares, value, share)
        y = y if value == y else new_mean
    return y - new_mean, new_mean, new_squares


@inline
def _observe_target(k: "Scaling", y: float, weight: float) -> float:
    """Count a row, and return its target as the inner learner is to see it."""
    s = k.state[0]
    s.rows += weight > 0
    if not k.scales_target:
        return y
    if not weight > 0:
        return 0.0
    deviation, s.y_mean, s.y_squares = take_in_target(k, y, s.y_mean, s.y_squares, s.rows, 1 / s.rows)
    s.y_spread = sqrt(s.y_squares * (1 / s.rows))
    return deviation / s.y_spread if s.y_spread > 0 else 0.0


def in_target_units(score: Score, s: TargetScale) -> Score:
    return fma(score, s.y_spread, s.y_mean)


# The scores of several classes have no units.
choose(in_target_units)(lambda score, s: in_target_units if is_number(score) else lambda score, s: score)


@inline
def _scale_into_scratch(k: "Scaling", row: Row) -> None:
    for j in range(0, length(row), WIDTH):
        store_whole(k.scratch, j, scaled_lanes(k.scaler, row, j))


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
        return in_target_units(score, self.state[0])

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        y = _observe_target(self, y, weight)
        if weight > 0:
            _observe(self.scaler, row, self.state[0].rows)
        _scale_into_scratch(self, row)
        learn(self.inner, with_entries(row, part(self.scratch, 0, length(row))), y, weight, loss)

    def expect(self, row: Row) -> None:
        expect(self.inner, row)

    @property
    def wild_log(self) -> Records[WildLog]:
        return self.scaler.log

    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        s, (coef, intercept) = self.state[0], as_linear(self.inner).coefficients()
        width = min(coef.shape[-1], len(self.scaler.factors))  # either may be padded, with factors of 0
        coef = coef[..., :width] * self.scaler.factors[:width]
        if isinstance(self.scaler, DenseScaler):
            intercept = intercept - coef @ self.scaler.means[:width]
        return coef * s["y_spread"], intercept * s["y_spread"] + s["y_mean"]
