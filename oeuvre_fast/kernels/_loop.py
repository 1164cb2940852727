"""The one fused loop: rows, to a learner, to two loss columns, to the estimators.

The learner stays one step behind, so no copy of the previous model is kept. For each step it scores the new rows,
learns from the last step's rows, and scores the new rows again. The rows given to the loop therefore begin with
those of the last step, except at the very start of a stream.

A learner's kernel is a part with `predict(row) -> score` and `learn(row, y, weight, loss)`. A score is a number,
or for several classes `Scores`. The kernel may add a faster `score_tile`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.compose import choose, inline, is_built_in, method
from oeuvre_fast._jit.lanes import LANES, WIDTH, lane_numbers, lanes, padded, where, with_lane
from oeuvre_fast._jit.pointers import call, part
from oeuvre_fast.kernels._feed import LARGEST, TILE, Sinks
from oeuvre_fast.kernels._rows import row_at, squared_norm

predict = method("predict")
learn = method("learn")
expect = method("expect", lambda learner, row: None)  # a chance to fetch the memory that the next row needs
slope = method("slope")
_value = method("value")


class Samples(NamedTuple):
    """Rows with their targets, and their weights unless `weight` is empty."""

    rows: Any
    y: np.ndarray
    weight: np.ndarray


class Scores(NamedTuple):
    """A score for each class, in an array that the kernel owns and may overwrite in its next call."""

    values: np.ndarray


def is_number_type(score: Any) -> bool:
    return isinstance(score, types.Number)


class Tile(NamedTuple):
    """Room for the rows of one tile, which hold whole steps of `batch` rows each."""

    batch: int
    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray


def make_tile(batch: int) -> Tile:
    size = max(1, TILE // batch) * batch
    return Tile(batch, padded(size)[:size], padded(size)[:size], padded(size)[:size])


@inline
def weight_at(samples: Samples, i: int) -> float:
    return samples.weight[np.uint64(i)] if len(samples.weight) else 1.0


def value(loss: Any, score: Any, y: Any) -> Any:
    """The loss of a score, or of lanes of scores."""


@choose(value)
def _choose_value(loss: Any, score: Any, y: Any) -> Any:
    def lane_by_lane(loss: Any, score: Any, y: Any) -> Any:
        targets = lanes(0.0) + y
        for i in range(WIDTH):
            score = with_lane(score, i, _value(loss, score[i], targets[i]) if np.isfinite(score[i]) else np.nan)
        return score

    if score == LANES and not is_built_in(loss.instance_class):
        return lane_by_lane
    return lambda loss, score, y: _value(loss, score, y)


def load_scores(loss: Any, scores: np.ndarray, start: int) -> Any:
    """Lanes of scores for `value`. A user's loss may raise, so those past the end are NaN, which it is never given."""
    return where(lane_numbers() < len(scores) - start, load(scores, start), np.nan)


@choose(load_scores)
def _choose_load_scores(loss: Any, scores: Any, start: Any) -> Any:
    return (lambda loss, scores, start: load(scores, start)) if is_built_in(loss.instance_class) else load_scores


def keep_score(metric: Any, score: Any, y: float) -> Any:
    """What the tile keeps of a score: a number as it is, for `finish_losses`; of `Scores`, their loss."""


@choose(keep_score)
def _choose_keep(metric: Any, score: Any, y: Any) -> Any:
    if not is_number_type(score):
        return lambda metric, score, y: _value(metric, score, y)
    return lambda metric, score, y: score


def finish_losses(metric: Any, kept: Any, y: Any) -> Any:
    """Lanes of losses from what `keep_score` gave. A score that is not finite gives NaN, whatever the metric."""


@choose(finish_losses)
def _choose_finish(metric: Any, kept: Any, y: Any) -> Any:
    if hasattr(metric.instance_class, "takes_scores"):
        return lambda metric, kept, y: kept
    return lambda metric, kept, y: value(metric, kept, y) + (kept - kept)


@inline
def learn_rows(learner: Any, samples: Samples, start: int, stop: int, loss: Any) -> None:
    for i in range(start, stop):
        learn(learner, row_at(samples.rows, i), samples.y[i], weight_at(samples, i), loss)


@inline
def is_sound(row: Any) -> bool:
    return squared_norm(row) <= LARGEST**2


def _score_tile(learner: Any, samples: Samples, first: int, size: int, loss: Any, metric: Any, tile: Tile) -> None:
    """Fill the tile with the scores of rows `first` to `first + size`. A row too large or not finite gives NaN."""
    for start in range(first, first + size, tile.batch):
        expect(learner, row_at(samples.rows, min(start + 1, first + size - 1)))
        for learnt in range(2):
            if learnt:
                learn_rows(learner, samples, max(0, start - tile.batch), start, loss)
            column = tile.current if learnt else tile.previous
            for i in range(start, start + tile.batch):
                row = row_at(samples.rows, i)
                if not learnt and not is_sound(row):
                    tile.current[i - first] = np.nan
                    return
                column[i - first] = keep_score(metric, predict(learner, row), samples.y[i])


score_tile = method("score_tile", _score_tile)


@inline
def _average_batches(samples: Samples, first: int, steps: int, tile: Tile) -> None:
    for step in range(steps):
        a = p = mass = plain_a = plain_p = 0.0
        for i in range(step * tile.batch, (step + 1) * tile.batch):
            weight = weight_at(samples, first + i)
            a, p, mass = a + weight * tile.current[i], p + weight * tile.previous[i], mass + weight
            plain_a, plain_p = plain_a + tile.current[i], plain_p + tile.previous[i]
        tile.current[step] = a / mass if mass else plain_a / tile.batch
        tile.previous[step] = p / mass if mass else plain_p / tile.batch
        tile.weight[step] = mass / tile.batch


@inline
def fill_tile(learner: Any, samples: Samples, first: int, size: int, loss: Any, metric: Any, tile: Tile) -> int:
    """Advance the learner over `size` rows, leave each step's losses and weight in the tile, and count the steps."""
    score_tile(learner, samples, first, size, loss, metric, tile)
    y = part(samples.y, first, size)
    for side in range(2):
        column = part(tile.previous if side else tile.current, 0, size)
        for k in range(0, size, WIDTH):
            store(column, k, finish_losses(metric, load_scores(metric, column, k), load(y, k)))
    steps = size // tile.batch
    if tile.batch > 1:
        _average_batches(samples, first, steps, tile)
    elif len(samples.weight):
        for i in range(size):
            tile.weight[i] = samples.weight[first + i]
    return steps


def fused_loop(
    learner: Any, samples: Samples, start: int, stop: int, loss: Any, metric: Any, tile: Tile, feed: int, sinks: Sinks
) -> int:
    """Run rows `start` to `stop`, and return the row reached. `feed` is the address of `feed.feed`.

    If that row is short of `stop`, the learner has run on past it and must be rolled back, and the losses that
    were not taken are first in the tile.
    """
    while start < stop:
        size = min(len(tile.current), stop - start)
        steps = fill_tile(learner, samples, start, size, loss, metric, tile)
        weight = part(tile.weight, 0, steps if len(samples.weight) else 0)
        taken = call(feed, (sinks, part(tile.current, 0, steps), part(tile.previous, 0, steps), weight))
        start += taken * tile.batch
        if taken < steps:
            tile.current[0], tile.previous[0] = tile.current[taken], tile.previous[taken]
            break
    return start
