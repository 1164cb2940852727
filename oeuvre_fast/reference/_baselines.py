"""The usual estimates, from the current losses alone."""

import math

import numpy as np

# ADWIN's constants, as in River.
MOST_BUCKETS = 5  # of one size
GRACE = 10  # a window no longer than this is not tested
SHORTEST = 5  # of either side of a cut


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


def polynomial_mean(current: np.ndarray, power: float) -> np.ndarray:
    """Step t has the weight Gamma(t + power) / Gamma(t), which is about t ** power."""
    logs = np.array([math.lgamma(t + power) - math.lgamma(t) for t in range(1, len(current) + 1)])
    return np.array(
        [np.average(current[:t], weights=np.exp(logs[:t] - logs[t - 1])) for t in range(1, len(current) + 1)]
    )


def adwin(current: np.ndarray, delta: float = 0.002, clock: int = 32, restart: bool = True) -> np.ndarray:
    """River's form of ADWIN, on buckets that keep their losses, oldest first."""
    buckets: list[list[float]] = []
    means = []
    for t, a in enumerate(current, 1):
        buckets.append([a])
        for size in 2 ** np.arange(t.bit_length()):
            alike = [i for i, bucket in enumerate(buckets) if len(bucket) == size]
            if len(alike) > MOST_BUCKETS:
                buckets[alike[0]] += buckets.pop(alike[1])
        count = len(buckets)
        if t % clock == 0 and sum(map(len, buckets)) > GRACE:
            while _adwin_cuts(buckets, delta):
                del buckets[0]
        means.append(np.concatenate(buckets).mean())
        if restart and len(buckets) < count:
            buckets = []
    return np.array(means)


def _adwin_cuts(buckets: list[list[float]], delta: float) -> bool:
    window = np.concatenate(buckets)
    for cut in np.cumsum([len(bucket) for bucket in buckets]):
        old, new = window[:cut], window[cut:]
        if min(len(old), len(new)) >= SHORTEST:
            m = sum(1 / (len(side) - SHORTEST + 1) for side in (old, new)) * np.log(2 * np.log(len(window)) / delta)
            if abs(old.mean() - new.mean()) > np.sqrt(2 * m * window.var()) + 2 * m / 3:
                return True
    return False
