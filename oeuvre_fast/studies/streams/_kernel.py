"""The one `StreamKernel`. It reaches each stream by address, so that a learner is compiled once for all of them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.cache import address_of
from oeuvre_fast._jit.pointers import call


class RunState(Record):
    row_key: int  # the parent of each row's key
    population_key: int  # the parent of each member's key
    repeat_key: int  # the parent of the keys that decide whether each row repeats the last
    last_key: int  # of the last row, if rows are correlated
    probed_drift: float  # how far the concept had drifted when the probes were last set
    true_loss: float  # a call by address returns only an integer, so the result is left here


class Distribution(NamedTuple):
    """The fields of every stream. Subclasses add only methods, so that all are called in the same way.

    `_contracts` lists the methods.
    """

    drift_from: float
    drift_steps: float
    drift_size: float
    drift_every: int  # if not 0, the concept switches back and forth, after this many steps each time
    correlation: float  # of each row with the last
    population: int  # if not 0, rows come from this many members, which are the probes
    scale: float  # of whatever is random: the noise, say
    shape_parameter: float  # Student's degrees of freedom or Beta's concentration; 0 for normal or Bernoulli
    run: Records[RunState]
    concept: np.ndarray  # what the run draws at its start: before the drift, then after it
    codes: np.ndarray  # the learner's code for each class
    keys: np.ndarray  # of the rows being drawn
    drifts: np.ndarray  # how far the concept has drifted at each of those rows
    normals: np.ndarray  # their normal numbers
    last_normals: np.ndarray  # those of the last row, if rows are correlated
    probes: np.ndarray
    targets: np.ndarray

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        raise NotImplementedError


def blank_distribution(**fields: float | np.ndarray) -> Distribution:
    """One with these fields. The rest are empty, and say that nothing drifts."""
    vector, table, keys = np.empty(0), np.empty((2, 0)), np.empty(0, np.int64)
    settings = 0.0, 1.0, 0.0, 0, 0.0, 0, 0.0, 0.0
    blank = Distribution(*settings, RunState.new(), table, vector, keys, vector, vector, vector, table, vector)
    return blank._replace(**fields)  # type: ignore[arg-type]


class Addresses(NamedTuple):
    """Of a function for each method of `StreamKernel`, which takes a distribution in place of `self`."""

    begin: int
    fill: int
    set_probes: int
    truth: int


@functools.cache
def compile_stream(
    kind: type[Distribution],
    begin: Callable[..., int],
    fill: Callable[..., int],
    set_probes: Callable[..., int],
    truth: Callable[..., int],
) -> Addresses:
    distribution, vector = kind(*blank_distribution()), np.empty(0)
    return Addresses(
        address_of(begin, distribution, 0),
        address_of(fill, distribution, 0, 0, vector, vector),
        address_of(set_probes, distribution, 0),
        address_of(truth, distribution, 0, vector),
    )


class StreamByAddress(NamedTuple):
    addresses: Addresses
    distribution: Distribution  # never a subclass, for which the loop would compile again
    probes: np.ndarray
    targets: np.ndarray

    def begin(self, seed: int) -> None:
        call(self.addresses.begin, (self.distribution, seed))

    def fill(self, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
        call(self.addresses.fill, (self.distribution, first, batch, X, y))

    def set_probes(self, step: int) -> None:
        call(self.addresses.set_probes, (self.distribution, step))

    def truth(self, step: int, values: np.ndarray) -> float:
        call(self.addresses.truth, (self.distribution, step, values))
        return self.distribution.run[0].true_loss
