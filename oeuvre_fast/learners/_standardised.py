"""`Standardised`: scales features and targets on line, as part of the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import positive_or_none
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import choose, class_of, field_of, inline, is_built_in, is_number, method, optional_method
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    first_true,
    fma,
    lane_numbers,
    lanes,
    load,
    load_whole,
    maximum,
    padded,
    sqrt,
    store_whole,
    total,
    totals,
    where,
    whole_lanes,
)
from oeuvre_fast._jit.pointers import boolean, part, rarely, signed, unsigned
from oeuvre_fast._jit.rows import Row, is_sparse_kind, length, row_at, with_entries
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, Tile, expect, hold, learn, predict
from oeuvre_fast.kernels._loop import learn_and_score, resume, score_step
from oeuvre_fast.kernels._rows import dot, is_sound, read_ahead, squared_norm, weight_at
from oeuvre_fast.kernels._scoring import keep_score, serve
from oeuvre_fast.learners._base import Learner, Wrapper, as_linear
from oeuvre_fast.learners._descent import fold
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._ogd import GradientDescent, descend
from oeuvre_fast.learners._scalers import (
    TARGET,
    DenseScaler,
    SparseScaler,
    WildLog,
    add_lanes,
    dense_scaler,
    nearness,
    refresh_lanes,
    scale_if_near,
    sparse_scaler,
)
from oeuvre_fast.losses import NO_TARGET, REGRESSION

# The kernel, as plain equations.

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


# The fast path of scaling. Between refreshes a row is scaled once, and goes to the inner learner's own fast path.

Lesson = tuple[Score, float, float, float]  # the last row's score, squared norm, target and weight, in scaled units
Outcome = tuple[Score, Score, float, bool]  # the new row's two scores and squared norm, and whether it is ordinary
Rooms = tuple[np.ndarray, np.ndarray, np.ndarray]  # the weights, and the last and the new row when scaled
Sums = tuple[Lanes, Lanes, Lanes, Lanes]  # the new row times the weights, the last row and itself; its greatest square


class HeldScaling(Scaling):
    """For an inner kernel that has `learn_and_score`."""

    scaler: DenseScaler

    def score_tile(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> None:
        i = first
        while i < first + size:
            i = _held_steps(self, samples, i, first, size, loss, metric, tile)
            # For the next step the previous model keeps its scale, and the current one has the new.
            if i == first + size or not score_step(self, samples, i, first, loss, metric, tile):
                return
            hold(self, tile.current[unsigned(i - first)])
            i += 1


@inline
def _held_steps(
    k: HeldScaling,
    samples: Samples,
    start: int,
    first: int,
    size: int,
    loss: LossKernel,
    metric: LossKernel,
    tile: Tile,
) -> int:
    """Take the tile's steps from `start`, up to one that is not as usual, and return that one."""
    s, target, half = k.state[0], k.target, len(k.scratch) // 2
    stop = min(first + size, start + int(s.due - s.rows) - 1)
    if not 0 < start < stop:
        return start
    last, i, at = row_at(samples.rows, start - 1), start, signed(0)
    is_ordinary, old = scale(k.scaler, last, k.scratch), with_entries(last, part(k.scratch, 0, length(last)))
    score, norm = resume(k.inner, old), squared_norm(old)
    sums, squares = target.sums[0], target.squares[0]
    while i < stop:
        row, y, weight = row_at(samples.rows, i), samples.y[unsigned(i - 1)], weight_at(samples, i - 1)
        if rarely(not (is_ordinary and weight > 0 and target.lows[0] <= y <= target.highs[0])):
            break
        expect(k.inner, row_at(samples.rows, i + (i + 1 < len(samples.y))))
        at, gap = half - at, y - target.means[0]
        out, sums, squares = part(k.scratch, at, length(row)), sums + gap, fma(gap, gap, squares)
        lesson = score, norm, gap * target.factors[0], weight
        previous, score, norm, is_ordinary = _step(k, last, old, lesson, loss, row, out)
        if rarely(not is_ordinary) and not is_sound(row):
            break
        serve(tile, i - first, score, False)
        serve(tile, i - first, previous, True)
        tile.previous[unsigned(i - first)] = keep_score(metric, in_target_units(previous, s), samples.y[unsigned(i)])
        tile.current[unsigned(i - first)] = keep_score(metric, in_target_units(score, s), samples.y[unsigned(i)])
        last, old, i = row, with_entries(row, out), i + 1
    s.rows, target.sums[0], target.squares[0] = s.rows + (i - start), sums, squares
    return i


def _step(k: HeldScaling, last: Row, old: Row, lesson: Lesson, loss: LossKernel, row: Row, out: np.ndarray) -> Outcome:
    """Learn the last row, which scaled is `old`. Scale the new one into `out`, and score it before and after."""
    add(k.scaler, last)
    is_ordinary, (score, norm, y, weight) = scale(k.scaler, row, out), lesson
    previous, score, norm = learn_and_score(k.inner, old, score, norm, y, weight, loss, with_entries(row, out))
    return previous, score, norm, is_ordinary


