"""`Study`: a grid of streams, learners, estimators and seeds."""

import contextlib
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._core.component import clone
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.settings import FixedSettings
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._block import Outcome, no_outcome
from oeuvre_fast.studies._plan import Cell, Entry, Plan, lasting
from oeuvre_fast.studies._results import Results
from oeuvre_fast.studies._settings import settings_of
from oeuvre_fast.studies._storage import Folder, Settings, checked_format, current_versions
from oeuvre_fast.studies._tables import make_tables
from oeuvre_fast.studies._tuned import Tuned, candidates_of
from oeuvre_fast.studies._workers import on_dask, on_threads
from oeuvre_fast.studies.streams._base import Stream, checked_seed

if TYPE_CHECKING:
    from distributed import Client

_POINTS = 100  # steps of a run that are scored, by default
_SAVE_SECONDS = 2.0

T = TypeVar("T")
Runnable = TypeVar("Runnable", bound=Learner | Estimator)
OneOrMore: TypeAlias = T | Sequence[T] | Mapping[str, T]
EstimatorChoice: TypeAlias = Estimator | Tuned | Callable[[Learner], Estimator | Tuned]


class Study(FixedSettings):
    """Runs every learner on every stream, once for each seed, and compares each estimator with the true loss.

    All estimators see the same losses, and with one seed all learners see the same rows. Each of `streams`,
    `learners` and `estimators` is one object, a list, or a dict that gives their names. None of them is changed.

    Args:
        streams: Such as `LinearRegression()`.
        learners: Untrained learners. Each is scored by its own metric.
        estimators: New estimators; `Tuned` ones; or functions that take the learner and return an estimator.
        seeds: How many seeds, from 0, or a range of them.
        steps: The length of a run. A step is one row, or one mini-batch.
        every: Compare with the truth every this many steps. By default about 100 steps of a run are scored.
        level: That of the intervals whose coverage and width are measured.
        max_loss: A run has diverged once a loss is above this, or is not a number.
    """

    def __init__(
        self,
        *,
        streams: OneOrMore[Stream],
        learners: OneOrMore[Learner],
        estimators: OneOrMore[EstimatorChoice],
        seeds: int | range = 100,
        steps: int = 10_000,
        every: int | None = None,
        level: float = 0.95,
        max_loss: float = 1e30,
    ) -> None:
        steps = whole_number("steps", steps)
        every = max(1, steps // _POINTS) if every is None else whole_number("every", every)
        if every > steps:
            raise ValueError(f"every ({every}) must be at most steps ({steps})")
        seeds = seeds if isinstance(seeds, range) else range(whole_number("seeds", seeds))
        if not seeds:
            raise ValueError(f"seeds is empty: {seeds}")
        checked_seed(seeds[0]), checked_seed(seeds[-1])
        error_rate(level)
        max_loss = number("max_loss", max_loss, above=0, most=1e60)  # its fourth power is added up

        named_streams = _named("streams", [(n, _checked(s, Stream, "LinearRegression()")) for n, s in _listed(streams)])
        named_learners = _named("learners", [(n, _new(one, Learner, "OGD()")) for n, one in _listed(learners)])
        cells = []
        for (stream_name, stream), (name, learner) in itertools.product(named_streams.items(), named_learners.items()):
            cells.append(Cell(stream_name, stream, name, learner, _entries(estimators, learner)))
            try:
                stream._engine.check(clone(learner)._engine)
            except ValueError as error:
                raise ValueError(f"{cells[-1].name}: {error}") from None
        self._plan = Plan(cells, seeds, steps, every, float(level), max_loss)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Study":
        """The study in a TOML file. The file holds only names and values, and runs no code."""
        from oeuvre_fast.studies._file import read_study

        return read_study(cls, path)

    def run(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        format: str = "parquet",
        threads: int | None = None,
        scheduler: "str | Client | None" = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Results:
        """Run the study. The numbers are the same wherever it runs, and however often it is interrupted.

        Args:
            folder: Where to keep progress, and then the results. If the study has begun there it resumes, and if it
                has finished there its results are read.
            format: Of the tables in the folder: "parquet" or "csv".
            threads: By default, one for each processor.
            scheduler: The address of a Dask scheduler, or a Dask client, to run on in place of threads.
            progress: Told the runs done and their total, now and then.

        Raises:
            ValueError: If the folder holds the results of other settings, or another study is running there.
        """
        plan, format = self._plan, checked_format(format)
        threads = None if threads is None else whole_number("threads", threads)
        if threads and scheduler is not None:
            raise ValueError("give threads or a scheduler, not both: Dask's workers have their own threads")
        settings = settings_of(plan)
        if folder is None:
            return self._compute(settings, None, threads, scheduler, progress)
        place = Folder(folder)
        if place.has_results(settings, format):
            return Results.load(folder)
        with place.claimed(settings) as record:
            finished = record["tables"]
            results = Results.load(folder) if finished else self._compute(settings, place, threads, scheduler, progress)
            results._write(place, format)
        return results

    def _compute(
        self,
        settings: Settings,
        folder: Folder | None,
        threads: int | None,
        scheduler: "str | Client | None",
        progress: Callable[[int, int], None] | None,
    ) -> Results:
        plan = self._plan
        totals = _Totals(plan, settings, folder)
        report, runs = progress or (lambda done, total: None), len(plan.seeds) * len(plan.cells)
        report(totals.runs, runs)
        pool = on_threads(plan, threads) if scheduler is None else on_dask(plan, scheduler)
        with pool as workers, contextlib.closing(totals):
            for index, seeds, outcome in workers.outcomes(itertools.islice(plan.blocks(), totals.blocks, None)):
                totals.add(index, seeds, outcome)
                report(totals.runs, runs)
        return Results(**make_tables(plan, totals.outcomes), settings=settings, versions=current_versions())

    def __repr__(self) -> str:
        plan = self._plan
        return f"<Study of {'; '.join(c.name for c in plan.cells)}: {len(plan.seeds):,} seeds of {plan.steps:,} steps>"


class _Totals:
    """What the first blocks of a plan add up to. With a folder, it starts from there, and is kept there."""

    def __init__(self, plan: Plan, settings: Settings, folder: Folder | None) -> None:
        self._settings, self._folder = settings, folder
        empty = [no_outcome(plan, cell) for cell in plan.cells]
        self.blocks, self.outcomes = folder.read_progress(settings, empty) if folder else (0, empty)
        self.runs = sum(len(seeds) for _, seeds in itertools.islice(plan.blocks(), self.blocks))
        self._saved, self._due = self.blocks, time.monotonic() + _SAVE_SECONDS

    def add(self, index: int, seeds: range, outcome: Outcome) -> None:
        with Uninterrupted():
            sums, diverged = self.outcomes[index]
            self.outcomes[index] = Outcome(sums + outcome.sums, np.concatenate([diverged, outcome.diverged]))
            self.blocks, self.runs = self.blocks + 1, self.runs + len(seeds)
        if time.monotonic() >= self._due:
            self.close()

    def close(self) -> None:
        if self._folder and self.blocks > self._saved:
            self._folder.write_progress(self._settings, self.blocks, self.outcomes)
        self._saved, self._due = self.blocks, time.monotonic() + _SAVE_SECONDS


def _listed(given: object) -> list[tuple[object, object]]:
    """Each object, with its name or None."""
    if isinstance(given, Mapping):
        return list(given.items())
    return [(None, one) for one in (given if isinstance(given, list | tuple) else [given])]


def _named(what: str, pairs: list[tuple[object, T]]) -> dict[str, T]:
    named: dict[str, T] = {}
    seen: set[str] = set()
    alike: Counter[str] = Counter()
    for given, one in pairs:
        text = " ".join(repr(one).split()) if given is None else str(given)
        name = lasting(text)
        if not name.strip() or not name.isprintable():
            raise ValueError(f"the names of {what} must be printable text on one line; got {name!r}")
        if text in seen:
            raise ValueError(f"two {what} are both {name}; remove one, or give them names")
        seen.add(text)
        alike[name] += 1  # as two lambdas are
        named[name if alike[name] == 1 else f"{name} #{alike[name]}"] = one
    if not named:
        raise ValueError(f"{what} is empty")
    return named


def _checked(one: object, kind: type[T], example: str) -> T:
    if not isinstance(one, kind):
        raise TypeError(f"each {kind.__name__.lower()} must be one such as {example}; got {one!r}")
    return one


def _new(given: object, kind: type[Runnable], example: str) -> Runnable:
    one = _checked(given, kind, example)
    if one.steps:
        raise ValueError(f"{one!r} has already taken {one.steps:,} steps, and each run starts afresh; give a new one")
    if isinstance(one, Estimator) and one._engine.halts:
        raise ValueError(f"{one!r} would end a run early, so it cannot be in a study")
    return clone(one)


def _entries(estimators: OneOrMore[EstimatorChoice], learner: Learner) -> list[Entry]:
    pairs: list[tuple[object, object]] = []
    for name, one in _listed(estimators):
        if callable(one) and not isinstance(one, type):
            one = one(clone(learner))
        if isinstance(one, Tuned):
            name = f"{one.kind.__name__ if name is None else name}, tuned with hindsight"
        pairs.append((name, one))
    entries = []
    for name, one in _named("estimators", pairs).items():
        candidates, tuned = (candidates_of(one), tuple(one.grid)) if isinstance(one, Tuned) else ([one], ())
        entries.append(Entry(name, [_new(candidate, Estimator, "Oeuvre()") for candidate in candidates], tuned))
    return entries
