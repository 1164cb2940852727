"""`Resuming`: a run's checkpoint. It opens the run where it was saved, if it may go on, and saves it when due."""

import contextlib
import copy
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from oeuvre_fast._core.component import State
from oeuvre_fast._core.files import locked, remove_partials
from oeuvre_fast._core.settings import first_difference
from oeuvre_fast.checkpoint import CheckpointError, load, save
from oeuvre_fast.io._base import BaseReader
from oeuvre_fast.runs._choices import UsageError
from oeuvre_fast.runs._run import Run

_RUN_VERSION = 1  # of the dict's own keys, within the file's format
_LEAST_SECONDS, _MOST_SHARE = 1.0, 0.05  # of the time that goes on saving


class Resuming:
    """With no `path`, it only opens the run. To `append` is to take an input that has only rows after the saved ones.

    Attributes:
        saved: The state that the run went on from, if any.
        has_restarted: Whether the input had changed so much that the run began again.
    """

    def __init__(self, command: str, path: Path | None, seconds: float | None, append: bool) -> None:
        if path is None and (append or seconds is not None):
            raise UsageError("--append and --checkpoint-seconds need --checkpoint")
        if not (seconds or 0) >= 0:
            raise UsageError(f"--checkpoint-seconds must be at least 0; got {seconds}")
        self.path, self._command, self._seconds, self._append = path, command, seconds, append
        self.saved: State | None = None
        self.has_restarted, self._saved_rows = False, 0
        self._from_first_row = True  # whether the input holds every row of the run
        self._settled: State | None = None  # the run as it was before an input's last half line
        self._put_off(0.0)

    def claim(self, stack: contextlib.ExitStack) -> None:
        """Keep other runs from the checkpoint until `stack` closes, and read it."""
        if self.path is None:
            return
        try:
            stack.enter_context(locked(self.path))
        except BlockingIOError:
            raise CheckpointError(
                f"the checkpoint {self.path} is locked: another run is using it. "
                "Wait for that run to end, or give another --checkpoint"
            ) from None
        remove_partials(self.path)
        if not self.path.exists():
            return
        try:
            self.saved = saved = load(self.path)
        except CheckpointError as error:
            raise CheckpointError(f"{error}. It is left as it is; to start afresh, give another file") from None
        if not isinstance(saved, dict) or saved.get("command") != self._command:
            raise self._refusal(f"it was not written by oeuvre {self._command}")
        if saved["version"] > _RUN_VERSION:
            raise self._refusal("it was written by a later release")

    def open(
        self,
        read: Callable[..., BaseReader],
        make_run: Callable[..., Run],
        settings: Mapping[str, object],
        is_live: bool,
    ) -> Run:
        """`read` takes a reader's `resume` and `append`, and `make_run` the reader. `settings` are the caller's own."""
        self._settings = settings
        if not (saved := self.saved):
            return make_run(read())
        self._from_first_row = saved.get("from_first_row", False) and not self._append
        settled = None if self._append else saved.get("settled")
        self.saved = saved = settled or saved
        run = make_run(read(resume=saved["reader"], append=self._append))
        run.keep_to(saved)
        self._compare(saved["settings"], {**run.settings(), **settings})
        if settled and self._from_first_row and not is_live:
            # Half a label, say, may have been planned for as a class of its own.
            if (fresh := read()).plan() != run.reader.plan():
                self.saved, self.has_restarted = None, True
                return make_run(fresh)
            fresh.close()
        run.set_state(saved)
        self._saved_rows = run.rows
        return run

    def _compare(self, was: Mapping[str, object], now: Mapping[str, object]) -> None:
        """Settings are by the name that a refusal gives them. A part's repr shows its settings and not its state."""
        before, after = (
            {name: "not given" if side.get(name) is None else repr(side[name]) for name in [*now, *was]}
            for side in (was, now)
        )
        if found := first_difference(before, after):
            raise self._refusal(f"{found.path[0]} was {found.saved} in the saved run, and is {found.new} now")

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(f"cannot resume from {self.path}: {reason}. To start afresh, give another --checkpoint")

    # Saving. `others` gives the caller's own state, which is saved beside the run's.

    def before_batch(self, run: Run, others: Callable[[], State]) -> None:
        """Half a line cannot be unlearnt, so a run that finds the rest of it goes on from before it."""
        if self.path and run.reader.settled and not self._settled:
            self._settled = copy.deepcopy(self._state(run, others) | {"reader": run.reader.settled})

    def save_if_due(self, run: Run, others: Callable[[], State]) -> None:
        if self.path and run.rows > self._saved_rows and time.monotonic() >= self._next:
            self._save(self.path, run, others)

    def save_at_end(self, run: Run, others: Callable[[], State]) -> None:
        if self.path and run.rows:
            self.before_batch(run, others)
            if self._settled or run.rows > self._saved_rows:
                self._save(self.path, run, others)

    def _state(self, run: Run, others: Callable[[], State]) -> State:
        settings = {**run.settings(), **self._settings}
        own = {"settings": settings, "reader": run.reader.state(), "from_first_row": self._from_first_row}
        return run.get_state() | own | others()

    def _save(self, path: Path, run: Run, others: Callable[[], State]) -> None:
        state, start = self._state(run, others) | {"settled": self._settled}, time.monotonic()
        try:
            save({"command": self._command, "version": _RUN_VERSION, **state}, path)
        except OSError as error:
            kept = ". The last good one is untouched" if path.exists() else ""
            raise CheckpointError(f"cannot write the checkpoint {path}: {error.strerror}{kept}") from None
        self._saved_rows = run.rows
        self._put_off(time.monotonic() - start)

    def _put_off(self, took: float) -> None:
        wait = max(_LEAST_SECONDS, took / _MOST_SHARE) if self._seconds is None else self._seconds
        self._next = time.monotonic() + wait
