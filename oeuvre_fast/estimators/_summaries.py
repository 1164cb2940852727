"""Summaries of the losses from several past steps up to now, which the monitor and the stopping rules test.

Steps gather in a block. When it closes, it joins every window and starts a new one. Windows are kept longest first.
"""

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum


class Summary(Record):
    count: float
    low: float
    abs_change: float  # the sum of |current - previous|


class Window(Summary):
    mean: float
    variance: float


class FullWindow(Window):
    """A stopping rule's. A monitor does without these fields, since there may be a million monitors."""

    high: float
    change: float  # the sum of current - previous
    change2: float  # and of its square


class Block(Summary):
    high: float
    change: float
    change2: float
    origin: float  # the first loss; the sums are about it, so that an offset costs no digits
    total: float
    squares: float


@inline
def add_step(block: Block, loss: float, change: float) -> None:
    if block.count == 0:
        block.origin = block.low = block.high = loss
        block.total = block.squares = block.change = block.change2 = block.abs_change = 0.0
    block.count += 1
    block.low, block.high = minimum(block.low, loss), maximum(block.high, loss)
    block.total += loss - block.origin
    block.squares += (loss - block.origin) * (loss - block.origin)
    block.change += change
    block.change2 += change * change
    block.abs_change += abs(change)


@inline
def start_window(window: Window, count: float, mean: float, variance: float, low: float) -> None:
    window.count, window.mean, window.variance, window.low, window.abs_change = count, mean, variance, low, 0.0


@inline
def close_block(block: Block, windows: Records[Window], used: int) -> None:
    """Add the block to the first `used` windows, make it the next one, and empty it."""
    offset = block.total / block.count
    mean, variance = block.origin + offset, maximum(0.0, block.squares / block.count - offset * offset)
    start_window(windows[used], 0.0, mean, 0.0, mean)
    for i in range(used + 1):
        w = windows[i]
        w.count += block.count
        share, gap = block.count / w.count, mean - w.mean
        w.mean += share * gap
        w.variance += share * (variance + (1 - share) * gap * gap - w.variance)
        w.low, w.abs_change = minimum(w.low, block.low), w.abs_change + block.abs_change
    block.count = 0.0


@inline
def close_full_block(block: Block, windows: Records[FullWindow], used: int) -> None:
    close_block(block, windows, used)
    new = windows[used]
    new.high, new.change, new.change2 = new.mean, 0.0, 0.0
    for i in range(used + 1):
        w = windows[i]
        w.high, w.change, w.change2 = maximum(w.high, block.high), w.change + block.change, w.change2 + block.change2


@inline
def drop_window(windows: Records[Window], used: int, index: int) -> None:
    for i in range(index, used - 1):
        windows[i] = windows[i + 1]


@inline
def covering(windows: Records[Window], used: int, count: float) -> int:
    """The shortest of the first `used` windows that has this many steps and unequal losses, or else the longest."""
    i = used - 1
    while i > 0 and (windows[i].count < count or windows[i].variance == 0):
        i -= 1
    return i


def check_used(tests: np.ndarray) -> None:
    """Refuse restored tests that would send a kernel outside their windows."""
    if np.any((tests["used"] < 0) | (tests["used"] > tests["windows"].shape[-1])):
        raise ValueError("the saved state is damaged: it counts more windows than it holds")
