"""From scores to losses. Scores that are numbers wait in the tile, and become losses eight at a time."""

import numpy as np

from oeuvre_fast._jit.compose import (
    Function,
    Kind,
    choose,
    class_of,
    is_built_in,
    is_lanes,
    is_number,
    method,
    optional_method,
)
from oeuvre_fast._jit.lanes import WIDTH, Lanes, lane_numbers, lanes, load, where, with_lane
from oeuvre_fast._jit.pointers import copy_bytes, rarely
from oeuvre_fast.kernels._contracts import LossKernel, Score, Scores, Tile


@method
def _value(loss: LossKernel, score: Score, y: Score) -> Score:
    """The kernel's own `value`."""


def value(loss: LossKernel, score: Score, y: Lanes | float) -> Score:
    """The loss of a score, or of lanes of scores."""
    return _value(loss, score, y)


def _value_of_each_lane(loss: LossKernel, score: Lanes, y: Lanes | float) -> Lanes:
    targets = lanes(0.0) + y
    for i in range(WIDTH):
        score = with_lane(score, i, _value(loss, score[i], targets[i]) if np.isfinite(score[i]) else np.nan)
    return score


@choose(value)
def _choose_value(loss: Kind, score: Kind, y: Kind) -> Function:
    if not is_built_in(class_of(loss)):
        return _value_of_each_lane if is_lanes(score) else value
    return class_of(loss).value  # type: ignore[attr-defined]


def load_scores(loss: LossKernel, scores: np.ndarray, start: int) -> Lanes:
    """Lanes of scores for `value`. A user's loss may raise, so those past the end are NaN, which it is never given."""
    return where(lane_numbers() < len(scores) - start, load(scores, start), np.nan)


@choose(load_scores)
def _choose_load_scores(loss: Kind, scores: Kind, start: Kind) -> Function:
    return (lambda loss, scores, start: load(scores, start)) if is_built_in(class_of(loss)) else load_scores


def keep_score(metric: LossKernel, score: Score, y: float) -> float:
    """What the tile keeps of a score, for `finish_losses`: a number as it is, and of `Scores`, about their loss."""
    return _value(metric, score, y)


@choose(keep_score)
def _choose_keep(metric: Kind, score: Kind, y: Kind) -> Function:
    return (lambda metric, score, y: score) if is_number(score) else getattr(class_of(metric), "keep", keep_score)


def serve(tile: Tile, n: int, score: Scores, is_previous: bool) -> None:
    """Keep the scores of the tile's n-th row, if they are wanted. The tile itself keeps a score that is a number."""
    if rarely(tile.served[0] != 0):
        size = len(score.values) * score.values.itemsize
        copy_bytes(tile.served[int(is_previous)] + n * size, score.values.ctypes.data, size)


choose(serve)(
    lambda tile, n, score, is_previous: (lambda tile, n, score, is_previous: None) if is_number(score) else serve
)


@optional_method
def _finish(metric: LossKernel, kept: Lanes) -> Lanes:
    return kept


def finish_losses(metric: LossKernel, kept: Lanes, y: Lanes) -> Lanes:
    """Lanes of losses from what `keep_score` gave. A score that is not finite gives NaN, whatever the metric."""
    return value(metric, kept, y) + (kept - kept)


@choose(finish_losses)
def _choose_finish(metric: Kind, kept: Kind, y: Kind) -> Function:
    return (
        (lambda metric, kept, y: _finish(metric, kept)) if hasattr(class_of(metric), "takes_scores") else finish_losses
    )
