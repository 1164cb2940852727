"""The one fused loop: rows, to a learner, to two loss columns, to the estimators.

The learner stays one step behind, so no copy of the previous model is kept. For each step it scores the new rows,
learns from the last step's rows, and scores the new rows again. The rows given to the loop therefore begin with
those of the last step, except at the very start of a stream.
"""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.cache import Compiled, compiled
from oeuvre_fast._jit.compose import Function, Kind, choose, class_of, inline, is_built_in, method, optional_method
from oeuvre_fast._jit.lanes import WIDTH, load, padded, store
from oeuvre_fast._jit.pointers import Bound, call, copy_bytes, part, rarely, unbind, unsigned
from oeuvre_fast._jit.rows import Row, row_at
from oeuvre_fast.kernels._contracts import (
    LearnerKernel,
    LearnsAndScores,
    LossKernel,
    Score,
    Tile,
    expect,
    learn,
    predict,
)
from oeuvre_fast.kernels._feed import TILE, Outlet
from oeuvre_fast.kernels._rows import LARGEST_SQUARED_NORM, is_sound, squared_norm, weight_at
from oeuvre_fast.kernels._scoring import finish_losses, keep_score, load_scores, serve


class Parts(NamedTuple):
    """All that the loop is compiled for, but the format of the rows."""

    learner: LearnerKernel
    loss: LossKernel
    metric: LossKernel
    tile: Tile


