"""The slowest events, and memory when labels never come: python -m benchmarks.reports.events"""

import itertools
import resource
import sys
import time

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.races.events import array_events, census_events, serve, sparse_events

WARM_UP = sized(1000, 10)


def latencies(events, **settings):
    model, times = of.OnlineModel(task="binary", **settings), []
    for event in events:
        began = time.perf_counter()
        serve(model, [event])
        times.append(time.perf_counter() - began)
    return np.percentile(times[WARM_UP:], [50, 99, 99.9]) * 1e6


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main():
    # First, since the peak of a process never falls.
    model, events, tenth = of.OnlineModel(task="binary"), census_events(sized(5000, 50)), sized(1_000_000, 20)
    serve(model, events)
    print("| Events whose labels never came | Peak memory of the process |\n|---|---|")
    for k, (x, _) in zip(range(1, 10 * tenth + 1), itertools.cycle(events)):
        model.predict_proba_one(x, id=f"event {k}")
        if k in (tenth, 3 * tenth, 10 * tenth):
            print(f"| {k:,} | {peak_megabytes():.0f} MB |")

    count = sized(100_000, 50)
    print("\n| Event | Median | 99th percentile | 99.9th |\n|---|---|---|---|")
    for name, figures in {
        "An array of 32 numbers": latencies(array_events(count)),
        "A dict of 6 numbers and 8 categories": latencies(census_events(count)),
        "32 of 2²² sparse features": latencies(sparse_events(count, 1 << 22), n_features=1 << 22),
    }.items():
        print(f"| {name} | " + " | ".join(f"{figure:.1f} µs" for figure in figures) + " |")


if __name__ == "__main__":
    main()
