"""What a job follows: each kind turns a reader's batches into pairs of losses, and feeds them to a panel."""

import copy
from typing import Any

import numpy as np

import oeuvre_fast as of
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._constant import Constant
from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._panel import Panel
from oeuvre_fast.cli._recipes import TASKS, Recipe
from oeuvre_fast.estimators._recorder import Recorder

Traces = dict[str, of.Trace]

_NO_PREVIOUS = (
    "there is no column 'previous', so OEUVRE and the blend are left out: they need each sample's loss under the model "
    "one update earlier too. Log that, name its column with --previous, or give --frozen if the model no longer learns"
)


class Subject:
    metric = "loss"
    has_previous = True
    shuffled = False
    rows_per_step = 1

    def __init__(self, reader: Any) -> None:
        self.reader = reader
        self.parts: dict[str, Any] = {}  # what a checkpoint holds

    def settings(self) -> dict[str, Any]:
        """What a resumed run must share with the saved one, by the name that a refusal gives it."""
        raise NotImplementedError

    def plan(self) -> list[tuple[str, str]]:
        """What is about to be done, as headings and text."""
        raise NotImplementedError

    def take(self, batch: Any, panel: Panel, every: int) -> Traces:
        """Raises the errors of `evaluate`, with the traces so far."""
        raise NotImplementedError

    def columns(self, steps: np.ndarray) -> dict[str, np.ndarray]:
        """More columns for the trace, at these steps."""
        return {}

    def warnings(self) -> list[str]:
        return []

    def state_of_play(self, level: float) -> dict[str, Any]:
        """This subject's part of every result."""
        return {}

    def summary(self) -> dict[str, Any]:
        """Its part of the last result alone."""
        return {}


class Log(Subject):
    """Losses that another program has written."""

    def __init__(self, reader: Any, *, frozen: bool) -> None:
        super().__init__(reader)
        self._frozen = frozen
        self.has_previous = frozen or reader.previous is not None

    def warnings(self) -> list[str]:
        return [] if self.has_previous else [_NO_PREVIOUS]

    def settings(self) -> dict[str, Any]:
        return {"--frozen": self._frozen}

    def plan(self) -> list[tuple[str, str]]:
        previous = "the same, as the model is frozen" if self._frozen else self.reader.previous or "none"
        return [("Current", self.reader.current), ("Previous", previous)]

    def take(self, batch: Any, panel: Panel, every: int) -> Traces:
        previous = batch.current if self._frozen or batch.previous is None else batch.previous
        return _feed(panel, batch.current, previous, None, every)


class Learning(Subject):
    """One learner, trained on a table."""

    def __init__(self, reader: Any, *, recipe: Recipe, shuffled: bool) -> None:
        super().__init__(reader)
        self._recipe, (self._loss, self._why) = recipe, recipe.loss_for(reader)
        self.metric, self.shuffled = recipe.metric or self._loss, shuffled
        learners = recipe.learners(reader, self._loss)
        self.rows_per_step = next(iter(learners.values()))._engine.traits.batch
        classes = 0 if TASKS[self._loss] == "regression" else len(reader.classes)
        self.parts = {"learner": self._model(learners), "targets": Constant.start(classes)}

    def _model(self, learners: dict[str, Any]) -> Any:
        return next(iter(learners.values()))

    def settings(self) -> dict[str, Any]:
        return {"the learner": self.parts["learner"]}

    def plan(self) -> list[tuple[str, str]]:
        scored = f"; scored by {self.metric}" if self.metric != self._loss else ""
        model = ("Learner", self._recipe.describe()), ("Loss", f"{self._loss}, {self._why}{scored}")
        return [*wording.columns(self.reader.columns), *model]

    def take(self, batch: Any, panel: Panel, every: int) -> Traces:
        before = panel.steps
        traces = self._train(batch, panel, every)
        used = (panel.steps - before) * self.rows_per_step if panel.halted else len(batch)
        Constant(self.parts["targets"]).add(batch.y[:used], _first(batch.weight, used))
        return traces

    def _train(self, batch: Any, panel: Panel, every: int) -> Traces:
        options = {"every": every, "sample_weight": batch.weight, "stop": panel.stop}
        return of.evaluate(self.parts["learner"], batch.X, batch.y, estimator=panel.fed, **options)

    def summary(self) -> dict[str, Any]:
        reader = self.reader
        columns = [
            {"name": c.name, "kind": c.kind, "description": wording.for_shell(c.description)} for c in reader.columns
        ]
        return {
            "target": reader.target,
            "task": reader.task,
            "classes": reader.classes,
            "learner": next(iter(self._recipe.specs)),
            "loss": self._loss,
            "constant": Constant(self.parts["targets"]).loss(self.metric),
            "columns": columns,
        }


class Race(Learning):
    """Several candidates. The panel follows the model that would be served: whichever led before each step."""

    def _model(self, learners: dict[str, Any]) -> Any:
        if self.rows_per_step > 1 and any(column.kind == "weight" for column in self.reader.columns):
            raise UsageError("--weight does not go with several candidates that learn in mini-batches")
        return of.Selection(learners, drop=self._recipe.flags.drop)

    def settings(self) -> dict[str, Any]:
        selection = self.parts["learner"]
        return {"the learner": selection.learners, "--drop": selection.drop}

    def _train(self, batch: Any, panel: Panel, every: int) -> Traces:
        selection, failure = self.parts["learner"], None
        earlier = copy.deepcopy(selection) if panel.stop else None
        try:
            selection.update_many(batch.X, batch.y, sample_weight=batch.weight)
        except (DataError, of.DivergenceError) as error:
            failure = error
        served = selection.trace
        traces = _feed(panel, served.current, served.previous, _first(batch.weight, len(served)), every)
        if earlier and panel.halted:
            # The candidates ran to the end of the batch, so take them again only as far as the stop.
            used = panel.steps * self.rows_per_step - (self.reader.rows - len(batch))
            earlier.update_many(batch.X[:used], batch.y[:used], sample_weight=_first(batch.weight, used))
            self.parts["learner"] = earlier
        elif failure:
            failure.trace = traces
            raise failure
        return traces

    def columns(self, steps: np.ndarray) -> dict[str, np.ndarray]:
        starts, leaders = np.array(self.parts["learner"]._switches).T
        return {"leader": leaders[np.searchsorted(starts, steps) - 1]}

    def warnings(self) -> list[str]:
        lost = sorted(
            (row for row in self.parts["learner"].table() if row.status == "diverged"), key=lambda row: row.steps
        )
        return [f"{row.name} diverged at step {row.steps + 1:,}, and is out of the race" for row in lost]

    def state_of_play(self, level: float) -> dict[str, Any]:
        selection = self.parts["learner"]
        return {"learner": selection.best_name, "candidates": [row._asdict() for row in selection.table(level)]}


def _first(column: np.ndarray | None, count: int) -> np.ndarray | None:
    return None if column is None else column[:count]


def _feed(panel: Panel, current: np.ndarray, previous: np.ndarray, weight: np.ndarray | None, every: int) -> Traces:
    recorder = Recorder(list(panel.fed.values()), every).start(len(current))
    columns = [NOTHING if column is None else np.ascontiguousarray(column) for column in (current, previous, weight)]
    taken = recorder.feed_quietly(*columns)
    recorder.notify()
    traces = dict(zip(panel.fed, recorder.traces(), strict=True))
    if taken < len(current) and not recorder.halted:
        raise DataError(f"a loss is larger than the limit of {LARGEST:g}", taken, traces)
    return traces
