"""`ScaledWeights`: weights kept as a scale times an array, so that shrinking them all costs a sparse row nothing."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, sqrt
from oeuvre_fast._jit.pointers import part, rarely

FOLD = 200  # once the scale is under 2**-FOLD, that factor moves into the array
_FOLDED = 2.0**-FOLD
_LEAST_DECAY = 1e-30  # a step so long that it would wipe the weights out leaves a scale that can be divided by


class Scale(Record):
    scale: float = 1.0
    squared_norm: float  # of the weights; kept only if there is a radius
    folds: float


class ScaledWeights(NamedTuple):
    """The weights are state.scale * values, with an L2 penalty, and within a ball."""

    l2: float
    radius: float
    state: Records[Scale]
    values: np.ndarray

    def per_feature(self) -> tuple[str, ...]:
        return ("values",)

    def undo(self, saved: Mapping[str, np.ndarray]) -> None:
        """Folds change every value, and not only those that were saved."""
        if folds := int(self.state["folds"][0] - saved["state"]["folds"][0]):
            with np.errstate(over="ignore"):
                np.ldexp(self.values, folds * FOLD, out=self.values)

    def array(self) -> np.ndarray:
        return self.state["scale"][0] * self.values


def scaled_weights(values: np.ndarray, l2: float, radius: float | None) -> ScaledWeights:
    return ScaledWeights(l2, radius or np.inf, Scale.new(), values)


@inline
def is_constrained(weights: ScaledWeights) -> bool:
    """If not, the scale stays 1."""
    return weights.l2 > 0 or weights.radius < np.inf


@inline
def constrain(
    weights: ScaledWeights, step: float, move: float, inner: float, squared_norm: float, biases: float
) -> tuple[float, float]:
    """Do the scale's part of  w <- project((1 - step l2) w + move v),  leaving the caller to add to the values.

    `inner` is w . v, `squared_norm` is that of v, and `biases` that of the new intercepts, which share the ball.
    Return the multiple of v to add to the values, and the factor by which the projection shrinks the intercepts.
    """
    s, decay = weights.state[0], maximum(1 - step * weights.l2, _LEAST_DECAY)
    s.scale *= decay
    multiple, shrinkage = move * (1 / s.scale), 1.0
    if weights.radius < np.inf:
        s.squared_norm = maximum(0.0, decay * decay * s.squared_norm + move * (2 * decay * inner + move * squared_norm))
        if s.squared_norm + biases > weights.radius * weights.radius:
            shrinkage = weights.radius / sqrt(s.squared_norm + biases)
            s.scale, s.squared_norm = s.scale * shrinkage, s.squared_norm * shrinkage * shrinkage
    return multiple, shrinkage


@inline
def fold(weights: ScaledWeights) -> None:
    """Keep the scale from underflowing. Call this once the values are up to date."""
    s, values = weights.state[0], part(weights.values, 0, weights.values.size)
    while rarely(s.scale < _FOLDED) and s.scale > 0:
        for j in range(len(values)):
            values[j] *= _FOLDED
        s.scale /= _FOLDED
        s.folds += 1
