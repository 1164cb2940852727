"""`Targets`: from the targets or labels that a model is given in Python to its learner's numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.classes import Classes, Label
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.containers import UserData, is_a, is_arrow
from oeuvre_fast._inputs.values import NESTED, plain
from oeuvre_fast.encoding._encoder import FEW_ROWS, Encoder
from oeuvre_fast.encoding._fields import ColumnOptions
from oeuvre_fast.encoding._rows import BadCellError, Converter, Problem, Rows
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.encoding._tables import Table
from oeuvre_fast.encoding._target import Target, recognise
from oeuvre_fast.losses import REGRESSION

_MISSING = "the target is missing"
_SPELLINGS = 4  # of each label, that are remembered


def plan_targets(
    encoder: Encoder, y: Column, name: str | None, declared: Sequence[Label] | None, warn: Callable[[str], None]
) -> Encoder:
    """The encoder, with the field and the classes of these first targets. `name` is that of their column in X."""
    column, given = name or "target", encoder.options
    while column in encoder.input_names:
        column += "_"
    options = ColumnOptions(given.task, given.classes, missing=given.missing, is_legacy=given.is_legacy)
    table = _as_table(y, column, options)
    (spec,) = Sample([block := table.block(0, y.length)], True, table, options).fields({column: "target"})
    rows = Converter([spec], False, options).convert(block, 0, table).good()
    if spec.remark:
        warn(spec.remark)
    target = recognise(spec, rows, y.length >= FEW_ROWS or not options.task, None, options, warn)
    if declared:
        target.classes = Classes.declared(declared)
    elif target.task != REGRESSION:
        own = {code: _label_at(y, rows, code) for code in target.codes if code is not None}
        target = Target.of(spec, target.task, {code: str(label) for code, label in own.items()}, own)
    encoder.features.suit(len(target.codes))
    spec.key = name if encoder.takes_indices else None
    return replace(encoder, fields=[*encoder.fields, spec], target=target)


def _as_table(y: Column, name: str, options: ColumnOptions) -> Table:
    is_series = is_arrow(y.data) or is_a(y.data, "pandas", "Series") or is_a(y.data, "polars", "Series")
    return Table("y", {name: y.data if is_series else y.raw(0, y.length)}, is_legacy=options.is_legacy)


def _label_at(y: Column, rows: Rows, code: float) -> Label:
    """The user's own value, in the first row that has this code."""
    row = int(rows.places[(rows.roles["target"] == code).argmax()])
    return plain(y.raw(row, row + 1)[0])


class Targets:
    def __init__(self, encoder: Encoder) -> None:
        assert encoder.target
        self.target, self._options = encoder.target, encoder.options
        self._spec = replace(next(spec for spec in encoder.fields if spec.role == "target"), key=None)
        self._converter = Converter([self._spec], False, encoder.options)
        self.takes_numbers = self.target.task == REGRESSION and not encoder.options.missing  # a float is its own target
        self.numbers: dict[Label, float] = {}  # of the labels that events have had

    def of_column(self, y: Column, stop: int) -> tuple[np.ndarray, DataError | None]:
        """The first `stop` targets or class numbers, up to one that is bad, and the error for that one."""
        table, target = _as_table(y, self._spec.name, self._options), self.target
        rows = self._converter.convert(table.block(0, stop, self._converter.hints), 0, table)
        rows.refuse(np.isnan(rows.roles["target"]), Problem(_MISSING))
        rows = rows.take(slice(min(rows.problems, default=stop)))
        codes = rows.roles["target"]
        while None in target.codes and len(new := codes[~np.isin(codes, np.array(target.codes, float))]):
            if target.admit(float(new[0]), str(label := _label_at(y, rows, new[0])), label):
                break
        target.screen(rows)
        bad = min(rows.problems, default=stop)
        error = None if bad == stop else DataError(rows.problems[bad].message.python, bad)
        return target.encode(codes[:bad]), error

    def of_one(self, y: UserData) -> tuple[float, bool]:
        """A target or class number, and whether to `keep` it once it has been learnt. Raises `BadCellError`."""
        if isinstance(y, NESTED) or not isinstance(y, Hashable):
            raise BadCellError(Problem(f"the target is a {type(y).__name__}, not one value"))
        if (number := self.numbers.get(y)) is not None:
            return number, False
        if (code := self._converter.read_value(self._spec, y)) != code:
            raise BadCellError(Problem(_MISSING))
        if self.target.task == REGRESSION:
            return code, False
        trial = replace(self.target, codes=[*self.target.codes], texts=[*self.target.texts])
        if problem := trial.admit(code, str(y), plain(y)):
            raise BadCellError(problem)
        return float(trial.codes.index(code)), True

    def keep(self, y: Label, number: float) -> None:
        self.target.admit(self._converter.read_value(self._spec, y), str(y), plain(y))
        if len(self.numbers) < _SPELLINGS * len(self.target.codes):
            self.numbers[y] = number
