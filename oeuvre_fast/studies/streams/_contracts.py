"""What a stream's kernel must give, what a built-in stream's distribution gives, and how kernels call each.

The true loss comes from probes: rows on which a study scores the current model. With `targets`, the stream is
handed the model's loss on each probe, and without them its score, and turns those into the expected loss.
"""

from typing import Protocol

import numpy as np

from oeuvre_fast._jit.compose import inline, method, optional_method

NO_TRUTH = -np.inf  # what a stream gives as the true loss of a model for which it knows none


class StreamKernel(Protocol):
    """All that a study's loop asks of a stream."""

    @property
    def probes(self) -> np.ndarray:
        """Probes by features."""

    @property
    def targets(self) -> np.ndarray:
        """One for each probe, or empty."""

    def begin(self, seed: int) -> None:
        """Start a run. Nothing of an earlier run may remain."""

    def fill(self, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
        """Draw rows from row `first` on, for steps of `batch` rows. X is flat. A run's rows are asked for in order."""

    def set_probes(self, step: int) -> None:
        """Bring `probes` and `targets` up to this step."""

    def truth(self, step: int, values: np.ndarray) -> float:
        """The true loss, from the probes' scores or losses."""


@method
def begin(stream: StreamKernel, seed: int) -> None:
    """A kernel's own `begin`."""


@method
def fill(stream: StreamKernel, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
    """A kernel's own `fill`."""


@method
def set_probes(stream: StreamKernel, step: int) -> None:
    """A kernel's own `set_probes`."""


@method
def truth(stream: StreamKernel, step: int, values: np.ndarray) -> float:
    raise NotImplementedError


# A built-in stream gives only its distribution, and `_sampling` makes a `StreamKernel` of that.
# A `key` seeds random numbers. `drifted` is how far the concept has moved from the first to the second, from 0 to 1.


class DrawsRows(Protocol):
    """The one method that a distribution must have."""

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        """Fill x, given the row's own normal numbers, and return y."""


class ChoosesConcept(DrawsRows, Protocol):
    """Optional. By default every run has the same concept."""

    def choose_concept(self, key: int) -> None:
        """Fill `concept`, at the start of a run."""


class MovesProbes(DrawsRows, Protocol):
    """Optional. By default the probes are the population, or else stay as they were built."""

    def move_probes(self, drifted: float) -> None:
        """Called for a run's first true loss, and again whenever `drifted` has changed."""


class GivesTrueLoss(DrawsRows, Protocol):
    """Optional. By default the true loss is the mean of the probes' losses."""

    def true_loss(self, drifted: float, values: np.ndarray) -> float:
        """From the probes' scores or losses; or `NO_TRUTH`."""


@method
def draw(distribution: DrawsRows, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
    raise NotImplementedError


@optional_method
def choose_concept(distribution: DrawsRows, key: int) -> None:
    pass


@optional_method
def move_probes(distribution: DrawsRows, drifted: float) -> None:
    pass


@optional_method
def true_loss(distribution: DrawsRows, drifted: float, values: np.ndarray) -> float:
    return mean(values)


@inline
def mean(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)
