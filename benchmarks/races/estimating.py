"""`Oeuvre` alone, beside the running statistics of other libraries."""

from functools import partial

import oeuvre_fast as of
from benchmarks.common import loss_pairs, noisy_pairs, sized
from benchmarks.races import Job, Race


def many(pairs, folder):
    import polars as pl

    current, previous = pairs(sized(16_000_000, 1000))
    series = pl.Series(current)
    return (
        Job(lambda: of.Oeuvre().update_many(current, previous, every=1000), len(current)),
        Job(lambda: series.ewm_mean(alpha=0.01, adjust=False), len(current)),
    )


def one_by_one(folder):
    from river import stats

    current, previous = (column.tolist() for column in loss_pairs(sized(500_000, 100)))

    def ours():
        estimator = of.Oeuvre()
        for a, p in zip(current, previous, strict=True):
            estimator.update(a, p)
        return estimator.estimate

    def peer():
        mean = stats.Mean()
        for a in current:
            mean.update(a)
        return mean.get()

    return Job(ours, len(current)), Job(peer, len(current))


RACES = [
    Race("`Oeuvre.update_many`", "Polars' `ewm_mean`", "a settled model", 1.5, partial(many, loss_pairs), "step"),
    Race("`Oeuvre.update_many`", "Polars' `ewm_mean`", "noisy updates", 1 / 1.5, partial(many, noisy_pairs), "step"),
    Race("`Oeuvre.update` from Python", "River's `stats.Mean.update`", "", 1 / 1.5, one_by_one, "step"),
]
