"""A real Dask cluster of separate processes, on loopback."""

import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Study, Sweep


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
