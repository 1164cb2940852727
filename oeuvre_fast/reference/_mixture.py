"""Eight Kalman filters and their weights. Each has a mean, and a covariance in units of the loss variance b2."""

import numpy as np

FILTERS = 8
LEVEL, TREND, NEWER, OLDER = range(4)  # the states; the last two are the gaps to the anchors, if there are any


class Filters:
    def __init__(self, states: int) -> None:
        self.axes = np.eye(states)
        self.believe(0.0, np.ones(FILTERS) / FILTERS)

    def believe(self, loss: float, prior: np.ndarray) -> None:
        self.mean, self.cov = np.tile(loss * self.axes[LEVEL], (FILTERS, 1)), np.zeros((FILTERS, *self.axes.shape))
        self.cov[:, LEVEL, LEVEL], self.weight = 1, prior

    def transform(self, entries: dict[tuple[int, int], np.ndarray | float]) -> None:
        """Multiply the state by a matrix that is the identity but for these entries."""
        step = np.tile(self.axes, (FILTERS, 1, 1))
        for (row, column), entry in entries.items():
            step[:, row, column] = entry
        self.mean, self.cov = np.einsum("jab,jb->ja", step, self.mean), step @ self.cov @ step.swapaxes(1, 2)

    def disturb(self, direction: np.ndarray, variance: np.ndarray | float, mean: np.ndarray | float = 0.0) -> None:
        """Move the state along a direction, which may differ between the filters, by a random amount."""
        direction = np.broadcast_to(direction, self.mean.shape)
        self.mean = self.mean + np.reshape(mean, (-1, 1)) * direction
        self.cov = self.cov + np.reshape(variance, (-1, 1, 1)) * direction[:, :, None] * direction[:, None, :]

    def expect(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the state along a direction."""
        return self.mean @ direction, (self.cov @ direction @ direction).clip(min=0)

    def observe(self, direction: np.ndarray, value: float, noise: np.ndarray | float) -> None:
        (mean, variance), covariance = self.expect(direction), self.cov @ direction
        gain = covariance / (variance + noise)[:, None]
        self.mean = self.mean + gain * (value - mean[:, None])
        self.cov = self.cov - gain[:, :, None] * covariance[:, None, :]

    def mix(self, fresh: float, prior: np.ndarray, jump: np.ndarray, unit: float) -> None:
        """Move a share of the weight back to the prior. It takes the mixture's mean and covariance along."""
        gap = self.mean - self.weight @ self.mean
        outer = gap[:, :, None] * unit * gap[:, None, :]
        pooled = np.tensordot(self.weight, self.cov + outer, 1)
        self.weight = (1 - fresh) * self.weight + fresh * prior
        share = (fresh * prior / self.weight)[:, None, None]
        self.mean = self.mean - share[:, 0] * gap
        self.cov = (1 - share) * (self.cov + share * outer) + share * pooled
        self.disturb(self.axes[LEVEL], share[:, 0, 0] * jump)
