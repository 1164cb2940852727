"""The roles that only a log of predictions has: each model's predictions, and the time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.files import FORMULA
from oeuvre_fast._inputs.classes import OrderCheck
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.scores import DRAW, DRAW_METRICS, Purpose, are_grades, may_draw, refutes
from oeuvre_fast.encoding._cells import LARGEST_CELL, fold, is_number
from oeuvre_fast.encoding._errors import ReadError, Warn, listing, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._rows import Problem, Rows
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.encoding._target import Target, recognise
from oeuvre_fast.io._labels import Labels
from oeuvre_fast.io._models import LABELS, PROBABILITIES, ROUNDING, SCORES, Predicted, find_model, usual_model
from oeuvre_fast.io._options import Options, PredictionOptions

ReadAhead = Callable[..., Iterable[Rows]]  # gives every row's target, or its values in the roles that it is given

_NEARLY_ALL = 0.9
_SEVERAL, _FEW = 5, 0.01  # so many values outside 0 to 1, in more than this share of the rows, are no slips
_OF_A_RUN = {"prediction", "probability", "label", "line"}  # the columns of `oeuvre run --predictions`
_NO_LABEL = (
    ". If the rows have scores and need no label, give "
    + option("score", ...)
    + "; if the labels are in another file, give "
    + option("labels", ...)
)

_DATES, _NUMBERS = "dates", "plain numbers"
_UNIX = {f"Unix time in {unit}seconds": 1e6 / 1000**k for k, unit in enumerate(["", "milli", "micro", "nano"])}
_MICROSECONDS = _UNIX | {_DATES: 86_400e6}  # in each unit
# A column of numbers is Unix time if it would be from 2001 to 2286. Its rows may then be from 1973 to 5138.
_LIKELY, _POSSIBLE = (1e15, 1e16), (1e14, 1e17)


class Predictions:
    """The columns of a log's labels and models.

    Attributes:
        earlier: For each of the `current` models, the one an update before it; or else empty.
        has_draws: Whether the first rows have any.
    """

    _target: Target

    def __init__(self, options: PredictionOptions, purpose: Purpose, labels: Labels | None) -> None:
        self._options, self._purpose, self.labels = options, purpose, labels
        self.current: list[Predicted] = []
        self.earlier: list[Predicted] = []
        self.has_draws = False
        self._check: OrderCheck | None = None  # while it is a guess which class the first probabilities are of
        self._said: tuple[np.ndarray, np.ndarray] | None = None  # a run's first predicted labels, and probabilities

    @property
    def models(self) -> list[Predicted]:
        return self.current + self.earlier

    # Planning

    def assign(self, sample: Sample, options: Options, warn: Warn) -> list[Field]:
        if sample.sparse:
            raise sample.source.error("svmlight has no column for a prediction")
        if options.target is None:
            self.current = [Predicted(one := sample.find(name, "score"), [one]) for name in self._options.predictions]
            self.earlier = [Predicted(one := sample.find(name, "previous"), [one]) for name in self._options.earlier]
            return self._fields(sample, [])
        told, holder = self._options, self.labels.sample if self.labels else sample
        column = self.labels.column if self.labels else sample.find(options.target, "label", otherwise=_NO_LABEL)
        known = partial(holder.values, column)
        self.current = [find_model(sample, name, "prediction", known) for name in told.predictions]
        self.current = self.current or [usual_model(sample, known)]
        self.earlier = [find_model(sample, name, "previous", known) for name in told.earlier]
        holder.options = replace(options, classes=options.classes or self._headed_classes())
        fields = self._fields(sample, [] if self.labels else [(column, "target")])
        held = holder.fields({column: "target"}, features=False) if self.labels else fields
        label = next(spec for spec in held if spec.name == column)
        if self.labels:
            self.labels.load(label)
            for warning in self.labels.warnings.values():
                warn(warning)
        if _OF_A_RUN.issubset(sample.names) and [model.name for model in self.current] == ["probability"]:
            self._said = sample.column("prediction", label), sample.column("probability")
        sample.options = replace(options, classes=[], task=None)
        single = [model.name for model in self.models if not model.headed and label.kind == "label"]
        as_labels = [name for name in single if len(options.classes) > 2 or _is_text(sample, name)]
        return [replace(label, name=s.name, role=s.role, key=s.key) if s.name in as_labels else s for s in fields]

    def _fields(self, sample: Sample, roles: list[tuple[str, str]]) -> list[Field]:
        """With these `roles`, and those of the models, the weight and the time."""
        roles = roles + [(name, _role(name)) for model in self.models for name in model.columns]
        for role in "weight", "time":
            roles += [(sample.find(name, role), role)] if (name := getattr(self._options, role)) else []
        if twice := [name for k, (name, _) in enumerate(roles) if name in dict(roles[:k])]:
            raise ReadError(f"the column {quote(twice[0])} is given for two things")
        fields = sample.fields(dict(roles), features=False)
        return [_time_field(sample, spec.name) if spec.role == "time" else spec for spec in fields]

    def _headed_classes(self) -> list[str]:
        """Those that the headings name, if there is a column for each."""
        return next((model.classes for model in self.models if model.headed), [])

    def fit(
        self,
        fields: Mapping[str, Field],
        sample: Rows,
        complete: bool,
        read_ahead: ReadAhead | None,
        options: Options,
        warn: Warn,
    ) -> Target:
        """Find the task, which the predictions help to show, and then their kinds. `fields` are by role."""
        if options.target is None:
            self._target = Target(self.current[0].name, "regression")
            return self._target
        label = self.labels.spec if self.labels else fields["target"]
        specs = [fields[_role(model.columns[0])] for model in self.models]
        first = [_finite(sample.roles[spec.role]) for spec in specs]
        self._target = self._recognise(label, specs, sample, complete, read_ahead, options, warn)
        for model, spec, values in zip(self.models, specs, first, strict=True):
            self._settle(model, values, spec.kind == "label", str if label.match == "verbatim" else fold)
        if self._target.task == "binary" and not self._follow_run():
            self._read_headings(sample, warn)
        return self._target

    def _recognise(
        self,
        label: Field,
        specs: list[Field],
        sample: Rows,
        complete: bool,
        read_ahead: ReadAhead | None,
        options: Options,
        warn: Warn,
    ) -> Target:
        """The classes are the true labels and the predicted ones. `specs` has the first column of each model."""
        # `oeuvre run` writes an apostrophe before a label that looks like a formula.
        plain = {code: re.sub(f"^'(?={FORMULA[1:]})", "", text) for code, text in sample.spellings.items()}
        classes = options.classes or self._headed_classes()
        if plain != sample.spellings:
            classes = [name if is_number(name) else re.sub(FORMULA, r"'\1", name) for name in classes]
        y = _finite((self.labels.all if self.labels else sample).roles["target"])
        first = {spec.role: _finite(sample.roles[spec.role]) for spec in specs}
        numbers = list(first.values()) if all(spec.kind == "number" for spec in specs) else []
        has_draws, task = bool(np.any(y == DRAW)), options.task
        if has_draws and not classes and self._are_games(y, numbers, task):
            y, task = y[y != DRAW], "binary"
        are_labels = all(self._are_labels(spec, first[spec.role], y) for spec in specs)
        predicted = list(first) if are_labels and task != "binary" else []
        are_whole, purpose = not np.any(y % 1), self._purpose.task
        # These are surely classes, but only all the rows can show how many.
        is_open = are_labels and are_whole and not task and purpose != "regression"
        is_open = is_open and (purpose == "multiclass" or np.unique(y).tolist() == [0, 1])
        task = task or (None if classes or is_open else self._task(label, y, numbers, are_labels))

        def counted(rows: Rows, true: np.ndarray) -> Rows:
            """A draw is no class, and nor is any other fraction among classes that are whole numbers."""
            said = np.concatenate([NOTHING, *(rows.roles.get(role, NOTHING) for role in predicted)])
            true = _whole(true) if are_whole and (task or is_open) else true
            return replace(rows, roles={"target": true, "predicted": _whole(said) if are_whole else said})

        def every_label() -> Iterator[Rows]:
            assert read_ahead
            for rows in chain([self.labels.all] if self.labels else [], read_ahead(["target", *predicted])):
                yield counted(rows, rows.roles.get("target", NOTHING))

        target = recognise(
            replace(label, kind="label") if is_open else label,
            counted(replace(sample, spellings=plain), y),
            complete or bool(self.labels and not predicted),
            read_ahead and every_label,
            replace(options, task=task, classes=classes),
            warn,
            is_learnt=False,
        )
        self.has_draws = has_draws and may_draw(target.codes)
        return target

    def _are_games(self, y: np.ndarray, predictions: list[np.ndarray], task: str | None) -> bool:
        """Whether the label 0.5 is a draw between 0 and 1, and not a quantity or a third class."""
        if (task or self._purpose.task) == "regression" or task == "multiclass" or not predictions:
            return False
        others = np.unique(y[~np.isin(y, [0, DRAW, 1])])
        are_outcomes = len(others) <= 1 and not np.any(others % 1) and np.mean(np.isin(y, others)) < 1 - _NEARLY_ALL
        return bool(are_outcomes and (task or self._purpose.task or not _are_scores(predictions[0])))

    def _are_labels(self, spec: Field, first: np.ndarray, y: np.ndarray) -> bool:
        """Whether a model's first predictions are labels, of which some may never be true."""
        labels, counts = np.unique(y, return_counts=True)
        is_true = np.isin(first, labels)
        if spec.kind == "label" or not is_true.any():
            return bool(is_true.any())
        if not self._purpose.takes_labels or np.any(first[~is_true] % 1):
            return False
        if np.sum(counts > 1) > 2 or self._options.task == "multiclass":
            return True
        are_hard = 0 in first and 0 not in labels and np.isin(first, [0, 1]).all()  # as probabilities
        may_be_labels = len(labels) > 2 or (is_true.mean() > 0.5 and not are_hard)
        return bool(may_be_labels) and not are_grades(first, labels.tolist())

    def _task(self, label: Field, y: np.ndarray, predictions: list[np.ndarray], are_labels: bool) -> str | None:
        """What the metrics and these numeric predictions say of the task. The labels alone may be left to say."""
        purpose, is_numeric = self._purpose.task, label.kind == "number"
        labels, counts = np.unique(y, return_counts=True)
        are_fractions = any(np.any(values % 1) for values in predictions)
        if purpose == "regression" and is_numeric:
            return purpose
        if len(labels) <= 2:
            is_told = purpose == "binary" or (purpose and (are_fractions or len(labels) == 2))
            return "binary" if is_told or (are_fractions and not is_numeric) else None
        if is_numeric and np.any(labels % 1):
            return "regression"
        # A stray label among two classes must be a bad row, and not make the whole log one of another task.
        second, first = np.sort(counts)[-2:]
        are_two = second > 1 and first + second >= _NEARLY_ALL * counts.sum()
        is_stray = are_two and bool(purpose or first + second + 1 == counts.sum())
        if not are_fractions:
            return "binary" if is_stray and predictions and not are_labels else purpose and "multiclass"
        is_within = np.mean((predictions[0] >= 0) & (predictions[0] <= 1)) >= _NEARLY_ALL
        return "binary" if not is_numeric or is_stray or (is_within and (are_two or purpose)) else "regression"

    def _settle(self, model: Predicted, first: np.ndarray, is_text: bool, spelt: Callable[[str], str]) -> None:
        """Say what kind of prediction the model makes, from its first ones. Labels are compared as `spelt`."""
        target, takes_scores = self._target, self._purpose.takes_scores
        if model.headed:
            by_class = dict(zip((spelt(name).lstrip("'") for name in model.headed), model.columns, strict=True))
            wanted = [spelt(str(name)).lstrip("'") for name in target.names]
            if len(by_class) < len(model.columns) or not by_class.keys() <= set(wanted):
                classes = listing(list(map(str, target.names)))
                raise ReadError(f"the columns {listing(model.columns)} are not one for each of the classes {classes}")
            model.columns, model.kind = [by_class[name] for name in wanted if name in by_class], PROBABILITIES
            model.absent = [k for k, name in enumerate(wanted) if name not in by_class]
        elif target.task != "regression":
            # The labels 0 and 1 are their own probabilities, unless 0 is the positive one.
            codes = np.array(target.codes, float)
            are_labels = bool(len(first) and np.isin(first, codes).all()) and not (takes_scores and codes[0] < codes[1])
            are_labels &= target.codes == [1, 0] or not np.isin(first, [0, 1]).all()
            # Two models are compared by a loss of their probabilities, if they give those.
            are_scores = _are_scores(first) or (takes_scores and len(self.current) == 1)
            is_labelled = is_text or are_labels or target.task == "multiclass"
            model.kind = LABELS if is_labelled else SCORES if are_scores else PROBABILITIES
            model.is_hard = len(np.unique(first)) == 2 and bool(np.isin(first, [0, 1]).all())

    def _follow_run(self) -> bool:
        """A run may have been told of another positive class. The labels that it predicted then show that."""
        target = self._target
        if not self._said or None in target.codes:
            return False
        (said, chances), (negative, positive) = self._said, np.array(target.codes, float)
        is_telling = np.abs(chances - 0.5) > 0
        if len(said) != len(chances) or not is_telling.any():
            return False
        if np.any((said != np.where(chances > 0.5, negative, positive)) & is_telling):
            return False
        target.read_heading(f"probability of {target.texts[0]}")
        for model in self.models:
            model.number = target.codes.index(negative)
        return True

    def _read_headings(self, sample: Rows, warn: Warn) -> None:
        """One column of probabilities may name its class, as `p_fraud` does. The data must bear out any such guess."""
        target, first = self._target, self.current[0]
        single = [one.name for one in self.models if not (one.gives_labels or one.headed)]
        target.read_heading(next((name for name in single if target.classes.named_in(name) is not None), first.name))
        for model, current in zip(self.models, self.current * 2, strict=False):
            named = target.classes.named_in(model.name) if model.name in single else 1
            model.number = current.number if named is None else named
        self._check = OrderCheck() if first.name in single else None
        if self._check and target.classes.is_by_alphabet:
            y, values, trial = sample.roles["target"], sample.roles[_role(first.name)], OrderCheck()
            usable = np.isfinite(y) & (np.abs(values) <= (LARGEST_CELL if first.gives_scores else 1))
            if not (refutes(trial, target.encode(y[usable]), values[usable], first.gives_scores) or trial.is_settled):
                warn(f"took {quote(str(target.names[1]))} for the positive label; if it is not, " + self._say_which())

    def _say_which(self) -> str:
        return "name the negative label first, as in " + option("classes", list(map(str, self._target.names[::-1])))

    def state(self) -> State:
        models = {"predictions": list(map(asdict, self.current)), "previous": list(map(asdict, self.earlier))}
        joined = self.labels and self.labels.state()
        return models | {"check": self._check and self._check.state(), "has_draws": self.has_draws, "joined": joined}

    def restore(self, state: State, target: Target) -> None:
        self._target, self._check = target, OrderCheck(state["check"]) if state.get("check") else None
        self.current, self.earlier = ([Predicted(**one) for one in state[k]] for k in ("predictions", "previous"))
        self.has_draws = state.get("has_draws", False)
        if self.labels:
            self.labels.restore(state["joined"])

    # Reading

    def _draws(self, rows: Rows) -> np.ndarray:
        return (rows.roles["target"] == DRAW) & may_draw(self._target.codes)

    def screen(self, rows: Rows) -> None:
        is_draw, takes_draws = self._draws(rows), self._purpose.takes_draws
        if not (self.has_draws if takes_draws is None else takes_draws):
            remedy = "give metrics that can, as in " + option("metrics", DRAW_METRICS)
            cause = "the label 0.5 is a draw, which not all of these metrics can take"
            rows.refuse(is_draw, Problem(cause, self._target.column, remedy))
        self._target.screen(rows.take(~is_draw) if is_draw.any() else rows)
        for model in self.models:
            for name in model.columns:
                self._screen_column(rows, name, model)
            if len(model.columns) > 1:
                total = sum(rows.roles[_role(name)] for name in model.columns)
                cause = f"the probabilities in {listing(model.columns, 3)} do not add up to 1"
                rows.refuse(np.abs(total - 1) > ROUNDING * len(model.columns), Problem(cause))

    def _screen_column(self, rows: Rows, name: str, model: Predicted) -> None:
        values, is_single = rows.roles[_role(name)], len(model.columns) == 1
        is_bounded = model.kind == PROBABILITIES and not (is_single and self._purpose.takes_scores)
        low, high = (0, 1) if is_bounded else (-LARGEST_CELL, LARGEST_CELL)
        if not len(values) or (model.kind != LABELS and low <= values.min() and values.max() <= high):
            return
        cause = f"the {'value' if self._options.target is None else 'prediction'} is missing"
        rows.refuse(np.isnan(values), Problem(cause, name, expected=bool(self._options.missing)))
        if model.kind == LABELS:
            self._target.screen(rows, _role(name), name)
            return
        odd = (values < low) | (values > high)
        remedy = "if the column has scores, such as logits, use " + option("metrics", "auc") if is_single else None
        for at, value in zip(rows.places[odd].tolist(), values[odd].tolist(), strict=True):
            if is_bounded:
                rows.problems.setdefault(at, Problem(f"{value!r} is not a probability, from 0 to 1", name, remedy))
            else:
                rows.problems.setdefault(at, Problem(f"{value:g} is beyond the limit of {LARGEST_CELL:g}", name))

    def read(self, rows: Rows) -> dict[str, Any]:
        """The labels "y", the "predictions" and the "previous" ones, unless they refute a guess at the classes."""
        y, target, first = self._target.encode(rows.roles["target"]), self._target, self.current[0]
        y[self._draws(rows)] = DRAW
        predictions = [self._values(model, rows) for model in self.current]
        is_guess = target.classes.is_in_doubt or None in target.classes.labels
        if self._check and is_guess and refutes(self._check, y, predictions[0], first.gives_scores):
            taken, other = (quote(str(target.names[k])) for k in (first.number, 1 - first.number))
            what = "score" if first.gives_scores else "probability"
            cause = f"{quote(first.name)} was taken for the {what} of {taken}, but is higher for {other}"
            raise ReadError(f"{cause}; " + self._say_which())
        return {"y": y, "predictions": predictions, "previous": [self._values(model, rows) for model in self.earlier]}

    def _values(self, model: Predicted, rows: Rows) -> np.ndarray:
        columns = [rows.roles[_role(name)] for name in model.columns]
        if model.kind == LABELS:
            return self._target.encode(columns[0])
        for k in model.absent:
            columns.insert(k, np.zeros(len(rows)))
        if len(columns) > 2:
            return np.column_stack(columns)
        if model.number:
            return columns[-1]
        return -columns[0] if model.gives_scores else 1 - columns[0]  # which would round small scores to ties


def _role(column: str) -> str:
    return f"prediction {column}"


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _whole(values: np.ndarray) -> np.ndarray:
    return values[values == np.floor(values)]


def _are_scores(first: np.ndarray) -> bool:
    """Whether they are plainly no probabilities. A few slips do not show that, nor does a -1 that marks a failure."""
    is_odd = (first < 0) | (first > 1)
    kinds, share = len(np.unique(first[is_odd])), is_odd.sum() / max(len(first), 1)
    if share > 1 - _NEARLY_ALL and (kinds > 1 or not np.any(first[~is_odd] % 1)):
        return True
    return bool(kinds >= _SEVERAL and share > _FEW)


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
