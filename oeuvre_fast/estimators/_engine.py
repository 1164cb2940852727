"""`EstimatorEngine`: the working parts of an estimator, which the rest of the library uses and users never see."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import address_of
from oeuvre_fast._jit.compose import Function
from oeuvre_fast.kernels._contracts import EstimatorKernel
from oeuvre_fast.kernels._feed import ESTIMATE, LEDGER_SIZE, STEPS, STRETCHED, WEIGHT, Skips


def _new_ledger() -> np.ndarray:
    ledger = np.zeros(LEDGER_SIZE)
    ledger[ESTIMATE:] = np.nan
    return ledger


@dataclass(slots=True, eq=False)
class EstimatorEngine:
    """A kernel, the arrays that it works on, and what the loop must know of it."""

    kernel: EstimatorKernel
    state: np.ndarray  # one record
    memory: np.ndarray = field(default_factory=lambda: NOTHING)
    columns: int = 1  # rows of `out` that the kernel writes
    needs_previous: bool = True
    needs_anchors: bool = False
    takes: int = STRETCHED  # what the kernel is given of weighted steps
    verdict: np.ndarray | None = None  # if the kernel may halt, a view of the field that is 0 until it has
    needs_preparing: bool = False  # whether even a single step needs `Estimator._before`
    low: float = -LARGEST  # the range of the losses that it takes
    high: float = LARGEST
    ledger: np.ndarray = field(default_factory=_new_ledger, init=False)
    skips: np.ndarray = field(default_factory=Skips.new, init=False)
    known_range: Range = field(default=UNBOUNDED, init=False)  # of the loss that it last took, which bounds keep to
    range_of_updates: Range = field(default=UNBOUNDED, init=False)  # the same for those that `update` takes

    def within_limits(self, known: Range) -> Range:
        """What is known of some losses, together with the range that it takes."""
        return known if self.high == LARGEST else (max(known[0], self.low), min(known[1], self.high))

    @property
    def has_uneven_weights(self) -> bool:
        """Whether its steps so far have had a mean weight other than 1."""
        return bool(self.ledger[WEIGHT] != self.ledger[STEPS] - self.skips["steps"][0])

    @property
    def has_halted(self) -> bool:
        return self.verdict is not None and bool(self.verdict[0])

    @property
    def address(self) -> int:
        """Of the kernel, which is compiled if need be."""
        return _address(cast(Hashable, self.kernel), self.state.dtype)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that a step can change."""
        return {"state": self.state, "memory": self.memory, "ledger": self.ledger, "skips": self.skips}


@functools.cache
def _address(kernel: Function, state: np.dtype) -> int:
    return address_of(
        kernel, np.zeros(1, state)[0], NOTHING, NOTHING, NOTHING, NOTHING, np.empty((2, 2)), distinct=True
    )
