"""What an estimator does about a wild loss: it holds its estimate up, and widens its interval."""

import numpy as np

UPSET, FIRST_UPSET, WARM_UP = 1000, 1e6, 4  # times the noise of all the steps before it; the second is for the warm-up
START, FALL = 32, 1e-12  # in this many steps, a block with this share of the noise shows that one was wild
LEAST_RECOVERY, SPAN = 5000, 16  # steps
SUPPORT = 0.7  # of the least of the last three spans' means

HUGE, HUGE_FROM = 10, 100  # times the noise of all the steps before it; and the steps before any is huge
ALONE_STEPS, ALONE_SHARE = 24, 0.05  # it was alone if, so many steps on, the level has moved by no more of it
RECURRING, MISSES = 1.1, (0.5, 35)  # they count once their effective number is this, or if one is of such a size
ALONE_RISE = 50  # and it still dwarfs the noise, or has raised that by less than this factor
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
    """What they add to the estimate, and to the variance below and above it."""

    def __init__(self) -> None:
        self.alone: list[float] = []
        self.usual = self.pending = self.size = self.level = self.b2 = self.mean = self.below = self.above = 0.0
        self.last, self.settles_at, self.are_real = 0, 0, False

    def follow(self, t: int, loss: float, level: float, b2: float, follows: bool = False) -> None:
        """Take the last loss of a block. A level that `follows` them in part gets only what it lacks."""
        if t > HUGE_FROM and abs(loss - level) > np.sqrt(HUGE * t * b2) > 0:
            self.usual = self.usual if self.last else level
            self.level, self.b2 = (self.level, self.b2) if self.pending else (level, b2)
            if abs(loss - level) > abs(self.pending):
                self.last, self.size = t, abs(loss - self.level)
            self.pending, self.settles_at = self.pending + loss - level, t + ALONE_STEPS
        if self.pending and t >= self.settles_at:
            is_calm = self.size**2 > HUGE * t * b2 or b2 < ALONE_RISE * self.b2
            if is_calm and abs(level - self.level) < ALONE_SHARE * self.size:
                self.alone.append(self.pending)
                recur = sum(self.alone) ** 2 > RECURRING * np.square(self.alone).sum()
                self.are_real |= recur or MISSES[0] <= self.size <= MISSES[1]
            self.pending = 0.0
        excesses, counted = np.array([*self.alone, self.pending]), sum(self.alone) * self.are_real
        if t > FORGOTTEN * self.last or not (total := excesses.sum()):
            self.alone, self.are_real, self.last, self.mean, self.below, self.above = [], False, 0, 0.0, 0.0, 0.0
            return
        squares = excesses @ excesses
        lean = Z**2 * min(squares / abs(total), np.sqrt(squares)) / 2
        reach, self.mean = np.sqrt(Z**2 * squares + lean**2), counted / t
        if follows:
            self.mean = float(np.median([0, self.usual + self.mean - level, self.mean]))
        reaches = min(np.inf if follows else reach - lean, abs(counted)), abs(total - counted) + reach + lean
        near, far = np.square(reaches) / (Z * t) ** 2
        self.below, self.above = (near, far) if total > 0 else (far, near)
