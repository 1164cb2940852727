"""A real Dask cluster of separate processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Study, Sweep

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, a client, and the processes of its two workers by name."""
    environment = os.environ | {"PYTHONPATH": str(Path(of.__file__).parent.parent)}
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


def test_killing_a_worker_loses_nothing_and_changes_no_number(cluster, tmp_path):
    address, client, processes = cluster
    learners = [of.OGD(), of.OGD(learning_rate=0.1, power=0)]  # the second sometimes diverges
    study = Study(streams=LinearRegression(), learners=learners, estimators=of.Oeuvre(), seeds=320, steps=10_000)
    expected = study.run()
    assert expected.diverged.num_rows > 0
    killed = []

    def kill_a_worker(done, total):
        # The victim has blocks of the study in hand, running or finished, that have not been fetched.
        if done >= total // 4 and not killed:
            held, running = client.has_what(), client.processing()
            victim = max(held, key=lambda worker: len(held[worker]) + len(running[worker]))
            assert len(held[victim]) + len(running[victim]) > 1
            killed.append(client.scheduler_info()["workers"][victim]["name"])
            processes[killed[0]].kill()

    assert study.run(scheduler=address, progress=kill_a_worker) == expected
    assert processes[killed[0]].wait() != 0 and len(client.nthreads()) == 1

    def swept(seeds):
        streams, estimators = Sweep(LinearRegression, drift=[None, "sudden"]), [of.Oeuvre(), of.Monitor()]
        settings = {"steps": 500, "log_points": 9, "anytime": True, "keep_runs": True}
        return Study(streams=streams, learners=of.OGD(), estimators=estimators, seeds=seeds, **settings)

    swept(3).run(tmp_path / "swept")
    assert swept(8).run(tmp_path / "swept", scheduler=client) == swept(8).run()

    small = Study(streams=LinearRegression(), learners=of.OGD(), estimators=of.Oeuvre(loss_range=(0, 1)), seeds=2)
    with pytest.raises(ValueError, match="outside loss_range"):
        small.run(scheduler=client)
    assert client.status == "running"
