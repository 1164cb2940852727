"""`--checkpoint`: a resumed run is an unbroken one, or is refused."""

import json
import multiprocessing
import os
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import main
from oeuvre_fast.model._learning import Learning

RUN = "run data.csv --target y --json --trace trace.csv --every 7 --checkpoint a.ckpt"


def with_flag(flag):
    """`RUN` with this flag, in place of any of the same name."""
    return re.sub(rf" {flag.split()[0]} \S+|$", f" {flag}", RUN, count=1)


def keep_rows(count):
    """Cut data.csv short, and return a function that makes it whole."""
    path = Path("data.csv")
    whole = path.read_text()
    path.write_text("".join(whole.splitlines(keepends=True)[: count + 1]))
    return lambda: path.write_text(whole)


def start_afresh():
    for name in "a.ckpt", "trace.csv":
        os.remove(name)


def outputs(result):
    return result, Path("trace.csv").read_bytes()


def stamp():
    return os.stat("a.ckpt").st_mtime_ns if os.path.exists("a.ckpt") else None


def test_killed_at_twenty_random_moments(oeuvre, monkeypatch):
    rng = np.random.default_rng(0)
    rows = [
        f"{a},{'' if a > 2 else b},{'uvw'[i % 3]},{a + b + i % 3}\n"
        for i, (a, b) in enumerate(rng.normal(size=(4999, 2)))
    ]
    Path("data.csv").write_text("a,b,kind,y\n" + "".join(rows) * 100)
    unbroken = outputs(oeuvre(RUN).json)
    start_afresh()

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["tests.cli.warm"])
    kills, places = 0, set()
    while kills < 20:
        before = stamp()
        process = server.Process(target=main, args=[f"{RUN} --checkpoint-seconds 0 --quiet".split()])
        process.start()
        while process.is_alive() and stamp() == before:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        assert stamp() != before
        if (reached := of.load("a.ckpt")["rows"]) < unbroken[0]["rows"]:
            kills += 1
            places.add(reached)
        else:
            assert outputs(oeuvre(RUN).json) == unbroken
            start_afresh()
    assert outputs(oeuvre(RUN).json) == unbroken
    assert len(places) > 3 and sorted(os.listdir()) == ["a.ckpt", "data.csv", "trace.csv"]


@pytest.mark.parametrize(
    "flags", ["", "--limit 0.1", "--stop-below 0.3", "--learner mlp:batch_size=8 --no-standardise"]
)
def test_a_file_that_has_grown_is_taken_up_where_it_ended(oeuvre, data, flags):
    def run():
        outcome = oeuvre(f"{RUN} {flags} --plot loss.png" if not flags else f"{RUN} {flags}")
        result = outcome.json
        result["constant"] = round(result["constant"], 9)  # its sums depend on the batches
        return outcome.code, outputs(result), [Path(name).read_bytes() for name in os.listdir() if name == "loss.png"]

    unbroken = run()
    start_afresh()
    make_whole = keep_rows(150)
    assert oeuvre(f"{RUN} {flags}").json["rows"] == 150
    make_whole()
    assert run() == unbroken
    assert run() == unbroken  # with nothing left to do


def test_a_shuffled_run_resumes_after_a_signal(oeuvre, save_table, monkeypatch):
    X = np.random.default_rng(0).integers(10, size=(70_000, 2))
    save_table("data.csv", {"a": X[:, 0], "y": X.sum(axis=1) / 2})
    unbroken = outputs(oeuvre(f"{RUN} --shuffle").json)
    start_afresh()
    with monkeypatch.context() as patch:
        learn = Learning.learn
        patch.setattr(Learning, "learn", lambda *a: signal.raise_signal(signal.SIGINT) or learn(*a))
        broken = oeuvre(f"{RUN} --shuffle")
    assert broken.code == 130 and 0 < broken.json["rows"] < 70_000
    assert outputs(oeuvre(f"{RUN} --shuffle").json) == unbroken


def test_a_run_goes_on_past_the_bad_row_that_ended_it(oeuvre, data):
    with open("data.csv", "a") as file:
        file.write("1,2,3,4,5\n1,2,0,4\n")
    assert oeuvre(RUN).code == 1
    outcome = oeuvre(f"{RUN} --skip-bad-rows")
    assert "after 3,000 rows" in outcome.err and (outcome.json["rows"], outcome.json["skipped"]) == (3001, 1)


def test_append_takes_only_new_rows(oeuvre, save_table, losses):
    whole = oeuvre("estimate log.csv --json").json
    for rows in slice(1234), slice(1234, None):
        save_table("log.csv", {"current": losses[0][rows], "previous": losses[1][rows]})
        result = oeuvre("estimate log.csv --json --checkpoint a.ckpt --append").json
    assert result == whole


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("--learner ogd:l2=0.1", "the learner was Standardised(learner=OGD()) in the saved run"),
        ("--loss absolute", "cannot resume"),
        ("--target a", "--target was 'y' in the saved run, and is 'a' now"),
        ("--shuffle", "--shuffle was False"),
        ("--limit 1", "the alert was not given"),
        ("--every 8", "--every was 7"),
        ("--estimator ema", "estimators"),
        (lambda: Path("data.csv").write_text(Path("data.csv").read_text().replace("7", "8", 1)), "the data does not"),
        (lambda: Path("trace.csv").write_text(Path("trace.csv").read_text().replace("7", "8", 1)), "has been changed"),
        (lambda: Path("a.ckpt").write_bytes(Path("a.ckpt").read_bytes()[:-99]), "damaged"),
        (lambda: of.save(of.Oeuvre(), "a.ckpt"), "not written by oeuvre run"),
    ],
)
def test_other_settings_or_data_are_refused(oeuvre, data, change, reason):
    oeuvre(RUN)
    flags = change if isinstance(change, str) else ""
    if not flags:
        change()
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    outcome = oeuvre(with_flag(flags) if flags else RUN)
    assert outcome.code == 1 and reason in outcome.err and len(outcome.err.splitlines()) == 1
    assert before == {name: Path(name).read_bytes() for name in os.listdir()}


@pytest.mark.parametrize(("every", "file"), [(1000, "checkpoint a.ckpt"), (1, "trace trace.csv")])
def test_a_full_disk_leaves_the_last_checkpoint_whole(oeuvre, launch, data, every, file):
    command = with_flag(f"--every {every}")
    unbroken = oeuvre(command).json["estimates"], Path("trace.csv").read_bytes()
    start_afresh()
    make_whole = keep_rows(100)
    oeuvre(command)
    make_whole()
    good = Path("a.ckpt").read_bytes()

    room = len(good) + 1000  # a limit on the size of a file fails a write part of the way, as a full disk does
    process = launch(f"{command} --quiet", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    _, err = process.communicate()
    assert process.returncode == 1 and err.startswith(f"error: cannot write the {file}") and err.count("\n") == 1
    assert Path("a.ckpt").read_bytes() == good and sorted(os.listdir()) == ["a.ckpt", "data.csv", "trace.csv"]
    assert (json.loads(oeuvre(command).out)["estimates"], Path("trace.csv").read_bytes()) == unbroken
