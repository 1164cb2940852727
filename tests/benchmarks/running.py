"""Running a benchmark at a tiny size, so that none rots. The size is fixed at import, so this takes a new process."""

import contextlib
import io
import math
import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
TINY = {"OEUVRE_BENCH_TINY": "1", "PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}


def run_tiny(folder, *words):
    inherited = {name: value for name, value in os.environ.items() if "XDIST" not in name}  # which turns timing off
    done = subprocess.run([sys.executable, *words], cwd=folder, env=inherited | TINY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed_by(folder, module, *arguments):
    """As `python -m`, in this process."""
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as out:
        with mock.patch("sys.argv", [module, *arguments]):
            runpy.run_module(module, run_name="__main__")
        return out.getvalue()


def run_asv(folder):
    """Take one sample of each of asv's benchmarks, and give their names."""
    from benchmarks.compare.catalogue import catalogue, sample, set_up
    from benchmarks.memory import CAN_MEASURE

    names = []
    for entry in catalogue():
        benchmark = set_up(entry.key, folder)
        assert benchmark, f"{entry.name} skips itself"
        if CAN_MEASURE or entry.unit != "bytes":
            assert math.isfinite(sample(benchmark)), entry.name
        benchmark.do_teardown()
        names.append(entry.name)
    return names
