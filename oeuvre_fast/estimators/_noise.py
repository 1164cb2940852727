"""The local noise levels that the default rule and the blend steer by, tracked a block of steps at a time.

b2 is the variance of a loss, seen in x = (previous - last current)**2 / 2: that compares one model on two fresh
samples, so an error in the estimate cannot feed back into it. s2 is the mean square of d = current - previous.
"""

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import Real, maximum, minimum, where

# These were chosen on simulated streams. `reference.oeuvre` has the same.
UNSEEN_JUMPS = 16.0  # among rare errors or equal losses b2 is mostly too low, so allow for this many more jumps
_MEMORY_SHARE, _MEMORY_OFFSET = 1 / 8, 32.0  # a level is a mean over about an eighth of the stream so far
_CAPPED_FROM = 30  # steps; from then on one wild loss may raise a level by at most
_MOST_RISE = 4.0  # times that level
_LEAST_D2_CAP = 1 / 4  # of b2, so that a model that has been still can be seen to move
ROUNDING = 1e-12  # of a loss: a smaller difference from it counts as none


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
def difference(loss: Real, other: Real) -> Real:
    """The rules treat equal losses apart, so two that would be equal but for rounding must be so."""
    return where(abs(loss - other) > ROUNDING * abs(loss), loss - other, 0.0)


@inline
def _memory(count: float) -> float:
    """How many of `count` values a mean is taken over: all at first, and then a share."""
    return minimum(count, (count + _MEMORY_OFFSET) * _MEMORY_SHARE)


@inline
def loss_variance(noise: Noise, t: float) -> float:
    return noise.b2 + noise.jump * (UNSEEN_JUMPS / t)


@inline
def open_block(noise: Noise, t: float) -> float:
    """Start a block at step t, and return the loss variance to use in it."""
    b2, memory = loss_variance(noise, t), _memory(t - 1)
    noise.rate = 1 / memory
    capped = t > _CAPPED_FROM and b2 > 0
    noise.x_cap = _MOST_RISE * memory * b2 if capped else np.inf
    noise.d2_cap = maximum(_MOST_RISE * memory * noise.s2, _LEAST_D2_CAP * b2) if capped else np.inf
    return b2


@inline
def close_block(noise: Noise, steps: float) -> None:
    noise.b2 += noise.rate * (noise.x_sum - steps * noise.b2)
    noise.s2 += noise.rate * (noise.d2_sum - steps * noise.s2)
    seen = noise.block_jumps
    if seen > 0:
        noise.jumps += seen
        noise.jump += (1 / maximum(seen, _memory(noise.jumps))) * (noise.x_sum - seen * noise.jump)
    noise.x_sum = noise.d2_sum = noise.block_jumps = 0.0


@inline
def rescale(noise: Noise, factor: float) -> None:
    noise.b2 *= factor
    noise.s2 *= factor
    noise.jump *= factor
