"""`Standardised`: scales features and targets on line, as part of the model."""

from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.arguments import positive_or_none
from oeuvre_fast._jit.lanes import padded, whole_lanes
from oeuvre_fast.kernels._contracts import LearnerKernel
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._ogd import GradientDescent
from oeuvre_fast.learners.standardised._fused import PLAN_SIZE, FusedDescent, FusedScaling
from oeuvre_fast.learners.standardised._plain import DenseScaler, Scaling, SparseScaler, TargetScale
from oeuvre_fast.learners.standardised._wild import DOUBTS, Doubt, Guard, WildLog
from oeuvre_fast.losses import NO_TARGET, REGRESSION


class Standardised(Wrapper):
    """A learner that sees each feature with mean 0 and variance 1, by the rows so far.

    The scaler is part of the model: the previous model is scored with the previous scaler. Sparse rows are never
    centred; each feature is divided by the root mean square of its non-zeros. `coef_`, `predict` and the losses are
    in the data's own units, while the learner's settings apply to the scaled data.

    A lone value far beyond a column's others is kept out of its scale, with a `WildValueWarning`.

    Args:
        learner: An untrained learner. It is left so: read the model from this object.
        target: Whether to standardise a regression target too.
        clip: Scaled features are kept within ±clip, so that one outlier cannot wreck the model. None for no limit.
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
        inner, width = self._build_inner(shape), shape.width
        scales_target = self.target and self._engine.loss.task == REGRESSION
        sums = self.clip or np.inf, padded(width), padded(width), padded(width)
        scaler = (
            SparseScaler(*sums, Doubt.many(DOUBTS), WildLog.new())
            if shape.sparse
            else DenseScaler(*sums, Guard.many(width), WildLog.new())
        )
        kind: type[Scaling] = Scaling
        if not shape.sparse and self._engine.traits.batch == 1:
            kind = FusedDescent if type(inner) is GradientDescent else FusedScaling
        state = TargetScale.new(y_spread=not scales_target)
        scratch = padded(whole_lanes(width) * (3 if kind is FusedScaling else 1)), padded(PLAN_SIZE)
        return kind(inner, scaler, scales_target, state, *scratch)
