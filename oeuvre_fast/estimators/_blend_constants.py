"""The blend's constants. They were fitted to simulated streams, not derived; docs/accuracy.md measures the result.

Here t is the step, n the length of a block, d = current - previous, and b2 and s2 are as in `_noise`.
"""

import numpy as np

# A row for each filter, and a name for each column.
(
    TRUST,  # 1 if the level follows d, 0 if it follows the trend
    MODEL_LEVEL_NOISE,  # process noise from the model's own changes, in proportion to s2
    MODEL_TREND_NOISE,
    DATA_LEVEL_NOISE,  # process noise from changes in the data, whatever d does
    DATA_TREND_NOISE,
    TREND_DECAY,  # the trend dies away as t to minus this power
    PRIOR,  # the filter's first weight, and its share of fresh weight
    INFLATION,  # the filter's variance counts in the interval by this times its weight
) = np.array(
    [
        [1, 10, 0, 0, 0, 8, 0.04, 0.25],  # follows every update
        [0, 0.35, 3.5, 0, 0, 1.5, 0.3, 0.25],  # a model that changes fast
        [0, 2e-3, 40, 0, 0, 6, 0.025, 0.25],  # ... that improves by fits
        [0, 2e-3, 3.5, 0, 0, 1.5, 0.02, 0.25],  # ... that improves steadily
        [0, 2e-5, 2e-4, 0, 0, 1.5, 0.05, 0.25],  # ... that has nearly settled
        [0, 0, 0, 0.28, 80, 1.5, 0.075, 1],  # data that jump
        [0, 0, 0, 0, 90, 6, 0.008, 160],  # data that drift slowly, which is seen late and so must be allowed for
        [0, 0, 0, 0, 0, 50, 0.482, 0.25],  # nothing changes
    ]
).T.copy()

# The weights.
TEMPERING = 0.5  # losses are skewed, so an innovation counts this much of what it would in a Gaussian likelihood
BLOCK_NOISE_SHARE = 0.1  # in that likelihood, a loss's variance is at least this share of what the block itself shows
RENEWAL = 0.5  # this times n / t of the weight returns to the prior after each block

# The interval.
MOST_INFLATION = 2.5  # times a filter's variance, however great its weight
S2_DIVISOR = 12.0  # s2 over this is added to the variance, for what the last update did
STEPS_WITHOUT_INTERVAL = 4.0

# The blocks.
LONGEST_BLOCK = 32.0
STEPS_PER_BLOCK_STEP = 32.0  # a block is no longer than t over this
EARLY_END_DEVIATIONS = 5.0  # a block ends once its innovations sum to this many standard deviations of a full one's

# The loss variance b2.
LEAST_B2_PER_S2 = 0.5
STALE_RATIO = 30.0  # b2 is cut back when it is more than this times the recent b2
STALE_FROM_STEP = 30.0
# The recent b2 forgets at the greatest of three rates a step, up to a limit.
FORGETTING_BY_CHANGE = 2.0  # times the block's s / b: noise goes stale as fast as the model changes
FORGETTING_START_STEPS = 32.0  # over t, squared: it also goes stale at the very start
FORGETTING_BY_AGE = 8.0  # over t: otherwise a calm stretch may only be the gap between two rare losses
MOST_FORGETTING = 0.25
