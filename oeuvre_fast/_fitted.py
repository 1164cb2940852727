"""The constants that `python -m benchmarks.fitting` found. `estimators._tuning` says what each one means.

A number with a point was fitted, but for some of the last table's. They are only numbers, and so the kernels and the
reference may share them.
"""

# ruff: noqa: C408

from typing import NamedTuple


class Table(NamedTuple):
    """The constants of a mixture, and those of each of its filters. Any that is left out is 0."""

    shared: dict[str, float]
    filters: list[dict[str, float]]

    def columns(self) -> dict[str, float | list[float]]:
        names = dict.fromkeys(name for one in self.filters for name in one)
        return self.shared | {name: [(self.shared | one).get(name, 0) for one in self.filters] for name in names}


FROZEN = Table(
    dict(trust=1, tempering=1, renewal=0.13, block_noise_share=0.11, inflation=1.1, spread=99.0),
    [
        dict(prior=1, inflation=1),
        dict(prior=0.034, slow_level_noise=2, inflation=1),
        dict(prior=0.017, slow_level_noise=10, lag=0.32),
        dict(prior=0.0057, slow_level_noise=60, lag=0.032),
        dict(prior=0.023, slow_level_noise=700),
        dict(prior=0.016, fast_level_noise=3e-05),
        dict(prior=0.0056, fast_level_noise=6.1e-05, jump=0.017),
        dict(prior=8.5e-05, fast_level_noise=0.0056, jump=0.12),
    ],
)
BLEND = Table(
    dict(
        most_change=3, tempering=0.72, renewal=0.54, block_noise_share=0.13, inflation=1, spread=8.7, last_update=0.62
    ),
    [
        dict(prior=1, trend_decay=1000),
        dict(prior=1, model_trend_noise=4.3e-06, trend_decay=1.4, improvement=1),
        dict(prior=0.0012, model_trend_noise=1.8, trend_decay=3, improvement=5.4),
        dict(prior=0.00011, model_trend_noise=0.05, improvement=4.2, model_level_noise=0.057),
        dict(prior=0.26, trust=0.5, model_level_noise=0.099, model_trend_noise=0.011, trend_decay=10, improvement=100),
        dict(prior=0.0079, model_trend_noise=3.8, trend_decay=1000, fast_level_noise=0.00075),
        dict(prior=0.23, data_trend_noise=0.055, trend_decay=2, lag=0.58, inflation=1.6),
        dict(prior=0.022, data_trend_noise=470.0, trend_decay=20, fast_level_noise=3.6e-06, jump=0.0011, lag=0.036),
    ],
)
ANCHORED_BLEND = Table(
    dict(
        most_change=0.015,
        tempering=1,
        renewal=0.36,
        block_noise_share=0.41,
        inflation=1,
        spread=8.8,
        last_update=0.49,
        gap_tempering=0.28,
        gap_evidence=1,
        gap_growth=12.0,
        s2_from_gap=0.031,
    ),
    [
        dict(prior=1, trust=0.17, cancelled=1, model_trend_noise=3.3, trend_decay=40, gap_noise=200),
        dict(prior=0.28, model_level_noise=2.0, trend_decay=1000, fast_level_noise=1.9e-05),
        dict(prior=1, model_level_noise=0.11, model_trend_noise=2.7, trend_decay=5, improvement=2.1),
        dict(prior=0.1, model_trend_noise=31.0),
        dict(prior=1, model_trend_noise=7.5e-06, trend_decay=2),
        dict(
            prior=0.053,
            trust=1,
            cancelled=1,
            data_trend_noise=210.0,
            fast_level_noise=0.0015,
            jump=0.0066,
            gap_noise=200,
            gap_evidence=0.015,
            lag=0.0086,
        ),
        dict(
            prior=0.2,
            trust=1,
            cancelled=1,
            data_trend_noise=0.032,
            trend_decay=2,
            lag=0.61,
            gap_noise=200,
            gap_evidence=0,
            inflation=3.9,
        ),
        dict(prior=1, trend_decay=20, gap_noise=200, snapshot_noise=2),
    ],
)
ANCHORED_OEUVRE = Table(
    dict(
        trust=1,
        prior=1,
        most_change=1,
        tempering=0.5,
        renewal=0.5,
        block_noise_share=0.17,
        inflation=1,
        spread=1,
        last_update=0.51,
        gap_tempering=0.1,
        gap_evidence=1,
        gap_growth=4.9,
        s2_from_gap=0.09,
    ),
    [
        *[{}] * 6,
        dict(prior=0.001, slow_level_noise=100, jump=0.01, gap_noise=200),
        dict(prior=0.001, fast_level_noise=0.1, jump=1, gap_noise=200),
    ],
)
