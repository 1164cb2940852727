"""From launching a process to its first result, with Numba's cache full and with it empty, and the memory it takes."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.common import linear_data
from benchmarks.memory import needs_linux, status

FIRST_RESULT = "import oeuvre_fast as of; of.evaluate(of.OGD(), [[1.0], [2.0]], [1.0, 2.0]).interval()"
JOBS = {
    "evaluate": ["-c", FIRST_RESULT],
    "oeuvre run": ["-m", "oeuvre_fast", "run", "start.csv", "--target", "y", "--shuffle", "--json"],
}


def launch(job, folder=".", **variables):
    words = JOBS.get(job, ["-m", "oeuvre_fast", job])
    subprocess.run([sys.executable, *words], cwd=folder, env=os.environ | variables, check=True, capture_output=True)


def write_table(folder="."):
    X, y = linear_data(500, 3, "logistic")
    np.savetxt(os.path.join(folder, "start.csv"), np.c_[X, y], delimiter=",", header="a,b,c,y", comments="")


class Start:
    params = (tuple(JOBS),)
    param_names = ("job",)
    number, rounds, repeat, warmup_time = 1, 1, 3, 0

    def setup(self, job):
        write_table()
        launch(job)

    def time_warm(self, job):
        launch(job)

    def time_cold(self, job):
        # The cache outlives a reinstall, so point Numba at an empty folder.
        with tempfile.TemporaryDirectory() as empty:
            launch(job, NUMBA_CACHE_DIR=empty)


def track_process_memory():
    """A new process's own pages at its first result. The other memory figures leave out what is spent only once."""
    needs_linux()
    launch("evaluate")  # fills Numba's cache
    program = f"{FIRST_RESULT}; print(open('/proc/self/status').read())"
    return status("RssAnon", subprocess.check_output([sys.executable, "-c", program], text=True))


track_process_memory.unit = "bytes"
