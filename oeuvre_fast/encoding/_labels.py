"""Recognise the task from the target, and turn labels into class numbers."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import Cells, fold, number
from oeuvre_fast.encoding._errors import ReadError, listing, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._hashing import TEXT_CODES
from oeuvre_fast.encoding._options import ColumnOptions
from oeuvre_fast.encoding._rows import Problem, Rows

_MOST_NUMBERED_CLASSES = 30  # whole numbers with more values than this are a quantity
_FEW_ROWS = 100
_NEGATIVE = re.compile(r"(n|f|-|false|neg(ative)?|no[nt]?\b.*|no[nt]?_.*)")
_POSITIVE = re.compile(r"(1|y|t|\+|true|pos(itive)?|yes)")


@dataclass
class Labels:
    """`codes` has a label's code for each class. In a binary task one may be None, until a second label is met."""

    column: str
    task: str
    codes: list[float | None]
    names: list[str | None]
    told: bool = False

    def screen(self, rows: Rows) -> None:
        """Refuse the rows whose label is of no class."""
        if self.task == "regression":
            return
        target = rows.roles["target"]
        strange = np.isfinite(target) & ~np.isin(target, [code for code in self.codes if code is not None])
        for index in np.flatnonzero(strange).tolist():
            code, at = float(target[index]), int(rows.places[index])
            if at not in rows.problems and (problem := self.admit(code, spell(code, rows.spellings))):
                rows.problems[at] = problem

    def admit(self, code: float, text: str) -> Problem | None:
        """Make a label one of the classes if there is room for it, or say why it cannot be."""
        if code in self.codes:
            return None
        if None not in self.codes:
            return self._strange(code, text)
        slot = self.codes.index(None)
        self.codes[slot], self.names[slot] = code, text
        return None

    def _strange(self, code: float, text: str) -> Problem:
        cause = f"{quote(text)} is not one of the {len(self.codes)} classes ({listing(list(map(str, self.names)))})"
        remedy = f"name every class with {option('classes', [*map(str, self.names), text])}"
        if not self.told:
            cause += " of the first rows"
            remedy += f", have a file read ahead for them with {option('task', 'multiclass')}"
            remedy += f", use {option('task', 'regression')}" if code < TEXT_CODES else ""
        return Problem(cause, self.column, remedy)

    def encode(self, target: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return target
        if self.task == "binary":
            return (target == self.codes[1]).astype(np.float64)
        codes = np.array(self.codes)
        order = np.argsort(codes)
        return order[np.searchsorted(codes[order], target)].astype(np.float64)

    def describe(self) -> str:
        if self.task == "regression":
            return "a quantity (regression)"
        if self.task == "binary":
            first, second = ("a label not yet seen" if name is None else quote(name) for name in self.names)
            return f"two classes: {first} is 0 and {second} is 1"
        return f"{len(self.names)} classes: {listing(list(map(str, self.names)))}"


def spell(code: float, spellings: dict[float, str]) -> str:
    if code >= TEXT_CODES and code in spellings:
        return spellings[code]
    return str(int(code)) if code.is_integer() else repr(code)


def recognise(
    spec: Field,
    sample: Rows,
    complete: bool,
    read_ahead: Callable[[], Iterable[Rows]] | None,
    options: ColumnOptions,
    warn: Callable[[str], None],
) -> Labels:
    """`read_ahead` gives every row's target from a second reading, which a pipe does not allow."""
    if options.classes:
        return _as_told(spec, options)
    numeric = spec.kind == "number"
    target = sample.roles["target"]
    target = target[np.isfinite(target)]
    counts, spellings = _count(target), dict(sample.spellings)

    def may_be_classes() -> bool:
        if options.task or not numeric:
            return options.task != "regression" and len(counts) <= limits.CLASSES
        return len(counts) <= 2 or (len(counts) <= _MOST_NUMBERED_CLASSES and all(code % 1 == 0 for code in counts))

    # Two labels that alternate are taken at their word; reading every file twice would halve the speed.
    settled = len(counts) == 2 and np.count_nonzero(np.diff(target)) > 2 and options.task != "multiclass"
    if may_be_classes() and not complete and not settled and read_ahead:
        counts, complete = Counter(), True
        for rows in read_ahead():
            counts += _count(rows.roles["target"])
            spellings = rows.spellings | spellings
            if not may_be_classes():
                break

    task = options.task or _guess(sorted(counts), counts.total(), numeric, complete, may_be_classes())
    name = quote(spec.name)
    if not options.task and not complete and len(target) < _FEW_ROWS:
        warn(f"took the task to be {task} from only {len(target)} of the first rows; {option('task', ...)} sets it")
    elif not options.task and numeric and len(counts) > 2 and may_be_classes():
        other = "multiclass" if task == "regression" else "regression"
        warn(
            f"took the {len(counts)} whole numbers in {name} for {task}; if that is wrong, use {option('task', other)}"
        )
    if task == "regression":
        return Labels(spec.name, task, [], [])
    if len(counts) > limits.CLASSES:
        raise ReadError(
            f"the target {name} has more labels than the limit of {limits.CLASSES:,} classes", column=spec.name
        )
    if task == "multiclass" and len(counts) < (2 if complete else 3):
        raise ReadError(f"the first rows show too few classes in {name}; name them all with {option('classes', ...)}")
    if task == "binary" and len(counts) > 2:  # as the user has said; the rarer labels are bad rows
        counts = Counter(dict(counts.most_common(2)))

    def rank(code: float) -> tuple[bool, float, str]:
        text = fold(spell(code, spellings))
        value = code if code < TEXT_CODES else number(text, spec.decimal)  # 02 comes before 10
        return not (len(counts) == 2 and _NEGATIVE.fullmatch(text)), math.inf if value is None else value, text

    codes: list[float | None] = [*sorted(counts, key=rank)]
    names: list[str | None] = [spell(code, spellings) for code in sorted(counts, key=rank)]
    if len(codes) == 1 and complete:
        warn(f"every label in {name} is {quote(str(names[0]))}, so there is nothing to learn")
    if counts.total() >= 20 and (rare := [spell(code, spellings) for code in counts if counts[code] == 1]):
        warn(f"only one row has the label {listing(rare)}; if that is a slip, give {option('classes', ...)}")
    while len(codes) < 2:
        slot = 0 if names and _POSITIVE.fullmatch(fold(names[0] or "")) else len(codes)
        codes.insert(slot, None)
        names.insert(slot, None)
    return Labels(spec.name, task, codes, names)


def _count(target: np.ndarray) -> Counter[float]:
    codes, counts = np.unique(target[np.isfinite(target)], return_counts=True)
    return Counter(dict(zip(codes[: limits.CLASSES + 1].tolist(), counts.tolist(), strict=False)))


def _guess(codes: list[float], rows: int, numeric: bool, complete: bool, may_be_classes: bool) -> str:
    if not numeric:
        return "binary" if len(codes) <= 2 else "multiclass"
    if len(codes) <= 2:
        usual = any(set(codes) <= pair for pair in ({0, 1}, {-1, 1}, {1, 2}))
        repeated = rows >= (10 if complete else _FEW_ROWS) and (len(codes) == 2 or not complete)
        return "binary" if usual or repeated else "regression"
    numbered = may_be_classes and codes[0] in (-1, 0, 1) and codes[-1] - codes[0] == len(codes) - 1
    return "multiclass" if numbered and rows >= 3 * len(codes) else "regression"


def _as_told(spec: Field, options: ColumnOptions) -> Labels:
    names = options.classes
    cells = Cells([])
    codes = [cells.code(name, None, spec.match) for name in names]
    task = options.task or ("binary" if len(names) == 2 else "multiclass")
    if task == "regression" or (task == "binary" and len(names) != 2):
        raise ReadError(f"{option('task', task)} does not go with {len(names)} classes in {option('classes', ...)}")
    if not 2 <= len(set(codes)) == len(names) <= limits.CLASSES or np.isnan(codes).any():
        raise ReadError(
            f"{option('classes', ...)} needs 2 to {limits.CLASSES:,} labels that differ by more than letter case, "
            f"none of them a spelling of missing, not {listing(names)}"
        )
    return Labels(spec.name, task, list(codes), list(names), told=True)
