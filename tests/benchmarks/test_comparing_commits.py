"""Comparing two commits catches what is worse, and passes what is not."""

import json

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks.compare import __main__ as command
from benchmarks.compare.catalogue import Entry
from benchmarks.compare.judging import Outcome, judge
from benchmarks.compare.subsets import MAIN
from benchmarks.compare.verdict import is_worse, typical_times
from benchmarks.compare.worker import Worker
from benchmarks.learners import LEARNERS
from benchmarks.memory import CAN_MEASURE
from oeuvre_fast.learners._base import Learner
from tests.benchmarks.running import run_tiny

needs_linux = pytest.mark.skipif(not CAN_MEASURE, reason="memory is measured only on Linux with glibc")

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


def test_two_commits_with_the_same_package_are_refused(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(command, "export", lambda revision: tmp_path)  # a tree's folder is named by its hash
    monkeypatch.setattr(command, "catalogue", lambda: [Entry("a", "a", "seconds")])
    monkeypatch.setattr("sys.argv", ["compare", "HEAD~1"])
    with pytest.raises(SystemExit, match="2"):
        command.main()
    assert "the same at HEAD~1 and HEAD" in capsys.readouterr().err


def test_the_main_subset_times_every_learner():
    timed = {
        type(make()) for name, (make, _) in LEARNERS.items() if f"learners.Learners.time_evaluate({name!r})" in MAIN
    }
    assert timed == {one for one in vars(of).values() if isinstance(one, type) and issubclass(one, Learner)}
