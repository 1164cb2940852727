"""Sums of how far the losses have been above a `Past`, over windows of the latest rows, and the evidence in them."""

import math

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum
from oeuvre_fast.monitoring._usual import Past

LEAST_EVIDENCE = 1.0  # any less counts as none, which spares most windows a logarithm
BOOST = 1.3
MOST_SHAPE, USUAL_DEPTH = 4.0, 3.0  # the second is in standard deviations


class Excess(Record):
    total: float
    signal: float  # what a rise of 1 in every loss would add to the total
    allowed: float  # how much of the total is no cause for an alert
    squares: float  # of its terms
    noise: float  # what those would be expected to come to, for losses of variance 1


class Span(Record):
    """Some rows in a row."""

    count: float
    mass: float
    loss: float  # their weighted sum
    daily: Excess
    weekly: Excess


@inline
def add_row(s: Excess, past: Past, loss: float, weight: float, allowed: float) -> None:
    """Over an hour, the terms add up to the gap between its mean and the past's, weighted by how well that is known."""
    if past.earlier:
        gain, per_mass = weight * (past.earlier / (past.mass + weight)), 1 / past.mass
        term, signal = gain * (loss - past.mean), gain * (past.earlier * per_mass)
        s.total, s.signal, s.allowed = s.total + term, s.signal + signal, s.allowed + signal * allowed
        s.squares, s.noise = s.squares + term * term, s.noise + gain * gain * (1 + weight * per_mass)


@inline
def _join(s: Excess, more: Excess) -> None:
    s.total, s.signal, s.allowed = s.total + more.total, s.signal + more.signal, s.allowed + more.allowed
    s.squares, s.noise = s.squares + more.squares, s.noise + more.noise


@inline
def join(s: Span, more: Span) -> None:
    s.count, s.mass, s.loss = s.count + more.count, s.mass + more.mass, s.loss + more.loss
    _join(s.daily, more.daily)
    _join(s.weekly, more.weekly)


@inline
def empty(s: Span) -> None:
    s.count = s.mass = s.loss = 0.0
    for one in (s.daily, s.weekly):
        one.total = one.signal = one.allowed = one.squares = one.noise = 0.0


@inline
def noise_of(s: Excess, variance: float, effect: float) -> float:
    """The total's variance. A window's own squares are high if it has a wild loss, and low if it lacks a rare one."""
    return effect * maximum(s.squares, variance * s.noise) + SMALLEST_SQUARE


@inline
def shape_of(variance: float, depth: float) -> float:
    """Of the gamma distribution that stands in for a loss.

    A window's own squares allow for a wild loss in it, but not for a wildly low one in the past, as of a high score.
    """
    return MOST_SHAPE / maximum(1.0, depth * depth / (USUAL_DEPTH**2 * variance + SMALLEST_SQUARE))


@inline
def evidence(gap: float, noise: float, shape: float) -> float:
    """The log-likelihood ratio for a total of this gamma shape that is `gap` too high."""
    if gap <= 0 or gap * gap < 2 * LEAST_EVIDENCE * noise:
        return 0.0
    rise = gap / math.sqrt(noise * shape)
    return shape * (rise - math.log1p(rise))


@inline
def boost(rise: float, variance: float) -> float:
    """A large rise swells its window's own squares, so that a row could add only 1/2. It adds about its logarithm."""
    return maximum(1.0, BOOST * math.log1p(rise / math.sqrt(variance))) if rise * rise > variance > 0 else 1.0
