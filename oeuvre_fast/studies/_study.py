"""`Study`: a grid of streams, learners, estimators and seeds."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.settings import FixedSettings
from oeuvre_fast._core.warning import warn
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._block import Outcome
from oeuvre_fast.studies._cells import EstimatorChoice, OneOrMore, make_cells
from oeuvre_fast.studies._plan import Plan
from oeuvre_fast.studies._results import Results
from oeuvre_fast.studies._settings import Settings, settings_of
from oeuvre_fast.studies._storage import Folder, checked_format, current_versions, is_finished, packed
from oeuvre_fast.studies._tables import make_tables
from oeuvre_fast.studies._tally import kernels
from oeuvre_fast.studies._totals import Totals
from oeuvre_fast.studies._workers import on_dask, on_threads
from oeuvre_fast.studies.streams._base import Stream, checked_seed

if TYPE_CHECKING:
    from distributed import Client

_POINTS = 100  # steps of a run that are scored, by default
_SAVE_SECONDS = 2.0
_SLOW_SAVE = 0.2  # seconds; a save that takes longer, as of many kept runs, comes that much less often


class Study(FixedSettings):
    """Runs every learner on every stream, once for each seed, and compares each estimator with the true loss.

    All estimators see the same losses, and with one seed all learners see the same rows. Each of `streams`,
    `learners` and `estimators` is one object, a list, or a dict that gives their names. A `Sweep` may stand for
    any object. None of them is changed.

    Args:
        streams: Such as `LinearRegression()`.
        learners: Untrained learners. Each is scored by its own metric.
        estimators: New estimators; `Tuned` ones; or functions that take the learner and return an estimator.
        seeds: How many seeds, from 0, or a range of them.
        steps: The length of a run. A step is one row, or one mini-batch.
        every: Compare with the truth every this many steps. By default about 100 steps of a run are scored.
        log_points: In place of `every`, score up to this many steps, evenly spaced on a log scale.
        burn_in: How many first steps are never compared with the truth.
        level: That of the intervals whose coverage and width are measured.
        max_loss: A run has diverged once a loss is above this, or is not a number.
        anytime: Check intervals for all steps at once too, at every step.
        keep_runs: Keep the measures of each run, for `Results.runs` and `Results.paired`.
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
        log_points: int | None = None,
        burn_in: int = 0,
        level: float = 0.95,
        max_loss: float = 1e30,
        anytime: bool = False,
        keep_runs: bool = False,
    ) -> None:
        steps = whole_number("steps", steps)
        burn_in, every, log_points = _checked_scoring(steps, burn_in, every, log_points)
        seeds = seeds if isinstance(seeds, range) else range(whole_number("seeds", seeds))
        if not seeds:
            raise ValueError(f"seeds is empty: {seeds}")
        checked_seed(seeds[0]), checked_seed(seeds[-1])
        error_rate(level)
        max_loss = number("max_loss", max_loss, above=0, most=1e60)  # its fourth power is added up
        for name, value in ("anytime", anytime), ("keep_runs", keep_runs):
            if not isinstance(value, bool):
                raise TypeError(f"{name} must be true or false; got {value!r}")
        cells, self.keep_runs = make_cells(streams, learners, estimators), keep_runs
        self._plan = Plan(cells, seeds, steps, every, float(level), max_loss, burn_in, log_points, anytime, keep_runs)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **changes: object) -> "Study":
        """The study in a TOML file, with any changes, such as `seeds=2000`. The file runs no code."""
        from oeuvre_fast.studies._file import read_study

        return read_study(cls, path, changes)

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
                has finished there its results are read. If it has run there with fewer seeds, only the new ones run.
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
        with place.claimed(settings, more_seeds=True) as record:
            finished = is_finished(record, settings)
            if record["tables"] and not finished and not place.has_totals():
                warn(f"the results in {place.path} came without totals, as in format 1, so every seed runs again")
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
        work = _Work(plan, settings, folder)
        report, runs = progress or (lambda done, total: None), len(plan.seeds) * len(plan.cells)
        report(work.done, runs)
        pool = on_threads(plan, threads) if scheduler is None else on_dask(plan, scheduler)
        with pool as workers, contextlib.closing(work):
            for index, seeds, outcome in workers.outcomes(plan.blocks([one.done for one in work.totals])):
                work.add(index, seeds, outcome)
                report(work.done, runs)
        tables = make_tables(plan, work.totals, settings["sweeps"])
        return Results(**tables, settings=settings, versions=current_versions(), _totals=packed(settings, work.totals))

    def __repr__(self) -> str:
        plan = self._plan
        return f"<Study of {'; '.join(c.name for c in plan.cells)}: {len(plan.seeds):,} seeds of {plan.steps:,} steps>"


def _checked_scoring(
    steps: int, burn_in: int, every: int | None, log_points: int | None
) -> tuple[int, int | None, int | None]:
    burn_in = whole_number("burn_in", burn_in, least=0)
    if burn_in >= steps:
        raise ValueError(f"burn_in ({burn_in}) must be less than steps ({steps})")
    if log_points is not None:
        if every is not None:
            raise ValueError("give every or log_points, not both")
        return burn_in, None, min(whole_number("log_points", log_points, least=2), steps - burn_in)
    every = max(1, (steps - burn_in) // _POINTS) if every is None else whole_number("every", every)
    if every > steps:
        raise ValueError(f"every ({every}) must be at most steps ({steps})")
    if steps // every == burn_in // every:
        raise ValueError(f"no multiple of every ({every}) lies after burn_in ({burn_in}), so no step would be scored")
    return burn_in, every, None


class _Work:
    """The totals of each cell so far. With a folder, they start from there, and are kept there."""

    def __init__(self, plan: Plan, settings: Settings, folder: Folder | None) -> None:
        self._settings, self._folder = settings, folder
        self.totals = [Totals(plan, cell) for cell in plan.cells]
        if folder:
            folder.restore(settings, self.totals)
        self.done = self._saved = sum(one.done for one in self.totals)
        self._due = time.monotonic() + _SAVE_SECONDS

    def add(self, index: int, seeds: range, outcome: Outcome) -> None:
        kernels()  # any compiling is done while Ctrl-C is still heard
        with Uninterrupted():
            self.totals[index].add(outcome)
            self.done += len(seeds)
        if time.monotonic() >= self._due:
            self.close()

    def close(self) -> None:
        began = time.monotonic()
        if self._folder and self.done > self._saved:
            self._folder.write_progress(self._settings, self.totals)
        ended = time.monotonic()
        self._saved, self._due = self.done, ended + _SAVE_SECONDS * max(1, (ended - began) / _SLOW_SAVE)
