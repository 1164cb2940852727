"""`Standardised`: scales features and targets on line, as part of the model."""

from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.arguments import positive_or_none
from oeuvre_fast._jit.compose import is_built_in
from oeuvre_fast._jit.lanes import WIDTH, padded, whole_lanes
from oeuvre_fast.kernels._contracts import LearnerKernel
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners.standardised._dense import dense_scaler
from oeuvre_fast.learners.standardised._held import HeldScaling
from oeuvre_fast.learners.standardised._scaling import Scaling, ScalingState
from oeuvre_fast.learners.standardised._sparse import sparse_scaler
from oeuvre_fast.learners.standardised._wild import TARGET, WildLog
from oeuvre_fast.losses import NO_TARGET, REGRESSION


class Standardised(Wrapper):
    """A learner that sees each feature with mean 0 and variance 1, by the rows up to its last refresh.

    The scaler is part of the model: the previous model is scored with the previous scaler. Sparse rows are never
    centred; each feature is divided by the root mean square of its non-zeros. `coef_`, `predict` and the losses are
    in the data's own units, while the learner's settings apply to the scaled data.

    A lone value far beyond a column's others, or a code such as -999, counts as the mean, with a `WildValueWarning`.

    Args:
        learner: An untrained learner. It is left so: read the model from this object.
        target: Whether to standardise a regression target too.
        clip: Scaled features are kept within ±clip, so that one outlier cannot wreck the model. With None,
            even a wild one is left in its row, so a linear model stays linear.
    """

    def __init__(self, learner: Learner, *, target: bool = True, clip: float | None = 8.0) -> None:
        super().__init__(learner)
        if self._engine.loss.task == NO_TARGET:
            raise ValueError("Standardised would rescale the experts' losses; use Hedge on its own")
        self.target, self.clip = bool(target), positive_or_none("clip", clip)

    @property
    def stability(self) -> Callable[[int], float]:
        """The learner's rate. The scaler's own is 1/t, which no learner beats."""
        return self.learner.stability

    def _build(self, shape: Shape) -> LearnerKernel:
        width, clip = shape.width, self.clip or np.inf
        scales_target = self.target and self._engine.loss.task == REGRESSION
        numbers = shape.numbers if shape.sparse else width
        scaler = sparse_scaler(width, clip) if numbers is None else dense_scaler(numbers, clip)
        inner = self._build_inner(shape)
        is_quick = numbers is not None and is_built_in(type(inner)) and hasattr(inner, "learn_and_score")
        target = dense_scaler(1, np.inf, TARGET)
        target.factors[0] = not scales_target
        state = target, scales_target, ScalingState.new(y_spread=not scales_target), WildLog.new()
        scratch = padded(2 * whole_lanes(width + WIDTH))
        return (HeldScaling if is_quick else Scaling)(inner, scaler, *state, scratch)
