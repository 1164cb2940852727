"""The methods behind `Scorecard`'s metrics that are no plain mean. Weights are above 0."""

import numpy as np

from oeuvre_fast.reference._design_effect import design_effects


def ranking_losses(y: np.ndarray, current: np.ndarray, previous: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is 1 - AUC, or NaN until the other class has come."""
    losses, recent, due = np.full((2, len(y)), np.nan), np.zeros(2), np.zeros(2)
    strides, is_kept = 2 * design_effects(current, previous).effect - 1, np.zeros(len(y), bool)
    for t, label in enumerate(y.astype(int)):
        own, others = np.flatnonzero(y[:t] == label), np.flatnonzero(y[:t] != label)
        pace = max(2 / (t + 2), min(len(own), len(others)) / (t + 1) / 128 / strides[t])
        recent += pace * (weights[t] * (np.arange(2) == label) - recent)
        is_kept[t] = due[label] < 1
        due[label] = (strides[t] - 1) * len(own) / (t + 1) if is_kept[t] else due[label] - 1
        if len(others):
            own, others = own[is_kept[own]][-32:], others[is_kept[others]][-32:]
            scores = np.array([current[t], previous[t], *current[own]])
            is_wrong = (1 + np.sign(current[others] - scores[:, None]) * (1 if label else -1)) / 2
            placements = np.average(is_wrong, axis=1, weights=weights[others])
            kept = np.average(placements[2:], weights=weights[own]) if len(own) else placements[0]
            losses[:, t] = kept + (placements[:2] - kept) * recent.sum() / recent[label]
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
