"""The constants that `python -m benchmarks.fitting` found. `estimators._kalman` says what each one means.

Whole numbers, and the few that its goals hold fixed, were not fitted. They are only numbers, and so the kernels and the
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
        most_change=3, tempering=0.68, renewal=0.52, block_noise_share=0.17, inflation=1, spread=6.0, last_update=0.73
    ),
    [
        dict(prior=1, trend_decay=1000),
        dict(prior=1, model_trend_noise=2e-05, trend_decay=1.4, improvement=1),
        dict(prior=0.02, model_trend_noise=1.4, trend_decay=3, improvement=14.0),
        dict(prior=0.00036, model_trend_noise=0.12, improvement=97.0, model_level_noise=0.095),
        dict(prior=0.32, trust=0.13, model_level_noise=0.44, model_trend_noise=0.0062, trend_decay=10, improvement=100),
        dict(prior=0.018, model_trend_noise=0.6, trend_decay=1000, fast_level_noise=0.00075),
        dict(prior=0.28, data_trend_noise=0.041, trend_decay=2, lag=0.66, inflation=1.8),
        dict(prior=0.079, data_trend_noise=430.0, trend_decay=20, fast_level_noise=0.00011, jump=0.15, lag=0.011),
    ],
)
ANCHORED_BLEND = Table(
    dict(
        most_change=0.011,
        tempering=1,
        renewal=0.37,
        block_noise_share=0.5,
        inflation=1,
        spread=13.0,
        last_update=0.6,
        gap_tempering=0.27,
        gap_evidence=1,
        gap_growth=15.0,
        s2_from_gap=0.071,
    ),
    [
        dict(prior=1, trust=0.14, cancelled=1, model_trend_noise=18.0, trend_decay=40, gap_noise=200),
        dict(prior=0.064, model_level_noise=1.5, trend_decay=1000, fast_level_noise=6.9e-06),
        dict(prior=1, model_level_noise=0.15, model_trend_noise=1.1, trend_decay=5, improvement=3.0),
        dict(prior=0.016, model_trend_noise=62.0),
        dict(prior=1, model_trend_noise=9.5e-06, trend_decay=2),
        dict(
            prior=0.091,
            trust=1,
            cancelled=1,
            data_trend_noise=240.0,
            fast_level_noise=0.001,
            jump=0.1,
            gap_noise=200,
            gap_evidence=0.11,
            lag=0.0095,
        ),
        dict(
            prior=0.27,
            trust=1,
            cancelled=1,
            data_trend_noise=0.036,
            trend_decay=2,
            lag=0.53,
            gap_noise=200,
            gap_evidence=0,
            inflation=3.2,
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
