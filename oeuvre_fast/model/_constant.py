"""The loss of the best constant prediction, which shows whether a model has learnt anything."""

import math
from typing import Self

import numpy as np


class BestConstant:
    """`sums` holds each class's weight, or else a quantity's weight, mean and sum of squared deviations."""

    def __init__(self, sums: np.ndarray) -> None:
        self.sums = sums
        self._has_classes = len(sums) > 1

    @classmethod
    def start(cls, classes: int) -> Self:
        """`classes` is their number, or 0 for a quantity."""
        return cls(np.zeros((classes, 1) if classes else (1, 3)))

    def add(self, y: np.ndarray, weight: np.ndarray | None) -> None:
        if self._has_classes:
            self.sums[:, 0] += np.bincount(y.astype(np.intp), weight, len(self.sums))
        elif (added := len(y) if weight is None else weight.sum()) > 0:
            mass, mean, squares = self.sums[0]
            own_mean = np.average(y, weights=weight)
            squares += added * np.average((y - own_mean) ** 2, weights=weight)
            gap, share = own_mean - mean, added / (mass + added)
            self.sums[0] = mass + added, mean + gap * share, squares + gap * gap * mass * share

    def most_loss(self, metric: str) -> float | None:
        """`loss`, or else a bound on it."""
        if metric in ("absolute", "huber") and (variance := self.loss("squared")) is not None:
            return math.sqrt(variance) if metric == "absolute" else variance / 2
        return self.loss(metric)

    def loss(self, metric: str) -> float | None:
        """None where it would take more than these sums to find."""
        if not (mass := self.sums[:, 0].sum()):
            return None
        if not self._has_classes:
            return float(self.sums[0, 2] / mass) if metric == "squared" else None
        shares = self.sums[self.sums > 0] / mass
        if metric in ("logistic", "softmax"):
            return float(shares @ np.log(1 / shares))
        return float(1 - shares.max()) * (2 if metric == "hinge" else 1)
