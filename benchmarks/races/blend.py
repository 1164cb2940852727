"""What the blend's accuracy costs: at most four times Oeuvre's time a step."""

from functools import partial

import oeuvre_fast as of
from benchmarks.common import loss_pairs, sized
from benchmarks.races import Job, Race


def _prepare(steps, every, folder):
    current, previous = loss_pairs(sized(steps, 300))

    def job(make):
        return Job(lambda: make().update_many(current, previous, every=every), len(current))

    return job(of.BlendedOeuvre), job(of.Oeuvre)


RACES = [
    Race("BlendedOeuvre", "Oeuvre", case, 0.25, partial(_prepare, steps, every), unit="step")
    for case, steps, every in [
        ("a million steps, all recorded", 10**6, 1),
        ("a million steps, 1 in 1,000 recorded", 10**6, 1000),
        ("10,000 steps, 1 in 1,000 recorded", 10**4, 1000),
    ]
]
