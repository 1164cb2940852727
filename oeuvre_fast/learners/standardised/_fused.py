"""The fast path of online scaling, for dense rows: one pass over a row scales, scores and learns.

One model meets two rows. It is the current model for the last row, which it then learns, and the previous model for
the new one. So each pass gives the last row's current score and the new row's previous score.
"""

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.access import load, load_whole, store_whole
from oeuvre_fast._jit.across import first_true, total, totals
from oeuvre_fast._jit.compose import inline, method
from oeuvre_fast._jit.lanes import WIDTH, Lanes, clip, fma, lane_numbers, lanes, minimum, sqrt, where
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import LossKernel, Tile, learn, predict
from oeuvre_fast.kernels._feed import TILE
from oeuvre_fast.kernels._rows import LARGEST_SQUARED_NORM, is_sound, read_ahead, weight_at
from oeuvre_fast.kernels._scoring import keep_score, serve
from oeuvre_fast.learners._ogd import GradientDescent, descend, score_from
from oeuvre_fast.learners._weights import fold
from oeuvre_fast.learners.standardised._plain import (
    DenseScaler,
    Scaling,
    in_target_units,
    inverse_spread,
    needs_look,
    scaled_lanes,
    take_in,
    take_in_target,
)
from oeuvre_fast.learners.standardised._wild import welford

# Once there are many rows, each changes a variance by little. Within this share, a few terms of the series of
# 1 / sqrt(1 - e) correct the last factor to 3e-13, with no division or square root. The error does not build up,
# since e is found from the variance itself.
_SMALL_CHANGE = 1e-3
_SERIES = 1 / 2, 3 / 8, 5 / 16

# The rows of a tile's plan, which has an entry for each pass.
_PASSES = TILE + WIDTH
_COUNT, _SHARE = 0, _PASSES  # the rows so far, with the last, or 0 if that is not to count; and the inverse of that
_MOST_GROWTH = 2 * _PASSES  # of a sum of squares, for which the series serves and nothing is clipped; or NaN
_TARGET = 3 * _PASSES  # the last row's, scaled
_Y_MEAN, _Y_SPREAD = 4 * _PASSES, 5 * _PASSES + WIDTH  # before the pass, so they have one entry more
_CURRENT, _PREVIOUS = 6 * _PASSES + 2 * WIDTH, 7 * _PASSES + 2 * WIDTH  # what the pass finds
PLAN_SIZE = 8 * _PASSES + 2 * WIDTH

Entry = tuple[float, float, float]  # a pass's count, share and most growth


@inline
def _plan_counts(k: Scaling, weights: np.ndarray, first: int, size: int) -> None:
    s, plan = k.state[0], k.scratch_plan
    if len(weights):
        for n in range(size):
            counts = first + n > 0 and weights[unsigned(first + n - 1)] > 0
            s.rows += counts
            plan[unsigned(_COUNT + n)] = s.rows if counts else 0.0
    else:
        for n in range(0, size, WIDTH):
            store_whole(plan, _COUNT + n, lane_numbers() + (s.rows + n + (first > 0)))
        s.rows += size - (first == 0)
    plan[_COUNT + size] = 0.0
    for n in range(0, size + 1, WIDTH):
        # A sum of squares grows by the share z**2 / count, where z is the scaled value.
        shares = where(load_whole(plan, _COUNT + n), 1.0 / load_whole(plan, _COUNT + n), 0.0)
        growth = 1.0 + minimum(k.scaler.clip * k.scaler.clip * shares, _SMALL_CHANGE)
        store_whole(plan, _SHARE + n, shares)
        store_whole(plan, _MOST_GROWTH + n, where((shares > 0.0) * (shares < _SMALL_CHANGE), growth, np.nan))


