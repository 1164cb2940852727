"""The methods behind `compare`, and behind `Scorecard`'s metrics that are no plain mean. Weights are above 0."""

import numpy as np

from oeuvre_fast.reference._blended import blended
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


# The verdict of `compare`: a paired t-test with a high level, and fading sums for a gap that opens or turns later.


def verdicts(gaps: np.ndarray, alpha: float = 0.05) -> list[int | None]:
    """The winner after each row. A gap is loss 0 less loss 1."""
    memory = 32 * 4.0 ** np.arange(8)
    kept, (fading_sum, fading_squares, fading_rows) = 1 - 1 / memory, np.zeros((3, 8))
    winner: int | None = None
    blend, runs = blended(gaps, gaps, floor=-1e100), design_effects(gaps, gaps)
    effects = runs.bound + np.maximum(runs.doubt / 2, np.minimum(2.2, 10 * runs.doubt**2))
    winners, first, spans, span_end = [], 0, [0, 0], 100

    def is_supported(model: int, t: int, errors: float) -> bool:
        variance = (blend.variance if model else blend.variance_above)[t - 1]
        return (2 * model - 1) * blend.estimate[t - 1] > (errors * np.sqrt(variance) if variance < np.inf else 0)

    for t, gap in enumerate(gaps, 1):
        if t - first > span_end:
            spans, span_end = [spans[1], t - 1], 2 * span_end
        if gap:
            fading_sum = kept * fading_sum + gap
            fading_squares, fading_rows = kept**2 * fading_squares + gap**2, kept**2 * fading_rows + 1
        if winner is not None and not is_supported(winner, t, 0):
            winner, first, fading_sum = None, t, fading_sum.clip(max=0) if winner else fading_sum.clip(min=0)
        z_squared = 2 * np.log(11 * (1 + (np.log(max(1, span_end / 3200)) / 5) ** 2) / alpha)
        rows, recent = gaps[first:t], gaps[spans[0] : t]
        effect, model = effects[t - 1], None
        if len(rows) >= 100 and winner is None and _t_test_decides(rows, z_squared, effect):
            model = int(rows.sum() > 0)
        elif len(rows) >= 100 and len(rows) % 16 == 0:
            variance = np.maximum(fading_squares, fading_rows * (recent @ recent) / max(np.count_nonzero(recent), 1))
            bound = np.sqrt(effect * variance * (z_squared + 2 * np.log(50 * (1 + span_end / memory))))
            shown = [k for k in (0, 1) if k != winner and ((2 * k - 1) * fading_sum > bound).any()]
            model = shown[0] if shown else None
        if (
            model is not None
            and is_supported(model, t, 1)
            and len(rows) >= 3000 * np.sign((2 * model - 1) * rows).mean() ** 3
        ):
            winner, fading_sum = model, np.zeros(8)
        winners.append(winner)
    return winners


def _t_test_decides(gaps: np.ndarray, z_squared: float, effect: float) -> bool:
    mean, spread, root = gaps.mean(), gaps.std(), np.sqrt(len(gaps))
    if spread == 0:
        return bool(mean)
    skew_against_leader = max(-np.sign(mean) * np.mean((gaps - mean) ** 3) / spread**3, 0)
    return (
        abs(mean) / spread * root / np.sqrt(effect)
        > np.sqrt(z_squared) + (2.8 + 0.16 * z_squared * skew_against_leader) / root
    )
