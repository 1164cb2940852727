"""Every benchmark of asv's runs once. No time is asserted."""

import json
import tomllib

from benchmarks.compare.subsets import SUBSETS
from tests.benchmarks.running import ROOT, run_tiny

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


def test_every_asv_benchmark_runs(tmp_path):
    names = run_tiny(tmp_path, "-c", EVERY_ASV_BENCHMARK)
    assert all(kind in names for kind in (".time_", ".track_peak_memory", ".track_kept_memory"))
    assert all(set(subset) <= set(names.splitlines()) for subset in SUBSETS.values())


def test_asv_installs_the_torch_that_is_tested():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    (version,) = json.loads((ROOT / "asv.conf.json").read_text("utf-8"))["matrix"]["req"]["torch"]
    assert f"torch=={version}" in extras["test"]
