"""`Standings`: the comparison's state, and what is read from it: gaps to the leader, and whom to drop."""

import functools
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from oeuvre_fast._core.records import restore_array
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.lanes import WIDTH, padded
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.selection import _comparison as c

_HORIZON = 10  # a candidate is spared if its pace would close its gap in this many times the steps so far


def make_losses(candidates: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for the two columns of `comparison.Losses`."""
    shape = -(-candidates // WIDTH), steps, WIDTH
    current, previous = (padded(shape[0] * steps * WIDTH).reshape(shape) for _ in range(2))
    return current, previous


@functools.cache
def _kernel() -> Callable[..., None]:
    losses = c.Losses(*make_losses(16, 2), np.empty(0))
    state = np.zeros(1, c.STATE)[0]
    return specialise(c.compare, state, losses.current, losses, 0, 0, np.empty((2, 2)), np.empty(2, np.int64))


class Standings:
    def __init__(self, count: int, error_rates: bool) -> None:
        self._count = count
        self._state = np.zeros(1, c.STATE)
        self._state["share"], self._state["block_end"] = c.PRIOR, 1
        # An error rate ignores the size of the weights, so a ranking by it lasts longer, and is harder to see.
        self._state["slowest"] = 1.0 if error_rates else 2.4
        self._memory = make_losses(count, c.ROWS)[0]
        self._memory[:, c.ALIVE].flat[:count] = 1
        self._last_look = np.zeros((2, count))  # each gap, and its variance
        self._strikes = np.zeros(count, bool)

    @property
    def steps(self) -> int:
        return int(self._state["steps"][0])

    @property
    def leader(self) -> int:
        return int(self._state["leader"][0])

    @property
    def alive(self) -> list[int]:
        return np.flatnonzero(self._row(c.ALIVE)).tolist()

    def remove(self, candidate: int) -> None:
        self._memory[candidate // WIDTH, c.ALIVE, candidate % WIDTH] = 0

    def take(self, losses: c.Losses, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Compare on these steps. Return the served model's two loss columns, and the leader after each step."""
        served, leaders = np.empty((2, max(stop, 2))), np.empty(stop, np.int64)
        _kernel()(self._state[0], self._memory, losses, start, stop, served, leaders)
        return served[:, start:stop], leaders[start:]

    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """How much higher each candidate's current loss is than the leader's, and the variance of that."""
        s, leader, noise, wobble = self._state[0], self.leader, self._row(c.NOISE), self._row(c.WOBBLE)
        gap = mixed = self._row(c.LEVEL) - self._row(c.LEVEL)[leader]
        # The averages lag behind a moving gap. These allowances for that were set by simulation.
        variance = 1.5 * (s["share"] @ s["variance"]) * noise
        # The mixture suits the close candidates. A gap that moves faster shows in the shorter averages.
        for j in range(WIDTH):
            own, reach = self._row(j) - self._row(j)[leader], 1.5 * np.sqrt(s["variance"][j] * noise)
            variance += 2 * s["share"][j] * (own - mixed) ** 2
            if s["variance"][j] > s["share"] @ s["variance"]:
                gap = np.clip(gap, own - reach, own + reach)
        variance += 2 * (gap - mixed) ** 2 + (wobble + wobble[leader]) / 12
        variance[(noise == 0) | (self.steps < 30)] = np.inf
        variance[leader] = 0
        return gap, variance

    def look(self, alpha: float) -> list[int]:
        """End a span of steps, and return those to drop. `alpha` is the chance of error that this look may spend."""
        mass = self._state["span_mass"][0] or np.inf
        gap, gain, gap_error, gain_error = (self._row(row) for row in range(c.SPAN_GAP, c.ROWS))
        gap, gain, gap_error, gain_error = gap / mass, gain / mass, gap_error**0.5 / mass, gain_error**0.5 / mass
        self._memory[:, c.SPAN_GAP :] = self._state["span_mass"] = 0

        worse = gap > -NormalDist().inv_cdf(max(alpha / self._count, 1e-300)) * gap_error
        # Small steps lose early and win late, so being worse is not enough.
        closing = self._last_look[0] - gap > np.hypot(self._last_look[1], gap_error)
        # One that moves less than the leader gets the benefit of the doubt; any other must show its progress.
        pace = np.where(gain_error < gain_error[self.leader], gain + 2 * gain_error, gain * (gain > gain_error))
        learning = _HORIZON * self.steps * pace > gap
        # A restless learner, such as a young network, can be behind on average while its progress is lost in noise.
        now, variance = self.gaps()
        behind_now = now > intervals.normal(variance, 0.05)
        doomed = worse & self._strikes & behind_now & ~closing & ~learning
        self._last_look[:], self._strikes[:] = (gap, gap_error), worse
        return [k for k in self.alive if doomed[k] and k != self.leader]

    def _row(self, row: int) -> np.ndarray:
        return self._memory[:, row].flatten()[: self._count]

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in ("state", "memory", "last_look", "strikes")}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, array in self.get_state().items():
            restore_array(name, array, state[name])
        s = self._state[0]
        in_block = s["steps"] >= 0 and s["block_end"] - s["steps"] in range(1, c.LONGEST_BLOCK + 1)
        unused = self._memory[:, c.ALIVE].flatten()[self._count :]
        if not (in_block and self.leader in self.alive) or unused.any():
            raise ValueError("the saved state is damaged: its leader or its block does not fit the candidates")
