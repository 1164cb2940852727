"""Figures for docs/accuracy.md: how far a study's score moves with `every`, and how often `against` fails by chance."""

import dataclasses
import warnings

import numpy as np
import pyarrow as pa

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.accuracy import table
from oeuvre_fast.studies import Experts, LinearRegression, Study, Sweep, Tuned

ESTIMATORS = [of.Oeuvre(), of.BlendedOeuvre(), Tuned(of.SlidingWindow, size=[10, 50, 200, 1000])]
CELLS = {
    "steady": (LinearRegression(), of.OGD()),
    "sudden drift": (LinearRegression(drift="sudden"), of.OGD()),
    "recurring drift": (LinearRegression(drift="recurring", drift_every=0.033), of.OGD()),
    "least squares": (LinearRegression(features=20), of.FTL()),
    "experts, sudden drift": (Experts(drift="sudden"), of.Hedge()),
}
STEPS, PAIRS = sized(10_000, 100), sized(200, 1)


def scoring():
    """The furthest that any estimator's RMSE is from that with every step scored: whole run, then second half."""
    choices, rows = [{"every": 10}, {}, {"every": STEPS // 10}, {"log_points": 10}], []
    for name, (stream, learner) in list(CELLS.items())[: sized(None, 1)]:
        study = {"streams": stream, "learners": learner, "estimators": ESTIMATORS, "seeds": sized(100, 2)}
        found = [Study(**study, steps=STEPS, **choice).run() for choice in [{"every": 1}, *choices]]
        exact, *others = (np.array([one.summary["rmse"], one.second_half["rmse"]]) for one in found)
        rows.append([name, *(", ".join(f"{x:.1%}" for x in abs(one / exact - 1).max(1)) for one in others)])
    table(["Stream", *(str(choice or "default") for choice in choices)], rows)


def renumbered(results, settings):
    """As if it had run on the seeds of these settings."""
    runs, shift = results.first_runs, results.settings["seeds"]["start"] - settings["seeds"]["start"]
    runs = runs.set_column(runs.schema.get_field_index("seed"), "seed", pa.array(runs["seed"].to_numpy() - shift))
    return dataclasses.replace(results, first_runs=runs, settings=settings)


def false_verdicts():
    """Each pair is two studies on different seeds, which are then paired as if they were the same."""
    streams, rows = Sweep(LinearRegression, features=3, tails=[None, 3], drift=[None, "sudden"]), []
    for seeds in sized((5, 30, 200), (5,)):
        found = (
            Study(streams=streams, learners=of.OGD(), estimators=ESTIMATORS, seeds=own, steps=200, every=20).run()
            for own in (range(first, first + seeds) for first in range(0, 2 * PAIRS * seeds, seeds))
        )
        failed = []
        for old, new in zip(found, found, strict=True):
            with warnings.catch_warnings(action="ignore"):
                tables = renumbered(new, old.settings).against(old), new.against(old)
            failed.append([any(one["worse"].to_pylist()) for one in tables])
        rows.append([str(seeds), *(f"{share:.1%}" for share in np.mean(failed, axis=0))])
    table(["Seeds", "Paired", "Not paired"], rows)


if __name__ == "__main__":
    scoring()
    false_verdicts()
