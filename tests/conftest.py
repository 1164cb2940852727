import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Each core has a worker already, and the idle threads of BLAS and of PyTorch would spin on the others' cores.
for name, value in {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}.items():
    os.environ.setdefault(name, value)


@pytest.fixture(scope="module", autouse=True)
def older_objects_left_alone():
    """Imports and compiles leave millions of objects, which the garbage collector would walk again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def real_data():
    """Return the path of a public data file in the folder that OEUVRE_DATA names, or skip the test."""

    def find(name):
        folder = os.environ.get("OEUVRE_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that OEUVRE_DATA names")
        return Path(folder) / name

    return find


@pytest.fixture
def cluster(tmp_path):
    """A real Dask cluster on loopback: its address, a client, and the processes of its two workers by name."""
    distributed = pytest.importorskip("distributed")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = {}

    def start(name, *arguments):
        with open(tmp_path / f"{name}.log", "w") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
            processes[name] = subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=log, stderr=log)

    try:
        file, deadline = tmp_path / "scheduler.json", time.monotonic() + 120
        start("scheduler", "scheduler", "--port", 0, "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline and processes["scheduler"].poll() is None
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for name in "ab":
            start(name, "worker", address, "--name", name, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
