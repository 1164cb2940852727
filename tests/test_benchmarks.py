"""Every benchmark runs once at a tiny size, so that none rots. No time is asserted."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.compare.catalogue import Entry
from benchmarks.compare.judging import Outcome, judge
from benchmarks.compare.subsets import SUBSETS
from benchmarks.compare.verdict import is_worse, typical_times
from benchmarks.compare.worker import Worker
from benchmarks.memory import CAN_MEASURE
from oeuvre_fast._fitted import ANCHORED_BLEND

ROOT = Path(__file__).parent.parent

EVERY_ASV_BENCHMARK = """
import math, pathlib
from benchmarks.compare.catalogue import catalogue, sample, set_up
from benchmarks.memory import CAN_MEASURE

scratch = pathlib.Path.cwd()
for entry in catalogue():
    benchmark = set_up(entry.key, scratch)
    assert benchmark, f"{entry.name} skips itself"
    if CAN_MEASURE or entry.unit != "bytes":
        assert math.isfinite(sample(benchmark)), entry.name
    benchmark.do_teardown()
    print(entry.name)
"""

# Each job needs 80 MB for a moment, and leaks 8 MB by one route. The heap has room for them among its free pages.
LEAKING_JOBS = """
import ctypes, json, mmap
import numpy as np
import pyarrow as pa
from benchmarks.memory import added_by

libc, leaked = ctypes.CDLL(None), []
libc.malloc.restype = ctypes.c_void_p
holes = [b"x" * size for size in [50_000] * 1000][::10]

def mapped():
    (pages := mmap.mmap(-1, 8_000_000)).write(b"x" * 8_000_000)
    return pages

ROUTES = {
    "none": lambda: None,
    "Python": lambda: [float(number) for number in range(200_000)],
    "NumPy": lambda: np.ones(1_000_000),
    "Arrow": lambda: pa.repeat(1.0, 1_000_000),
    "malloc": lambda: [ctypes.memset(libc.malloc(8000), 1, 8000) for _ in range(1000)],
    "mmap": mapped,
}

def job(leak):
    np.ones(10_000_000)
    leaked.append(leak())

print(json.dumps({name: added_by(lambda: job(leak)) for name, leak in ROUTES.items()}))
"""

# Python runs this as it starts, so it stands for a commit that differs in two ways, with nothing to compile.
CHANGED_PACKAGE = """
import ctypes
import oeuvre_fast as of

malloc, evaluate = ctypes.CDLL(None).malloc, of.evaluate
malloc.restype = ctypes.c_void_p

def leaky_evaluate(*arguments, **options):
    ctypes.memset(malloc(8_000_000), 1, 8_000_000)
    return evaluate(*arguments, **options)

of.evaluate = leaky_evaluate
del of.Scorecard
"""

# Both sides take as long, but ours does a billion rows in that time.
UNEVEN_RACE = """
import time
import benchmarks.races
from benchmarks.races import Job, Race

