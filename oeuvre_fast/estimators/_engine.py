"""`EstimatorEngine`: the working parts of an estimator, which the rest of the library uses and users never see."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import address_of
from oeuvre_fast._jit.compose import Function
from oeuvre_fast.kernels._contracts import EstimatorKernel
from oeuvre_fast.kernels._feed import ESTIMATE, LEDGER_SIZE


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
    takes_weights: bool = False  # if not, the loop folds the weights into the losses
    halts: bool = False  # whether the kernel may take fewer steps than it is given
    low: float = -LARGEST  # the range of the losses that it takes
    high: float = LARGEST
    ledger: np.ndarray = field(default_factory=_new_ledger, init=False)

    @property
    def address(self) -> int:
        """Of the kernel, which is compiled if need be."""
        return _address(cast(Hashable, self.kernel), self.state.dtype)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that a step can change."""
        return {"state": self.state, "memory": self.memory, "ledger": self.ledger}


@functools.cache
def _address(kernel: Function, state: np.dtype) -> int:
    return address_of(
        kernel, np.zeros(1, state)[0], NOTHING, NOTHING, NOTHING, NOTHING, np.empty((2, 2)), distinct=True
    )
