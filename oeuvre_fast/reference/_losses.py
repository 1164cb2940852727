"""Each loss as (value, slope, scale of the default step), in terms of a score s and a target y."""

from typing import Any

import numpy as np


def huber(delta: float) -> tuple[Any, Any, float]:
    return (
        lambda s, y: np.where(abs(s - y) <= delta, (s - y) ** 2 / 2, delta * (abs(s - y) - delta / 2)),
        lambda s, y: np.clip(s - y, -delta, delta),
        0.5,
    )


def softmax(s: np.ndarray, y: float) -> float:
    return np.logaddexp.reduce(s) - s[int(y)]


def softmax_slope(s: np.ndarray, y: float) -> np.ndarray:
    return np.exp(s - np.logaddexp.reduce(s)) - (np.arange(len(s)) == y)


def error_rate(s: Any, y: Any) -> Any:
    if np.ndim(s) > np.ndim(y):
        return 1.0 * (s[int(y)] <= np.delete(s, int(y)).max())
    return 1.0 * (y * s <= 0)


LOSSES: dict[str, tuple[Any, Any, float]] = {
    "squared": (lambda s, y: (s - y) ** 2, lambda s, y: 2 * (s - y), 0.25),
    "absolute": (lambda s, y: abs(s - y), lambda s, y: np.sign(s - y), 0.4),
    "huber": huber(1.0),
    "logistic": (lambda s, y: np.logaddexp(0, -y * s), lambda s, y: -y * np.exp(-np.logaddexp(0, y * s)), 1.5),
    "hinge": (lambda s, y: np.maximum(0, 1 - y * s), lambda s, y: -y * (y * s <= 1), 0.7),
    "softmax": (softmax, softmax_slope, 1.5),
    "error_rate": (error_rate, None, 0.0),
    "given": (lambda s, y: s, None, 0.0),
}
