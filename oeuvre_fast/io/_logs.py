"""The roles that only a log of predictions has: each model's predictions, and the time."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.files import FORMULA
from oeuvre_fast._inputs.classes import Classes, OrderCheck
from oeuvre_fast._inputs.values import written_as
from oeuvre_fast.encoding._cells import LARGEST_CELL, fold, is_number
from oeuvre_fast.encoding._errors import ReadError, Warn, listing, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._rows import Problem, Rows
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.encoding._target import Target
from oeuvre_fast.io._options import Options, PredictionOptions

QUANTITIES, PROBABILITIES, LABELS = "quantities", "probabilities", "labels"

_ROUNDING = 0.01  # by which each of a row's probabilities may have been rounded
_NEARLY_ALL = 0.9

_DATES, _NUMBERS = "dates", "plain numbers"
_UNIX = {f"Unix time in {unit}seconds": 1e6 / 1000**k for k, unit in enumerate(["", "milli", "micro", "nano"])}
_MICROSECONDS = _UNIX | {_DATES: 86_400e6}  # in each unit
# A column of numbers is Unix time if it would be from 2001 to 2286. Its rows may then be from 1973 to 5138.
_LIKELY, _POSSIBLE = (1e15, 1e16), (1e14, 1e17)


@dataclass
class Predicted:
    """A model's predictions: one column, or `name`_LABEL for each class. `is_hard` if the first were all 0 or 1.

    One column of probabilities is of the class `number`.
    """

    name: str
    columns: list[str]
    kind: str = QUANTITIES
    is_hard: bool = False
    number: int = 1

    @property
    def gives_labels(self) -> bool:
        return self.kind == LABELS


class Predictions:
    """The columns of a log's models. `purpose` is the task that the metrics imply, if any: "multiclass" allows two.

    Attributes:
        earlier: For each of the `current` models, the one an update before it; or else empty.
    """

    _target: Target

    def __init__(self, options: PredictionOptions, purpose: str | None) -> None:
        self._options, self._purpose = options, purpose
        self.current: list[Predicted] = []
        self.earlier: list[Predicted] = []
        self._check: OrderCheck | None = None  # while it is a guess which class the first probabilities are of

    @property
    def models(self) -> list[Predicted]:
        return self.current + self.earlier

    def assign(self, sample: Sample, options: Options, warn: Warn) -> list[Field]:
        if sample.sparse:
            raise sample.source.error("svmlight has no column for a prediction")
        label, told = sample.find(options.target, "label"), self._options
        self.current = [_find(sample, name, "prediction") for name in told.predictions or [_usual(sample)]]
        self.earlier = [_find(sample, name, "previous") for name in told.earlier]
        roles = [(label, "target"), *((name, _role(name)) for model in self.models for name in model.columns)]
        roles += [(sample.find(name, role), role) for role in ("weight", "time") if (name := getattr(told, role))]
        if twice := [name for k, (name, _) in enumerate(roles) if name in dict(roles[:k])]:
            raise ReadError(f"the column {quote(twice[0])} is given for two things")
        sample.options = replace(options, classes=options.classes or self._headed_classes())
        fields = {spec.name: spec for spec in sample.fields(dict(roles), features=False)}
        sample.options = replace(options, classes=[], task=None)
        for name in (model.name for model in self.models if model.columns == [model.name]):
            if fields[label].kind == "label" and (len(options.classes) > 2 or _is_text(sample, name)):
                fields[name] = replace(fields[label], name=name, role=_role(name), key=fields[name].key)
        return [_time_field(sample, name) if spec.role == "time" else spec for name, spec in fields.items()]

    def _headed_classes(self) -> list[str]:
        """Those that the headings name, if there is a column for each."""
        model = next((model for model in self.models if len(model.columns) > 1), None)
        names = [name[len(model.name) + 1 :] for name in model.columns] if model else []
        values: dict[Any, str] = {written_as(name) if name.lstrip("-").isdecimal() else name: name for name in names}
        return [values[label] for label in Classes.among(values).labels] if len(values) > 1 else names

    def fit(
        self,
        fields: Mapping[str, Field],
        sample: Rows,
        options: Options,
        recognise: Callable[[Rows, Options], Target],
        warn: Warn,
    ) -> Target:
        """Find the task, which the predictions help to show, and then their kinds. `fields` are by role."""
        # `oeuvre run` writes an apostrophe before a label that looks like a formula.
        plain = {code: re.sub(f"^'(?={FORMULA[1:]})", "", text) for code, text in sample.spellings.items()}
        classes = options.classes or self._headed_classes()
        if plain != sample.spellings:
            classes = [name if is_number(name) else re.sub(FORMULA, r"'\1", name) for name in classes]
        specs = [fields[_role(model.columns[0])] for model in self.models]
        first = [values[np.isfinite(values)] for values in (sample.roles[spec.role] for spec in specs)]
        numeric = first if all(spec.kind == "number" for spec in specs) else []
        task = options.task or (None if classes else self._task(fields["target"], sample.roles["target"], numeric))
        self._target = recognise(replace(sample, spellings=plain), replace(options, task=task, classes=classes))
        for model, spec, values in zip(self.models, specs, first, strict=True):
            self._settle(model, values, spec.kind == "label", str if fields["target"].match == "verbatim" else fold)
        if self._target.task == "binary":
            self._read_headings(sample, warn)
        return self._target

    def _read_headings(self, sample: Rows, warn: Warn) -> None:
        """One column of probabilities may name its class, as `p_fraud` does. The data must bear out any such guess."""
        target, first = self._target, self.current[0]
        single = [one.name for one in self.models if one.kind == PROBABILITIES and len(one.columns) == 1]
        target.read_heading(next((name for name in single if target.classes.named_in(name) is not None), first.name))
        for model, current in zip(self.models, self.current * 2, strict=False):
            named = target.classes.named_in(model.name) if model.name in single else 1
            model.number = current.number if named is None else named
        if first.name in single:
            self._check, trial = OrderCheck(), OrderCheck()
            y, chances = sample.roles["target"], sample.roles[_role(first.name)]
            usable = np.isfinite(y) & (np.abs(chances) <= 1)
            is_refuted = target.classes.is_by_alphabet and trial.refutes(target.encode(y[usable]), chances[usable])
            if target.classes.is_by_alphabet and not (is_refuted or trial.is_settled):
                warn(f"took {quote(str(target.names[1]))} for the positive label; if it is not, " + self._say_which())

    def _say_which(self) -> str:
        return "name the negative label first, as in " + option("classes", list(map(str, self._target.names[::-1])))

    def _task(self, label: Field, y: np.ndarray, predictions: list[np.ndarray]) -> str | None:
        """What the metrics and these numeric predictions say of the task. The labels alone may be left to say."""
        purpose, is_numeric = self._purpose, label.kind == "number"
        labels, counts = np.unique(y[np.isfinite(y)], return_counts=True)
        are_fractions = any(np.any(values % 1) for values in predictions)
        if purpose == "regression" and is_numeric:
            return purpose
        if len(labels) <= 2:
            is_told = purpose == "binary" or (purpose and len(labels) == 2) or (are_fractions and not is_numeric)
            return "binary" if is_told else None
        if is_numeric and np.any(labels % 1):
            return "regression"
        # A stray label among two classes must be a bad row, and not make the whole log one of another task.
        second, first = np.sort(counts)[-2:]
        are_two = second > 1 and first + second >= _NEARLY_ALL * counts.sum()
        if not are_fractions:
            return "binary" if are_two and purpose == "binary" else purpose and "multiclass"
        is_within = np.mean((predictions[0] >= 0) & (predictions[0] <= 1)) >= _NEARLY_ALL
        return "binary" if not is_numeric or (is_within and (are_two or purpose)) else "regression"

    def _settle(self, model: Predicted, first: np.ndarray, is_text: bool, spelt: Callable[[str], str]) -> None:
        """Say what kind of prediction the model makes, from its first ones. Labels are compared as `spelt`."""
        target = self._target
        if len(model.columns) > 1:
            by_class = {spelt(name[len(model.name) + 1 :]).lstrip("'"): name for name in model.columns}
            wanted = [spelt(str(name)).lstrip("'") for name in target.names]
            if sorted(wanted) != sorted(by_class):
                classes = listing(list(map(str, target.names)))
                raise ReadError(f"the columns {listing(model.columns)} are not one for each of the classes {classes}")
            model.columns, model.kind = [by_class[name] for name in wanted], PROBABILITIES
        elif target.task != "regression":
            # The labels 0 and 1 are their own probabilities, unless 0 is the positive one.
            are_labels = bool(len(first) and np.isin(first, np.array(target.codes, float)).all())
            are_labels &= target.codes == [1, 0] or not np.isin(first, [0, 1]).all()
            model.kind = LABELS if is_text or are_labels or target.task == "multiclass" else PROBABILITIES
            model.is_hard = len(np.unique(first)) == 2 and bool(np.isin(first, [0, 1]).all())

    def state(self) -> State:
        models = {"predictions": list(map(asdict, self.current)), "previous": list(map(asdict, self.earlier))}
        return models | {"check": self._check and self._check.state()}

    def restore(self, state: State, target: Target) -> None:
        self._target, self._check = target, OrderCheck(state["check"]) if state.get("check") else None
        self.current, self.earlier = ([Predicted(**one) for one in state[k]] for k in ("predictions", "previous"))

    def screen(self, rows: Rows, label: Field) -> None:
        for model in self.models:
            for name in model.columns:
                self._screen_column(rows, name, model.kind, label)
            if len(model.columns) > 1:
                total = sum(rows.roles[_role(name)] for name in model.columns)
                cause = f"the probabilities in {listing(model.columns, 3)} do not add up to 1"
                rows.refuse(np.abs(total - 1) > _ROUNDING * len(model.columns), Problem(cause))

    def _screen_column(self, rows: Rows, name: str, kind: str, label: Field) -> None:
        values = rows.roles[_role(name)]
        low, high = (0, 1) if kind == PROBABILITIES else (-LARGEST_CELL, LARGEST_CELL)
        if not len(values) or (kind != LABELS and low <= values.min() and values.max() <= high):
            return
        rows.refuse(np.isnan(values), Problem("the prediction is missing", name, expected=bool(self._options.missing)))
        if kind == LABELS:
            self._target.screen(rows, _role(name), name)
            return
        odd = (values < low) | (values > high)
        remedy = "for quantities use " + option("task", "regression") if label.kind == "number" else None
        for at, value in zip(rows.places[odd].tolist(), values[odd].tolist(), strict=True):
            if kind == PROBABILITIES:
                rows.problems.setdefault(at, Problem(f"{value!r} is not a probability, from 0 to 1", name, remedy))
            else:
                rows.problems.setdefault(at, Problem(f"{value:g} is beyond the limit of {LARGEST_CELL:g}", name))

    def read(self, rows: Rows, y: np.ndarray) -> dict[str, list[np.ndarray]]:
        """The "predictions" and the "previous" ones, unless they show that the classes were guessed wrongly."""

        def values(model: Predicted) -> np.ndarray:
            columns = [rows.roles[_role(name)] for name in model.columns]
            if model.kind == LABELS:
                return self._target.encode(columns[0])
            return np.column_stack(columns) if len(columns) > 2 else columns[-1] if model.number else 1 - columns[0]

        predictions, classes = list(map(values, self.current)), self._target.classes
        if self._check and (classes.is_in_doubt or None in classes.labels) and self._check.refutes(y, predictions[0]):
            model, names = self.current[0], self._target.names
            taken, other = (quote(str(names[k])) for k in (model.number, 1 - model.number))
            cause = f"{quote(model.name)} was taken for the probability of {taken}, but is higher for {other}"
            raise ReadError(f"{cause}; " + self._say_which())
        return {"predictions": predictions, "previous": list(map(values, self.earlier))}


def _role(column: str) -> str:
    return f"prediction {column}"


def _headed(sample: Sample, name: str) -> list[str]:
    """The columns `name`_LABEL, if there are several and none has that very name."""
    columns = [column for column in sample.names if fold(column[: len(name) + 1]) == fold(f"{name}_")]
    return columns if len(columns) > 1 and fold(name) not in map(fold, sample.names) else []


def _find(sample: Sample, name: str, flag: str) -> Predicted:
    if columns := _headed(sample, name):
        return Predicted(name, columns)
    return Predicted(name := sample.find(name, flag), [name])


def _usual(sample: Sample) -> str:
    """The most telling of the columns that `oeuvre run --predictions` writes."""
    return "probability" if "probability" in map(fold, sample.names) or _headed(sample, "probability") else "prediction"


def _is_text(sample: Sample, name: str) -> bool:
    fields = sample.fields({name: "target"}, features=False)
    return not sample.is_empty(name) and any(spec.kind == "label" for spec in fields)


def _time_field(sample: Sample, name: str) -> Field:
    """Whatever is not numbers is read as dates, so that each cell that is no date is a bad row."""
    spec = next(spec for spec in sample.fields({name: "feature"}, features=False) if spec.name == name)
    if spec.kind not in ("number", "date"):
        spec = replace(spec, kind="date", order=sample.options.date_order or "either")
    return replace(spec, role="time")


@dataclass
class Clock:
    """`span` is that of the first rows, in the column's own unit."""

    unit: str
    span: float

    @classmethod
    def fit(cls, spec: Field, first: np.ndarray) -> Self:
        first = first[np.abs(first) <= LARGEST_CELL]
        middle, span = (np.median(first), float(np.ptp(first))) if len(first) else (0.0, 0.0)
        units = (unit for unit, size in _UNIX.items() if _LIKELY[0] <= middle * size < _LIKELY[1])
        return cls(_DATES if spec.kind == "date" else next(units, _NUMBERS), span)

    @property
    def is_dated(self) -> bool:
        return self.unit != _NUMBERS

    def screen(self, rows: Rows, name: str) -> None:
        times = rows.roles["time"]
        rows.refuse(np.isnan(times), Problem("the time is missing", name))
        rows.refuse(np.abs(times) > LARGEST_CELL, Problem(f"the time is beyond the limit of {LARGEST_CELL:g}", name))
        if size := _UNIX.get(self.unit):
            odd = (times < _POSSIBLE[0] / size) | (times >= _POSSIBLE[1] / size)
            rows.refuse(odd, Problem(f"the time is not {self.unit}, as the first rows are", name))

    def read(self, times: np.ndarray) -> np.ndarray:
        """As microseconds since 1970, if it is dated."""
        return np.rint(times * _MICROSECONDS[self.unit]) if self.is_dated else times
