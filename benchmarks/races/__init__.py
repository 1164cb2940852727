"""Races: our code beside a peer, timed in turn in one process, against a target ratio.

Each module here has a list `RACES`. `python -m benchmarks.races` runs them.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    """`run()` does `units` of work (rows, steps, runs). It is called many times, so it starts afresh each time."""

    run: Callable[[], Any]
    units: int = 1


@dataclass(frozen=True)
class Race:
    """`prepare(folder)` gets an empty temporary folder, and returns our job and the peer's. Import peers there.

    `target` is how many times as fast ours should be for each unit; "at most twice as long" is 0.5.
    Races with the same `ours`, `peer` and `unit` form a group, and differ in `case`.
    """

    ours: str
    peer: str
    case: str
    target: float
    prepare: Callable[[Any], tuple[Job, Job]]
    unit: str = "row"

    @property
    def name(self):
        return f"{self.ours} beside {self.peer}: {self.case}"


def all_races():
    modules = (m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))
    return [race for name in modules for race in importlib.import_module(f"{__name__}.{name}").RACES]
