"""`oeuvre run` on a small file, from launch to exit, beside the first release."""

import io
import os
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import TINY
from benchmarks.races import Job, Race
from benchmarks.start import launch, write_table

ROOT, FIRST_RELEASE = Path(__file__).parents[2], "13a7e95"


def first_release(folder):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, "oeuvre_fast"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise ModuleNotFoundError(f"this checkout's history lacks the commit {FIRST_RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "release", filter="data")
    return folder / "release"


def prepare(cold, folder):
    """Both keep Python's bytecode, as an installed package does, outside the checkout."""
    write_table(folder)

    def job(package):
        variables = {
            "PYTHONPATH": os.fspath(package),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(folder),
        }

        def run():
            with tempfile.TemporaryDirectory() as empty:
                cache = empty if cold else os.fspath(folder / "cache")
                launch("--version" if TINY else "oeuvre run", folder, NUMBA_CACHE_DIR=cache, **variables)

        return Job(run)

    return job(ROOT), job(first_release(folder))


RACES = [
    Race("`oeuvre run` on 500 rows", "the first release", case, 1 / 0.8, partial(prepare, cold), "launch")
    for case, cold in (("already compiled", False), ("compiling", True))
]
