"""A developer's quick check, with each kernel beside its peer: `pytest benchmarks/quick -k WORD`."""

import pytest

from benchmarks.races import all_races


@pytest.mark.parametrize("side", ["ours", "peer"])
@pytest.mark.parametrize("race", all_races(), ids=lambda race: race.name.replace("`", ""))
def test_race(benchmark, race, side, tmp_path):
    try:
        job = race.prepare(tmp_path)[side == "peer"]
    except ModuleNotFoundError as error:
        pytest.skip(str(error))
    benchmark.group, benchmark.name = race.name, f"{side}, per {race.unit}"
    benchmark.pedantic(job.run, rounds=3, warmup_rounds=1)
    if benchmark.enabled:  # the sides do different amounts of work, so only their times for one unit compare
        times = benchmark.stats.stats.data
        times[:] = [seconds / job.units for seconds in times]
