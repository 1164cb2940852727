"""The leader of `select` after each step."""

import numpy as np

from oeuvre_fast.reference._design_effect import design_effects

# The rule was tuned on simulated streams. It mixes averages with several lengths of memory.
MEMORIES = 8
PRIOR_RATIO = 1.5  # of one memory's prior weight to that of the next shorter
FASTEST, FASTEST_EARLY = 0.035, 4  # the shortest memory fades at FASTEST + FASTEST_EARLY / t
SWITCHING = 0.35  # at step t, a share SWITCHING / t of the weight returns to the prior
LEARNING_RATE = 0.55  # of the memories' weights
MARGIN = 0.6  # the standard errors by which a challenger must be ahead
LONGEST_BLOCK = 16
STEPS_PER_LENGTH = 32  # a block is no longer than t over this

# The noise in each candidate's gap to the leader
NOISE_FADING, NOISE_FADING_EARLY = 0.005, 12  # as for the shortest memory
STALE = 100  # after a switch, it is at most this multiple of the block's own
LEAST_NOISE = 0.3  # of the block's own, in scoring the memories

MOST_ERROR, LEAST_NEARNESS, TINY = 1e6, 1e-3, 1e-300  # guards against overflow, and dividing by nothing


def leaders(
    current: np.ndarray, weight: np.ndarray | None = None, slowest: float = 2.4, previous: np.ndarray | None = None
) -> np.ndarray:
    """`current` is steps by candidates. Sample weights must be positive. For error rates, `slowest` is 1."""
    steps, count = current.shape
    weight = np.ones(steps) if weight is None else weight
    prior = PRIOR_RATIO ** -np.arange(MEMORIES) / np.sum(PRIOR_RATIO ** -np.arange(MEMORIES))
    share, mass, variance, averages = prior.copy(), np.zeros(MEMORIES), np.zeros(MEMORIES), np.zeros((MEMORIES, count))
    noise, near, noise_mass = np.zeros(count), np.zeros(count), 0.0
    chosen, leader, switched, start = np.zeros(steps, int), 0, False, 0
    pairs = np.array([current, current if previous is None else previous])
    rival, gaps, effect = 0, np.zeros((2, steps)), 1.0
    while start < steps:
        n = max(1, min(LONGEST_BLOCK, start // STEPS_PER_LENGTH))
        t = start + n
        chosen[start:t] = leader
        if t > steps:
            break
        losses, w = current[start:t], weight[start:t]
        mean, spread = w @ losses / w.sum(), (w @ w) / w.sum() ** 2
        gaps[:, start:t] = w * (pairs[:, start:t, rival] - pairs[:, start:t, leader])
        if t // 32 > start // 32:  # it changes no more often than this
            effect = design_effects(gaps[0, :t], gaps[1, :t]).effect[-1]

        surprise = losses - averages[-1]
        seen = w**2 @ (surprise - surprise[:, [leader]]) ** 2 / (w @ w)
        if switched:
            noise = np.where(seen > 0, np.minimum(noise, STALE * seen), noise)
        fading = -np.expm1(-n * (NOISE_FADING_EARLY / t + NOISE_FADING))
        noise_mass += fading * (np.mean(w**2) - noise_mass)
        noise = noise + fading * np.mean(w**2) / noise_mass * (seen - noise)

        miss = (mean - averages) - (mean - averages)[:, [leader]]
        scored = noise > 0
        errors = near[scored] * miss[:, scored] ** 2 / (effect * spread * np.maximum(noise, LEAST_NOISE * seen)[scored])
        errors = np.minimum(errors, MOST_ERROR).sum(1)
        share = share * np.exp(LEARNING_RATE * (errors.min() - errors) / np.sqrt(LEAST_NEARNESS + near.sum()))
        share /= share.sum()

        fading = -np.expm1(-n * np.geomspace(slowest / t, FASTEST + FASTEST_EARLY / t, MEMORIES))
        mass += fading * (w.mean() - mass)
        gain = fading * w.mean() / mass
        averages += gain[:, None] * (mean - averages)
        variance = (1 - gain) ** 2 * variance + gain**2 * spread
        # On some processors a matrix product rounds equal columns differently, which would break ties.
        level, fresh = (share[:, None] * averages).sum(0), SWITCHING * prior * n / t
        share = (1 - fresh.sum()) * share + fresh
        averages += np.minimum(2 * fresh / share, 1)[:, None] * (level - averages)

        gap, gap_variance = level - level[leader], effect * (share @ variance) * noise
        near = (gap_variance / np.maximum(gap**2 + gap_variance, TINY)) ** 2
        rival = int(near.argmax()) if near.any() else rival
        bound = gap + MARGIN * np.sqrt(gap_variance)
        switched = bound.min() < 0
        if switched:
            best = int(bound.argmin())
            noise[leader], noise[best], near[best], leader, rival = noise[best], 0, 0, best, leader
        chosen[t - 1], start = leader, t
    return chosen
