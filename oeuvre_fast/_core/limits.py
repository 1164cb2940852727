"""Limits that every layer keeps to."""

import math
from typing import TypeAlias

LARGEST = 1e100  # of a loss, a target, a weight or a row's norm; their squares must not overflow
SMALLEST_SQUARE = 1e-290  # a sum of squares below this has lost its digits to underflow, and counts as zero

Range: TypeAlias = tuple[float, float]  # the least and the greatest value
UNBOUNDED: Range = -math.inf, math.inf

LEAST_PROBABILITY = 1e-15  # as in River's LogLoss, so the greatest log loss is 34.5
