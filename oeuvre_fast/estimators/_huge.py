"""Losses so huge that an estimator sets them aside.

One may be a typing mistake, and must not spoil the estimate. But it may also be a real cost that is rare, and then
the true mean is far above the estimate. So the upper bound allows for the rate at which such losses could be coming.
"""

import math

from oeuvre_fast._core.errors import HugeLossWarning
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.warning import warn
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.pointers import rarely

# These were chosen on simulated streams. `reference._huge` has the same.
_HUGE = 10.0  # times the summed squares of all the steps before it
_FIRST_STEPS = 100.0  # until then the noise is too little known, and a model's losses often are huge
# It was not the start of a lasting rise if, this many steps later, it still dwarfs the noise or has hardly raised it.
_ALONE_STEPS, _ALONE_RISE = 24.0, 50.0
_FORGOTTEN = 16.0  # once the stream is this many times as long as at the last one, they are not coming back
_Z = 1.96  # the allowance is exact at the 95% level, and is scaled to any other


class HugeLosses(Record):
    total: float  # of their excess over the estimate
    squares: float
    last_step: float
    last_loss: float
    b2_before: float  # the last, or the first of a run of them
    found: float  # 1 once one has proved to be alone; -1 once the user has been told


@inline
def allowance(s: HugeLosses, loss: float, level: float, b2: float, t: float) -> float:
    """Take the loss of step t, which ends a block, as any huge one does. Return the variance to add above."""
    excess = loss - level
    if rarely(0 < _HUGE * t * b2 < excess * excess) and excess > 0 and t > _FIRST_STEPS:
        if t > s.last_step + _ALONE_STEPS:
            s.b2_before = b2
        s.total, s.squares, s.last_step, s.last_loss = s.total + excess, s.squares + excess * excess, t, loss
    if not rarely(s.total > 0):
        return 0.0
    if t > _FORGOTTEN * s.last_step:
        s.total = s.squares = 0.0
        return 0.0
    size = s.squares / s.total
    if (
        not s.found
        and t >= s.last_step + _ALONE_STEPS
        and (size * size > _HUGE * t * b2 or b2 < _ALONE_RISE * s.b2_before)
    ):
        s.found = 1.0
    # The score bound on a Poisson count, of losses of this size.
    lean = _Z * _Z * size / 2
    reach = (s.total + lean + math.sqrt(_Z * _Z * s.squares + lean * lean)) / (_Z * t)
    return reach * reach


def warn_once(s: HugeLosses) -> None:
    """Call this when `found` is above 0."""
    s["found"] = -1.0
    warn(
        f"the loss of {s['last_loss']:.6g} at step {s['last_step']:,.0f} is so far above the others that the estimate "
        "sets it aside. If such losses are real, the true mean is higher, and the upper bound now allows for that. "
        "If not, mend the data.",
        HugeLossWarning,
    )
