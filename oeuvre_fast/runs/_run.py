"""`Run`: what training, a log of losses and a log of predictions have in common."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._inputs.columns import SortedWarning, Sorting, UserColumn
from oeuvre_fast.io._base import BaseReader
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._history import History, Table
from oeuvre_fast.runs._result import AlertEntry, Result

AnyBatch: TypeAlias = Any  # of the kind that the run's own reader gives
Failure: TypeAlias = DataError | DivergenceError | None  # at the row where a batch ended early


class Run(ABC):
    """One pass over a reader's batches. It can be saved after any of them.

    Attributes:
        shuffle: Whether the rows are shuffled, or None if the user has not said, when sorted rows are refused.
        history: It also counts the rows that have been used. A stop or an error can leave some of a batch unused.
    """

    def __init__(self, reader: BaseReader, level: float, shuffle: bool | None) -> None:
        self.reader, self.level, self.shuffle, self.history = reader, level, shuffle, History(level)
        self._warnings: list[str] = []  # that came as batches were taken
        self._sortings: dict[str, Sorting] = {}  # by column

    # What each kind of run gives

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def alerts(self) -> list[AlertEntry]: ...

    @property
    def halted(self) -> bool:
        return False

    @property
    def scorecard(self) -> Scorecard | None:
        """That of the current model. It is another object after a resume, and once another version serves."""
        return None

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the saved one, by the name that a refusal gives it."""

    @abstractmethod
    def _take(self, batch: AnyBatch, every: int | None) -> tuple[Table, Failure]: ...

    @abstractmethod
    def _figures(self) -> Result:
        """Its part of every result."""

    def summary(self) -> Result:
        """Its part of the last result alone."""
        return {}

    def news(self) -> list[str]:
        """What has happened that is worth telling, and is no fault."""
        return []

    def _ordered_columns(self, batch: AnyBatch) -> dict[str, np.ndarray]:
        """By name, those that the rows must not be sorted by."""
        return {}

    def _explain(self, warning: Warning | str, batch: AnyBatch) -> str:
        """A warning that came over this batch, in terms of the files, or "" for none."""
        return str(warning)

    def keep_to(self, saved: State) -> None:
        """Give up any default that the saved run did not have."""
        return

    def last_step(self) -> Table:
        """As `take` would give it."""
        return self.history.last

    # What they share

    @property
    def rows(self) -> int:
        return self.history.rows

    def take(self, batch: AnyBatch, every: int | None = None) -> tuple[Table, Failure]:
        """Use a batch, up to any row that fails. The table has at least every `every`-th step, if that is given."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", SortedWarning)  # only the whole input can show that
            taken = self._take(batch, every)
        for warning in caught:
            if (text := self._explain(warning.message, batch)) and text not in self._warnings:
                self._warnings.append(text)
        if not self._sortings or any(one.may_be_sorted for one in self._sortings.values()):
            for name, values in self._ordered_columns(batch).items():
                self._sortings.setdefault(name, Sorting()).add(UserColumn(name, values))
        return taken

    @property
    def sorted_by(self) -> str | None:
        """A column that the rows are sorted by, unless the user has said what to make of their order."""
        names = (name for name, sorting in self._sortings.items() if sorting.is_sorted)
        return next(names, None) if self.shuffle is None else None

    def conclude(self) -> None:
        """Call this after the last batch, and after saving, as what it finds may not hold once there are more rows."""
        if (name := self.sorted_by) is not None and not self.reader.stopped:
            raise ValueError(
                f"the rows are sorted by {name!r}, so the last ones are not the latest, and there is no current "
                "figure. Give --shuffle for that of all the rows, or --no-shuffle if this is the order of time"
            )

    def warnings(self) -> list[str]:
        return [*(one.shell for one in self.reader.messages), *self._standing_warnings(), *self._warnings]

    def _standing_warnings(self) -> list[str]:
        """Those that follow from its state, and so need not be saved."""
        return []

    def result(self, status: str) -> Result:
        result: Result = {"status": status, "rows": self.rows, "skipped": self.reader.skipped, "steps": self.steps}
        return result | {"level": self.level, "warnings": self.warnings()} | self._figures()

    def get_state(self) -> State:
        """What `save` can write. It holds this run's own objects, not copies."""
        sortings = {name: vars(sorting) for name, sorting in self._sortings.items()}
        return self.history.get_state() | {"warnings": self._warnings, "sortings": sortings}

    def set_state(self, state: State) -> None:
        self.history.set_state(state)
        self._warnings = state["warnings"]
        self._sortings = {name: Sorting(**fields) for name, fields in state.get("sortings", {}).items()}
