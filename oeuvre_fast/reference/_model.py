"""Losses, and scoring a learner on a stream by keeping a copy of its previous self."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from oeuvre_fast.reference._blended import snapshot_steps
from oeuvre_fast.reference._features import DenseColumn, SparseColumn

# Each loss in terms of a score s and a target y.

Numbers: TypeAlias = np.ndarray | float


class Loss(NamedTuple):
    value: Callable[..., Numbers]
    slope: Callable[..., Numbers]
    step_scale: float  # of the default step


def no_slope(s: Numbers, y: float) -> float:
    raise TypeError("this loss cannot be trained on")


def huber(delta: float) -> Loss:
    return Loss(
        lambda s, y: np.where(abs(s - y) <= delta, (s - y) ** 2 / 2, delta * (abs(s - y) - delta / 2)),
        lambda s, y: np.clip(s - y, -delta, delta),
        0.5,
    )


def softmax(s: np.ndarray, y: float) -> float:
    return np.logaddexp.reduce(s) - s[int(y)]


def softmax_slope(s: np.ndarray, y: float) -> np.ndarray:
    return np.exp(s - np.logaddexp.reduce(s)) - (np.arange(len(s)) == y)


def error_rate(s: Numbers, y: Numbers) -> Numbers:
    if np.ndim(s) > np.ndim(y):
        return 1.0 * (np.take(s, int(y)) <= np.delete(s, int(y)).max())
    return 1.0 * (y * s <= 0)


LOSSES: dict[str, Loss] = {
    "squared": Loss(lambda s, y: (s - y) ** 2, lambda s, y: 2 * (s - y), 0.25),
    "absolute": Loss(lambda s, y: abs(s - y), lambda s, y: np.sign(s - y), 0.4),
    "huber": huber(1.0),
    "logistic": Loss(lambda s, y: np.logaddexp(0, -y * s), lambda s, y: -y * np.exp(-np.logaddexp(0, y * s)), 1.5),
    "hinge": Loss(lambda s, y: np.maximum(0, 1 - y * s), lambda s, y: -y * (y * s <= 1), 0.7),
    "softmax": Loss(softmax, softmax_slope, 1.5),
    "error_rate": Loss(error_rate, no_slope, 0.0),
    "given": Loss(lambda s, y: s, no_slope, 0.0),
}


LONGEST_HOLD, HELD_PART = 256, 64  # a scale is held for a 64th of the rows so far, up to 256


class Model:
    """A learner. `learn` replaces its arrays and never edits them, so a shallow copy is a snapshot."""

    w: Any  # the weights: an array, or for a network a list of them

    def __init__(self, loss: str | Loss) -> None:
        self.value, self.slope, self.step_scale = LOSSES[loss] if isinstance(loss, str) else loss
        self.t = 0

    def predict(self, x: np.ndarray) -> Numbers:
        raise NotImplementedError

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        raise NotImplementedError

    def snapshot(self) -> Self:
        frozen = copy.copy(self)
        vars(frozen).update({name: part.snapshot() for name, part in vars(self).items() if isinstance(part, Model)})
        return frozen


def loss_pairs(
    model: Model,
    X: np.ndarray,
    y: np.ndarray | None = None,
    *,
    metric: str | Callable[..., Numbers] | None = None,
    weights: np.ndarray | None = None,
    batch: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Train the model, and return the current and the previous model's loss at each step. Two classes are ±1."""
    current, previous = _losses(model, X, y, metric, weights, batch, anchors=0)
    return current, previous


def anchor_losses(
    model: Model,
    X: np.ndarray,
    y: np.ndarray | None = None,
    *,
    metric: str | Callable[..., Numbers] | None = None,
    weights: np.ndarray | None = None,
    batch: int = 1,
) -> np.ndarray:
    """The same, with the losses of the newer and of the older anchor as two more rows."""
    return _losses(model, X, y, metric, weights, batch, anchors=2)


