"""The default model on a click log, beside Vowpal Wabbit's defaults. Each side may use a second thread."""

import contextlib
import functools
import io
import os
import subprocess
import sys
from functools import partial

import oeuvre_fast as of
from benchmarks.common import click_table, sized, vowpal_lines
from benchmarks.races import Job, Race
from benchmarks.races.events import our_job
from oeuvre_fast.cli import main

ROWS, EVENTS = sized(1_000_000, 300), sized(20_000, 50)
FLAGS = ["--loss_function", "logistic", "--quiet"]


@functools.cache
def clicks():
    """The table, and the same rows as Vowpal Wabbit's text."""
    table = click_table(ROWS, most=sized(1_000_000, 100))
    frame = table.to_pandas()
    return table, "\n".join([*vowpal_lines(frame.drop(columns="label"), 2 * frame.label - 1), ""])


def vowpal_wabbit(folder, cached):
    """In this process, so that it pays for no start. The round that warms up writes any cache."""
    from vowpalwabbit import Workspace

    (path := folder / "clicks.vw").write_text(clicks()[1])
    return Job(lambda: Workspace(arg_list=[*FLAGS, "-d", str(path), *["-c"] * cached]).finish(), ROWS)


def in_memory(kind, cached, folder):
    import polars as pl

    table = {"Arrow": lambda table: table, "Polars": pl.from_arrow, "pandas": lambda table: table.to_pandas()}[kind](
        clicks()[0]
    )
    return Job(lambda: of.OnlineModel().learn_many(table, "label", every=1000), ROWS), vowpal_wabbit(folder, cached)


def from_a_file(kind, launched, folder):
    from pyarrow import csv, parquet

    if kind == "CSV":
        csv.write_csv(clicks()[0], path := folder / "clicks.csv", csv.WriteOptions(quoting_style="none"))
    else:
        parquet.write_table(clicks()[0], path := folder / "clicks.parquet")
    words = ["run", str(path), "--target", "label", "--quiet"]

    def run():
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(words) == 0

    # It keeps Python's bytecode, as an installed package does.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    launch = partial(
        subprocess.run, [sys.executable, "-m", "oeuvre_fast", *words], env=variables, check=True, capture_output=True
    )
    return Job(launch if launched else run, ROWS), vowpal_wabbit(folder, cached=False)


def dicts(folder):
    from vowpalwabbit import Workspace

    events = [(row, row.pop("label")) for row in clicks()[0][:EVENTS].to_pylist()]
    lines = [(line[line.index("|") :], line) for line in clicks()[1].split("\n", EVENTS)[:EVENTS]]

    def peer():
        model = Workspace(arg_list=FLAGS)
        for features, example in lines:
            model.predict(features)
            model.learn(example)
        model.finish()

    return our_job(events), Job(peer, EVENTS)


TEXT, CACHE = "Vowpal Wabbit from its text", "Vowpal Wabbit from its cache"
RACES = [
    *(
        Race("`OnlineModel` on clicks", peer, kind, target, partial(in_memory, kind, peer == CACHE))
        for peer, target in ((TEXT, 2.5), (CACHE, 1.3))
        for kind in ("Arrow", "Polars", "pandas")
    ),
    *(
        Race("`oeuvre run` on clicks", TEXT, f"{kind}, {case}", 1.3, partial(from_a_file, kind, launched))
        for kind in ("CSV", "Parquet")
        for case, launched in (("once started", False), ("from launch", True))
    ),
    Race("`OnlineModel`, one click", "Vowpal Wabbit's `predict` and `learn`", "a dict of 39", 1.2, dicts, "event"),
]
