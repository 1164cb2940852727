"""The two stopping rules, from the whole history of the losses."""

from typing import NamedTuple

import numpy as np


class Stop(NamedTuple):
    step: int
    reason: str
    bound: float


def covering(a: np.ndarray, starts: list[int], count: float) -> int:
    """The last of `starts` with this many losses after it, not all equal; or else the first."""
    return max((s for s in starts if len(a) - s >= count and np.ptp(a[s:])), default=starts[0])


def shows_its_tail(shares: np.ndarray) -> bool:
    return shares.sum() > 16.5 - 12 * (shares**2).sum() / shares.sum()


def reach(a: np.ndarray, starts: list[int], start: int) -> float:
    x, latest = a[start:], covering(a, starts, max(2 * (len(a) - start), len(a) / 2))
    wider = [a[s:] for s in starts if s <= latest]
    if trusted := [y for y in wider if np.ptp(y) and shows_its_tail((y - y.min()) / np.ptp(y))]:
        return trusted[-1].max() - x.mean()
    if len(a) < (10_000 if np.ptp(wider[0]) else 1000):
        return np.inf
    return wider[0].max() - x.mean() if np.ptp(wider[0]) else abs(x.mean()) or 1.0


def loss_bound(a: np.ndarray, d: np.ndarray, starts: list[int], alpha: float) -> float:
    def bound(start: int) -> float:
        x = a[start:]
        z2 = 2 * np.log(1 / alpha) + 1.5 + 3 * np.log(len(a) / len(x))
        return x.mean() + np.sqrt(z2 / len(x)) * x.std() + 0.8 * z2 * reach(a, starts, start) / len(x)

    return min(bound(s) for s in starts if len(a) - s >= 32) + 1.5 * np.abs(d[starts[-3] :]).mean()


def gain_bound(a: np.ndarray, starts: list[int], alpha: float) -> float:
    t, z, edges = len(a), 1.25 * np.sqrt(2 * np.log(1 / alpha)), np.array([*starts, len(a)])
    doublings = np.repeat(np.log2(2 * t / (edges[:-1] + 1 + edges[1:])), np.diff(edges))

    def bound(start: int) -> float:
        x, u = a[start:], doublings[start - t :]
        error = x.std() / (u.std() * np.sqrt(len(x))) + reach(a, starts, start) / len(x)
        return 3 * max(0, np.polyfit(u, x, 1)[0]) + z * error

    return min(bound(s) for s in starts if t - s >= 0.7 * t)


def is_speeding_up(a: np.ndarray, d: np.ndarray, starts: list[int]) -> bool:
    quarter, half = covering(a, starts, 0.75 * len(a)), covering(a, starts, len(a) / 2)
    gain, earlier_gain = -d[half:].sum(), -d[quarter:half].sum()
    return gain > 0.5 * np.linalg.norm(d[half:]) and gain > earlier_gain


def early_stop(
    a: np.ndarray,
    p: np.ndarray,
    target: float | None = None,
    tolerance: float | None = None,
    relative: bool = False,
    alpha: float = 0.05,
    min_steps: int = 100,
) -> Stop | None:
    """Where and why current losses `a` and previous losses `p` stop the stream, if they do."""
    looks, top = [0], -np.inf
    while (t := looks[-1] + max(8, looks[-1] // 16)) <= len(a):
        x, d, starts = a[:t], (a - p)[:t], looks[-48:]
        looks.append(t)
        top = max(top, x[starts[0] :].mean() - 2 * x[starts[0] :].std() / np.sqrt(t - starts[0]))
        if t < min_steps:
            continue
        if target is not None and (bound := loss_bound(x, d, starts, alpha)) < target:
            return Stop(t, "target", bound)
        if tolerance is None or is_speeding_up(x, d, starts):
            continue
        level = x[covering(x, starts, t / 4) :].mean()
        allowed = tolerance * abs(level) if relative else tolerance
        bound = gain_bound(x, starts, alpha) * (1 if top - level >= 2 * allowed else np.sqrt(1 + 3000 / t))
        if bound < allowed:
            return Stop(t, "plateau", bound)
    return None