jobs = [Job(lambda: time.sleep(0.001), rows) for rows in (10**9, 1)]
benchmarks.races.all_races = lambda: [Race("ours", "a peer", "uneven", 1, lambda folder: jobs)]
from benchmarks.quick.test_races import test_race
"""

needs_linux = pytest.mark.skipif(not CAN_MEASURE, reason="memory is measured only on Linux with glibc")


def run_tiny(folder, *words):
    env = os.environ | {"OEUVRE_BENCH_TINY": "1", "PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_asv_benchmark_runs(tmp_path):
    names = run_tiny(tmp_path, "-c", EVERY_ASV_BENCHMARK)
    assert all(kind in names for kind in (".time_", ".track_peak_memory", ".track_kept_memory"))
    assert all(set(subset) <= set(names.splitlines()) for subset in SUBSETS.values())


def test_asv_installs_the_torch_that_is_tested():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    (version,) = json.loads((ROOT / "asv.conf.json").read_text("utf-8"))["matrix"]["req"]["torch"]
    assert f"torch=={version}" in extras["test"]


@needs_linux
def test_a_leak_shows_whichever_allocator_made_it(tmp_path):
    added = json.loads(run_tiny(tmp_path, "-c", LEAKING_JOBS))
    peak, kept = added.pop("none")
    assert peak == pytest.approx(80e6, abs=2e6)
    assert kept < 2e6
    for route, (_, leaked) in added.items():
        assert leaked == pytest.approx(8e6, abs=2e6), route
        assert is_worse("bytes", kept, leaked), route


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    """Workers on the package, on the same again, and on the changed one."""
    plain, same, changed = (tmp_path_factory.mktemp(name) for name in ("plain", "same", "changed"))
    (changed / "sitecustomize.py").write_text(CHANGED_PACKAGE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OEUVRE_BENCH_TINY", "1")
        workers = [Worker(folder, folder) for folder in (plain, same, changed)]
    with workers[0], workers[1], workers[2]:
        yield workers


@needs_linux
@pytest.mark.parametrize("key", ["learners.Learners.track_peak_memory-0", "formats.Formats.track_kept_memory-0"])
def test_the_comparison_catches_a_leak_and_passes_an_unchanged_job(commits, key):
    (plain, same, changed), entry = commits, Entry(key, key, "bytes")
    assert judge(entry, plain, same).verdict == "ok"
    outcome = judge(entry, plain, changed)
    assert outcome.verdict == "WORSE"
    assert outcome.new == pytest.approx(8e6, abs=2e6)


@needs_linux
def test_a_worker_that_dies_fails_one_benchmark_and_goes_on(commits):
    (plain, same, _), entry = commits, Entry("", "learners.Learners.track_mean_loss-0", "loss")
    same.process.kill()
    assert judge(entry, plain, same).note == "fails: the process died"
    assert judge(entry, plain, same).verdict == "ok"


@needs_linux
def test_a_feature_may_be_new_but_may_not_be_lost(commits):
    (plain, _, changed), entry = commits, Entry("", "metrics.RowByRow.time_update-0", "seconds")
    new, lost = judge(entry, changed, plain), judge(entry, plain, changed)
    assert (new.verdict, new.note) == ("skipped", "")
    assert (lost.verdict, lost.new) == ("WORSE", None)


@pytest.mark.parametrize(
    ("unit", "old", "new", "cells"),
    [
        ("seconds", 0.0008, 0.0012, ("800 µs", "1.2 ms", "1.50")),
        ("bytes", 1e6, 8.2e6, ("1 MB", "8.2 MB", "8.20")),
        ("steps", 0.0, 12.0, ("0 steps", "12 steps", "-")),
        ("seconds", None, 2.0, ("-", "2 s", "-")),
    ],
)
def test_an_outcome_shows_both_values_with_their_units(unit, old, new, cells):
    assert Outcome("ok", old, new).cells(unit) == cells


def test_the_quick_table_gives_each_side_its_time_for_one_row(tmp_path):
    (tmp_path / "test_uneven.py").write_text(UNEVEN_RACE)
    run_tiny(tmp_path, "-m", "pytest", "--benchmark-json=times.json", "test_uneven.py")
    rows = json.loads((tmp_path / "times.json").read_text())["benchmarks"]
    times = {row["name"]: row["stats"]["min"] for row in rows}
    assert times["peer, per row"] >= 0.001 > 1000 * times["ours, per row"]


def test_every_race_runs_and_is_published(tmp_path):
    lines = run_tiny(tmp_path, "-m", "benchmarks.races", "--publish", "docs").splitlines()
    assert (
        (tmp_path / "docs/peers.md").read_text("utf-8").count("\n| ")
        == 1 + sum("beside" in line for line in lines)
        > 40
    )
    assert (tmp_path / "docs/img/peers.png").stat().st_size > 10_000


@pytest.mark.parametrize("report", [path.stem for path in sorted(ROOT.glob("benchmarks/reports/[a-z]*.py"))])
def test_every_report_runs(tmp_path, report):
    assert "|" in run_tiny(tmp_path, "-m", f"benchmarks.reports.{report}")


def test_the_fit_runs_and_prints_a_table_of_the_same_shape(tmp_path):
    printed = run_tiny(tmp_path, "-m", "benchmarks.fitting", "ANCHORED_BLEND")
    found = ast.literal_eval(printed.partition("ANCHORED_BLEND: Constants = ")[2])
    assert "kept out, after" in printed and found != ANCHORED_BLEND
    assert {key: np.shape(value) for key, value in found.items()} == {
        key: np.shape(value) for key, value in ANCHORED_BLEND.items()
    }


@pytest.mark.parametrize(("slowdown", "least", "most"), [(1.0, 0, 0.02), (1.3, 0.95, 1)])
def test_the_verdict_sees_through_noise(slowdown, least, most):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        # The machine's speed wanders twofold, and one sample in five is disturbed besides.
        pace = iter(np.exp(np.sin(np.arange(200) / 15 + rng.uniform(0, 7)) / 3 + rng.normal(0, 0.05, 200)))

        def old(pace=pace):
            return 0.01 * next(pace) * rng.choice([1, 1, 1, 1, 1.8])

        verdicts.append(is_worse("seconds", *typical_times(old, lambda old=old: slowdown * old(), seconds=3)))
    assert least <= np.mean(verdicts) <= most


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [(1, 1.02, False), (1, 1.05, True), (0.001, 0.002, False), (-1, -1, False), (1, np.nan, True)],
)
def test_the_verdict_on_tracked_values(old, new, worse):
    assert is_worse("ratio", old, new) == worse
