"""From `--learner`, `--loss` and `--metric`, and the task that the reader found, to learners."""

from typing import Any

import oeuvre_fast as of
from oeuvre_fast.cli import specs
from oeuvre_fast.cli.errors import UsageError
from oeuvre_fast.cli.flags import ModelFlags
from oeuvre_fast.learners.base import Learner

LEARNERS = {"ogd": of.OGD, "omd": of.OMD, "ftrl": of.FTRL, "rda": of.RDA, "hedge": of.Hedge}

# Each task's losses, the default first.
_LOSSES = {
    "regression": ("squared", "absolute", "huber"),
    "binary": ("logistic", "hinge"),
    "multiclass": ("softmax",),
}
_TASKS = {loss: task for task, losses in _LOSSES.items() for loss in losses}
_OWN_FLAGS = "loss", "metric", "classes"


class Recipe:
    """Checks what it can of the flags before any data is read."""

    def __init__(self, flags: ModelFlags) -> None:
        self.flags = flags
        self.specs = [specs.parse("--learner", text, LEARNERS, _OWN_FLAGS) for text in flags.learner or ["ogd"]]
        self.loss = flags.loss and specs.choose("--loss", flags.loss, _TASKS)
        self.metric = flags.metric and specs.choose("--metric", flags.metric, [*_TASKS, "error_rate"])
        if flags.drop and len(self.specs) == 1:
            raise UsageError("--drop is for several candidates: give --learner more than once")

    @property
    def task(self) -> str | None:
        """What the loss says of the target. The logistic loss leaves the number of classes to the reader."""
        task = _TASKS.get(self.loss or "")
        return None if task == "binary" else task

    def loss_for(self, reader: Any) -> str:
        losses = _LOSSES[reader.task]
        if self.loss and self.loss not in losses:
            raise UsageError(
                f"--loss {self.loss} does not fit the target {reader.target!r}, whose task is {reader.task}: "
                f"use {' or '.join(losses)}, or say otherwise with --task"
            )
        return self.loss or losses[0]

    def learners(self, reader: Any) -> list[Learner]:
        task: dict[str, Any] = {"loss": self.loss_for(reader), "metric": self.metric}
        if reader.task == "multiclass":
            task["classes"] = len(reader.classes)
        return [self._wrap(spec, spec.build(**task)) for spec in self.specs]

    def standardises(self, spec: specs.Spec) -> bool:
        return not self.flags.raw and spec.name != "hedge"  # whose features are predictions, in the target's units

    def _wrap(self, spec: specs.Spec, learner: Learner) -> Learner:
        return of.Standardised(learner) if self.standardises(spec) else learner
