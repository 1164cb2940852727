"""Measure each benchmark on two copies of the package, and say whether the second is worse."""

import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.compare.verdict import is_worse, typical_times
from benchmarks.compare.worker import Failed, Worker
from benchmarks.races._report import duration, figure

CONFIRMATIONS = 2  # a process can be unlucky in its memory layout, so a suspect is tried again in new ones


class Outcome(NamedTuple):
    verdict: str  # "ok", "WORSE" or "skipped"
    old: float | None = None
    new: float | None = None
    note: str = ""

    def cells(self, unit):
        """The old value, the new value and their ratio, as text."""
        ratio = f"{self.new / self.old:.2f}" if self.old and self.new is not None else "-"
        return _with_unit(self.old, unit), _with_unit(self.new, unit), ratio


def _with_unit(value, unit):
    if value is None:
        return "-"
    if unit == "seconds":
        return duration(value)
    return f"{figure(value / 1e6)} MB" if unit == "bytes" else f"{value:.5g} {unit}"


def judge(entry, old, new):
    """The outcome on one pair of workers."""
    try:
        second = new.sample(entry.key)
    except Failed as error:
        return Outcome("WORSE", note=f"fails: {error}")
    try:
        first = old.sample(entry.key)
    except Failed as error:
        return Outcome("skipped", new=second, note=f"fails on the old commit: {error}")
    if first is None:
        return Outcome("skipped", new=second)
    if second is None:
        return Outcome("WORSE", old=first, note="needs something that the new commit has lost")
    if entry.unit == "seconds":
        try:
            first, second = typical_times(lambda: old.sample(entry.key), lambda: new.sample(entry.key), seconds=3)
        except Failed as error:
            return Outcome("WORSE", note=f"fails when repeated: {error}")
    return Outcome("WORSE" if is_worse(entry.unit, first, second) else "ok", first, second)


def judge_all(entries, trees):
    """Yield each entry with its outcome. `trees` are the folders that hold the old and the new package."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:

        @contextlib.contextmanager
        def workers():
            with Worker(trees[0], Path(one)) as old, Worker(trees[1], Path(other)) as new:
                yield old, new

        with workers() as for_memory, workers() as for_the_rest:  # to measure memory slows a process for good
            for entry in entries:
                outcome = judge(entry, *(for_memory if entry.unit == "bytes" else for_the_rest))
                for _ in range(CONFIRMATIONS if entry.unit in ("seconds", "bytes") else 0):
                    if outcome.verdict == "WORSE":
                        with workers() as fresh:
                            outcome = judge(entry, *fresh)
                yield entry, outcome
