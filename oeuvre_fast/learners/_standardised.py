"""`Standardised`: scales features and targets on line, as part of the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import positive_or_none, state_of
from oeuvre_fast._jit.access import store_whole
from oeuvre_fast._jit.compose import choose, inline
from oeuvre_fast._jit.lanes import WIDTH, fma, maximum, minimum, padded, sqrt, where
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.kernels._loop import expect, is_number_type, learn, predict
from oeuvre_fast.kernels._rows import entries, gather, is_sparse, length, scatter, with_entries
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.losses import NO_TARGET, REGRESSION

_STATE = state_of("rows", "y_mean", "y_squares", "y_spread")


@inline
def _scale_into_scratch(k: Any, row: Any) -> None:
    for j in range(0, length(row), WIDTH):
        x = entries(row, j) if is_sparse(row) else entries(row, j) - gather(k.tally, row, j)
        store_whole(k.scratch, j, minimum(maximum(x * gather(k.factor, row, j), -k.clip), k.clip))


@inline
def _observe(k: Any, row: Any, rows: float) -> None:
    for j in range(0, length(row), WIDTH):
        x, tally, squares = entries(row, j), gather(k.tally, row, j), gather(k.squares, row, j)
        if is_sparse(row):
            tally += 1.0 - (x == 0.0)
            squares, count = fma(x, x, squares), tally
        else:
            gap = x - tally
            tally = fma(gap, 1 / rows, tally)
            squares, count = fma(gap, x - tally, squares), 0.0 * x + rows
        scatter(k.tally, row, j, tally)
        scatter(k.squares, row, j, squares)
        scatter(k.factor, row, j, where(squares > 1e-290, sqrt(count / squares), 0.0))


def _in_target_units(score: Any, s: Any) -> Any:
    return fma(score, s.y_spread, s.y_mean)


# The scores of several classes have no units.
choose(_in_target_units)(lambda score, s: _in_target_units if is_number_type(score) else lambda score, s: score)


class Scaling(NamedTuple):
    inner: Any
    clip: float
    scales_target: bool
    state: np.ndarray
    tally: np.ndarray  # each feature's mean; for sparse rows, its count of non-zeros
    squares: np.ndarray
    factor: np.ndarray
    scratch: np.ndarray

    def expect(self, row: Any) -> None:
        expect(self.inner, row)

    def predict(self, row: Any) -> Any:
        _scale_into_scratch(self, row)
        score = predict(self.inner, with_entries(row, part(self.scratch, 0, length(row))))
        return _in_target_units(score, self.state[0])

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s = self.state[0]
        if weight > 0:  # a masked row may hold anything, and must not move the scale
            s.rows += 1
            _observe(self, row, s.rows)
            if self.scales_target:
                gap = y - s.y_mean
                s.y_mean += gap / s.rows
                s.y_squares += gap * (y - s.y_mean)
                s.y_spread = sqrt(s.y_squares / s.rows)
        if self.scales_target:
            y = (y - s.y_mean) / s.y_spread if s.y_spread > 0 and weight > 0 else 0.0
        _scale_into_scratch(self, row)
        learn(self.inner, with_entries(row, part(self.scratch, 0, length(row))), y, weight, loss)

    def per_feature(self) -> tuple[str, ...]:
        return "tally", "squares", "factor"


class Standardised(Wrapper):
    """A learner that sees each feature with mean 0 and variance 1, by the rows so far.

    The scaler is part of the model: the previous model is scored with the previous scaler. Sparse rows are never
    centred; each feature is divided by the root mean square of its non-zeros. `coef_`, `predict` and the losses are
    in the data's own units, while the learner's settings apply to the scaled data.

    Args:
        learner: An untrained learner. It is left so: read the model from this object.
        target: Whether to standardise a regression target too.
        clip: Scaled features are kept within ±clip, so that one outlier cannot wreck the model. None for no limit.
    """

    def __init__(self, learner: Learner, *, target: bool = True, clip: float | None = 8.0) -> None:
        super().__init__(learner)
        if self._loss.task == NO_TARGET:
            raise ValueError("Standardised would rescale the experts' losses; use Hedge on its own")
        self.target, self.clip = bool(target), positive_or_none("clip", clip)

    @property
    def stability(self) -> Callable[[int], float]:
        """The learner's rate. The scaler's own is 1/t, which no learner beats."""
        return self.learner.stability

    def _build(self, width: int) -> Any:
        state = np.zeros(1, _STATE)
        scales_target = self.target and self._loss.task == REGRESSION
        state["y_spread"] = not scales_target
        vectors = (padded(width) for _ in range(4))
        return Scaling(self._inner._build(width), self.clip or np.inf, scales_target, state, *vectors)

    def _coefficients_of(self, kernel: Any) -> tuple[np.ndarray, Any]:
        coef, intercept = self._inner._coefficients_of(kernel.inner)
        s, coef = kernel.state[0], coef * kernel.factor[: self._width]
        if not self._sparse:
            intercept = intercept - coef @ kernel.tally[: self._width]
        return coef * s["y_spread"], intercept * s["y_spread"] + s["y_mean"]
