"""The fast path of scaling. Between refreshes a row is scaled once, and goes to the inner learner's own fast path."""

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.access import load, load_whole, store_whole
from oeuvre_fast._jit.across import first_true, total, totals
from oeuvre_fast._jit.compose import choose, class_of, field_of, inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, maximum
from oeuvre_fast._jit.pointers import boolean, part, rarely, signed, unsigned
from oeuvre_fast._jit.rows import Row, is_sparse_kind, length, row_at, with_entries
from oeuvre_fast.kernels._contracts import LossKernel, Score, Tile, expect, hold
from oeuvre_fast.kernels._loop import score_step
from oeuvre_fast.kernels._one_pass import learn_and_score, resume
from oeuvre_fast.kernels._rows import dot, is_sound, read_ahead, squared_norm, weight_at
from oeuvre_fast.kernels._scoring import keep_score, serve
from oeuvre_fast.learners._ogd import GradientDescent, descend
from oeuvre_fast.learners._weights import fold
from oeuvre_fast.learners.standardised._dense import DenseScaler, add_lanes, nearness, scale_if_near
from oeuvre_fast.learners.standardised._scaling import Scaling, add, in_target_units, scale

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
