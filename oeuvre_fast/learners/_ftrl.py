"""`FTRL`: follow the regularised leader, by default in its per-coordinate proximal form."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import number, positive_or_none, state_of
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, padded, sqrt, where
from oeuvre_fast.kernels._loop import predict, slope
from oeuvre_fast.kernels._maths import shrink
from oeuvre_fast.kernels._rows import dot, entries, fetch_ahead, gather, length, scatter, squared_norm
from oeuvre_fast.learners._rda import dual_averaging
from oeuvre_fast.learners._schedule import GradientLearner, Schedule

_DEFAULT_RATE = 0.7  # over the root mean squared norm of a row

_STATE = state_of("steps", "size_sum", "bias", "bias_pull", "bias_root")


@inline
def _step(w: Any, pull: Any, root: Any, gradient: Any, rates: tuple[float, float, float]) -> tuple[Any, Any, Any]:
    """One coordinate's update. `pull` is the paper's -z, and `root` the square root of its n."""
    inverse_rate, base, l1 = rates
    new_root = sqrt(fma(root, root, gradient * gradient))
    pull = fma((new_root - root) * inverse_rate, w, pull - gradient)
    curvature = fma(new_root, inverse_rate, base)
    # A feature that is zero in this row keeps its weight, as it would in a sparse row.
    return where(gradient == 0.0, w, shrink(pull, l1) / curvature), pull, new_root


class Proximal(NamedTuple):
    schedule: Schedule
    beta: float  # NaN for the default
    l1: float
    l2: float
    intercept: float
    state: np.ndarray
    table: np.ndarray
    scratch_weights: np.ndarray  # these three are views of the table
    scratch_pull: np.ndarray
    scratch_root: np.ndarray

    def expect(self, row: Any) -> None:
        fetch_ahead(self.table, row)

    def predict(self, row: Any) -> float:
        return dot(self.scratch_weights, row) + self.state[0].bias

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s, rate = self.state[0], self.schedule.rate
        change = weight * slope(loss, predict(self, row), y)
        inverse_rate = base = 1 / rate
        if self.schedule.adaptive:
            s.steps += 1
            s.size_sum += weight * (squared_norm(row) + self.intercept)
            # The first steps are then those of OGD's default.
            inverse_rate, base = sqrt(s.size_sum / s.steps) / _DEFAULT_RATE, s.size_sum / s.steps / rate
        if self.beta >= 0:
            base = self.beta * inverse_rate

        rates = inverse_rate, base + self.l2, self.l1
        for k in range(0, length(row), WIDTH):
            w = gather(self.scratch_weights, row, k)
            pull, root = gather(self.scratch_pull, row, k), gather(self.scratch_root, row, k)
            w, pull, root = _step(w, pull, root, change * entries(row, k), rates)
            scatter(self.scratch_weights, row, k, w)
            scatter(self.scratch_pull, row, k, pull)
            scatter(self.scratch_root, row, k, root)
        unpenalised = inverse_rate, base, 0.0
        s.bias, s.bias_pull, s.bias_root = _step(s.bias, s.bias_pull, s.bias_root, change * self.intercept, unpenalised)

    def weights_at(self, row: Any, k: int) -> Any:
        return gather(self.scratch_weights, row, k)

    def intercepts(self) -> float:
        return self.state[0].bias

    def shrinkage(self) -> tuple[float, float]:
        return 1.0, 0.0

    def per_feature(self) -> tuple[str, ...]:
        return ("table",)

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.scratch_weights, self.state["bias"][0]


class FTRL(GradientLearner):
    """Follow the regularised leader on a linear model.

    By default it is FTRL-Proximal, where each feature has its own step size, which suits sparse rows:

        eta_j = learning_rate / (beta + sqrt(sum of squared gradients of feature j))

    Args:
        learning_rate: The paper's alpha. By default it suits the rows' norms.
        beta: 1 if `learning_rate` is given; otherwise it suits the loss and the rows' norms.
        l1: The L1 penalty on the summed loss. It makes weights exactly zero. The intercept has no penalty.
        l2: The penalty l2 / 2 times the squared norm, on the summed loss.
        per_coordinate: If false, all features share the step learning_rate / sqrt(t), and the regulariser is
            centred on zero.

    The other arguments are those of `OGD`. See McMahan and others (2013).
    """

    def __init__(
        self,
        *,
        loss: Any = "squared",
        metric: Any = None,
        learning_rate: float | None = None,
        beta: float | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        per_coordinate: bool = True,
        fit_intercept: bool = True,
        classes: Any = None,
    ) -> None:
        learning_rate = positive_or_none("learning_rate", learning_rate)
        super().__init__(learning_rate, 0.5, fit_intercept, loss=loss, metric=metric, classes=classes)
        if beta is not None and not per_coordinate:
            raise ValueError("beta is for per_coordinate=True only")
        self.beta = None if beta is None else number("beta", beta)
        self.l1, self.l2, self.per_coordinate = number("l1", l1), number("l2", l2), bool(per_coordinate)

    def _build(self, width: int) -> Any:
        if not self.per_coordinate:
            return dual_averaging(self, width, per_step=False)
        beta = self.beta if self.beta is not None else np.nan if self.learning_rate is None else 1.0
        settings = self._schedule, beta, self.l1, self.l2, float(self.fit_intercept)
        # A sparse row finds all three of a feature's numbers in one cache line; a dense row reads each in a run.
        table = padded(4 * width).reshape(-1, 4) if self._sparse else padded(3 * len(padded(width))).reshape(3, -1)
        return Proximal(*settings, np.zeros(1, _STATE), table, *(table.T if self._sparse else table)[:3])
