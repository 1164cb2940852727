"""The fast path of online scaling, for dense rows: one pass over a row scales, scores and learns.

One model meets two rows. It is the current model for the last row, which it then learns, and the previous model for
the new one. So each pass gives the last row's current score and the new row's previous score.
"""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.access import load, load_whole, store_whole
from oeuvre_fast._jit.across import first_true, total, totals
from oeuvre_fast._jit.compose import inline, method
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    clip,
    fma,
    lanes,
    minimum,
)
from oeuvre_fast._jit.pointers import part, unsigned
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import LossKernel, Tile, learn, predict
from oeuvre_fast.kernels._rows import (
    LARGEST_SQUARED_NORM,
    is_sound,
    read_ahead,
    weight_at,
)
from oeuvre_fast.kernels._scoring import keep_score
from oeuvre_fast.learners._ogd import GradientDescent, descend, score_from
from oeuvre_fast.learners._weights import fold
from oeuvre_fast.learners.standardised._plain import DenseScaler, Scaling, inverse_spread, observe_target, welford

# Once there are many rows, each changes a variance by little. Within this share, a few terms of the series of
# 1 / sqrt(1 - e) correct the last factor to 3e-13, with no division or square root. The error does not build up,
# since e is found from the variance itself.
_SMALL_CHANGE = 1e-3
_SERIES = 1 / 2, 3 / 8, 5 / 16


class Observation(NamedTuple):
    """How the scaler takes in the last row."""

    rows: float  # so far, with this one, or 0 if it is not to count
    share: float
    most_growth: float  # of a sum of squares, within which the series serves and the row needs no clipping


class Turn(NamedTuple):
    """One pass: two rows, their targets as given, and what the last is to be learnt with."""

    last: np.ndarray
    row: np.ndarray
    last_y: float
    y: float
    learns: bool
    scaled_y: float
    weight: float
    observation: Observation


@inline
def _scale(scaler: DenseScaler, j: int, last: Lanes, x: Lanes, seen: Observation) -> tuple[Lanes, Lanes, Lanes]:
    """Scale both rows, and take in the last. Return the last and the new row as scored, and the last as learnt."""
    mean, old_squares, factor = (
        load_whole(scaler.means, j),
        load_whole(scaler.squares, j),
        load_whole(scaler.factors, j),
    )
    scored, new = (last - mean) * factor, clip((x - mean) * factor, scaler.clip)
    if not seen.rows:
        return clip(scored, scaler.clip), new, clip(scored, scaler.clip)
    mean, squares = welford(mean, old_squares, last, seen.share)
    if first_true(squares > old_squares * seen.most_growth) < WIDTH:
        factor = inverse_spread(squares, seen.rows)
        scored, learnt = clip(scored, scaler.clip), clip((last - mean) * factor, scaler.clip)
    else:
        e = fma(-seen.share * squares, factor * factor, 1.0)
        factor = fma(factor * e, fma(fma(e, _SERIES[2], _SERIES[1]), e, _SERIES[0]), factor)
        learnt = (last - mean) * factor
    store_whole(scaler.means, j, mean)
    store_whole(scaler.squares, j, squares)
    store_whole(scaler.factors, j, factor)
    return scored, new, learnt


@method
def _take_turn(
    k: Scaling, turn: Turn, owed: float, loss: LossKernel, metric: LossKernel
) -> tuple[float, float, float, bool]:
    """Return what the tile keeps of the two scores, what is owed to the next turn, and whether the new row is sound."""
    raise NotImplementedError


class FusedScaling(Scaling):
    """For any inner learner. The scratch has room for three rows."""

    scaler: DenseScaler

    def score_tile(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> None:
        s, rows, y, stop, owed = self.state[0], samples.rows, samples.y, first + size, 0.0
        for j in range(0, len(self.scratch), WIDTH):
            store_whole(self.scratch, j, lanes(0.0))  # a row that was rolled back may have left NaN
        for i in range(first, stop + 1):  # the last turn only scores the last row
            last, new, learns = unsigned(i - (i > 0)), unsigned(i - (i == stop)), 0 < i < stop
            weight, y_mean, y_spread = weight_at(samples, last) if learns else 0.0, s.y_mean, s.y_spread
            scaled_y = observe_target(self, y[last], weight)
            # A sum of squares grows by z**2 / count, where z is the scaled value.
            share, most_squared = 1 / s.rows, self.scaler.clip * self.scaler.clip
            most_growth = 1 + minimum(most_squared * share, _SMALL_CHANGE) if share < _SMALL_CHANGE else 0.0
            observation = Observation(s.rows if weight > 0 else 0.0, share, most_growth)
            turn = Turn(row_at(rows, last), row_at(rows, new), y[last], y[new], learns, scaled_y, weight, observation)
            current, previous, owed, sound = _take_turn(self, turn, owed, loss, metric)
            if i > first:
                tile.current[unsigned(i - first - 1)] = fma(current, y_spread, y_mean)
            if i < stop:
                tile.previous[unsigned(i - first)] = fma(previous, y_spread, y_mean)
            if not sound:
                tile.current[unsigned(i - first)] = np.nan
                return

    def take_turn(
        self, turn: Turn, owed: float, loss: LossKernel, metric: LossKernel
    ) -> tuple[float, float, float, bool]:
        width, stride = len(turn.row), len(self.scaler.means)
        for j in range(0, width, WIDTH):
            read_ahead(turn.row, j)
            scored, new, learnt = _scale(self.scaler, j, load(turn.last, j), load(turn.row, j), turn.observation)
            store_whole(self.scratch, j, scored)
            store_whole(self.scratch, stride + j, new)
            store_whole(self.scratch, 2 * stride + j, learnt)
        sound, current, previous = is_sound(turn.row), np.nan, np.nan
        if sound or turn.learns:  # a user's kernel is never given a row that is not sound
            current = keep_score(metric, predict(self.inner, part(self.scratch, 0, width)), turn.last_y)
        if sound:
            previous = keep_score(metric, predict(self.inner, part(self.scratch, stride, width)), turn.y)
        if sound and turn.learns:
            learn(self.inner, part(self.scratch, 2 * stride, width), turn.scaled_y, turn.weight, loss)
        return current, previous, 0.0, sound


class FusedDescent(FusedScaling):
    """For `OGD`, whose sums join the same pass. The scaled row waits in the scratch, and the next pass adds it."""

    inner: GradientDescent

    def take_turn(
        self, turn: Turn, owed: float, loss: LossKernel, metric: LossKernel
    ) -> tuple[float, float, float, bool]:
        inner, values = self.inner, self.inner.weights.values
        currents = previouses = scores = norms = squares = lanes(0.0)
        for j in range(0, len(turn.row), WIDTH):
            read_ahead(turn.row, j)
            x = load(turn.row, j)
            scored, new, learnt = _scale(self.scaler, j, load(turn.last, j), x, turn.observation)
            w = fma(owed, load_whole(self.scratch, j), load_whole(values, j))
            store_whole(values, j, w)
            store_whole(self.scratch, j, learnt)
            currents, previouses, scores = fma(w, scored, currents), fma(w, new, previouses), fma(w, learnt, scores)
            norms, squares = fma(learnt, learnt, norms), fma(x, x, squares)
        (current, previous), (score, norm) = totals(currents, previouses), totals(scores, norms)
        current, previous, score = score_from(inner, current), score_from(inner, previous), score_from(inner, score)
        fold(inner.weights)
        owed = descend(inner, score, norm, turn.scaled_y, turn.weight, loss) if turn.learns else 0.0
        return current, previous, owed, total(squares) <= LARGEST_SQUARED_NORM
