"""The leader of `select` after each step."""

import numpy as np


def leaders(current: np.ndarray, weight: np.ndarray | None = None, slowest: float = 2.4) -> np.ndarray:
    """`current` is steps by candidates. Sample weights must be positive. For error rates, `slowest` is 1."""
    steps, count = current.shape
    weight = np.ones(steps) if weight is None else weight
    prior = 1.5 ** -np.arange(8) / np.sum(1.5 ** -np.arange(8))
    share, mass, variance, averages = prior.copy(), np.zeros(8), np.zeros(8), np.zeros((8, count))
    noise, near, noise_mass = np.zeros(count), np.zeros(count), 0.0
    chosen, leader, switched, start = np.zeros(steps, int), 0, False, 0
    while start < steps:
        n = max(1, min(16, start // 32))
        t = start + n
        chosen[start:t] = leader
        if t > steps:
            break
        losses, w = current[start:t], weight[start:t]
        mean, spread = w @ losses / w.sum(), (w @ w) / w.sum() ** 2

        surprise = losses - averages[-1]
        seen = w**2 @ (surprise - surprise[:, [leader]]) ** 2 / (w @ w)
        if switched:
            noise = np.where(seen > 0, np.minimum(noise, 100 * seen), noise)
        fading = -np.expm1(-n * (12 / t + 0.005))
        noise_mass += fading * (np.mean(w**2) - noise_mass)
        noise = noise + fading * np.mean(w**2) / noise_mass * (seen - noise)

        miss = (mean - averages) - (mean - averages)[:, [leader]]
        scored = noise > 0
        errors = near[scored] * miss[:, scored] ** 2 / (spread * np.maximum(noise, 0.3 * seen)[scored])
        errors = np.minimum(errors, 1e6).sum(1)
        share = share * np.exp(0.55 * (errors.min() - errors) / np.sqrt(1e-3 + near.sum()))
        share /= share.sum()

        fading = -np.expm1(-n * np.geomspace(slowest / t, 0.035 + 4 / t, 8))
        mass += fading * (w.mean() - mass)
        gain = fading * w.mean() / mass
        averages += gain[:, None] * (mean - averages)
        variance = (1 - gain) ** 2 * variance + gain**2 * spread
        level, fresh = share @ averages, 0.35 * prior * n / t
        share = (1 - fresh.sum()) * share + fresh
        averages += np.minimum(2 * fresh / share, 1)[:, None] * (level - averages)

        gap, doubt = level - level[leader], (share @ variance) * noise
        near = (doubt / np.maximum(gap**2 + doubt, 1e-300)) ** 2
        bound = gap + 0.6 * np.sqrt(doubt)
        switched = bound.min() < 0
        if switched:
            best = int(bound.argmin())
            noise[leader], noise[best], near[best], leader = noise[best], 0, 0, best
        chosen[t - 1], start = leader, t
    return chosen
