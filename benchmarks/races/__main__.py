"""Run the races, and with --publish run only those of the manual's table, and write it."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import sized
from benchmarks.races import all_races
from benchmarks.races._report import PUBLISHED, Result, duration, publish

LEAST_ROUNDS, MOST_ROUNDS, SECONDS = sized(3, 1), sized(15, 1), 1.5


def run(race):
    """Time the two jobs in turn, after a round that warms them up, and keep the best time of each."""
    with tempfile.TemporaryDirectory() as folder:
        jobs, rounds = race.prepare(Path(folder)), []
        while len(rounds) <= LEAST_ROUNDS or (len(rounds) <= MOST_ROUNDS and sum(map(sum, rounds[1:])) < SECONDS):
            rounds.append([seconds_for(job) for job in jobs])
    return Result(race, *(min(times) / job.units for job, *times in zip(jobs, *rounds[1:], strict=True)))


def seconds_for(job):
    began = time.perf_counter()
    job.run()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.races", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the races whose names hold all of these")
    parser.add_argument("--publish", type=Path, metavar="DOCS", help="the folder of the manual")
    arguments = parser.parse_args()
    if arguments.publish and arguments.words:
        parser.error("--publish writes the whole table, so it takes no words")
    results = []
    for race in all_races():
        if all(word in race.name for word in arguments.words) and (race.name in PUBLISHED or not arguments.publish):
            try:
                results.append(result := run(race))
            except ModuleNotFoundError as error:
                print(f"skipped {race.name}: {error}", file=sys.stderr)
                continue
            times = f"{duration(result.ours)} and {duration(result.peer)} a {race.unit}"
            verdict = "met" if result.met else "MISSED"
            print(f"{result.ratio:8.2f}  {verdict:6} {race.target:6.3g}  {race.name} ({times})", flush=True)
    if not results:
        parser.error("no race with all those words in its name could run")
    if arguments.publish:
        publish(results, arguments.publish / "speed.md")


if __name__ == "__main__":
    main()
