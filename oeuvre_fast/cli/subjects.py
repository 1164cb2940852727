"""What a job follows: each kind turns a reader's batches into pairs of losses, and feeds them to a panel."""

from typing import Any

import numpy as np

import oeuvre_fast as of
from oeuvre_fast.cli import wording
from oeuvre_fast.cli.constant import Constant
from oeuvre_fast.cli.panel import Panel
from oeuvre_fast.cli.recipes import Recipe
from oeuvre_fast.columns import NOTHING
from oeuvre_fast.errors import DataError
from oeuvre_fast.estimators.recorder import Recorder
from oeuvre_fast.kernels.feed import LARGEST

Traces = dict[str, of.Trace]


class Subject:
    metric = "loss"
    has_previous = True
    shuffled = False
    rows_per_step = 1
    warnings: tuple[str, ...] = ()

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

    def summary(self) -> dict[str, Any]:
        """This subject's part of the result."""
        return {}


class Log(Subject):
    """Losses that another program has written."""

    def __init__(self, reader: Any, *, frozen: bool) -> None:
        super().__init__(reader)
        self._frozen = frozen
        self.has_previous = frozen or reader.previous is not None
        if not self.has_previous:
            self.warnings = (
                "there is no column 'previous', so OEUVRE and the blend are left out: they need each sample's loss "
                "under the model one update earlier too. Log that, name its column with --previous, or give "
                "--frozen if the model no longer learns",
            )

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
        self._recipe, self._loss = recipe, recipe.loss_for(reader)
        self.metric, self.shuffled = recipe.metric or self._loss, shuffled
        (learner,) = recipe.learners(reader)
        self.rows_per_step = learner._batch
        self.parts = {"learner": learner, "targets": Constant.start(len(reader.classes))}

    def settings(self) -> dict[str, Any]:
        return {"the learner": self.parts["learner"]}

    def plan(self) -> list[tuple[str, str]]:
        recipe = self._recipe
        scaled = "on features standardised as they come" if any(map(recipe.standardises, recipe.specs)) else ""
        loss = self._loss + ("" if recipe.loss else ", chosen from the target")
        return [
            *wording.columns(self.reader.columns),
            ("Learner", ", ".join(filter(None, [" v ".join(spec.text for spec in recipe.specs), scaled]))),
            ("Loss", loss + (f"; scored by {self.metric}" if self.metric != self._loss else "")),
        ]

    def take(self, batch: Any, panel: Panel, every: int) -> Traces:
        before, learner = panel.steps, self.parts["learner"]
        options = {"every": every, "sample_weight": batch.weight, "stop": panel.stop}
        traces = of.evaluate(learner, batch.X, batch.y, estimator=panel.fed, **options)
        used = (panel.steps - before) * self.rows_per_step if panel.halted else len(batch)
        Constant(self.parts["targets"]).add(batch.y[:used], None if batch.weight is None else batch.weight[:used])
        return traces

    def summary(self) -> dict[str, Any]:
        reader = self.reader
        return {
            "target": reader.target,
            "task": reader.task,
            "classes": reader.classes,
            "learner": self._recipe.specs[0].text,
            "loss": self._loss,
            "constant": Constant(self.parts["targets"]).loss(self.metric),
            "columns": [{"name": c.name, "kind": c.kind, "description": c.description} for c in reader.columns],
        }


def _feed(panel: Panel, current: np.ndarray, previous: np.ndarray, weight: np.ndarray | None, every: int) -> Traces:
    recorder = Recorder(list(panel.fed.values()), len(current), every)
    columns = [NOTHING if column is None else np.ascontiguousarray(column) for column in (current, previous, weight)]
    taken = recorder.feed(*columns)
    traces = dict(zip(panel.fed, recorder.traces(), strict=True))
    if taken < len(current) and not recorder.halted:
        raise DataError(f"a loss is larger than the limit of {LARGEST:g}", taken, traces)
    return traces
