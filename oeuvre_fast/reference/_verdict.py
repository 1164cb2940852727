"""The verdict of `compare`: a paired t-test with a high level, and fading sums for a gap that opens or turns later."""

import numpy as np


def verdicts(gaps: np.ndarray, alpha: float = 0.05) -> list[int | None]:
    """The model last shown to be better, after each row. A gap is loss 0 less loss 1, times the row's weight."""
    memory = 32 * 4.0 ** np.arange(8)
    kept, (fading_sum, fading_squares, fading_rows) = 1 - 1 / memory, np.zeros((3, 8))
    winner: int | None = None
    winners, span_ends = [], [0, 0, 100]
    for n, gap in enumerate(gaps, 1):
        if n > span_ends[-1]:
            span_ends.append(2 * span_ends[-1])
        if gap:
            fading_sum = kept * fading_sum + gap
            fading_squares, fading_rows = kept**2 * fading_squares + gap**2, kept**2 * fading_rows + 1
        z_squared = 2 * np.log(23 * (1 + (np.log(span_ends[-1] / 100) / 12) ** 2) / alpha)
        before, recent = winner, gaps[span_ends[-3] : n]
        if n >= 100 and winner is None and _t_test_decides(gaps[:n], z_squared):
            winner = int(gaps[:n].sum() > 0)
        elif n >= 100 and n % 16 == 0:
            variance = np.maximum(fading_squares, fading_rows * (recent @ recent) / max(np.count_nonzero(recent), 1))
            bound = np.sqrt(variance * (z_squared + 2 * np.log(50 * (1 + span_ends[-1] / memory))))
            if winner != 0 and (fading_sum < -bound).any():
                winner = 0
            elif winner != 1 and (fading_sum > bound).any():
                winner = 1
        if winner != before:
            fading_sum = np.zeros(8)
        winners.append(winner)
    return winners


def _t_test_decides(gaps: np.ndarray, z_squared: float) -> bool:
    mean, spread, root = gaps.mean(), gaps.std(), np.sqrt(len(gaps))
    if spread == 0:
        return bool(mean)
    skew_against_leader = max(-np.sign(mean) * np.mean((gaps - mean) ** 3) / spread**3, 0)
    return abs(mean) / spread * root > np.sqrt(z_squared) + (2.8 + 0.16 * z_squared * skew_against_leader) / root
