"""Choosing a run's learners, estimators and metrics by name. What can be checked is, before any data is read."""

import difflib
import inspect
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from oeuvre_fast._core import catalogue
from oeuvre_fast._inputs.scores import DRAW_METRICS
from oeuvre_fast.estimators._base import Estimator, Recorder
from oeuvre_fast.estimators._means import PolynomialMean
from oeuvre_fast.learners._averaged import Averaged
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._ftl import FTL
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.losses import BINARY, OTHER_NAMES, as_loss
from oeuvre_fast.metrics._definitions import (
    DECISIONS,
    NO_LABELS,
    PROBABILITIES,
    RANKS,
    VALUES,
    Metric,
    metrics_named,
)
from oeuvre_fast.metrics._outcomes import check_fit, purpose_of
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._learning import LOSSES, default_learner, learner_for
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.stopping._early_stopping import EarlyStopping

if TYPE_CHECKING:
    from oeuvre_fast.io._reader import PredictionReader  # which loads Arrow, and would slow the help

# The class that takes the settings after each name. "averaged" alone is short for "averaged-ogd".
LEARNERS = catalogue.by_command_name(Learner) | {"averaged": OGD}
ESTIMATORS = catalogue.by_command_name(Estimator)
TASKS = {loss: task for task, losses in LOSSES.items() for loss in losses}

USUAL_ESTIMATORS = "blended", "oeuvre", "prequential"  # the first is the one to read
_WITHOUT_PREVIOUS = "window", "ema", "fading", "adwin", "prequential"  # and so it is here
# Until the window is a small part of a log, a mean over about the last tenth of it is read instead.
SHORT_LOGS, _SHORT_LOG_POWER = "polynomial", 19

_AVERAGED = re.compile(r"averaged[-_]", re.IGNORECASE)  # before any other learner's name
_OWN_FLAGS = "loss", "metric", "classes"
_USUAL_THRESHOLD = 0.5

# By the kind of prediction, for two classes or none, and for more.
_USUAL_METRICS: dict[str, list[tuple[str, ...]]] = {
    VALUES: [("rmse", "mae", "r2")],
    PROBABILITIES: [("log_loss", "auc", "accuracy", "f1", "calibration"), ("log_loss", "accuracy", "brier")],
    RANKS: [("auc", "average_precision")],
    NO_LABELS: [("mean_score",)],
    DECISIONS: [("accuracy", "precision", "recall", "f1"), ("accuracy",)],
}

T = TypeVar("T")

_COMMA = re.compile(r",(?![^\[]*\])")  # outside square brackets
_WORDS = {"true": True, "false": False, "none": None}


class UsageError(Exception):
    """What was asked for makes no sense, or does not fit the data."""


@dataclass
class Spec(Generic[T]):
    """A name and any settings, as in ogd:learning_rate=0.1,l2=1e-4."""

    flag: str
    text: str
    name: str
    cls: type[T]
    settings: dict[str, object]

    def build(self, **more: object) -> T:
        try:
            return self.cls(**self.settings, **more)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self.flag} {self.text}: {error}") from None


def parse(flag: str, text: str, classes: Mapping[str, type[T]], reserved: Collection[str] = ()) -> Spec[T]:
    """`reserved` settings have flags of their own."""
    name, _, rest = text.partition(":")
    name = choose(flag, name, classes)
    known = [key for key in inspect.signature(classes[name]).parameters if key not in reserved]
    settings = {}
    for pair in filter(None, _COMMA.split(rest)):
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        if not equals or not known:
            takes = f"its settings as key=value, with keys among {', '.join(known)}" if known else "no settings"
            raise UsageError(f"{flag} {text}: {name} takes {takes}")
        if key in reserved:
            raise UsageError(f"{flag} {text}: set {key} with --{key}")
        if (key := choose(f"a setting of {name}", key, known)) in settings:
            raise UsageError(f"{flag} {text}: {key} is given twice")
        settings[key] = value_of(value)
    return Spec(flag, text, name, classes[name], settings)


