"""`Study`: a grid of streams, learners, estimators and seeds."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from oeuvre_fast._core.ahead import cores
from oeuvre_fast._core.dask import check_worker, connected
from oeuvre_fast._core.settings import FixedSettings, number, whole_number
from oeuvre_fast._version import __version__
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._measures import Outcome
from oeuvre_fast.studies._plan import EstimatorChoice, OneOrMore, Plan, make_cells
from oeuvre_fast.studies._results import Results
from oeuvre_fast.studies._simulation import run_block
from oeuvre_fast.studies._storage import (
    Fields,
    Folder,
    Settings,
    checked_format,
    current_versions,
    packed,
    read_results,
    settings_of,
)
from oeuvre_fast.studies._streams import AnyStream, checked_seed
from oeuvre_fast.studies._tables import make_tables

if TYPE_CHECKING:
    from distributed import Client

_POINTS = 100  # steps of a run that are scored, by default
_AHEAD = 4  # blocks in hand for each thread: enough to keep it busy, and a bound on memory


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
        every: `Results.over_time` lists the multiples of this step, by default about 100. A run's score is a mean over
            all its steps whatever this is, though a small one works it out more exactly.
        log_points: In place of `every`, list up to this many steps, evenly spaced on a log scale.
        burn_in: How many first steps are never compared with the truth.
        level: That of the intervals whose coverage and width are measured.
        max_loss: A run has diverged once a loss is above this, or is not a number.
        anytime: Check intervals for all steps at once too, at every step.
        keep_runs: Keep the measures of every run, for `Results.runs` and `Results.paired`.
    """

    def __init__(
        self,
        *,
        streams: OneOrMore[AnyStream],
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

        return read_study(cls, path, changes)[0]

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
            return Results(**self._compute(settings, None, threads, scheduler, progress))
        place = Folder(folder, settings)
        if place.finished_format() == format:  # so that nothing need be written
            return Results.load(folder)
        with place.claimed(more_seeds=True):
            is_done = place.finished_format()
            fields = read_results(folder) if is_done else self._compute(settings, place, threads, scheduler, progress)
            place.write_results(fields, format)
        return Results(**fields)

    def _compute(
        self,
        settings: Settings,
        folder: Folder | None,
        threads: int | None,
        scheduler: "str | Client | None",
        progress: Callable[[int, int], None] | None,
    ) -> Fields:
        plan, totals = self._plan, self._plan.new_totals()
        if folder:
            folder.restore(totals)
        report, runs = progress or (lambda done, total: None), len(plan.seeds) * len(plan.cells)
        report(done := sum(one.done for one in totals), runs)
        blocks = plan.blocks([one.done for one in totals])
        with _on_threads(plan, blocks, threads) if scheduler is None else _on_dask(plan, blocks, scheduler) as outcomes:
            try:
                for index, seeds, outcome in outcomes:
                    totals[index].add(outcome)
                    report(done := done + len(seeds), runs)
                    if folder:
                        folder.save_progress(totals, if_due=True)
            finally:
                if folder:
                    folder.save_progress(totals)
        tables = make_tables(plan, totals, settings["sweeps"])
        return {**tables, "settings": settings, "versions": current_versions(), "_totals": packed(settings, totals)}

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


# Where blocks run: on threads, or on a Dask cluster. Either way their outcomes come back in the plan's order.

Blocks: TypeAlias = Iterable[tuple[int, range]]  # the position of each one's cell, and its seeds
Outcomes: TypeAlias = Iterator[tuple[int, range, Outcome]]


def _in_order(blocks: Blocks, submit: Callable[[int, range], Future], threads: Callable[[], int]) -> Outcomes:
    waiting: deque[tuple[int, range, Future]] = deque()

    def oldest() -> tuple[int, range, Outcome]:
        index, seeds, future = waiting.popleft()
        return index, seeds, future.result()

    for index, seeds in blocks:
        waiting.append((index, seeds, submit(index, seeds)))
        while len(waiting) >= _AHEAD * max(1, threads()):
            yield oldest()
    while waiting:
        yield oldest()


@contextlib.contextmanager
def _on_threads(plan: Plan, blocks: Blocks, threads: int | None) -> Iterator[Outcomes]:
    count = threads or cores()
    pool, cancelled = ThreadPoolExecutor(count, "oeuvre-study"), np.zeros(1)

    def submit(index: int, seeds: range) -> Future:
        return pool.submit(run_block, plan, index, seeds, cancelled)

    try:
        yield _in_order(blocks, submit, lambda: count)
    finally:
        cancelled[0] = 1
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _on_dask(plan: Plan, blocks: Blocks, scheduler: "str | Client") -> Iterator[Outcomes]:
    with connected(scheduler) as client:
        # A task, unlike scattered data, can be had again if the only worker that holds it dies.
        shared = client.submit(_checked, plan, __version__, pure=False)

        def submit(index: int, seeds: range) -> Future:
            return client.submit(_run_remotely, shared, __version__, index, seeds, pure=False)

        try:
            yield _in_order(blocks, submit, lambda: sum(client.nthreads().values()))
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be what has failed
                shared.cancel()  # and with it every block


def _checked(plan: Plan, version: str) -> Plan:
    check_worker(version)
    return plan


def _run_remotely(plan: Plan, version: str, index: int, seeds: range) -> Outcome:
    return run_block(_checked(plan, version), index, seeds)
