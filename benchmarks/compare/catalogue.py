"""The asv benchmarks, one entry for each set of parameters, and a way to run one by hand."""

import contextlib
import itertools
import os
import pickle
import time
from pathlib import Path
from typing import NamedTuple

from asv_runner.benchmarks.mark import SkipNotImplemented
from asv_runner.discovery import disc_benchmarks, get_benchmark_from_name

ROOT = Path(__file__).parent.parent


class Entry(NamedTuple):
    name: str  # with its parameters, as asv prints it
    key: str  # by which asv's runner finds it
    unit: str


def catalogue():
    return [
        Entry(
            benchmark.name + (f"({', '.join(values)})" if values else ""), f"{benchmark.name}-{index}", benchmark.unit
        )
        for benchmark in disc_benchmarks(str(ROOT))
        for index, values in enumerate(itertools.product(*benchmark.params))
    ]


def set_up(key, scratch):
    """The benchmark, made ready in a folder under `scratch` that keeps its `setup_cache`. None if it skips itself.

    Only its own module is imported, since an older commit may be unable to import the others.
    """
    benchmark = get_benchmark_from_name(str(ROOT), key)
    folder = scratch / benchmark.name.rpartition(".")[0]
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    if not (kept := folder / "setup_cache.pickle").exists():
        kept.write_bytes(pickle.dumps(benchmark.do_setup_cache()))
    benchmark.set_cache(pickle.loads(kept.read_bytes()))
    with contextlib.redirect_stdout(None):  # asv would announce each skip
        return None if benchmark.do_setup() else benchmark


def sample(benchmark):
    """One measurement in the benchmark's unit, or None if it cannot be made on this system."""
    if benchmark.type == "time":
        arguments, began = benchmark._build_params(), time.perf_counter()
        benchmark.func(*arguments)
        return time.perf_counter() - began
    try:
        return float(benchmark.do_run())
    except SkipNotImplemented:
        return None
