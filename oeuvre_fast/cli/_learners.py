"""From `--learner`, `--loss` and `--metric`, and the task that the reader found, to learners."""

import re
from collections.abc import Iterable

import oeuvre_fast as of
from oeuvre_fast.cli import _specs as specs
from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._flags import DEFAULT_LEARNER, LEARNERS, ModelFlags
from oeuvre_fast.io import Reader
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses._objective import OTHER_NAMES, as_loss
from oeuvre_fast.model._learners import LOSSES, default_learner, needs_scaling

_AVERAGED = re.compile(r"averaged[-_]", re.IGNORECASE)  # before any other learner's name

TASKS = {loss: task for task, losses in LOSSES.items() for loss in losses}
_OWN_FLAGS = "loss", "metric", "classes"


def _own_name(name: str, task: str) -> str:
    """That of the loss which a metric's name, such as log_loss, stands for in this task."""
    return as_loss(name, task).name


class LearnerChoice:
    """The learners that were asked for. It checks what it can of the flags before any data is read."""

    def __init__(self, flags: ModelFlags) -> None:
        self.flags, typed = flags, flags.learner or [DEFAULT_LEARNER]
        self.choose(*typed)
        self.loss = flags.loss and specs.choose("--loss", flags.loss, [*TASKS, *OTHER_NAMES])
        self.metric = flags.metric and specs.choose("--metric", flags.metric, [*TASKS, "error_rate", *OTHER_NAMES])
        if len(self.specs) < len(typed):
            raise UsageError("the same --learner is given twice")
        if flags.drop and len(typed) == 1:
            raise UsageError("--drop is for several candidates: give --learner more than once")

    def choose(self, *typed: str) -> None:
        self.specs = {text: specs.parse("--learner", _AVERAGED.sub("", text), LEARNERS, _OWN_FLAGS) for text in typed}

    def choose_default(self, loss: str, classes: int, is_indexed: bool) -> None:
        kind, settings = default_learner(loss, classes, is_indexed)
        name = next(name for name, cls in LEARNERS.items() if cls is kind)
        self.choose(f"{name}:{','.join(f'{key}={value}' for key, value in settings.items())}".removesuffix(":"))

    @property
    def grows(self) -> bool:
        """Whether every learner can take indexed rows."""
        return all(spec.build()._engine.traits.grows for spec in self.specs.values())

    @property
    def task(self) -> str | None:
        """What the loss tells the reader. A loss for two classes tells it nothing, lest it skip a third."""
        task = TASKS.get((self.loss and _own_name(self.loss, "binary")) or "")
        return None if task == "binary" else task

    def loss_for(self, reader: Reader) -> tuple[str, str]:
        """The loss, and why."""
        losses = LOSSES[reader.task]
        if self.loss and _own_name(self.loss, reader.task) not in losses:
            raise UsageError(
                f"--loss {self.loss} does not fit the target {reader.target!r}, whose task is {reader.task}: "
                f"use {' or '.join(losses)}, or say otherwise with --task"
            )
        if self.loss:
            return _own_name(self.loss, reader.task), "as given"
        if reader.task == "binary" and any(spec.name == "ftl" for spec in self.specs.values()):
            return "squared", "on the labels as 0 and 1, since ftl takes no other"
        return losses[0], "chosen from the target"

    def metric_for(self, loss: str) -> str | None:
        return self.metric and _own_name(self.metric, TASKS[loss])

    def learners(self, reader: Reader, loss: str) -> dict[str, Learner]:
        """By the text that was typed."""
        task: dict[str, object] = {"loss": loss, "metric": self.metric_for(loss)}
        if loss == "softmax":
            task["classes"] = len(reader.classes)
        learners: dict[str, Learner] = {}
        for text, spec in self.specs.items():
            if spec.name == "ftl" and loss != "squared":
                raise UsageError(f"--learner ftl is least squares, and cannot take the loss {loss}")
            learner = spec.build(**task)
            if spec.name == "averaged" or _AVERAGED.match(text):
                learner = of.Averaged(learner)
            learners[text] = of.Standardised(learner) if needs_scaling(learner) and not self.flags.raw else learner
        return learners

    def describe(self, learners: Iterable[Learner]) -> str:
        scaled = any(isinstance(learner, of.Standardised) for learner in learners)
        return " against ".join(self.specs) + (", on features standardised as they come" if scaled else "")