@inline
def _plan_targets(k: Scaling, y: np.ndarray, first: int, size: int) -> None:
    s, plan = k.state[0], k.scratch_plan
    mean, squares, variance = s.y_mean, s.y_squares, s.y_spread * s.y_spread
    plan[_Y_MEAN], plan[_Y_SPREAD] = mean, s.y_spread
    for n in range(size):
        entry, target = part(plan, n, 0), y[unsigned(first + n - (first + n > 0))]
        if k.scales_target and entry[_SHARE] > 0:
            target, mean, squares = take_in_target(k, target, mean, squares, entry[_COUNT], entry[_SHARE])
            variance = squares * entry[_SHARE]
        entry[_TARGET], entry[_Y_MEAN + 1], entry[_Y_SPREAD + 1] = target, mean, variance
    for n in range(0, size, WIDTH):
        spreads = sqrt(load_whole(plan, _Y_SPREAD + 1 + n))
        store_whole(plan, _Y_SPREAD + 1 + n, spreads)
        if k.scales_target:
            counted = (spreads > 0.0) * load_whole(plan, _COUNT + n)
            store_whole(plan, _TARGET + n, where(counted, load_whole(plan, _TARGET + n) / spreads, 0.0))
    s.y_mean, s.y_squares, s.y_spread = mean, squares, plan[_Y_SPREAD + size]


@inline
def _scale(scaler: DenseScaler, j: int, last: Lanes, x: Lanes, entry: Entry) -> tuple[Lanes, Lanes, Lanes]:
    """Scale both rows, and take in the last. Return the last and the new row as scored, and the last as learnt."""
    count, share, most_growth = entry
    mean, old_squares, factor = (
        load_whole(scaler.means, j),
        load_whole(scaler.squares, j),
        load_whole(scaler.factors, j),
    )
    scored, new = (last - mean) * factor, clip((x - mean) * factor, scaler.clip)
    mean, squares = welford(mean, old_squares, last, share)
    if rarely(first_true(where(squares <= old_squares * most_growth, 0.0, 1.0)) < WIDTH):
        scored = clip(scored, scaler.clip)
        if not count:
            return scored, new, scored
        if needs_look(old_squares, squares, count):
            mean, squares = take_in(scaler, j, last, count, share)
        factor = inverse_spread(squares, count)
        learnt = clip((last - mean) * factor, scaler.clip)
    else:
        e = fma(-share * squares, factor * factor, 1.0)
        factor = fma(factor * e, fma(fma(e, _SERIES[2], _SERIES[1]), e, _SERIES[0]), factor)
        learnt = (last - mean) * factor
    store_whole(scaler.means, j, mean)
    store_whole(scaler.squares, j, squares)
    store_whole(scaler.factors, j, factor)
    return scored, new, learnt


@method
def _run_passes(
    k: Scaling, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
) -> bool:
    """Make the planned passes, and leave what the tile keeps of each score in the plan.

    There is one more pass than rows, and it only scores the last. Return whether all the rows are surely sound.
    """
    raise NotImplementedError


