"""Finding the columns that hold a model's predictions, and the classes that they are of."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oeuvre_fast._inputs.classes import Classes, labels_named
from oeuvre_fast._inputs.values import written_as
from oeuvre_fast.encoding._cells import Cells, fold
from oeuvre_fast.encoding._sample import Sample

QUANTITIES, PROBABILITIES, SCORES, LABELS = "quantities", "probabilities", "scores", "labels"

ROUNDING = 0.01  # by which each of a row's probabilities may have been rounded
_MOST_ROWS = 0.99

Known = Callable[[], Collection[str]]  # gives the labels of the first rows, which is seldom needed


@dataclass
class Predicted:
    """A model's predictions: one column, or one for each class. `is_hard` if the first were all 0 or 1.

    Attributes:
        number: The class that one column of probabilities or scores is of.
        headed: The classes that the headings of several columns name, in the file's order.
        absent: The numbers of any classes that have no column, and so the probability 0.
    """

    name: str
    columns: list[str]
    kind: str = QUANTITIES
    is_hard: bool = False
    number: int = 1
    headed: list[str] = field(default_factory=list, compare=False)
    absent: list[int] = field(default_factory=list)

    @property
    def gives_labels(self) -> bool:
        return self.kind == LABELS

    @property
    def gives_scores(self) -> bool:
        return self.kind == SCORES

    @property
    def classes(self) -> list[str]:
        """`headed`, in the order of classes."""
        names = self.headed
        values: dict[Any, str] = {written_as(name) if name.lstrip("-").isdecimal() else name: name for name in names}
        return [values[label] for label in Classes.among(values).labels] if len(values) > 1 else names


def find_model(sample: Sample, name: str, flag: str, known: Known) -> Predicted:
    """`name` is that of a column, or what the columns `name`_LABEL start with, or else a list of columns."""
    if columns := _starting_with(sample, name):
        return Predicted(name, columns, headed=[column[len(name) + 1 :] for column in columns])
    columns = sample.find_all(name, flag)
    headed = labels_named(columns, known()) or columns if len(columns) > 1 else []
    return Predicted(",".join(columns), columns, headed=list(headed))


def usual_model(sample: Sample, known: Known) -> Predicted:
    """The most telling of the columns that `oeuvre run --predictions` writes, or else those that the labels name."""
    for name in "probability", "prediction":
        if name in map(fold, sample.names) or _starting_with(sample, name):
            return find_model(sample, name, "prediction", known)
    if columns := _named_by(sample, known()):
        return Predicted(",".join(columns), columns, headed=list(columns) if len(columns) > 1 else [])
    return find_model(sample, "prediction", "prediction", known)


def _starting_with(sample: Sample, name: str) -> list[str]:
    """The columns `name`_LABEL, if there are several and none has that very name."""
    columns = [column for column in sample.names if fold(column[: len(name) + 1]) == fold(f"{name}_")]
    return columns if len(columns) > 1 and fold(name) not in map(fold, sample.names) else []


def _named_by(sample: Sample, labels: Collection[str]) -> list[str]:
    """A class may have no row among the first, so any columns that bring the sum to 1 are taken too."""
    cells = Cells([])
    codes = {cells.code(label, None, "label") for label in labels}
    numbers = {name: sample.column(name) for name in sample.numeric_names()}
    numbers = {name: values for name, values in numbers.items() if len(values) == sample.rows}
    named = [name for name in numbers if cells.code(name, None, "label") in codes]
    if not named:
        return []
    is_read = np.isfinite(total := sum(numbers[name] for name in named))
    columns, lacking = list(named), (1 - np.asarray(total))[is_read]
    for name in (name for name in numbers if name not in named and len(lacking)):
        values = np.nan_to_num(numbers[name][is_read], posinf=0)
        fits = np.mean((values >= 0) & (values <= lacking + ROUNDING * len(columns))) >= _MOST_ROWS
        if fits and np.abs(lacking - values).sum() < np.abs(lacking).sum():
            columns, lacking = [*columns, name], lacking - values
    return columns if len(lacking) and np.median(np.abs(lacking)) <= ROUNDING * len(columns) else named
