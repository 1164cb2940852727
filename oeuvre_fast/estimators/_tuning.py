"""`Tuning`: what sets one mixture of filters apart from another. The values are in `_fitted`.

Here t is the step, n the length of a block and d = current - previous. Variances are in units of the loss variance b2:
s2 is that of d, and a gap's noise is that of the difference between two models' losses on one sample.
"""

from typing import Annotated, TypeAlias

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._fitted import Table
from oeuvre_fast._jit.lanes import WIDTH

PerFilter: TypeAlias = Annotated[np.ndarray, float, WIDTH]


class Tuning(Record):
    trust: PerFilter  # the share of d by which the level moves; the trend stands in for the rest
    cancelled: PerFilter  # the share of the model's gain over its anchors that only makes up for a drift in the data
    most_change: float  # standard errors of the estimate. A rare, large d says little, so the level moves by no more
    # Process noise, for each step.
    model_level_noise: PerFilter  # times s2: the model's own changes
    model_trend_noise: PerFilter  # times s2 / t**2
    fast_level_noise: PerFilter  # over sqrt(t): changes in the data, whatever d does
    slow_level_noise: PerFilter  # over t**2, which gives a memory that is a share of the stream
    data_trend_noise: PerFilter  # over t**3. If it is not 0, the trend is the data's, and d does not measure it
    gap_noise: PerFilter  # times a gap's noise, over t**2: the data change in a way that one model minds more
    trend_decay: PerFilter  # the trend dies away as t to minus this power
    improvement: PerFilter  # learning lowers the loss, so the trend's changes lean down by this many deviations
    snapshot_noise: PerFilter  # times the gap's noise squared: how far an anchor's loss is from the smooth level
    # The weights.
    prior: PerFilter  # the filter's first weight, and its share of fresh weight
    jump: PerFilter  # fresh weight comes with this much more variance, as if the loss had just jumped
    renewal: float  # this times n / t of the weight returns to the prior after each block
    tempering: float  # losses are skewed, so an innovation counts this much of what it would if they were Gaussian
    gap_tempering: float
    gap_evidence: PerFilter  # how far the filter is judged by its own forecast of the gaps, and not by the mixture's
    block_noise_share: float  # in that likelihood, a loss's variance is at least this share of what the block shows
    # The gaps' noise.
    gap_growth: float  # times n s2 is added at first, as the model moves away from the anchor
    s2_from_gap: float  # times the gap's noise for each step of its age is added to s2, as a rare d may go unseen
    # The interval.
    inflation: PerFilter  # of the filter's own variance
    spread: float  # a filter's distance from the estimate counts, on its own side, by this times its weight, up to 1
    lag: PerFilter  # and by this in any case: a drift shows in a quicker filter long before that one gains any weight
    last_update: float  # times s2, for what the last update did


def tunings_of(learning: Table, frozen: Table) -> Records[Tuning]:
    """A mixture's constants, by whether the model is frozen."""
    tunings = Tuning.many(2)
    tunings[:1], tunings[1:] = Tuning.new(**learning.columns()), Tuning.new(**frozen.columns())
    tunings["prior"] /= tunings["prior"].sum(axis=1, keepdims=True)
    return tunings
