"""A `score_tile` for kernels that learn one row and score the next in a single pass."""

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import method, optional_method
from oeuvre_fast._jit.pointers import rarely, unsigned
from oeuvre_fast._jit.rows import Row, row_at
from oeuvre_fast.kernels._contracts import LearnsAndScores, LossKernel, Score, Tile, expect, predict
from oeuvre_fast.kernels._rows import LARGEST_SQUARED_NORM, squared_norm, weight_at
from oeuvre_fast.kernels._scoring import keep_score, serve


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
