"""An output never spoils an input, and a run that is cut short never replaces an older output."""

import errno
import io
import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import _csv
from oeuvre_fast.cli._job import Job

RUN = "run data.csv --target y"
OUTPUTS = "--save m --plot p.png --trace t.csv --predictions q.csv"
NAMES = "m", "p.png", "t.csv", "q.csv"
STUDY = """
seeds = 2
steps = 20
streams = [{ type = "Table", path = "table", target = "y" }]
learners = [{ type = "OGD" }]
estimators = [{ type = "Oeuvre" }]
"""


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def folder():
    """The input `table`, with links into it and out of it."""
    for name in "table/k=1", "elsewhere":
        os.makedirs(name)
    for name in "table/part.png", "elsewhere/part", "outside.png":
        pq.write_table(pa.table({"x": [1.0, 2.0], "y": [0.5, 1.5]}), name)
    os.link("table/part.png", "hard.png")
    links = {"door": "table", "soft.png": "table/new", "table/k=2": "../elsewhere", "table/in": "../outside.png"}
    for link, target in links.items():
        os.symlink(target, link)
    Path("s.toml").write_text(STUDY)


@pytest.mark.parametrize(
    "path", ["table/part", "table/k=1/new", "door/new", "elsewhere/new", "soft", "hard", "outside"]
)
@pytest.mark.parametrize(
    "command",
    [
        *(f"run table --target y --{flag}" for flag in ("save", "trace", "predictions", "plot", "checkpoint")),
        "estimate door --trace",
        "score table --plot",
        "study s.toml --plot",
        "study s.toml --plot-summary",
        "study s.toml --out",
        "experiments --table table --only network-on-table --seeds 1 --out",
    ],
)
def test_an_output_in_an_input_folder_is_refused(oeuvre, folder, command, path):
    before = contents()
    done = oeuvre(f"{command} {path}.png")
    assert done.code == 2 and "input folder" in done.err and contents() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--table table/t.md", "input folder"),
        ("--table link.md", "would overwrite an input"),
        ("--plot a.png --plot-summary a.png", "would overwrite the plot"),
    ],
)
def test_a_study_keeps_its_files_apart(oeuvre, folder, flags, message):
    os.symlink("s.toml", "link.md")
    done = oeuvre(f"study s.toml {flags}")
    assert done.code == 2 and message in done.err


def test_a_name_that_only_starts_as_the_folders_does_is_fine(oeuvre, folder):
    assert oeuvre("run table --target y --save table/../table.model").code == 0


@pytest.fixture
def older():
    for name in NAMES:
        Path(name).write_text("older")


def signal_after_a_batch(patch, number=signal.SIGINT):
    take = Job._take
    patch.setattr(Job, "_take", lambda job, batch: (take(job, batch), signal.raise_signal(number)))


class ClosedPipe(io.FileIO):
    def __init__(self, number):
        super().__init__(os.devnull, "w")
        self.number = number

    def write(self, data):
        if self.number:
            number, self.number = self.number, 0  # the command then points it at nothing
            raise OSError(number, os.strerror(number))
        return len(data)


def close_the_output(patch, number=errno.EPIPE):
    patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(ClosedPipe(number))))


ENDS = {
    "ctrl-c": (signal_after_a_batch, 130),
    "sigterm": (lambda patch: signal_after_a_batch(patch, signal.SIGTERM), 143),
    "closed": (close_the_output, 0),
}


@pytest.mark.parametrize("end", ENDS)
def test_a_run_that_is_cut_short_loses_neither_the_older_files_nor_its_own(oeuvre, data, older, end):
    cut, code = ENDS[end]
    for tag in "unfinished", "unfinished-2":
        with pytest.MonkeyPatch.context() as patch:
            cut(patch)
            done = oeuvre(f"{RUN} {OUTPUTS} --jsonl")
        assert done.code == code and [Path(name).read_bytes() for name in NAMES] == [b"older"] * 4
        assert of.load(f"m.{tag}").steps == 3000 and Path(f"p.{tag}.png").read_bytes().startswith(b"\x89PNG")
        assert [len(Path(f"{name}.{tag}.csv").read_text().splitlines()) for name in "tq"] == [3001] * 2
        assert all(name in done.err for name in (f"m.{tag}", f"p.{tag}.png", f"t.{tag}.csv", f"q.{tag}.csv"))
    assert len(contents()) == 13 and "to t.csv" not in done.err


def test_only_a_finished_run_replaces_older_files(oeuvre, data, older, monkeypatch):
    assert oeuvre(f"{RUN} {OUTPUTS}").code == 0
    assert set(contents()) == {"data.csv", *NAMES} and b"older" not in contents().values()
    for name in NAMES:
        os.remove(name)
    signal_after_a_batch(monkeypatch)
    assert oeuvre(f"{RUN} {OUTPUTS}").code == 130 and set(contents()) == {"data.csv", *NAMES}


def test_a_bad_row_does_not_cost_the_older_trace(oeuvre, data, older):
    Path("data.csv").write_text(Path("data.csv").read_text() + "1,2\n")
    assert oeuvre(f"{RUN} --trace t.csv").code == 1
    assert Path("t.csv").read_text() == "older" and len(Path("t.unfinished.csv").read_text().splitlines()) == 3001


def test_a_trace_that_will_be_resumed_keeps_its_name(oeuvre, data, older):
    with pytest.MonkeyPatch.context() as patch:
        signal_after_a_batch(patch)
        assert "t.older.csv" in oeuvre(words := f"{RUN} --trace t.csv --checkpoint c").err
    assert oeuvre(words).code == 0
    assert Path("t.older.csv").read_text() == "older" and len(Path("t.csv").read_text().splitlines()) == 3001


def test_a_signal_on_an_endless_pipe_keeps_both_models(launch, older):
    process = launch("run - --target y --jsonl --save m")
    print("x,y\n1,0.5\n2,1.5\n4,2.5", file=process.stdin, flush=True)
    assert '"rows": 3' in process.stdout.readline()
    process.terminate()
    process.communicate()
    assert Path("m").read_bytes() == b"older" and of.load("m.unfinished").steps == 3


def test_the_model_is_saved_although_the_result_cannot_be_written(oeuvre, data):
    with pytest.MonkeyPatch.context() as patch:
        close_the_output(patch, errno.ENOSPC)
        assert oeuvre(f"{RUN} --save m").code == 1
    assert of.load("m").steps == 3000


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EINVAL], ids=["posix", "windows"])
def test_a_trace_to_a_closed_pipe_ends_the_run_in_good_order(oeuvre, data, monkeypatch, number):
    monkeypatch.setattr(_csv, "open", lambda *_, **__: ClosedPipe(number), raising=False)
    os.mkfifo("pipe")
    done = oeuvre(f"{RUN} --trace pipe --save m --json")
    assert (done.code, done.json["status"], of.load("m").steps) == (0, "interrupted", 3000)


@pytest.mark.parametrize("command", [RUN, f"{RUN} --jsonl", "predict m data.csv", "--version"])
def test_a_closed_pipe_on_windows_is_no_error(oeuvre, data, command):
    oeuvre(f"{RUN} --save m")
    with pytest.MonkeyPatch.context() as patch:
        close_the_output(patch, errno.EINVAL)
        done = oeuvre(command)
    assert done.code == 0 and "error:" not in done.err
