"""The library's own classes, by the names that checkpoints, study files and the command line give them.

They are found in `oeuvre_fast` when they are asked for, because every layer stands on this one.
"""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_PACKAGE = sys.modules[__name__.partition(".")[0]]

# What `--learner` and `--estimator` call each class, in the order in which they list them.
COMMAND_NAMES = {
    "OGD": "ogd",
    "OMD": "omd",
    "FTRL": "ftrl",
    "RDA": "rda",
    "FTL": "ftl",
    "Averaged": "averaged",
    "MLP": "mlp",
    "Hedge": "hedge",
    "BlendedOeuvre": "blended",
    "Oeuvre": "oeuvre",
    "Prequential": "prequential",
    "SlidingWindow": "window",
    "EMA": "ema",
    "FadingFactor": "fading",
    "PolynomialMean": "polynomial",
    "ADWIN": "adwin",
}


def by_name(base: type[T]) -> dict[str, type[T]]:
    """The public subclasses of `base`, in the order of `oeuvre_fast.__all__`."""
    return _subclasses(base, _PACKAGE.__all__)


def by_command_name(base: type[T]) -> dict[str, type[T]]:
    """The subclasses of `base` that the command line offers."""
    return {COMMAND_NAMES[name]: cls for name, cls in _subclasses(base, COMMAND_NAMES).items()}


def by_checkpoint_name(base: type[T]) -> dict[str, type[T]]:
    """The subclasses of `base` that a checkpoint may name."""
    return _subclasses(base, list(vars(_PACKAGE)))


def _subclasses(base: type[T], names: Iterable[str]) -> dict[str, type[T]]:
    return {name: cls for name in names if isinstance(cls := getattr(_PACKAGE, name), type) and issubclass(cls, base)}
