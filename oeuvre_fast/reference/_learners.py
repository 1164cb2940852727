"""The learners' rules."""

from itertools import pairwise
from typing import Any

import numpy as np

from oeuvre_fast.reference._model import Loss, Model, Numbers

# The linear learners. Each keeps its weights in `w`, with the intercept last, and for softmax a row for each class.

FTRL_RATE = 0.7  # by default, over the root mean squared norm of a row; it suited simulated streams


def shrink(x: np.ndarray, amount: Numbers) -> np.ndarray:
    return np.sign(x) * np.maximum(abs(x) - amount, 0)


class Linear(Model):
    plateau = 1.0  # an older pickle has none

    def __init__(
        self,
        width: int,
        *,
        loss: str | Loss = "squared",
        learning_rate: float | None = None,
        plateau: float = 1.0,
        power: float = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        radius: float | None = None,
        fit_intercept: bool = True,
        classes: int | None = None,
    ) -> None:
        super().__init__(loss)
        self.rate, self.power, self.radius, self.one = learning_rate, power, radius, float(fit_intercept)
        self.plateau = plateau
        self.l1, self.l2 = np.append(np.full(width, l1), 0), np.append(np.full(width, l2), 0)
        shape = (classes, width + 1) if classes else (width + 1,)
        self.w, self.total, self.size_sum = np.zeros(shape), np.zeros(shape), 0.0

    def predict(self, x: np.ndarray) -> Numbers:
        return self.w @ np.append(x, 1)

    def step_and_gradient(self, x: np.ndarray, y: float, weight: float) -> tuple[float, np.ndarray]:
        self.t += 1
        gradient = weight * np.multiply.outer(self.slope(self.predict(x), y), np.append(x, self.one))
        if self.rate is not None:
            return self.rate / self.t**self.power, gradient
        squared_norm = weight * (x @ x + self.one)
        self.size_sum += squared_norm
        n = self.size_sum / self.t
        step = self.step_scale / n / (1 + self.t / n / self.plateau) ** self.power if n else 0.0
        return step, gradient / max(1, step * squared_norm / (2 * self.step_scale))


class OGD(Linear):
    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        step, gradient = self.step_and_gradient(x, y, weight)
        self.w = np.maximum(1 - step * self.l2, 0) * self.w - step * gradient
        if self.radius:
            self.w = self.w / max(1, float(np.linalg.norm(self.w)) / self.radius)


class ExponentiatedGradient(Linear):
    def __init__(self, width: int, *, radius: float, signed: bool, **settings: Any) -> None:
        super().__init__(width, **settings)
        self.bound, self.signed = radius, signed
        self.w[:-1] = 0 if signed else radius / width

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        step, gradient = self.step_and_gradient(x, y, weight)
        self.total = self.total - step * gradient
        theta = self.total[:-1] * (len(x) / self.bound if self.rate is None else 1)
        both = np.array([theta, -theta if self.signed else np.full(len(x), -np.inf)])
        up, down = np.exp(both - both.max())
        self.w = np.append(self.bound * (up - down) / (up + down).sum(), self.total[-1])


class DualAveraging(Linear):
    """RDA if the penalties are paid at each step, and FTRL with one rate if they are paid once."""

    def __init__(self, width: int, *, per_step: bool, **settings: Any) -> None:
        super().__init__(width, **settings)
        self.per_step = per_step

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        step, gradient = self.step_and_gradient(x, y, weight)
        self.total = self.total + gradient
        times = self.t if self.per_step else 1
        self.w = -shrink(self.total, times * self.l1) * step / (1 + step * times * self.l2)


class FTRL(Linear):
    """FTRL-Proximal. If `relative`, the rate is over the root mean squared norm, and beta is in mean weights."""

    relative = False  # an older pickle has none

    def __init__(self, width: int, *, beta: float | None = None, relative: bool = False, **settings: Any) -> None:
        super().__init__(width, **settings)
        self.beta, self.z, self.n = beta, np.zeros(self.w.shape), np.zeros(self.w.shape)
        self.relative, self.weights = relative, np.zeros(0)

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        self.t += 1
        self.size_sum += weight * (x @ x + self.one)
        mean_norm = self.size_sum / self.t or 1.0
        alpha = self.rate or FTRL_RATE / np.sqrt(mean_norm)
        beta = self.beta if self.beta is not None else 1.0 if self.rate else alpha * mean_norm / self.step_scale
        if self.relative and weight:
            self.weights = np.append(self.weights, weight)
            alpha, beta = alpha / np.sqrt(self.size_sum / self.weights.sum()), beta * self.weights.mean()
        g = weight * np.multiply.outer(self.slope(self.predict(x), y), np.append(x, self.one))
        sigma = (np.sqrt(self.n + g**2) - np.sqrt(self.n)) / alpha
        self.z, self.n = self.z + g - sigma * self.w, self.n + g**2
        curvature = (beta + np.sqrt(self.n)) / alpha + self.l2
        self.w = np.divide(-shrink(self.z, self.l1), curvature, out=self.w.copy(), where=g != 0)


class Hedge(Model):
    def __init__(
        self, width: int, *, loss: str | Loss = "given", learning_rate: float | None = None, power: float = 0.5
    ) -> None:
        super().__init__(loss)
        self.rate, self.power = np.sqrt(np.log(width)) if learning_rate is None else learning_rate, power
        self.totals, self.w = np.zeros(width), np.full(width, 1 / width)

    def predict(self, x: np.ndarray) -> float:
        return self.w @ x

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        self.t += 1
        self.totals = self.totals + weight * self.value(x, y)
        scores = np.exp(-self.rate / self.t**self.power * (self.totals - self.totals.min()))
        self.w = scores / scores.sum()


class FTL(Linear):
    """Solves the ridge regression afresh at each step."""

    def __init__(self, width: int, *, ridge: float = 1.0, fit_intercept: bool = True) -> None:
        super().__init__(width, fit_intercept=fit_intercept)
        self.gram = np.diag(np.append(np.full(width, ridge), 1 - self.one))

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        self.t += 1
        x = np.append(x, self.one)
        self.gram, self.total = self.gram + weight * np.outer(x, x), self.total + weight * y * x
        if self.gram[-1, -1]:
            self.w = np.linalg.solve(self.gram, self.total)


# A fully connected network. Each layer is a matrix of inputs by outputs, with the biases as its last row.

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
