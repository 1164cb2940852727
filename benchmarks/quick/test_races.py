"""A developer's quick check, with each kernel beside its peer: `pytest benchmarks/quick -k WORD`."""

import pytest

from benchmarks.races import all_races


@pytest.mark.parametrize("side", ["ours", "peer"])
@pytest.mark.parametrize("race", all_races(), ids=lambda race: race.name.replace("`", ""))
def test_race(benchmark, race, side, tmp_path):
    job = race.prepare(tmp_path)[side == "peer"]
    benchmark.group, benchmark.name = race.name, f"{side}, for {job.units:,} {race.unit}s"
    benchmark.pedantic(job.run, rounds=3, warmup_rounds=1)
