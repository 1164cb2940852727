"""Scoring a log on a Dask cluster. Each file is a task, and the workers must see it at the same path."""

import functools
import time
from collections.abc import Callable, Generator

from oeuvre_fast._core.component import State
from oeuvre_fast._core.dask import check_worker, connected
from oeuvre_fast._version import __version__
from oeuvre_fast.encoding._errors import Message, ReadError
from oeuvre_fast.io._files import Share
from oeuvre_fast.io._reader import PredictionReader
from oeuvre_fast.runs._scoring import ScoreRun

_PATIENCE = 0.05  # seconds

Read = Callable[..., PredictionReader]
MakeRun = Callable[[PredictionReader], ScoreRun]


def score_shares(
    run: ScoreRun, read: Read, make_run: MakeRun, scheduler: str
) -> Generator[tuple[int, int], None, None]:
    """Give a new run the rows of its files, in order. Many times a second, yield the files done and their number."""
    shares, first = run.reader.shares(), run.reader.state()
    with connected(scheduler) as client:
        waiting = client.map(functools.partial(_score, read, make_run, first, __version__), shares, pure=False)
        for done in range(len(shares)):
            while not waiting[0].done():
                time.sleep(_PATIENCE)
                yield done, len(shares)
            states = waiting.pop(0).result()
            run.reader.count_share(states["reader"])
            run.join(states["run"])
            yield done + 1, len(shares)
    run.reader.check_whole()
    run.conclude()


def _score(read: Read, make_run: MakeRun, first: State, version: str, share: Share) -> State:
    check_worker(version)
    with read(resume=first, append=True, share=share) as reader:
        run = make_run(reader)
        for batch in reader:
            if failure := run.take(batch)[1]:
                raise ReadError(f"{batch.where(failure.row)}: " + Message(failure.cause))
        if (name := run.sorted_by) is not None:
            raise ReadError(
                f"{batch.where(len(batch) - 1)}: this file is sorted by {name!r}, so its last rows are not the latest. "
                "Give --no-shuffle if this is the order of time, or to read only the overall metrics"
            )
        return {"reader": reader.state(), "run": run.get_state()}