@inline
def _descend_lanes(k: HeldScaling, j: int, last: Lanes, x: Lanes, multiple: float, rooms: Rooms, sums: Sums) -> Sums:
    values, old, out = rooms
    z, w, learnt = scale_if_near(k.scaler, j, x), load_whole(values, j), load_whole(old, j)
    add_lanes(k.scaler, j, last)
    store_whole(out, j, z)
    store_whole(values, j, fma(multiple, learnt, w))
    return fma(w, z, sums[0]), fma(learnt, z, sums[1]), fma(z, z, sums[2]), maximum(sums[3], z * z)


def _step_descending(
    k: HeldScaling,
    last: np.ndarray,
    old: np.ndarray,
    lesson: Lesson,
    loss: LossKernel,
    row: np.ndarray,
    out: np.ndarray,
) -> Outcome:
    """The same for `OGD` on dense rows, in one pass. A branch in it would be slow, so a far row is done again."""
    inner: GradientDescent = k.inner
    s, scaling, values = inner.state[0], inner.weights.state[0], inner.weights.values
    old_scale, old_bias = scaling.scale, s.bias
    multiple = descend(inner, lesson[0], lesson[1], lesson[2], lesson[3], loss)
    sums, j, is_ordinary = (lanes(0.0), lanes(0.0), lanes(0.0), lanes(0.0)), signed(0), boolean(True)
    while j + WIDTH <= len(row):
        read_ahead(row, j)
        sums = _descend_lanes(k, j, load_whole(last, j), load_whole(row, j), multiple, (values, old, out), sums)
        j += WIDTH
    if j < len(row):
        read_ahead(row, j)
        sums = _descend_lanes(k, j, load(last, j), load(row, j), multiple, (values, old, out), sums)
    (product, change), norm = totals(sums[0], sums[1]), total(sums[2])
    near = nearness(k.scaler)
    if rarely(first_true(sums[3] > near * near) < WIDTH or norm != norm):
        is_ordinary = scale(k.scaler, row, out)
        change, norm = dot(old, out), squared_norm(out)
        product = dot(values, out) - multiple * change
    s.held_score = score = fma(scaling.scale, fma(multiple, change, product), s.bias)
    fold(inner.weights)
    return fma(old_scale, product, old_bias), score, norm, is_ordinary


choose(_step)(
    lambda k, last, *_: (
        _step_descending if class_of(field_of(k, "inner")) is GradientDescent and not is_sparse_kind(last) else _step
    )
)


class Standardised(Wrapper):
    """A learner that sees each feature with mean 0 and variance 1, by the rows up to its last refresh.

    The scaler is part of the model: the previous model is scored with the previous scaler. Sparse rows are never
    centred; each feature is divided by the root mean square of its non-zeros. `coef_`, `predict` and the losses are
    in the data's own units, while the learner's settings apply to the scaled data.

    After n rows the scale is held for n / 64 more, and for 256 at most.
    A lone value far beyond a column's others, or a code such as -999, counts as the mean, with a `WildValueWarning`.

    Args:
        learner: An untrained learner. It is left so: read the model from this object.
        target: Whether to standardise a regression target too.
        clip: Scaled features are kept within ±clip, so that one outlier cannot wreck the model. With None,
            even a wild one is left in its row, so a linear model stays linear.
    """

    def __init__(self, learner: Learner, *, target: bool = True, clip: float | None = 8.0) -> None:
        super().__init__(learner)
        if self.traits.task == NO_TARGET:
            raise ValueError("Standardised would rescale the experts' losses; use Hedge on its own")
        self.target, self.clip = bool(target), positive_or_none("clip", clip)

    @property
    def stability(self) -> Callable[[int], float]:
        """The learner's rate. The scaler's own is 1/t, which no learner beats."""
        return self.learner.stability

    def _build(self, shape: Shape) -> LearnerKernel:
        width, clip = shape.width, self.clip or np.inf
        scales_target = self.target and self.traits.task == REGRESSION
        numbers = shape.numbers if shape.sparse else width
        scaler = sparse_scaler(width, clip) if numbers is None else dense_scaler(numbers, clip)
        inner = self._build_inner(shape)
        is_quick = numbers is not None and is_built_in(type(inner)) and hasattr(inner, "learn_and_score")
        target = dense_scaler(1, np.inf, TARGET)
        target.factors[0] = not scales_target
        state = target, scales_target, ScalingState.new(y_spread=not scales_target), WildLog.new()
        scratch = padded(2 * whole_lanes(width + WIDTH))
        return (HeldScaling if is_quick else Scaling)(inner, scaler, *state, scratch)
