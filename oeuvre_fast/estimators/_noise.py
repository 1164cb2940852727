"""The local noise levels that the default rule steers by, tracked a block of steps at a time.

b2 is the variance of a loss, seen in x = (previous - last current)**2 / 2: that compares one model on two fresh
samples, so an error in the estimate cannot feed back into it. s2 is the mean square of current - previous.
"""

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline


class Noise(Record):
    b2: float
    s2: float
    jump: float  # the recent mean of the x that are not zero
    jumps: float  # how many there have been
    rate: float  # how far each step of this block moves b2 and s2
    x_cap: float
    d2_cap: float
    x_sum: float  # the block's sums so far
    d2_sum: float
    block_jumps: float


@inline
def open_block(noise: Noise, t: float) -> float:
    """Start a block at step t, and return the loss variance to use in it."""
    # Among rare errors or equal losses b2 is mostly too low, so allow for a few jumps not yet seen.
    b2 = noise.b2 + 16 * noise.jump / t
    noise.rate = 1 / (t - 1) if t < 6 else 8 / (t + 31)
    # One wild loss may raise a level only so far.
    capped = t > 30 and b2 > 0
    noise.x_cap = 4 * b2 / noise.rate if capped else np.inf
    noise.d2_cap = 4 * max(noise.s2 / noise.rate, b2 / 16) if capped else np.inf
    return b2


@inline
def close_block(noise: Noise, steps: float) -> None:
    noise.b2 += noise.rate * (noise.x_sum - steps * noise.b2)
    noise.s2 += noise.rate * (noise.d2_sum - steps * noise.s2)
    seen = noise.block_jumps
    if seen:
        noise.jumps += seen
        rate = min(1 / seen, max(1 / noise.jumps, 8 / (noise.jumps + 32)))
        noise.jump += rate * (noise.x_sum - seen * noise.jump)
    noise.x_sum = noise.d2_sum = noise.block_jumps = 0.0


@inline
def rescale(noise: Noise, factor: float) -> None:
    noise.b2 *= factor
    noise.s2 *= factor
    noise.jump *= factor
