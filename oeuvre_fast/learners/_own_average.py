"""The kernel of `Averaged` for a user's learner, whose weights are whatever its arrays hold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.rows import Row
from oeuvre_fast.kernels._contracts import LearnerKernel, Linear, LossKernel, Score, learn, predict
from oeuvre_fast.learners._base import as_linear
from oeuvre_fast.learners._rollback import arrays_of

Pairs = tuple[tuple[np.ndarray, np.ndarray], ...]  # flat views of an array of the mean, and of the learner's


class ArrayAverage(NamedTuple):
    """`mean` is a second kernel, which never learns. It has the mean of `inner`'s floats, and its latest integers."""

    inner: LearnerKernel
    mean: LearnerKernel
    start: int
    steps: np.ndarray
    scratch_floats: Pairs
    scratch_bytes: Pairs

    def predict(self, row: Row) -> Score:
        return predict(self.mean, row)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        learn(self.inner, row, y, weight, loss)
        self.steps[0] += 1
        share = 1 / max(1, self.steps[0] - self.start)
        for mean, latest in self.scratch_floats:
            for j in range(len(mean)):
                mean[j] = (1 - share) * mean[j] + share * latest[j] if share < 1 else latest[j]
        for copy, source in self.scratch_bytes:
            for j in range(len(copy)):
                copy[j] = source[j]

    @property
    def needs_whole_copy(self) -> bool:
        """Every step moves the whole of the mean."""
        return True


class LinearArrayAverage(ArrayAverage):
    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        return as_linear(self.mean).coefficients()


def array_average(build: Callable[[], LearnerKernel], start: int) -> ArrayAverage:
    inner, mean = build(), build()
    # Numba cannot loop over an empty tuple.
    floats, others = [(np.empty(0), np.empty(0))], [(np.empty(0, np.uint8), np.empty(0, np.uint8))]
    for (name, latest), own in zip(arrays_of(inner).items(), arrays_of(mean).values(), strict=True):
        if not (latest.flags.forc and (latest.dtype == np.float64 or latest.dtype.kind in "biu")):
            raise TypeError(f"Averaged needs {type(inner).__name__}.{name} to be contiguous, and float64 or integer")
        pairs, dtype = (floats, np.float64) if latest.dtype == np.float64 else (others, np.uint8)
        own[...] = latest
        pairs.append((own.ravel("K").view(dtype), latest.ravel("K").view(dtype)))
    kind = LinearArrayAverage if isinstance(inner, Linear) else ArrayAverage
    return kind(inner, mean, start, np.zeros(1, np.int64), tuple(floats), tuple(others))


def require_plain_weights(kernel: LearnerKernel) -> None:
    """Refuse a spare linear kernel if the mean of its arrays would not give the mean of its coefficients."""
    if not isinstance(kernel, Linear):
        return
    arrays = [array for array in arrays_of(kernel).values() if array.dtype == np.float64]
    counters = [array for array in arrays_of(kernel).values() if array.dtype.kind in "iu" and array.size == 1]
    rng, found = np.random.default_rng(0), []
    ends = [rng.uniform(1, 2, (2, *array.shape)) for array in arrays]
    for share in 0, 0.5, 1:
        for array, (first, last) in zip(arrays, ends, strict=True):
            array[...] = first + share * (last - first)
        for counter in counters:
            counter[...] = 2 if share else 1  # the mean has the latest
        found.append(np.append(*kernel.coefficients()))
    if not np.allclose(found[1], (found[0] + found[2]) / 2, equal_nan=True):
        raise TypeError(
            f"Averaged takes the mean of a kernel's arrays, and the coefficients of {type(kernel).__name__} are not "
            "linear in those; have learn keep the weights themselves in an array, and predict from that"
        )
