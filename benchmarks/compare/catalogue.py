"""The asv benchmarks, one entry for each set of parameters, and a way to run one by hand."""

import itertools
import os
import pickle
import time
from pathlib import Path

from asv_runner.discovery import disc_benchmarks

ROOT = Path(__file__).parent.parent


def catalogue():
    """Each name with its benchmark and the number of its parameter set."""
    return {
        benchmark.name + (f"({', '.join(values)})" if values else ""): (benchmark, index)
        for benchmark in disc_benchmarks(str(ROOT))
        for index, values in enumerate(itertools.product(*benchmark.params))
    }


def set_up(benchmark, index, scratch):
    """Get a benchmark ready, in a folder under `scratch` that keeps its `setup_cache`. False if it skips itself."""
    folder = scratch / benchmark.name.rpartition(".")[0]
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    if not (kept := folder / "setup_cache.pickle").exists():
        kept.write_bytes(pickle.dumps(benchmark.do_setup_cache()))
    benchmark.set_cache(pickle.loads(kept.read_bytes()))
    benchmark.set_param_idx(index)
    return not benchmark.do_setup()


def sample(benchmark):
    """One measurement: seconds, bytes, or the tracked value."""
    if benchmark.type != "time":
        return float(benchmark.do_run())
    arguments, began = benchmark._build_params(), time.perf_counter()
    benchmark.func(*arguments)
    return time.perf_counter() - began
