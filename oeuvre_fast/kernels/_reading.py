"""Kernels that read a learner outside the fused loop."""

import numpy as np

from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import choose, is_number
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, Scores, predict
from oeuvre_fast.kernels._loop import learn_rows
from oeuvre_fast.kernels._scoring import value


def catch_up(learner: LearnerKernel, held: Samples, batch: int, loss: LossKernel) -> None:
    learn_rows(learner, held, 0, batch, loss)


def losses_of(learner: LearnerKernel, samples: Samples, metric: LossKernel, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = value(metric, predict(learner, row_at(samples.rows, i)), samples.y[i])


def score_rows(learner: LearnerKernel, samples: Samples, out: np.ndarray) -> None:
    for i in range(len(out)):
        _put(out, i, predict(learner, row_at(samples.rows, i)))


def _put(out: np.ndarray, i: int, score: Score) -> None:
    out[i] = score


def _put_each(out: np.ndarray, i: int, score: Scores) -> None:
    for k in range(out.shape[1]):
        out[i, k] = score.values[k]


choose(_put)(lambda out, i, score: _put if is_number(score) else _put_each)
