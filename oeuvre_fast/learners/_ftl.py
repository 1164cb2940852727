"""`FTL`: follow the leader for the squared loss, which is recursive least squares."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lane_numbers, lanes, load_whole, padded, store_whole, total, where
from oeuvre_fast._jit.pointers import unsigned
from oeuvre_fast._jit.rows import Row, entries, gather
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._rows import add_row, dot
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._layers import make_layer
from oeuvre_fast.losses import LossLike

MAX_WIDTH = 4096  # the triangle then takes 135 MB, and a row some milliseconds


class LeastSquaresState(Record):
    mass: float
    bias: float


@inline
def _rotate_in(k: "LeastSquares", x: np.ndarray, weight: float) -> None:
    """Fold a centred row into the factors, one column at a time, by Gentleman's rotations. `x` is used up."""
    for j in range(len(k.diagonal)):
        lead, old = x[unsigned(j)], k.diagonal[unsigned(j)]
        k.diagonal[unsigned(j)] = new = fma(weight * lead, lead, old)
        keep, gain = old / new, weight * lead / new
        weight *= keep
        for i in range((j + 1) // WIDTH * WIDTH, len(x), WIDTH):
            r, rest = load_whole(k.triangle, j * len(x) + i), where(lane_numbers() + i > j, load_whole(x, i), 0.0)
            left = fma(-lead, r, rest)
            # The two forms are equal. The first adds no rounding over a long run; the second none after a large row.
            store_whole(k.triangle, j * len(x) + i, fma(gain, left, r) if keep > 0.5 else fma(gain, rest, keep * r))
            store_whole(x, i, left)


@inline
def _solve(k: "LeastSquares") -> None:
    stride = len(k.weights)
    for j in range(len(k.diagonal) - 1, -1, -1):
        result = lanes(0.0)
        for i in range(stride - WIDTH, j + 1 - WIDTH, -WIDTH):
            result = fma(load_whole(k.triangle, j * stride + i), load_whole(k.weights, i), result)
        k.weights[unsigned(j)] = -total(result)


class LeastSquares(NamedTuple):
    """With the target as a last column, the centred Gram matrix plus the ridge is U' D U.

    U is `triangle` plus the identity, and D is `diagonal`. Keeping the factors, and not the inverse, keeps the matrix
    positive whatever the rounding.
    """

    fits_intercept: bool
    state: Records[LeastSquaresState]
    means: np.ndarray
    diagonal: np.ndarray
    triangle: np.ndarray
    weights: np.ndarray  # and then -1, for the target
    scratch: np.ndarray

    def predict(self, row: Row) -> float:
        return dot(self.weights, row) + self.state[0].bias

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        if weight == 0:
            return
        s, x, width = self.state[0], self.scratch, len(self.diagonal)
        for i in range(0, len(x), WIDTH):
            gap = where(lane_numbers() + i == width, y, entries(row, i)) - load_whole(self.means, i)
            store_whole(x, i, gap)
        if self.fits_intercept:
            add_row(self.means, x, weight / (s.mass + weight))
            s.mass, weight = s.mass + weight, weight * (s.mass / (s.mass + weight))
        _rotate_in(self, x, weight)
        _solve(self)
        s.bias = 0.0 - dot(self.weights, self.means)

    def weights_at(self, row: Row, k: int) -> Lanes:
        return gather(self.weights, row, k)

    def intercepts(self) -> float:
        return self.state[0].bias

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.weights, self.state["bias"][0]


class FTL(Learner):
    """Follow the leader: after every row, the ridge regression on all rows so far.

        w = argmin  sum of (w . x + intercept - y)**2 + ridge |w|**2

    There is no step size, and the features need no scaling. A row costs the square of the number of features, be it
    dense or sparse, and there may be at most 4,096.

    Args:
        loss: Only "squared" has this closed form.
        ridge: Above 0. It is the `alpha` of scikit-learn's `Ridge`. The intercept has no penalty.

    The other arguments are those of `OGD`.

    Examples:
        >>> from oeuvre_fast import evaluate
        >>> learner = FTL(ridge=1e-9)
        >>> _ = evaluate(learner, [[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
        >>> learner.coef_.round(6), round(learner.intercept_, 6)
        (array([2.]), 1.0)

    See Gentleman (1973).
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        ridge: float = 1.0,
        fit_intercept: bool = True,
    ) -> None:
        if not isinstance(loss, str) or loss not in ("squared", "mse"):
            raise ValueError(f'FTL is least squares, so its loss is "squared"; for {loss!r}, use OGD or FTRL')
        super().__init__(loss=loss, metric=metric, takes_sparse=False, averageable=True)
        self.ridge, self.fit_intercept = number("ridge", ridge, above=0), bool(fit_intercept)

    @property
    def stability(self) -> Stability:
        """1/t, once there are more rows than features."""
        return Stability(1.0, lag=1)

    def _build(self, shape: Shape) -> LearnerKernel:
        width = shape.width
        if width > MAX_WIDTH:
            raise ValueError(f"FTL takes at most {MAX_WIDTH} features, not {width}: its cost is their square. Use OGD")
        means, weights, scratch = (padded(width + 1) for _ in range(3))
        weights[width] = -1.0
        factors = np.full(width, self.ridge), make_layer(width, width + 1)
        return LeastSquares(self.fit_intercept, LeastSquaresState.new(), means, *factors, weights, scratch)