def make_tile(batch: int) -> Tile:
    size = max(1, TILE // batch) * batch
    return Tile(batch, padded(size)[:size], padded(size)[:size], padded(size)[:size], np.zeros(3, np.int64))


def compile_loop(loop: Function, bound: int, example: Samples) -> Compiled:
    """`fused_loop` or one like it, for this first argument and for rows like the example's."""
    return compiled(loop, bound, example, 0, 0, Outlet(0, 0))


def fused_loop(bound: Bound[Parts], samples: Samples, start: int, stop: int, outlet: Outlet) -> int:
    """Run rows `start` to `stop`, and return the row reached.

    If that row is short of `stop`, the learner has run on past it and must be rolled back, and the losses that
    were not taken are first in the tile. An outlet whose `feed` is 0 leaves all the losses in the tile.
    """
    learner, loss, metric, tile = unbind(bound)
    while start < stop:
        size = min(len(tile.current), stop - start)
        score_tile(learner, samples, start, size, loss, metric, tile)
        if rarely(tile.served[0] != 0):
            _hand_over_scores(tile, size)
        to_losses(metric, samples, start, size, tile)
        taken = feed_tile(samples, start, size, tile, outlet) if outlet.feed else size
        start += taken
        if taken < size:
            break
    return start


@inline
def feed_tile(samples: Samples, first: int, size: int, tile: Tile, outlet: Outlet) -> int:
    """Give the outlet the tile's losses, which are of these rows. Return how many of the rows it took."""
    steps = size // tile.batch
    weights = part(tile.weight, 0, 0) if tile.batch > 1 else part(samples.weight, first, 0)
    weight = part(weights, 0, steps if len(samples.weight) else 0)
    taken = call(outlet.feed, (outlet.sinks, part(tile.current, 0, steps), part(tile.previous, 0, steps), weight))
    if taken < steps:
        tile.current[0], tile.previous[0] = tile.current[taken], tile.previous[taken]
    return taken * tile.batch


def score_tile(
    learner: LearnerKernel, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
) -> None:
    """Fill the tile with the scores of rows `first` to `first + size`. A row that is not sound gives NaN."""
    for start in range(first, first + size, tile.batch):
        expect(learner, row_at(samples.rows, min(start + 1, first + size - 1)))
        if not score_step(learner, samples, start, first, loss, metric, tile):
            return


@inline
def score_step(
    learner: LearnerKernel, samples: Samples, start: int, first: int, loss: LossKernel, metric: LossKernel, tile: Tile
) -> bool:
    """The step from row `start`, in the tile from row `first`. Return whether its rows are sound."""
    for learnt in range(2):
        if learnt:
            learn_rows(learner, samples, max(0, start - tile.batch), start, loss)
        column = tile.current if learnt else tile.previous
        for i in range(start, start + tile.batch):
            row = row_at(samples.rows, i)
            if not learnt and not is_sound(row):
                tile.current[i - first] = np.nan
                return False
            score = predict(learner, row)
            serve(tile, i - first, score, not learnt)
            column[i - first] = keep_score(metric, score, samples.y[i])
    return True


@choose(score_tile)
def _fastest_score_tile(learner: Kind, *rest: Kind) -> Function:
    kernel = class_of(learner)
    if not is_built_in(kernel):
        return score_tile
    return getattr(kernel, "score_tile", score_tile_in_one_pass if hasattr(kernel, "learn_and_score") else score_tile)


@inline
def learn_rows(learner: LearnerKernel, samples: Samples, start: int, stop: int, loss: LossKernel) -> None:
    for i in range(start, stop):
        learn(learner, row_at(samples.rows, i), samples.y[i], weight_at(samples, i), loss)


@inline
def _hand_over_scores(tile: Tile, rows: int) -> None:
    size = rows * tile.served[2] * tile.current.itemsize
    if tile.served[2] == 1:
        copy_bytes(tile.served[0], tile.current.ctypes.data, size)
        copy_bytes(tile.served[1], tile.previous.ctypes.data, size)
    tile.served[0], tile.served[1] = tile.served[0] + size, tile.served[1] + size


@inline
def to_losses(metric: LossKernel, samples: Samples, first: int, size: int, tile: Tile) -> None:
    """Turn the tile's scores of these rows into the losses of their steps."""
    y = part(samples.y, first, size)
    for side in range(2):
        column = part(tile.previous if side else tile.current, 0, len(y))
        for k in range(0, len(y), WIDTH):
            store(column, k, finish_losses(metric, load_scores(metric, column, k), load(y, k)))
    if tile.batch > 1:
        _average_batches(part(samples.weight, first, size if len(samples.weight) else 0), size // tile.batch, tile)


@inline
def _average_batches(weights: np.ndarray, steps: int, tile: Tile) -> None:
    for step in range(steps):
        a = p = mass = plain_a = plain_p = 0.0
        for i in range(step * tile.batch, (step + 1) * tile.batch):
            weight = weights[i] if len(weights) else 1.0
            a, p, mass = a + weight * tile.current[i], p + weight * tile.previous[i], mass + weight
            plain_a, plain_p = plain_a + tile.current[i], plain_p + tile.previous[i]
        tile.current[step] = a / mass if mass else plain_a / tile.batch
        tile.previous[step] = p / mass if mass else plain_p / tile.batch
        tile.weight[step] = mass / tile.batch


# The fast path: a `score_tile` for kernels that learn one row and score the next in a single pass.


@optional_method
def resume(learner: LearnsAndScores, last: Row) -> Score:
    return predict(learner, last)


@method
def learn_and_score(
    learner: LearnsAndScores, last: Row, score: Score, norm: float, y: float, weight: float, loss: LossKernel, row: Row
) -> tuple[Score, Score, float]:
    raise NotImplementedError


def score_tile_in_one_pass(
    learner: LearnsAndScores, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
) -> None:
    """The same as the plain `score_tile`, but each row's score and norm are carried on to when it is learnt."""
    rows, y = samples.rows, samples.y
    last = row_at(rows, first - (first > 0))
    previous = current = resume(learner, last)
    norm = squared_norm(last)
    for i in range(first, first + size):
        row, n = row_at(rows, i), unsigned(i - first)
        expect(learner, row_at(rows, i + (i + 1 < len(y))))
        if i:  # the stream's first row has nothing to learn before it
            weight = weight_at(samples, i - 1)
            previous, current, norm = learn_and_score(
                learner, last, current, norm, y[unsigned(i - 1)], weight, loss, row
            )
        if rarely(not norm <= LARGEST_SQUARED_NORM):
            tile.current[n] = np.nan
            return
        serve(tile, i - first, current, False)
        serve(tile, i - first, previous, True)
        tile.previous[n] = keep_score(metric, previous, y[unsigned(i)])
        tile.current[n], last = keep_score(metric, current, y[unsigned(i)]), row
