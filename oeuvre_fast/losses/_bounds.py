"""How large and how steep each built-in loss can be, given a bound on the score. docs/guarantees.md has the table."""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast.losses._class_scores import ClassErrorRate, Softmax
from oeuvre_fast.losses._objective import Objective
from oeuvre_fast.losses._one_score import Absolute, ErrorRate, Given, Hinge, HuberKernel, Logistic, Squared


class NoBoundError(ValueError):
    """Says what a guarantee lacks."""


class LossBounds(NamedTuple):
    low: float
    high: float
    slope: float  # the greatest size of its derivative in the score; infinite if it jumps


def loss_bounds(loss: Objective, scores: Range, target_bound: float, classes: int) -> LossBounds:
    """Over these scores, and targets up to this size. With a score for each class, `scores` bounds their norm."""
    reach = max(map(abs, scores))
    error = reach + target_bound
    match loss.kernel:
        case Squared():
            return LossBounds(0.0, error * error, 2 * error)
        case Absolute():
            return LossBounds(0.0, error, 1.0)
        case HuberKernel(delta):
            slope = min(delta, error)
            return LossBounds(0.0, slope * (error - slope / 2), slope)
        case Hinge():
            return LossBounds(max(0.0, 1 - reach), 1 + reach, 1.0)
        case Logistic():
            return _log_loss(reach, rivals=1, stretch=1.0)
        case Softmax():
            return _log_loss(reach, rivals=classes - 1, stretch=math.sqrt(2))
        case ErrorRate() | ClassErrorRate():
            return LossBounds(0.0, 1.0, math.inf)
        case Given():
            return LossBounds(*scores, 1.0)
    raise NoBoundError(f"the range and the slope of your own loss {loss.name} are not known")


def _log_loss(reach: float, rivals: int, stretch: float) -> LossBounds:
    """log(1 + the sum of e**lead over the rival classes), where no lead is beyond ±stretch * reach."""
    low, high = (float(np.logaddexp(0, math.log(rivals) + sign * stretch * reach)) for sign in (-1, 1))
    return LossBounds(low, high, -stretch * math.expm1(-high))  # the true class's probability is at least e**-high
