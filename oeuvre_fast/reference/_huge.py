"""What an estimator does about a wild loss: it holds its estimate up, and widens its interval above."""

import numpy as np

from oeuvre_fast.reference._oeuvre import WARM_UP

UPSET, FIRST_UPSET = 1000, 1e6  # times the noise of all the steps before it; the second is for the warm-up
START, FALL = 32, 1e-12  # in this many steps, a block with this share of the noise shows that one was wild
LEAST_RECOVERY, SPAN = 5000, 16  # steps
SUPPORT = 0.7  # of the least of the last three spans' means

HUGE, HUGE_FROM = 10, 100  # times the noise of all the steps before it; and the steps before any is huge
FORGOTTEN = 16  # times the step of the last
Z = 1.96


class Recovery:
    """How far above the floor the estimate must be."""

    def __init__(self) -> None:
        self.until, self.support = 0, 0.0
        self.span: list[float] = []
        self.means = [0.0] * 3

    def follow(self, t: int, squares: float, b2: float, losses: np.ndarray, floor: float) -> None:
        if 0 < (UPSET if t > WARM_UP else FIRST_UPSET) * t * b2 < squares or (t <= START and 0 < squares < FALL * b2):
            self.until, self.span, self.means = t + max(t, LEAST_RECOVERY), [], [0.0] * 3
        elif t < self.until:
            self.span += losses.tolist()
            if len(self.span) >= SPAN:
                self.span, self.means = [], [*self.means[1:], float(np.mean(self.span)) - floor]
        self.support = SUPPORT * min(self.means) if t < self.until else 0.0


class HugeLosses:
    def __init__(self) -> None:
        self.excesses, self.last = np.zeros(0), 0

    def allowance(self, t: int, excess: float, b2: float) -> float:
        """Take the last loss of a block, less the estimate. Return the variance to add above."""
        if t > HUGE_FROM and excess > np.sqrt(HUGE * t * b2) > 0:
            self.excesses, self.last = np.append(self.excesses, excess), t
        if t > FORGOTTEN * self.last:
            self.excesses = np.zeros(0)
            return 0.0
        size = (self.excesses**2).sum() / self.excesses.sum()
        count = self.excesses.sum() / size
        return (size * (count + Z**2 / 2 + Z * np.sqrt(count + Z**2 / 4)) / t / Z) ** 2
