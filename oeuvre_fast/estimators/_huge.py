"""Losses so huge that an estimator's filters set them aside.

One may be a typing mistake, and must not spoil the estimate. But it may also be a real cost that is rare, so the
interval allows for the rate at which such losses could be coming. Once they recur, they are added to the estimate.
"""

import math

from oeuvre_fast._core.errors import HugeLossWarning, warn
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.pointers import rarely

# These were chosen on simulated streams. `reference._oeuvre` has the same.
_HUGE = 10.0  # times the summed squares of all the steps before it
_FIRST_STEPS = 100.0  # until then the noise is too little known, and a model's losses often are huge
# It began no lasting change if, so many steps on, the level has moved by no more than this share of it, and it still
# dwarfs the noise or has hardly raised it.
_ALONE_STEPS, _ALONE_SHARE, _ALONE_RISE = 24.0, 0.05, 50.0
_RECURRING = 1.1  # their effective number, which a far smaller second one hardly raises
_LEAST_MISS, _MOST_MISS = 0.5, 35.0  # what a classifier pays for a rare label. That is real, even the first time
_FORGOTTEN = 16.0  # once the stream is this many times as long as at the last one, they are not coming back
_Z = 1.96  # the allowance is exact at the 95% level, and is scaled to any other


class HugeLosses(Record):
    total: float  # of their excess over the estimate
    squares: float
    usual: float  # the level before the first
    are_real: bool
    pending: float  # the excess that may yet prove to be a lasting change
    level_before: float  # that came
    b2_before: float
    settles_at: float  # the step at which that is decided
    last_step: float
    last_loss: float
    found: float  # 1 once a single one has been set aside; -1 once the user has been told
    found_step: float  # of that one, which may be forgotten or followed before the user can be told
    found_loss: float
    # What they add, as of the last block.
    mean: float  # to the estimate
    below: float  # to the variance on each side
    above: float


@inline
def tally(s: HugeLosses, loss: float, level: float, b2: float, t: float, follows: bool) -> None:
    """Take the loss of step t, which ends a block, as any huge one does.

    A level that `follows` them in part may have their mean already, so it gets only what it lacks.
    """
    excess = loss - level
    if rarely(0 < _HUGE * t * b2 < excess * excess) and t > _FIRST_STEPS:
        if not s.last_step:
            s.usual = level
        if not s.pending:
            s.level_before, s.b2_before = level, b2
        if abs(excess) > abs(s.pending):
            s.last_step, s.last_loss = t, loss
        s.pending, s.settles_at = s.pending + excess, t + _ALONE_STEPS
    if not rarely(s.last_step > 0):
        return
    if s.pending and t >= s.settles_at:
        size = abs(s.last_loss - s.level_before)
        is_calm = size * size > _HUGE * t * b2 or b2 < _ALONE_RISE * s.b2_before
        if is_calm and abs(level - s.level_before) < _ALONE_SHARE * size:
            s.total, s.squares = s.total + s.pending, s.squares + s.pending * s.pending
            s.are_real |= _LEAST_MISS <= size <= _MOST_MISS or s.total * s.total > _RECURRING * s.squares
            if not (s.found or s.are_real):
                s.found, s.found_step, s.found_loss = 1.0, s.last_step, s.last_loss
        s.pending = 0.0
    total, squares = s.total + s.pending, s.squares + s.pending * s.pending
    if t > _FORGOTTEN * s.last_step or not total:
        s.total = s.squares = s.last_step = s.mean = s.below = s.above = 0.0
        s.are_real = False
        return
    s.mean = s.are_real * s.total / t
    if follows:
        s.mean = min(max(s.usual + s.mean - level, min(s.mean, 0.0)), max(s.mean, 0.0))
    # The score bound on a Poisson count, of losses of this size.
    lean = _Z * _Z * min(squares / abs(total), math.sqrt(squares)) / 2
    reach = math.sqrt(_Z * _Z * squares + lean * lean)
    far = ((abs(total - s.are_real * s.total) + reach + lean) / (_Z * t)) ** 2
    near = (min(math.inf if follows else reach - lean, abs(s.are_real * s.total)) / (_Z * t)) ** 2
    s.below, s.above = (near, far) if total > 0 else (far, near)


def warn_once(s: HugeLosses) -> None:
    """Call this when `found` is above 0."""
    s["found"] = -1.0
    warn(
        f"the loss of {s['found_loss']:.6g} at step {s['found_step']:,.0f} is so far from the others that the "
        "estimate sets it aside. The interval allows for it, and if such losses recur, they will count in full. "
        "If it is a mistake, mend the data.",
        HugeLossWarning,
    )
