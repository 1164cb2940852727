"""The catalogue of public classes.

A line here makes a class an attribute of `oeuvre_fast`, and lets checkpoints, study files and the command line name it.
Names never change, since files hold them. A class may move to another module.
"""

import functools
import importlib
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_PACKAGE = __name__.partition(".")[0]


class Entry(NamedTuple):
    name: str
    module: str  # within the package; it is text because every layer stands on this one
    command_name: str | None = None  # what `--learner` or `--estimator` calls it


# The command line lists its choices in this order.
PUBLIC = (
    Entry("OnlineModel", "model._online"),
    Entry("Scorecard", "metrics._scorecard"),
    Entry("OGD", "learners._ogd", "ogd"),
    Entry("OMD", "learners._omd", "omd"),
    Entry("FTRL", "learners._ftrl", "ftrl"),
    Entry("RDA", "learners._rda", "rda"),
    Entry("FTL", "learners._ftl", "ftl"),
    Entry("Averaged", "learners._averaged", "averaged"),
    Entry("MLP", "learners._mlp", "mlp"),
    Entry("Hedge", "learners._hedge", "hedge"),
    Entry("Standardised", "learners._standardised"),
    Entry("Huber", "losses"),
    Entry("BlendedOeuvre", "estimators._blended", "blended"),
    Entry("Oeuvre", "estimators._oeuvre", "oeuvre"),
    Entry("Prequential", "estimators._means", "prequential"),
    Entry("SlidingWindow", "estimators._means", "window"),
    Entry("EMA", "estimators._means", "ema"),
    Entry("FadingFactor", "estimators._means", "fading"),
    Entry("PolynomialMean", "estimators._means", "polynomial"),
    Entry("ADWIN", "estimators._adwin", "adwin"),
    Entry("Trace", "estimators._base"),
    Entry("Monitor", "monitoring._monitor"),
    Entry("KeyedMonitor", "monitoring._keyed"),
    Entry("Alert", "monitoring._monitor"),
    Entry("EarlyStopping", "stopping._early_stopping"),
    Entry("Selection", "selection._selection"),
    Entry("Standing", "selection._standings"),
    Entry("Comparison", "metrics._comparison"),
    Entry("CheckpointError", "checkpoint"),
    Entry("DivergenceError", "_core.errors"),
    Entry("DependenceWarning", "_core.errors"),
    Entry("HugeLossWarning", "_core.errors"),
    Entry("WildValueWarning", "_core.errors"),
)

# These can be the settings or the parts of a public class, so checkpoints name them too.
_ONLY_IN_CHECKPOINTS = (
    Entry("Stability", "estimators._rate_rule"),
    Entry("GuaranteedOeuvre", "estimators._oeuvre"),
    Entry("MetricMonitor", "metrics._watching"),
    Entry("FunctionLoss", "losses"),
)

# A user may be handed these, and pickle them.
_ONLY_IN_PICKLES = (
    Entry("DataError", "_core.errors"),
    Entry("SortedWarning", "_inputs.columns"),
    Entry("NotFittedError", "learners._base"),
    Entry("IdError", "model._serving"),
    Entry("ServedLoss", "model._online"),
    Entry("MetricAlert", "metrics._watching"),
    Entry("Score", "metrics._readings"),
)


def by_name(base: type[T]) -> dict[str, type[T]]:
    """The public subclasses of `base`, in the order of `oeuvre_fast.__all__`."""
    return _subclasses(base, sorted(PUBLIC, key=lambda entry: (not entry.name.isupper(), entry.name)))


def by_command_name(base: type[T]) -> dict[str, type[T]]:
    """The subclasses of `base` that the command line offers."""
    classes = _subclasses(base, PUBLIC)
    return {entry.command_name: classes[entry.name] for entry in PUBLIC if entry.command_name and entry.name in classes}


def by_checkpoint_name(base: type[T]) -> dict[str, type[T]]:
    """The subclasses of `base` that a checkpoint may name."""
    return _subclasses(base, PUBLIC + _ONLY_IN_CHECKPOINTS)


def held_by_pickles() -> list[type]:
    """The classes that are not public, but that a pickle may name."""
    return [_class_of(entry) for entry in _ONLY_IN_CHECKPOINTS + _ONLY_IN_PICKLES]


def _subclasses(base: type[T], entries: Iterable[Entry]) -> dict[str, type[T]]:
    return {entry.name: cls for entry in entries if issubclass(cls := _class_of(entry), base)}


@functools.cache
def _class_of(entry: Entry) -> type:
    return getattr(importlib.import_module(f"{_PACKAGE}.{entry.module}"), entry.name)
