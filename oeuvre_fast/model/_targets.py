"""`Targets`: from the user's targets or labels to the learner's numbers, and from its scores back."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.containers import UserData, is_a, is_arrow
from oeuvre_fast._inputs.labels import plain_label
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._encoder import Encoder
from oeuvre_fast.encoding._encodings import FEW_ROWS
from oeuvre_fast.encoding._errors import for_python
from oeuvre_fast.encoding._hashing import TEXT_CODES
from oeuvre_fast.encoding._labels import Labels, recognise
from oeuvre_fast.encoding._options import ColumnOptions
from oeuvre_fast.encoding._rows import BadCellError, Converter, Problem, Rows
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.encoding._tables import Table
from oeuvre_fast.encoding._values import NESTED, as_cell
from oeuvre_fast.losses import BINARY, REGRESSION

Label = Hashable
_MISSING, _NAME_THEM = "the target is missing", "name every class with classes="
_SPELLINGS = 4  # of each label, that are remembered


def plan_targets(encoder: Encoder, y: Column, name: str | None, warn: Callable[[str], None]) -> Encoder:
    """The encoder, with the field and the classes of these first targets."""
    name = name or "target"
    while name in encoder.input_names:
        name += "_"
    table, given = _as_table(y, name), encoder.options
    options = ColumnOptions(given.task, given.classes, missing=given.missing)
    (spec,) = Sample([table.block(0, y.length)], True, table, options).fields({name: "target"})
    rows = Converter([spec], False, options).convert(table.block(0, y.length), 0, table)
    if spec.remark:
        warn(spec.remark)
    is_whole = y.length >= FEW_ROWS or not options.task
    labels = recognise(spec, rows.good(), is_whole, None, options, warn)
    encoder.features.suit(len(labels.codes))
    return replace(encoder, fields=[*encoder.fields, spec], labels=labels)


def _as_table(y: Column, name: str) -> Table:
    is_series = is_arrow(y.data) or is_a(y.data, "pandas", "Series") or is_a(y.data, "polars", "Series")
    return Table("y", {name: y.data if is_series else y.raw(0, y.length)})


class Targets:
    """A model's task and classes.

    Attributes:
        own: Each class's label as the user gave it, or None while it is yet to come.
    """

    def __init__(self, encoder: Encoder, own: list[Label | None] | None = None) -> None:
        assert encoder.labels
        self.labels: Labels = encoder.labels
        self.task, self._spec = self.labels.task, replace(encoder.target, key=None)
        self._converter = Converter([self._spec], False, encoder.options)
        self.own: list[Label | None] = own or [None] * len(self.labels.codes)
        self.takes_numbers = self.task == REGRESSION and not encoder.options.missing  # a float is then its own target
        self.numbers: dict[Label, float] = {}  # of the labels that events have had

    def take_own_from_text(self) -> None:
        """For labels that were read from a file."""
        for k, (code, name) in enumerate(zip(self.labels.codes, self.labels.names, strict=True)):
            is_number = code is not None and code < TEXT_CODES
            self.own[k] = (int(code) if code.is_integer() else code) if code is not None and is_number else name

    def of_column(self, y: Column, stop: int) -> tuple[np.ndarray, DataError | None]:
        """The first `stop` targets or class numbers, up to one that is bad, and the error for that one."""
        table = _as_table(y, self._spec.name)
        rows: Rows = self._converter.convert(table.block(0, stop, self._converter.hints.categories), 0, table)
        rows.refuse(np.isnan(rows.roles["target"]), Problem(_MISSING))
        rows = rows.take(slice(min(rows.problems, default=stop)))
        self.labels.screen(rows)
        codes = rows.roles["target"][: (bad := min(rows.problems, default=stop))]
        for k, code in enumerate(self.labels.codes):
            if self.own[k] is None and len(found := np.flatnonzero(codes == code)):
                self.own[k] = plain_label(y.raw(found[0], found[0] + 1)[0])
        return self.labels.encode(codes), None if bad == stop else DataError(_worded(rows.problems[bad]), bad)

    def of_one(self, y: UserData) -> tuple[float, bool]:
        """A target or class number, and whether to `keep` it once it has been learnt. Raises `BadCellError`."""
        if isinstance(y, NESTED) or not isinstance(y, Hashable):
            raise BadCellError(Problem(f"the target is a {type(y).__name__}, not one value"))
        if (number := self.numbers.get(y)) is not None:
            return number, False
        if (code := self._converter.read_cell(self._spec, as_cell(y))) != code:
            raise BadCellError(Problem(_MISSING))
        if self.task == REGRESSION:
            return code, False
        trial = replace(self.labels, codes=[*self.labels.codes], names=[*self.labels.names])
        if problem := trial.admit(code, tidy(str(y))):
            raise BadCellError(problem._replace(remedy=_NAME_THEM))
        return float(trial.codes.index(code)), True

    def keep(self, y: Label, number: float) -> None:
        self.labels.admit(self._converter.read_cell(self._spec, as_cell(y)), tidy(str(y)))
        if self.own[int(number)] is None:
            self.own[int(number)] = plain_label(y)
        if len(self.numbers) < _SPELLINGS * len(self.own):
            self.numbers[y] = number

    @property
    def classes(self) -> list[Label | None]:
        """As `own`, but of two labels such as 0 and 1, or False and True, one tells the other."""
        if self.task != BINARY or None not in self.own:
            return self.own
        negative, positive = self.own
        if isinstance(negative, int | float) and negative in (0, -1):
            return [negative, type(negative)(1)]
        if isinstance(positive, int | float) and positive == 1:
            return [type(positive)(0), positive]
        return self.own


def _worded(problem: Problem) -> str:
    is_strange_label = problem.remedy is not None and problem.remedy.startswith("name every class")
    return for_python(str(problem._replace(remedy=_NAME_THEM) if is_strange_label else problem))