def choose(what: str, typed: str, choices: Collection[str]) -> str:
    """The choice that was typed, in any letter case, or an error that names the nearest."""
    name = typed.strip().lower().replace("-", "_")
    if name in choices:
        return name
    near = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, choices, 1))
    raise UsageError(f"{what} must be one of {', '.join(choices)}; got {typed!r}.{near}")


def value_of(text: str) -> object:
    for convert in int, float, json.loads:
        try:
            return convert(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


class LearnerChoice:
    """`specs` has each learner by the text that was typed. It is empty for the default."""

    def __init__(
        self, typed: Sequence[str], loss: str | None, metric: str | None, standardise: bool, drop: bool
    ) -> None:
        self.specs = {text: parse("--learner", _AVERAGED.sub("", text), LEARNERS, _OWN_FLAGS) for text in typed}
        self._loss = loss and choose("--loss", loss, [*TASKS, *OTHER_NAMES])
        self._metric = metric and choose("--metric", metric, [*TASKS, "error_rate", *OTHER_NAMES])
        self._standardise, self.drop = standardise, drop
        if len(self.specs) < len(typed):
            raise UsageError("the same --learner is given twice")
        if drop and len(typed) < 2:
            raise UsageError("--drop is for several candidates: give --learner more than once")

    @property
    def grows(self) -> bool:
        """Whether every learner can take indexed rows."""
        return all(spec.build().traits.grows for spec in self.specs.values())

    @property
    def task(self) -> str | None:
        """What the loss tells the reader. A loss for two classes tells it nothing, lest it skip a third."""
        task = TASKS.get(as_loss(self._loss, BINARY).name) if self._loss else None
        return None if task == BINARY else task

    def loss_for(self, task: str, target: str) -> tuple[str, str]:
        """The loss, and why. A metric's name, such as log_loss, stands for a loss that depends on the task."""
        if not self._loss:
            if task == BINARY and any(spec.cls is FTL for spec in self.specs.values()):
                return "squared", "on the labels as 0 and 1, since ftl takes no other"
            return LOSSES[task][0], "chosen from the target"
        if (loss := as_loss(self._loss, task).name) not in LOSSES[task]:
            raise UsageError(
                f"--loss {self._loss} does not fit the target {target!r}, whose task is {task}: "
                f"use {' or '.join(LOSSES[task])}, or say otherwise with --task"
            )
        return loss, "as given"

    def metric_for(self, loss: str) -> str | None:
        return self._metric and as_loss(self._metric, TASKS[loss]).name

    def learners(self, loss: str, classes: int, is_indexed: bool, as_ever: bool = False) -> dict[str, Learner]:
        """By the text that was typed, or that would give the default. `as_ever` makes that plain `OGD`."""
        kind, settings = (OGD, {}) if as_ever else default_learner(loss, classes, is_indexed)
        name = next(name for name, cls in LEARNERS.items() if cls is kind)
        usual = f"{name}:{','.join(f'{key}={value}' for key, value in settings.items())}".removesuffix(":")
        learners = {}
        for text, spec in (self.specs or {usual: Spec("--learner", usual, name, kind, settings)}).items():
            if spec.cls is FTL and loss != "squared":
                raise UsageError(f"--learner ftl is least squares, and cannot take the loss {loss}")
            learner = spec.build(loss=loss, metric=self.metric_for(loss))
            if spec.name == "averaged" or _AVERAGED.match(text):
                learner = Averaged(learner)
            learners[text] = learner_for(learner, TASKS[loss], classes, is_indexed, self._standardise)
        return learners


class EstimatorChoice:
    """The estimators that were `asked` for, by name, and what else is to take the losses."""

    def __init__(self, typed: Sequence[str], monitor: Monitor | None, stop: EarlyStopping | None) -> None:
        self.monitor, self.stop = monitor, stop
        self.asked: dict[str, Estimator] = {}
        for spec in (parse("--estimator", text, ESTIMATORS) for text in typed):
            if spec.name in self.asked:
                raise UsageError(f"--estimator takes each kind once, and {spec.name} is given twice")
            self.asked[spec.name] = spec.build()

    def with_usual(self, has_previous: bool) -> dict[str, Estimator]:
        """The usual ones that such losses allow come first."""
        usual = {name: ESTIMATORS[name]() for name in (USUAL_ESTIMATORS if has_previous else _WITHOUT_PREVIOUS)}
        if not has_previous and "window" not in self.asked:
            usual[SHORT_LOGS] = PolynomialMean(_SHORT_LOG_POWER)
        return usual | self.asked

    def load_kernels(self) -> None:
        """So that the first losses need not wait."""
        Recorder([*filter(None, [self.stop, self.monitor]), *self.with_usual(has_previous=True).values()])


def _kind_of_predictions(reader: "PredictionReader") -> str:
    models = reader.predictions + reader.earlier
    if not reader.label.names:
        return VALUES if reader.has_labels else NO_LABELS
    if any(model.gives_labels for model in models):
        return DECISIONS
    return RANKS if any(model.gives_scores for model in models) else PROBABILITIES


def usual_metrics(reader: "PredictionReader") -> tuple[str, ...]:
    if reader.has_draws:
        return tuple(DRAW_METRICS)
    kind, models = _kind_of_predictions(reader), reader.predictions + reader.earlier
    is_hard = kind == PROBABILITIES and any(model.is_hard for model in models)
    return _USUAL_METRICS[DECISIONS if is_hard else kind][len(reader.label.names) > 2]


class MetricChoice:
    """The metrics that were `asked` for, if any."""

    def __init__(self, names: Sequence[str], threshold: float | None) -> None:
        names = [name.strip() for name in names if name.strip()]
        try:
            self.asked: dict[str, Metric] = metrics_named(names) if names else {}
        except ValueError as error:
            raise UsageError(f"--metrics: {error}") from None
        if threshold is not None and not 0 <= threshold <= 1:
            raise UsageError(f"--threshold is a probability, from 0 to 1; got {threshold:g}")
        self.threshold, self.purpose = threshold, purpose_of(self.asked.values())

    def for_log(self, reader: "PredictionReader") -> Scorecard:
        usual = usual_metrics(reader)
        scores = next((model.name for model in reader.predictions + reader.earlier if model.gives_scores), None)
        needy = [name for name, metric in (self.asked or metrics_named(usual)).items() if metric.predictions != RANKS]
        needy += ["--threshold"] * (self.threshold is not None and not self.asked)
        if scores and needy:
            raise UsageError(
                f"{needy[0]} needs probabilities, and {scores!r} has scores that are not from 0 to 1. "
                "Use --metrics auc, which needs only their order; or, if they are predicted labels, --task multiclass"
            )
        return self.scorecard(len(reader.label.names), _kind_of_predictions(reader), usual, numbered=True)

    def scorecard(self, classes: int, predictions: str, usual: Sequence[str] = (), numbered: bool = False) -> Scorecard:
        """For these kinds of label and prediction, as `check_fit` takes them. `numbered` labels are class numbers."""
        metrics = self.asked or metrics_named(usual)
        try:
            check_fit(list(metrics.values()), classes, predictions)
        except ValueError as error:
            advice = "" if classes else "; if it has classes, give --task binary or --task multiclass"
            if predictions == NO_LABELS or any(metric.labels == NO_LABELS for metric in metrics.values()):
                advice = "; give oeuvre score such a column with --score or --loss, and no --metrics"
            raise UsageError(f"{error}{advice}") from None
        if self.threshold is not None and (classes != 2 or predictions == DECISIONS):
            raise UsageError("--threshold is for the probabilities of two classes")
        threshold = _USUAL_THRESHOLD if self.threshold is None else self.threshold
        return Scorecard(metrics, threshold=threshold, classes=classes if classes and numbered else None)
