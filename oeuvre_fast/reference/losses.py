"""Each loss as (value, slope, scale of the default step), in terms of a score s and a target y."""

from typing import Any

import numpy as np


def huber(delta: float) -> tuple[Any, Any, float]:
    return (
        lambda s, y: np.where(abs(s - y) <= delta, (s - y) ** 2 / 2, delta * (abs(s - y) - delta / 2)),
        lambda s, y: np.clip(s - y, -delta, delta),
        0.5,
    )


LOSSES: dict[str, tuple[Any, Any, float]] = {
    "squared": (lambda s, y: (s - y) ** 2, lambda s, y: 2 * (s - y), 0.25),
    "absolute": (lambda s, y: abs(s - y), lambda s, y: np.sign(s - y), 0.4),
    "huber": huber(1.0),
    "logistic": (lambda s, y: np.logaddexp(0, -y * s), lambda s, y: -y * np.exp(-np.logaddexp(0, y * s)), 1.5),
    "hinge": (lambda s, y: np.maximum(0, 1 - y * s), lambda s, y: -y * (y * s <= 1), 0.7),
    "error_rate": (lambda s, y: 1.0 * (y * s <= 0), None, 0.0),
    "given": (lambda s, y: s, None, 0.0),
}
