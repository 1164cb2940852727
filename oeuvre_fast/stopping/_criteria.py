"""The two stopping tests. They look each time the stream has grown by a sixteenth, at windows that end there.

The constants are heuristics, as are those of `_bounds`.
"""

import math

import numpy as np

from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum
from oeuvre_fast.estimators._summaries import add_step, close_full_block, covering, drop_window
from oeuvre_fast.stopping._bounds import gain_bound, loss_bound
from oeuvre_fast.stopping._state import PLATEAU, RUNNING, SHORTEST_BLOCK, TARGET, WINDOWS, Criteria

GROWTH_PER_LOOK = 1 / 16
PEAK_ERRORS = 2.0  # the peak is the longest window's highest mean, less this many standard errors
LEVEL_SHARE = 0.25  # of the stream, whose mean is the present level of the loss
CLEAR_FALL = 2.0  # from the peak to that level, in tolerances
SHORT_STREAM = 3000.0  # with no clear fall, the bound on the gain is multiplied by sqrt(1 + this / steps)
PROGRESS_ERRORS = 0.5  # the standard errors by which current - previous must show a gain for it to count


@inline
def _judge(s: Criteria) -> None:
    if not math.isnan(s.target):
        s.bound = loss_bound(s)
        if s.bound < s.target:
            s.verdict = TARGET
            return
    if not math.isnan(s.tolerance) and not _is_speeding_up(s):
        level = s.windows[covering(s.windows, s.used, LEVEL_SHARE * s.steps)].mean
        s.bound, tolerance = gain_bound(s), s.tolerance * (abs(level) if s.relative else 1.0)
        if s.peak - level < CLEAR_FALL * tolerance:
            # With no clear fall behind it, a short stream may be at the start of a long one. Ask for more proof.
            s.bound *= math.sqrt(1 + SHORT_STREAM / s.steps)
        if s.bound < tolerance:
            s.verdict = PLATEAU


@inline
def _is_speeding_up(s: Criteria) -> bool:
    """Whether the stream's last doubling gained more than the one before, as while the loss falls in a straight line.

    That happens with small steps, for which the sum of current - previous shows it long before the losses do.
    """
    last = s.windows[covering(s.windows, s.used, s.steps / 2)]
    last_two = s.windows[covering(s.windows, s.used, 3 / 4 * s.steps)]
    return -last.change > maximum(PROGRESS_ERRORS * math.sqrt(last.change2), last.change - last_two.change)


@inline
def _close_block(s: Criteria) -> None:
    if s.used == WINDOWS:
        drop_window(s.windows, WINDOWS, 0)
        s.used -= 1
    close_full_block(s.block, s.windows, s.used)
    s.used += 1
    s.next_look = s.steps + maximum(SHORTEST_BLOCK, np.floor(GROWTH_PER_LOOK * s.steps))
    whole = s.windows[0]
    lower = whole.mean - PEAK_ERRORS * math.sqrt(s.caution * whole.variance / whole.count)
    s.peak = lower if s.used == 1 else maximum(s.peak, lower)


@inline
def steps_to_take(s: Criteria, current: np.ndarray, previous: np.ndarray) -> int:
    """Test these steps up to a verdict, and return how many that took."""
    for i in range(len(current)):
        if s.verdict != RUNNING:
            return i
        s.steps += 1
        add_step(s.block, current[i], current[i] - previous[i])
        if s.steps >= s.next_look:
            _close_block(s)
            if s.steps >= s.min_steps:
                _judge(s)
    return len(current)
