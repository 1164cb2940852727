"""Weights kept as a scale times a vector, so that shrinking them all costs a sparse row nothing."""

from typing import Any

import numpy as np

from oeuvre_fast._jit.compose import inline

FOLD = 200  # once the scale is under 2**-FOLD, that factor moves into the vector


@inline
def fold(vector: np.ndarray, scale: float, state: Any) -> float:
    """Keep the scale from underflowing, and return it. `state.folds` counts the factors moved."""
    while 0 < scale < 2.0**-FOLD:
        for j in range(len(vector)):
            vector[j] *= 2.0**-FOLD
        scale *= 2.0**FOLD
        state.folds += 1
    return scale


def unfold(vector: np.ndarray, state: np.ndarray, saved: np.ndarray) -> None:
    """Undo the folds made since the state was saved."""
    if folds := int(state["folds"][0] - saved["folds"][0]):
        with np.errstate(over="ignore"):
            np.ldexp(vector, folds * FOLD, out=vector)
