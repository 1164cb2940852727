"""The usual estimates, from the current losses alone."""

import numpy as np


def prequential(current: np.ndarray) -> np.ndarray:
    return np.cumsum(current) / np.arange(1, len(current) + 1)


def sliding_window(current: np.ndarray, size: int) -> np.ndarray:
    return np.array([current[max(0, t - size) : t].mean() for t in range(1, len(current) + 1)])


def ema(current: np.ndarray, alpha: float) -> np.ndarray:
    levels = [current[0]]
    for a in current[1:]:
        levels.append(levels[-1] + alpha * (a - levels[-1]))
    return np.array(levels)


def fading_factor(current: np.ndarray, factor: float) -> np.ndarray:
    ages = np.arange(len(current))[::-1]
    return np.array([np.average(current[:t], weights=factor ** ages[-t:]) for t in range(1, len(current) + 1)])
