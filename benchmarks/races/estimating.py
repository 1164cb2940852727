"""`Oeuvre` alone, beside the running statistics of other libraries."""

import oeuvre_fast as of
from benchmarks.common import loss_pairs, sized
from benchmarks.races import Job, Race


def many(folder):
    import polars as pl

    current, previous = loss_pairs(sized(16_000_000, 1000))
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
    Race("`Oeuvre.update_many`", "Polars' `ewm_mean`", "", 1.5, many, "step"),
    Race("`Oeuvre.update` from Python", "River's `stats.Mean.update`", "", 1 / 1.5, one_by_one, "step"),
]
