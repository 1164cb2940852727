"""Kernels that read a learner outside the fused loop."""

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import choose, is_number
from oeuvre_fast._jit.pointers import part
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, Scores, predict
from oeuvre_fast.kernels._loop import learn_rows
from oeuvre_fast.kernels._scoring import value


def catch_up(learner: LearnerKernel, held: Samples, batch: int, loss: LossKernel) -> None:
    learn_rows(learner, held, 0, batch, loss)


def losses_of(learner: LearnerKernel, samples: Samples, metric: LossKernel, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = value(metric, predict(learner, row_at(samples.rows, i)), samples.y[i])


def losses_of_scores(metric: LossKernel, scores: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = value(metric, _score_at(scores, i), y[i])


def _score_at(scores: np.ndarray, i: int) -> Score:
    return scores[i]


choose(_score_at)(
    lambda scores, i: (
        _score_at if scores.ndim == 1 else lambda scores, i: Scores(part(scores, i * scores.shape[1], scores.shape[1]))
    )
)


def score_rows(learner: LearnerKernel, samples: Samples, out: np.ndarray) -> None:
    for i in range(len(out)):
        put_score(out, i, predict(learner, row_at(samples.rows, i)))


def put_score(out: np.ndarray, i: int, score: Score) -> None:
    out[i] = score


def _put_scores(out: np.ndarray, i: int, score: Scores) -> None:
    for k in range(out.shape[1]):
        out[i, k] = score.values[k]


choose(put_score)(lambda out, i, score: put_score if is_number(score) else _put_scores)
