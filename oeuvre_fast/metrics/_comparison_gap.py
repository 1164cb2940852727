"""The current gap between two models, from the moving averages that `select` uses."""

import math

import numpy as np

from oeuvre_fast._jit.lanes import WIDTH
from oeuvre_fast.selection._comparison import Losses
from oeuvre_fast.selection._comparison_state import FASTEST, GAP_VARIANCE
from oeuvre_fast.selection._standings import _DISAGREEMENT_WEIGHT, _FEWEST_STEPS, _INFLATION, Standings, make_losses

_STALE_ERRORS = 4.0  # so many standard errors that neither noise nor one large gap makes an average look stale
_STALE_SHARE = 0.25  # of what stale averages would add to the gap counts as error, since they leak into the others


def make_room(rows: int) -> np.ndarray:
    """Where `take_gaps` lays out up to this many rows for the kernel."""
    return make_losses(2, max(rows, 2))[0]


class CurrentGap(Standings):
    """The standings of two candidates: one whose loss is the gap, and one whose loss is zero."""

    def __init__(self) -> None:
        super().__init__(2, error_rates=True)  # then the slowest average is the plain mean, which suits frozen models

    def take_gaps(self, gaps: np.ndarray, weights: np.ndarray, room: np.ndarray) -> None:
        room[0, : len(gaps), 0] = gaps
        self.take(Losses(room, room, weights), 0, len(gaps))

    def read(self, least_noise: float) -> tuple[float, float]:
        """The gap and its variance, given that one row's gap has a variance of at least `least_noise`.

        The standings' own measure of noise spans a few hundred rows, which may hold no rare disagreement. And `gaps`
        always pulls towards the shorter averages, for candidates far from the leader. Here the mixture is fitted to
        this very gap, and that would only add noise.
        """
        s, averages = self._state[0], self._memory[0, :WIDTH, 0]
        if not s["mass"].any():
            return math.nan, math.inf
        noise = max(self._row(GAP_VARIANCE).max(), least_noise)
        variances = noise * s["variance"]
        used = np.maximum(np.arange(WIDTH), _slowest_fresh(averages, variances))
        gap = float(s["mixture"] @ averages[used])
        if noise == 0 or self.steps < _FEWEST_STEPS:
            return gap, math.inf
        errors = _INFLATION * variances[used] + _DISAGREEMENT_WEIGHT * (averages[used] - gap) ** 2
        stale_pull = _STALE_SHARE * s["mixture"] @ (averages - averages[used])
        return gap, float(s["mixture"] @ errors + stale_pull**2)


def _slowest_fresh(averages: np.ndarray, variances: np.ndarray) -> int:
    """The slowest average that a change has not left behind. Late in a stream, the mixture is slow to see one.

    One is stale if its interval misses that of a faster one. The next after it lags too, though by less.
    """
    half = _STALE_ERRORS * np.sqrt(variances)
    apart = np.abs(averages[:, None] - averages) > half[:, None] + half
    stale = np.flatnonzero(np.triu(apart).any(axis=1))
    return min(int(stale[-1]) + 2, FASTEST) if len(stale) else 0
