"""Scoring a learner on a stream by keeping a copy of its previous self."""

import copy
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

import numpy as np

from oeuvre_fast.reference._anchored import snapshot_steps
from oeuvre_fast.reference._losses import LOSSES, Loss, Numbers
from oeuvre_fast.reference._scales import DenseColumn, SparseColumn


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
    def __init__(self, inner: Model, width: int, *, target: bool, sparse: bool = False, clip: float = 8.0) -> None:
        super().__init__(Loss(inner.value, inner.slope, inner.step_scale))
        self.inner, self.target, self.sparse, self.clip = inner, target, sparse, clip
        self.columns = (SparseColumn() if sparse else DenseColumn(),) * width + (DenseColumn(),)  # the target is last
        self.mean, self.spread = np.zeros(width + 1), np.zeros(width + 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle holds the rows, and not the columns."""
        vars(self).update(state)
        if (rows := vars(self).pop("seen", None)) is not None:
            starts: list[Any] = [SparseColumn() if self.sparse else DenseColumn()] * (rows.shape[1] - 1) + [
                DenseColumn()
            ]
            self.columns = tuple(
                reduce(type(start).with_value, x, start) for start, x in zip(starts, rows.T, strict=True)
            )

    def scale(self, values: np.ndarray) -> np.ndarray:
        return np.divide(values - self.mean, self.spread, out=np.zeros(len(values)), where=self.spread > 0)

    def predict(self, x: np.ndarray) -> Numbers:
        score = self.inner.predict(self.scale(np.append(x, 0))[:-1].clip(-self.clip, self.clip))
        return self.mean[-1] + self.spread[-1] * score if self.target else score

    def learn(self, x: np.ndarray, y: float, weight: float = 1.0) -> None:
        row = np.append(x, y)
        if weight:
            self.columns = tuple(column.with_value(value) for column, value in zip(self.columns, row, strict=True))
            self.mean, self.spread = np.array([column.scale() for column in self.columns]).T
        z = self.scale(row)
        target = z[-1] * (weight > 0 and not self.columns[-1].has_tamed) if self.target else y
        self.inner.learn(z[:-1].clip(-self.clip, self.clip), target, weight)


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
