"""Every benchmark runs once at a tiny size, so that none rots. No time is asserted."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.compare.verdict import is_worse, median_ratio

ROOT = Path(__file__).parent.parent

EVERY_ASV_BENCHMARK = """
import math, pathlib
from benchmarks.compare.catalogue import catalogue, sample, set_up

scratch = pathlib.Path.cwd()
for name, (benchmark, index) in catalogue().items():
    if set_up(benchmark, index, scratch):
        assert math.isfinite(sample(benchmark)), name
        benchmark.do_teardown()
        print(name)
"""


def run_tiny(folder, *words):
    env = os.environ | {"OEUVRE_BENCH_TINY": "1", "PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_asv_benchmark_runs(tmp_path):
    names = run_tiny(tmp_path, "-c", EVERY_ASV_BENCHMARK)
    assert all(kind in names for kind in (".time_", ".peakmem_", ".track_"))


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


@pytest.mark.parametrize(("slowdown", "least", "most"), [(1.0, 0, 0.02), (1.3, 0.95, 1)])
def test_the_verdict_sees_through_noise(slowdown, least, most):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        # The machine's speed wanders twofold, and one sample in five is disturbed besides.
        pace = iter(np.exp(np.sin(np.arange(200) / 15 + rng.uniform(0, 7)) / 3 + rng.normal(0, 0.05, 200)))

        def old(pace=pace):
            return 0.01 * next(pace) * rng.choice([1, 1, 1, 1, 1.8])

        verdicts.append(is_worse("time", 1, median_ratio(old, lambda old=old: slowdown * old(), seconds=3)))
    assert least <= np.mean(verdicts) <= most


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [(1, 1.02, False), (1, 1.05, True), (0.001, 0.002, False), (-1, -1, False), (1, np.nan, True)],
)
def test_the_verdict_on_tracked_values(old, new, worse):
    assert is_worse("track", old, new) == worse
