"""The kernel of `OGD` for several classes: a weight for each feature and class."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import state_of
from oeuvre_fast._jit.access import load_whole
from oeuvre_fast._jit.lanes import padded, sqrt
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.kernels._loop import Scores, predict, slope
from oeuvre_fast.kernels._rows import add_row, dot, squared_norm
from oeuvre_fast.learners._layers import add_outer, apply_layer, make_layer
from oeuvre_fast.learners._scale import fold, unfold
from oeuvre_fast.learners._schedule import Schedule, damping, step_size

# The weights are scale * layer, and `norm2` is their squared norm.
_STATE = state_of("steps", "size_sum", "scale", "norm2", "folds")


class SoftmaxDescent(NamedTuple):
    schedule: Schedule
    l2: float
    radius: float
    intercept: float
    classes: int
    state: np.ndarray
    layer: np.ndarray
    biases: np.ndarray
    scratch_scores: np.ndarray
    scratch_products: np.ndarray

    def predict(self, row: Any) -> Scores:
        apply_layer(self.layer, self.state[0].scale, self.biases, row, self.scratch_scores)
        return Scores(part(self.scratch_scores, 0, self.classes))

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s, size, slopes = self.state[0], squared_norm(row), self.scratch_scores
        scores = predict(self, row)
        if self.radius < np.inf:
            for c in range(self.classes):
                self.scratch_products[c] = slopes[c] - self.biases[c]
        slope(loss, scores, y)

        s.steps += 1
        s.size_sum += weight * (size + self.intercept)
        step = step_size(self.schedule, s.steps, s.size_sum)
        move = -step * weight * damping(self.schedule, step, weight * (size + self.intercept))
        decay = max(1 - step * self.l2, 1e-30)
        s.scale *= decay
        add_outer(self.layer, row, move / s.scale, slopes)
        add_row(self.biases, slopes, move * self.intercept)

        if self.radius < np.inf:
            change = 2 * decay * dot(self.scratch_products, slopes) + move * size * squared_norm(slopes)
            s.norm2 = max(0.0, decay * decay * s.norm2 + move * change)
            pull = min(1.0, self.radius / sqrt(s.norm2 + squared_norm(self.biases)))
            s.scale, s.norm2 = s.scale * pull, s.norm2 * pull * pull
            for c in range(self.classes):
                self.biases[c] *= pull
        s.scale = fold(part(self.layer, 0, self.layer.size), s.scale, s)

    def weights_at(self, row: Any, k: int) -> Any:
        return self.state[0].scale * load_whole(self.layer, k)

    def intercepts(self) -> Scores:
        return Scores(self.biases)

    def shrinkage(self) -> tuple[float, float]:
        return self.state[0].scale, self.state[0].folds

    def per_feature(self) -> tuple[str, ...]:
        return ("layer",)

    def undo(self, saved: dict[str, np.ndarray]) -> None:
        unfold(self.layer, self.state, saved["state"])

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state["scale"][0] * self.layer.T[: self.classes], self.biases[: self.classes]


def softmax_descent(learner: Any, width: int, l2: float) -> SoftmaxDescent:
    (classes,), state = learner._score_shape, np.zeros(1, _STATE)
    state["scale"] = 1.0
    settings = learner._schedule, l2, learner.radius or np.inf, float(learner.fit_intercept), classes
    return SoftmaxDescent(*settings, state, make_layer(width, classes), *(padded(classes) for _ in range(3)))
