"""The quick table of the races."""

import json

from tests.benchmarks.running import run_tiny

# Both sides take as long, but ours does a billion rows in that time.
UNEVEN_RACE = """
import time
import benchmarks.races
from benchmarks.races import Job, Race

jobs = [Job(lambda: time.sleep(0.001), rows) for rows in (10**9, 1)]
benchmarks.races.all_races = lambda: [Race("ours", "a peer", "uneven", 1, lambda folder: jobs)]
from benchmarks.quick.test_races import test_race
"""


def test_the_quick_table_gives_each_side_its_time_for_one_row(tmp_path):
    (tmp_path / "test_uneven.py").write_text(UNEVEN_RACE)
    run_tiny(tmp_path, "-m", "pytest", "--benchmark-json=times.json", "test_uneven.py")
    rows = json.loads((tmp_path / "times.json").read_text())["benchmarks"]
    times = {row["name"]: row["stats"]["min"] for row in rows}
    assert times["peer, per row"] >= 0.001 > 1000 * times["ours, per row"]