class FusedScaling(Scaling):
    """For any inner learner. The scratch has room for three rows."""

    scaler: DenseScaler

    def score_tile(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> None:
        # All that depends only on the targets and weights is done first, most of it eight rows at a time.
        _plan_counts(self, samples.weight, first, size)
        _plan_targets(self, samples.y, first, size)
        sound, plan = _run_passes(self, samples, first, size, loss, metric, tile), self.scratch_plan
        for n in range(0, size, WIDTH):  # a tile is whole lanes
            means, spreads = load_whole(plan, _Y_MEAN + n), load_whole(plan, _Y_SPREAD + n)
            store_whole(tile.previous, n, fma(load_whole(plan, _PREVIOUS + n), spreads, means))
            means, spreads = load_whole(plan, _Y_MEAN + n + 1), load_whole(plan, _Y_SPREAD + n + 1)
            store_whole(tile.current, n, fma(load_whole(plan, _CURRENT + n + 1), spreads, means))
        for n in range(0 if sound else size):
            if not is_sound(row_at(samples.rows, first + n)):
                tile.current[n] = np.nan

    def run_passes(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> bool:
        stride, stop = len(self.scaler.means), first + size
        for i in range(first, stop + 1):
            old, new, entry = i - (i > 0), i - (i == stop), part(self.scratch_plan, i - first, 0)
            last, row = row_at(samples.rows, old), row_at(samples.rows, new)
            planned = entry[_COUNT], entry[_SHARE], entry[_MOST_GROWTH]
            for j in range(0, len(row), WIDTH):
                read_ahead(row, j)
                scored, scaled, learnt = _scale(self.scaler, j, load(last, j), load(row, j), planned)
                store_whole(self.scratch, j, scored)
                store_whole(self.scratch, stride + j, scaled)
                store_whole(self.scratch, 2 * stride + j, learnt)
            if i > first:
                score = predict(self.inner, part(self.scratch, 0, len(row)))
                serve(tile, old - first, score, False)
                entry[_CURRENT] = keep_score(metric, score, samples.y[old])
            if not is_sound(row):  # a user's kernel is never given such a row
                return False
            score = predict(self.inner, part(self.scratch, stride, len(row)))
            if i < stop:
                serve(tile, new - first, score, True)
            entry[_PREVIOUS] = keep_score(metric, score, samples.y[new])
            if 0 < i < stop:
                learn(
                    self.inner, part(self.scratch, 2 * stride, len(row)), entry[_TARGET], weight_at(samples, old), loss
                )
        return True


class FusedDescent(FusedScaling):
    """For `OGD`, whose sums join the same pass. The scaled row waits in the scratch, and the next pass adds it."""

    inner: GradientDescent

    def predict_with(self, other: "FusedDescent", row: np.ndarray) -> tuple[float, float]:
        own = others = lanes(0.0)
        for j in range(0, len(row), WIDTH):
            own = fma(load_whole(self.inner.weights.values, j), scaled_lanes(self.scaler, row, j), own)
            others = fma(load_whole(other.inner.weights.values, j), scaled_lanes(other.scaler, row, j), others)
        product, other_product = totals(own, others)
        score, other_score = score_from(self.inner, product), score_from(other.inner, other_product)
        return in_target_units(score, self.state[0]), in_target_units(other_score, other.state[0])

    def run_passes(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> bool:
        inner, values, stop = self.inner, self.inner.weights.values, first + size
        multiple, squares = 0.0, lanes(0.0)
        for j in range(0, len(values), WIDTH):
            store_whole(self.scratch, j, lanes(0.0))  # a row that was rolled back may have left NaN
        for i in range(first, stop + 1):
            old, entry = i - (i > 0), part(self.scratch_plan, i - first, 0)
            last, row = row_at(samples.rows, old), row_at(samples.rows, i - (i == stop))
            planned = entry[_COUNT], entry[_SHARE], entry[_MOST_GROWTH]
            currents = previouses = scores = norms = lanes(0.0)
            j = signed(0)
            while j < len(row):
                read_ahead(row, j)
                x = load(row, j)
                scored, scaled, learnt = _scale(self.scaler, j, load(last, j), x, planned)
                w = fma(multiple, load_whole(self.scratch, j), load_whole(values, j))
                store_whole(values, j, w)
                store_whole(self.scratch, j, learnt)
                currents, previouses, scores = (
                    fma(w, scored, currents),
                    fma(w, scaled, previouses),
                    fma(w, learnt, scores),
                )
                norms, squares, j = fma(learnt, learnt, norms), fma(x, x, squares), j + WIDTH
            (current, previous), (score, norm) = totals(currents, previouses), totals(scores, norms)
            current, previous, score = score_from(inner, current), score_from(inner, previous), score_from(inner, score)
            entry[_CURRENT], entry[_PREVIOUS] = current, previous
            fold(inner.weights)
            if 0 < i < stop:
                multiple = descend(inner, score, norm, entry[_TARGET], weight_at(samples, old), loss)
        return total(squares) <= LARGEST_SQUARED_NORM
