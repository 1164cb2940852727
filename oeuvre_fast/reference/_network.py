"""A fully connected network. Each layer is a matrix of inputs by outputs, with the biases as its last row."""

from itertools import pairwise

import numpy as np

from oeuvre_fast.reference._losses import Loss, Numbers
from oeuvre_fast.reference._model import Model

# A layer with m inputs starts uniform within ±sqrt(spread / m).
FIRST_SPREAD, HIDDEN_SPREAD, LAST_SPREAD = 0.3, 6, 3
PACE = 0.7  # the default step of each layer, as a share of the one that would suit it alone
PATIENCE = 1000  # rows before the default step starts to fall
BATCH_POWER, LEAST_BATCH_FACTOR = -0.6, 1 / 8  # in a batch, an input's squared norm counts for batch**power of itself


class MLP(Model):
    def __init__(
        self,
        width: int,
        *,
        loss: str | Loss = "squared",
        hidden: tuple[int, ...] = (32,),
        activation: str = "relu",
        batch_size: int = 1,
        learning_rate: float | None = None,
        power: float = 0.5,
        l2: float = 0.0,
        seed: int = 0,
        classes: int | None = None,
    ) -> None:
        super().__init__(loss)
        self.tanh, self.batch, self.classes = activation == "tanh", batch_size, classes
        self.rate, self.power, self.l2 = learning_rate, power, l2
        rng, shapes = np.random.default_rng(seed), pairwise([width, *hidden, classes or 1])
        self.w = [
            np.vstack([rng.uniform(-1, 1, (m, n)) * np.sqrt(spread / m), np.zeros(n)])
            for (m, n), spread in zip(
                shapes, [FIRST_SPREAD, *[HIDDEN_SPREAD] * (len(hidden) - 1), LAST_SPREAD], strict=True
            )
        ]
        self.change, self.size_sums, self.rows = [0 * w for w in self.w], np.zeros(len(self.w)), 0

    def inputs(self, x: np.ndarray) -> list[np.ndarray]:
        """What each layer takes in, with a 1 for the bias."""
        found = [np.append(x, 1)]
        for w in self.w[:-1]:
            found.append(np.append(np.tanh(found[-1] @ w) if self.tanh else np.maximum(found[-1] @ w, 0), 1))
        return found

    def predict(self, x: np.ndarray) -> Numbers:
        scores = self.inputs(x)[-1] @ self.w[-1]
        return scores if self.classes else scores[0]

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        self.rows += 1
        inputs, slopes = self.inputs(x), [np.atleast_1d(self.slope(self.predict(x), y))]
        for w, h in zip(self.w[:0:-1], inputs[:0:-1], strict=True):
            slopes.insert(0, (w @ slopes[0] * (1 - h**2 if self.tanh else h > 0))[:-1])

        steps, share = self.steps_and_share(inputs, slopes, weight)
        gradients = (share / self.batch * np.outer(h, slope) for h, slope in zip(inputs, slopes, strict=True))
        self.change = [c - step * g for c, step, g in zip(self.change, steps, gradients, strict=True)]
        if self.rows % self.batch == 0:
            kept = [
                np.vstack([w[:-1] * max(1 - step * self.l2, 0), w[-1]]) for w, step in zip(self.w, steps, strict=True)
            ]
            self.w = [w + c for w, c in zip(kept, self.change, strict=True)]
            self.change, self.t = [0 * w for w in self.w], self.t + 1

    def steps_and_share(
        self, inputs: list[np.ndarray], slopes: list[np.ndarray], weight: float
    ) -> tuple[np.ndarray, float]:
        """Each layer's step size, and how much of this row's gradient to use."""
        if self.rate is not None:
            return np.full(len(self.w), self.rate / (self.t + 1) ** self.power), weight
        squared_norms = weight * np.array(
            [1 + max(self.batch**BATCH_POWER, LEAST_BATCH_FACTOR) * h[:-1] @ h[:-1] for h in inputs]
        )
        self.size_sums = self.size_sums + squared_norms
        pace = PACE * self.step_scale / (1 + self.t * self.batch / PATIENCE) ** self.power
        steps = pace * self.rows / self.size_sums if self.size_sums.all() else 0 * squared_norms
        energy = np.array([slope @ slope for slope in slopes])
        reach, most = steps * squared_norms @ energy, 2 * self.step_scale * energy[-1]
        return steps, weight * (most / reach if reach > most else 1)
