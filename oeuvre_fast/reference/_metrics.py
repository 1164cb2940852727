"""The methods behind `Scorecard`'s metrics that are no plain mean. Weights are above 0."""

import numpy as np

_AGEING = np.array([0, 1, 2.5, 6, 20, 3, 3, 3])
_DRIFT = np.array([0, 0, 0, 0, 0, 1e-7, 1e-5, 1e-3])
_PRIOR = np.array([0.45, 0.15, 0.15, 0.17, 0.05, 0.01, 0.01, 0.01])


def proportion(outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The estimate after each outcome of 0 or 1: a Bayesian mixture of eight Kalman filters."""
    means, doubts, noises, mixture = np.full(8, float(outcomes[0])), np.ones(8), np.ones(8), _PRIOR
    estimates = [means[0]]
    for t in range(2, len(outcomes) + 1):
        x, w, so_far = outcomes[t - 1], weights[t - 1], weights[:t]
        chance = means + noises * (0.5 - means) / 2
        likelihood, stretch = chance if x else 1 - chance, w / so_far.mean()
        if not np.isclose(stretch, 1, rtol=1e-15, atol=0):
            surprise = likelihood / (mixture @ likelihood) - 1
            likelihood = np.maximum(1 + surprise * w * so_far.sum() / (so_far @ so_far), 0.01)
        mixture = mixture * likelihood / (mixture @ likelihood)
        doubts = 1 / (1 / (doubts * (1 + _AGEING / t) + _DRIFT) + stretch)
        gain = doubts * stretch
        means, noises = means + gain * (x - means), (1 - gain) ** 2 * noises + gain**2
        if t % 4 == 0:
            kept, fresh = mixture * (1 - 1 / (t + 4)), _PRIOR / (t + 4)
            means, doubts, noises = (
                (kept * v + fresh * (mixture @ v)) / (kept + fresh) for v in (means, doubts, noises)
            )
            mixture = kept + fresh
        estimates.append(mixture @ means)
    return np.array(estimates)


def ranking_losses(y: np.ndarray, current: np.ndarray, previous: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is 1 - AUC, or NaN until the other class has come."""
    losses, recent = np.full((2, len(y)), np.nan), np.zeros(2)
    for t, label in enumerate(y):
        own, others = np.flatnonzero(y[:t] == label), np.flatnonzero(y[:t] != label)
        pace = max(2 / (t + 2), min(len(own), len(others)) / (t + 1) / 128)
        recent += pace * (weights[t] * (np.arange(2) == label) - recent)
        if len(others):
            own, others = own[-32:], others[-32:]
            scores = np.array([current[t], previous[t], *current[own]])
            is_wrong = (1 + np.sign(current[others] - scores[:, None]) * (1 if label else -1)) / 2
            placements = np.average(is_wrong, axis=1, weights=weights[others])
            kept = np.average(placements[2:], weights=weights[own]) if len(own) else placements[0]
            losses[:, t] = kept + (placements[:2] - kept) * recent.sum() / recent[int(label)]
    return losses


def ratio_losses(u: np.ndarray, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is E[u] / E[v]. Both have rows for the current and previous model."""
    losses, mass, top, bottom = np.full(u.shape, np.nan), 0.0, 0.0, 0.0
    for t, w in enumerate(weights):
        ratio, pace = top / bottom if t >= 8 and bottom > 0 else np.nan, 8 / (t + 8) if t >= 8 else 1 / (t + 1)
        mass, top, bottom = (a + pace * (w * b - a) for a, b in [(mass, 1), (top, u[0, t]), (bottom, v[0, t])])
        if bottom > 0:
            losses[:, t] = ratio + (u[:, t] - ratio * v[:, t]) * mass / bottom
    return losses
