"""Finding the row to blame where the loop cannot: within a batch, or when a user's code raises."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from oeuvre_fast._inputs import samples as runs
from oeuvre_fast.kernels._loop import Samples, predict, value
from oeuvre_fast.kernels._rows import row_at
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import Loss


def _losses_of(kernel: Any, samples: Samples, metric: Any, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = value(metric, predict(kernel, row_at(samples.rows, i)), samples.y[i])


def blame_in_batch(learner: Learner, metric: Loss, new: Samples, low: float, high: float) -> tuple[int, Any]:
    """Find a row whose losses are not from `low` to `high`, in the batch that the first of `new` would finish.

    Return its place in `new` and its two losses. If the fault is only in rows that were waiting for the batch to
    fill, the place is -1, and they are dropped, since no later row could get past them.
    """
    held = learner._held or runs.cut(new, 0, 0)
    waiting = len(held.y) % learner._batch
    start = len(held.y) - waiting
    batch = runs.join(runs.cut(held, start, len(held.y)), runs.cut(new, 0, learner._batch - waiting))
    losses = np.empty((2, learner._batch))
    for kernel, out in zip((learner._model(), learner._kernel), losses, strict=True):
        learner._call(_losses_of, batch.rows, kernel, batch, metric._kernel, out, key=type(metric._kernel))
    bad = np.flatnonzero(~((losses >= low) & (losses <= high)).all(axis=0))
    if not len(bad):  # the scores are at fault, under a metric that hides it
        return 0, None
    if bad[-1] >= waiting:
        first = bad[bad >= waiting][0]
        return int(first - waiting), losses[:, first]
    edges = [-1, *(start + bad), len(held.y)]
    learner._held = runs.join(*(runs.cut(held, after + 1, stop) for after, stop in pairwise(edges)))
    return -1, losses[:, bad[0]]


def take_until_raised(
    learner: Learner, samples: Samples, take: Callable[[Samples], int]
) -> tuple[int, Exception | None]:
    """Take the rows in ever shorter runs, up to one at which `take` raises. Return how many, and the exception."""

    def rows_taken() -> int:
        return learner._steps * learner._batch + (len(learner._held.y) % learner._batch if learner._held else 0)

    first, taken, size = rows_taken(), 0, len(samples.y)
    while taken < len(samples.y):
        run = runs.cut(samples, taken, taken + size)
        try:
            if take(run) < len(run.y):
                return rows_taken() - first, None
        except Exception as error:
            if size == 1:
                return taken, error
            size //= 2
        taken = rows_taken() - first
    return taken, None
