"""Where the search starts: round numbers, for filters that each stand for one kind of stream.

A number written with a point is fitted, unless the goal fixes it. A whole number is part of the design, and stays.
"""

# ruff: noqa: C408

from oeuvre_fast._fitted import Table

FROZEN = Table(
    dict(trust=1, tempering=1, renewal=0.1, block_noise_share=0.2, inflation=1.3, spread=30.0),
    [
        dict(prior=1, inflation=1),
        dict(prior=0.05, slow_level_noise=2, inflation=1),
        dict(prior=0.05, slow_level_noise=10, lag=0.5),
        dict(prior=0.02, slow_level_noise=60, lag=0.1),
        dict(prior=0.1, slow_level_noise=700),
        dict(prior=0.02, fast_level_noise=2e-5),
        dict(prior=0.005, fast_level_noise=2e-4, jump=0.02),
        dict(prior=1e-4, fast_level_noise=0.005, jump=0.05),
    ],
)

BLEND = Table(
    dict(most_change=3, tempering=0.7, renewal=0.5, block_noise_share=0.1, inflation=1, spread=3.0, last_update=0.3),
    [
        dict(prior=1, trend_decay=1000),
        dict(prior=1, model_trend_noise=3e-5, trend_decay=1.3, improvement=1),
        dict(prior=0.01, model_trend_noise=2.0, trend_decay=3, improvement=10.0),
        dict(prior=1e-4, model_trend_noise=1.0, improvement=50.0, model_level_noise=0.1),
        dict(prior=0.2, trust=0.7, model_level_noise=0.2, model_trend_noise=0.01, trend_decay=10, improvement=100),
        dict(prior=0.01, model_trend_noise=5.0, trend_decay=1000, fast_level_noise=5e-4),
        dict(prior=0.2, data_trend_noise=1.0, trend_decay=2, lag=0.5, inflation=2.0),
        dict(prior=0.01, data_trend_noise=500.0, trend_decay=20, fast_level_noise=1e-4, jump=0.15, lag=0.1),
    ],
)

ANCHORED_BLEND = Table(
    dict(most_change=0.03, tempering=1, renewal=0.5, block_noise_share=0.3, inflation=1, spread=10.0, last_update=0.5)
    | dict(gap_tempering=0.3, gap_evidence=1, gap_growth=20.0, s2_from_gap=0.2),
    [
        dict(prior=1, trust=0.4, cancelled=1, model_trend_noise=40.0, trend_decay=40, gap_noise=200),
        dict(prior=0.1, model_level_noise=4.0, trend_decay=1000, fast_level_noise=2e-5),
        dict(prior=1, model_level_noise=0.1, model_trend_noise=5.0, trend_decay=5, improvement=2.0),
        dict(prior=0.02, model_trend_noise=10.0),
        dict(prior=1, model_trend_noise=1e-5, trend_decay=2),
        dict(prior=0.02, trust=1, cancelled=1, data_trend_noise=300.0, fast_level_noise=0.002, jump=0.1)
        | dict(gap_noise=200, gap_evidence=0.2, lag=0.1),
        dict(prior=0.1, trust=1, cancelled=1, data_trend_noise=1.0, trend_decay=2, lag=0.5)
        | dict(gap_noise=200, gap_evidence=0, inflation=2.0),
        dict(prior=1, trend_decay=20, gap_noise=200, snapshot_noise=2),
    ],
)

# Its filters are as theory gives them, but for two that take over after a change.
ANCHORED_OEUVRE = Table(
    dict(trust=1, prior=1, most_change=1, tempering=0.5, renewal=0.5, block_noise_share=0.2, inflation=1, spread=1)
    | dict(last_update=0.4, gap_tempering=0.1, gap_evidence=1, gap_growth=3.0, s2_from_gap=0.02),
    [
        *[{}] * 6,
        dict(prior=0.001, slow_level_noise=100, jump=0.01, gap_noise=200),
        dict(prior=0.001, fast_level_noise=0.1, jump=1, gap_noise=200),
    ],
)