def _losses(
    model: Model,
    X: np.ndarray,
    y: np.ndarray | None,
    metric: str | Callable[..., Numbers] | None,
    weights: np.ndarray | None,
    batch: int,
    anchors: int,
) -> np.ndarray:
    score = LOSSES[metric].value if isinstance(metric, str) else metric or model.value
    y = np.zeros(len(X)) if y is None else y
    weights = np.ones(len(X)) if weights is None else weights
    previous, losses, due = model.snapshot(), [], snapshot_steps(len(X))
    frozen = [previous] * anchors
    for step, start in enumerate(range(0, len(X) - batch + 1, batch), 1):
        rows = range(start, start + batch)
        mass = sum(weights[i] for i in rows)
        shares = {i: weights[i] / mass if mass else 1 / batch for i in rows}
        losses.append([sum(shares[i] * score(f.predict(X[i]), y[i]) for i in rows) for f in (model, previous, *frozen)])
        previous = model.snapshot()
        if step in due:
            frozen = [previous, *frozen][:anchors]
        for i in rows:
            model.learn(X[i], y[i], weights[i])
    return np.array(losses).T


class Standardised(Model):
    """Features beyond the first `width` are categories, and are left as they are."""

    def __init__(self, inner: Model, width: int, *, target: bool, sparse: bool = False, clip: float = 8.0) -> None:
        super().__init__(Loss(inner.value, inner.slope, inner.step_scale))
        self.inner, self.target, self.clip, self.due = inner, target, clip, 0
        self.columns: list[Any] = [SparseColumn() if sparse else DenseColumn()] * width
        self.y = DenseColumn()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle has its scales apart, and the target last. The oldest holds rows, and not columns."""
        vars(self).update(state)
        if "due" not in state:
            values = state["seen"].T if "seen" in state else [column[0] for column in state["columns"]]
            *features, self.y = map(DenseColumn, values, state["mean"], state["spread"])
            self.columns = list(features)
            for j, column in enumerate(self.columns if state["sparse"] else ()):
                squares = column.values[column.values != 0] ** 2 if "seen" in state else column.values
                self.columns[j] = SparseColumn(squares, 0, column.spread)
            self.due = 0

    def scale(self, values: np.ndarray) -> np.ndarray:
        scaled = [
            column.scaled(value, self.clip == np.inf) for column, value in zip(self.columns, values, strict=False)
        ]
        return np.append(np.clip(scaled, -self.clip, self.clip), values[len(scaled) :])

    def predict(self, x: np.ndarray) -> Numbers:
        score = self.inner.predict(self.scale(x))
        return self.y.mean + self.y.spread * score if self.target else score

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        pairs, count, seen = list(zip(self.columns, x, strict=False)), len(self.y.values) + 1, y * self.target
        if weight and count < self.due and all(one.is_ordinary(value) for one, value in [*pairs, (self.y, seen)]):
            self.columns, self.y = [column.with_value(value) for column, value in pairs], self.y.with_value(seen)
        elif weight:
            self.columns, self.y = [column.refreshed(value) for column, value in pairs], self.y.refreshed(seen, False)
            self.due = count + min(LONGEST_HOLD, 1 + count // HELD_PART)
        if self.target:
            y = self.y.scaled(y) if weight and not self.y.was_wild else 0.0
        self.inner.learn(self.scale(x), y, weight)


class Averaged(Model):
    """Predicts with the mean of the weights that `inner` has had since step `start`."""

    def __init__(self, inner: Model, *, start: int = 0) -> None:
        super().__init__(Loss(inner.value, inner.slope, inner.step_scale))
        self.inner, self.start, self.mean = inner, start, inner.snapshot()

    def predict(self, x: np.ndarray) -> Numbers:
        return self.mean.predict(x)

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        self.inner.learn(x, y, weight)
        if self.inner.t > self.t:
            self.t += 1
            count = max(1, self.t - self.start)
            moved = [old + (new - old) / count for old, new in zip(self.mean.w, self.inner.w, strict=True)]
            self.mean.w = moved if isinstance(self.inner.w, list) else np.array(moved)
