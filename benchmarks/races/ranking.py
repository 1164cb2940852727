"""A scorecard's AUC, beside River's over a rolling window of 1,000 rows."""

from functools import partial

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.races import Job, Race


def jobs(read_every, folder):
    """Ours is read once, and River's after each `read_every` rows. River does most of its work as it is read."""
    from river import metrics

    rng = np.random.default_rng(0)
    p = rng.random(sized(1_000_000, 100))
    y = rng.random(len(p)) < p / 2
    rows = list(zip(y[:20_000].tolist(), p.tolist(), strict=False))

    def ours():
        card = of.Scorecard(["auc"])
        card.update_many(y, p)
        return card["auc"].estimate

    def peer():
        auc = metrics.RollingROCAUC()
        for start in range(0, len(rows), read_every):
            for label, chance in rows[start : start + read_every]:
                auc.update(label, chance)
            auc.get()

    return Job(ours, len(y)), Job(peer, len(rows))


RACES = [
    Race("AUC from `Scorecard.update_many`", "River's `RollingROCAUC`", case, 20, partial(jobs, every))
    for case, every in {"River is read at every row": 1, "River is read only at the end": 20_000}.items()
]
