"""The two stopping tests. They look each time the stream has grown by a sixteenth, at windows that end there.

Both take it that training does not make the model worse, so that a window's mean loss is no less than the current one.
"""

import math
from typing import Any

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.compose import inline
from oeuvre_fast.estimators._summaries import BLOCK, WINDOW, add_step, close_block, covering, drop_window

WINDOWS = 48  # the longest is about 17/18 of the stream
FEWEST_STEPS = 32  # in a window that is tested
RUNNING, TARGET, PLATEAU = range(3)

TEST = state_of(
    "target",  # NaN for none, as is the tolerance
    "tolerance",
    "relative",
    "surprise",  # 2 log(1 / alpha)
    "min_steps",
    "steps",
    "next_look",
    "top",  # how high the loss has surely been
    "verdict",
    "bound",  # what the verdict rests on: the most that the loss, or the gain to come, can be
    used=np.int64,
    block=BLOCK,
    windows=(WINDOW, (WINDOWS,)),
)


@inline
def _shows_its_tail(w: Any) -> bool:
    """Whether the losses add up to many times the largest: 4.5 if they take only two values, and up to 16.5 if not."""
    span, height = w.high - w.low, w.mean - w.low
    return height > 0 and w.count * height / span > 16.5 - 12 * (w.variance / height + height) / span


@inline
def _reach(s: Any, index: int) -> float:
    """How far above a window's mean a loss can be. A window is often low for lack of large ones, so look further."""
    w, wider = s.windows[index], s.windows[0]
    for i in range(covering(s.windows, index + 1, max(2 * w.count, s.steps / 2)), -1, -1):
        wider = s.windows[i]
        if _shows_its_tail(wider):
            return wider.high - w.mean
    if wider.variance > 0:
        # A few losses make up the whole sum. The next large one may be far larger, so wait a good while for it.
        return wider.high - w.mean if s.steps >= 10_000 else np.inf
    # All the losses are equal. After a while, take zeros for an error rate.
    return np.inf if s.steps < 1000 else abs(w.mean) if w.mean else 1.0


@inline
def _loss_bound(s: Any) -> float:
    """An upper bound on the current loss, meant to hold at all looks at once."""
    bound = np.inf
    for i in range(s.used):
        w = s.windows[i]
        if w.count >= FEWEST_STEPS:
            level = (s.surprise + 1.5 + 3 * math.log(s.steps / w.count)) / w.count
            bound = min(bound, w.mean + math.sqrt(level * w.variance) + 0.8 * level * _reach(s, i))
    # A model that still learns wanders about its level, by about as much as one update changes a loss.
    recent = s.windows[max(0, s.used - 3)]
    return bound + 1.5 * recent.jitter / recent.count


@inline
def _gain_bound(s: Any) -> float:
    """An upper bound on the fall in loss from training four times as long, unless progress speeds up."""
    z, bound = 1.25 * math.sqrt(s.surprise), np.inf
    newest = s.windows[s.used - 1].mean
    count = summed = u_total = u_squares = product = 0.0
    for i in range(s.used - 1, -1, -1):
        # Regress the loss on u, the number of doublings of the stream since each block. The slope is the gain from one.
        w = s.windows[i]
        size, block_total = w.count - count, w.count * (w.mean - newest) - summed
        u = math.log2(s.steps / (s.steps - count - (size - 1) / 2))
        count, summed = w.count, summed + block_total
        u_total, u_squares, product = u_total + size * u, u_squares + size * u * u, product + u * block_total
        if count >= 0.7 * s.steps:
            spread = u_squares - u_total * u_total / count
            slope = (product - u_total * summed / count) / spread
            # Two doublings lie ahead. The third allows for stopping at the look where the slope happens to be least.
            bound = min(bound, 3 * max(slope, 0.0) + z * (math.sqrt(w.variance / spread) + _reach(s, i) / count))
    return bound


@inline
def _is_speeding_up(s: Any) -> bool:
    """Whether the stream's last doubling gained more than the one before, as while the loss falls in a straight line.

    That happens with small steps, for which the sum of current - previous shows it long before the losses do.
    """
    half = s.windows[covering(s.windows, s.used, s.steps / 2)]
    both = s.windows[covering(s.windows, s.used, 0.75 * s.steps)]
    return -half.change > max(0.5 * math.sqrt(half.change2), half.change - both.change)


@inline
def _look(s: Any) -> None:
    if s.used == WINDOWS:
        drop_window(s.windows, WINDOWS, 0)
        s.used -= 1
    close_block(s.block, s.windows, s.used)
    s.used += 1
    s.next_look = s.steps + max(8.0, np.floor(s.steps / 16))
    whole = s.windows[0]
    sure = whole.mean - 2 * math.sqrt(whole.variance / whole.count)
    s.top = sure if s.used == 1 else max(s.top, sure)
    if s.steps < s.min_steps:
        return
    if not math.isnan(s.target):
        s.bound = _loss_bound(s)
        if s.bound < s.target:
            s.verdict = TARGET
            return
    if not math.isnan(s.tolerance) and not _is_speeding_up(s):
        level = s.windows[covering(s.windows, s.used, s.steps / 4)].mean
        s.bound, tolerance = _gain_bound(s), s.tolerance * (abs(level) if s.relative else 1.0)
        if s.top - level < 2 * tolerance:
            # With no clear fall behind it, a short stream may be at the start of a long one. Ask for more proof.
            s.bound *= math.sqrt(1 + 3000 / s.steps)
        if s.bound < tolerance:
            s.verdict = PLATEAU


@inline
def steps_to_take(s: Any, current: np.ndarray, previous: np.ndarray) -> int:
    """Test these steps up to a verdict, and return how many that took."""
    for i in range(len(current)):
        if s.verdict != RUNNING:
            return i
        s.steps += 1
        add_step(s.block, current[i], current[i] - previous[i])
        if s.steps >= s.next_look:
            _look(s)
    return len(current)
