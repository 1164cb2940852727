"""Each loss in terms of a score s and a target y."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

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
