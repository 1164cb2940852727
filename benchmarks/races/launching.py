"""`oeuvre run` on a small file, from launch to exit, beside the last release."""

import io
import os
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import TINY, census_table, sized
from benchmarks.races import Job, Race
from benchmarks.start import launch

ROOT, RELEASE = Path(__file__).parents[2], "ca9e348"


def last_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "oeuvre_fast"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise ModuleNotFoundError(f"this checkout's history lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "release", filter="data")
    return folder / "release"


def prepare(cold, folder):
    """Both keep Python's bytecode, as an installed package does, outside the checkout."""
    from pyarrow import csv

    csv.write_csv(census_table(sized(32_000, 50)), folder / "start.csv")

    def job(package):
        variables = {"PYTHONPATH": os.fspath(package)}
        if not TINY:  # each race then compiles the source of NumPy and Numba afresh
            variables |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

        def run():
            with tempfile.TemporaryDirectory() as empty:
                cache = empty if cold else os.fspath(folder / "cache")
                launch("--version" if TINY else "oeuvre run", folder, NUMBA_CACHE_DIR=cache, **variables)

        return Job(run)

    return job(ROOT), job(last_release(folder))


RACES = [
    Race("`oeuvre run` on a table like adult", "the last release", case, 1, partial(prepare, cold), "launch")
    for case, cold in (("already compiled", False), ("compiling", True))
]
