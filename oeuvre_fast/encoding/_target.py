"""`Target`: the task that a column of targets shows, and the class that each of its cells is."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.classes import MOST_CLASSES, Classes, Label
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.values import TRUTHS, as_key, spell
from oeuvre_fast.encoding._cells import Cells, number
from oeuvre_fast.encoding._errors import Message, ReadError, Warn, listing, option, quote
from oeuvre_fast.encoding._fields import ColumnOptions, Field
from oeuvre_fast.encoding._hashing import TEXT_CODES
from oeuvre_fast.encoding._rows import Problem, Rows

_MOST_NUMBERED_CLASSES = 30  # whole numbers with more values than this are a quantity
_FEW_ROWS = 100


@dataclass
class Target:
    """For each class number, `codes` has the code of its cells and `texts` its spelling, or None until it comes."""

    column: str
    task: str
    classes: Classes = field(default_factory=lambda: Classes(()))
    codes: list[float | None] = field(default_factory=list)
    texts: list[str | None] = field(default_factory=list)

    @classmethod
    def of(cls, spec: Field, task: str, found: Mapping[float, str], own: Mapping[float, Label] | None = None) -> Self:
        """For labels with these codes and spellings. A user's `own` values stand for them, if they came as values."""
        labels = dict(own) if own else _labels_of(found, spec.is_text)
        classes, by_key = Classes.among(labels.values()), {as_key(label): code for code, label in labels.items()}
        if (
            not own
            and len(found) > 2
            and None not in (values := [number(text, spec.decimal) for text in found.values()])
        ):
            classes = Classes(
                tuple(label for *_, label in sorted(zip(values, found.values(), labels.values(), strict=True)))
            )  # 9, 010, 11
        codes = [by_key.get(as_key(label)) for label in classes.labels]
        return cls(spec.name, task, classes, codes, [None if code is None else found[code] for code in codes])

    @property
    def names(self) -> list[str | None]:
        """The spellings as users are shown them: of two, the negative first."""
        return self.texts[::-1] if self.classes.is_turned else list(self.texts)

    def screen(self, rows: Rows, role: str = "target", column: str | None = None) -> None:
        """Refuse the rows whose label is of no class. Another `role` and `column` may hold labels too."""
        if self.task == "regression":
            return
        target = rows.roles[role]
        strange = np.isfinite(target) & ~np.isin(target, [code for code in self.codes if code is not None])
        # Once every class has come, a label's problem need be worded only once.
        admit = functools.cache(self.admit) if None not in self.codes and strange.any() else self.admit
        for index in np.flatnonzero(strange).tolist():
            code, at = float(target[index]), int(rows.places[index])
            if at not in rows.problems and (problem := admit(code, spelling(code, rows.spellings))):
                rows.problems[at] = problem._replace(column=column) if column else problem

    def admit(self, code: float, text: str, label: Label = None) -> Problem | None:
        """Make a label one of the classes if it can be, or say why not."""
        if code in self.codes:
            return None
        if None not in self.codes:
            return self._strange(code, text)
        if label is None:
            label = _labels_of({code: text}, any(isinstance(known, str) for known in self.classes.labels))[code]
        if self.classes.refusal(label):
            advice = "name them with " + option("classes", ...) + ", the negative first"
            cause = Message(*(self.classes.refusal(label, spelt) for spelt in advice.spellings))
            return Problem(cause, self.column, ends_run=True)
        self.classes = self.classes.with_label(label)
        k = self.classes.labels.index(label)
        self.codes[k], self.texts[k] = code, text
        return None

    def read_heading(self, heading: str) -> None:
        """Before any row, let that of a column of probabilities say which of two classes is the positive one."""
        if not self.classes.are_declared:
            earlier = self.classes.labels
            self.classes = Classes.among([label for label in earlier if label is not None], heading)
            if self.classes.labels != earlier:
                self.codes, self.texts = self.codes[::-1], self.texts[::-1]

    def keep_to(self, classes: Classes) -> None:
        """Forget the labels that these classes lack."""
        self.classes = classes
        for k in (k for k, label in enumerate(classes.labels) if label is None):
            self.codes[k] = self.texts[k] = None

    def _strange(self, code: float, text: str) -> Problem:
        cause = f"{quote(text)} is not one of the {len(self.codes)} classes ({listing(list(map(str, self.names)))})"
        remedy = "name every class with " + option("classes", [*map(str, self.names), text])
        if not self.classes.are_declared:
            cause += " of the first rows"
            remedy += ", have a file read ahead for them with " + option("task", "multiclass")
            remedy += ", use " + option("task", "regression") if code < TEXT_CODES else ""
        # A model in Python reads no file, and a list of texts would not be its labels.
        return Problem(cause, self.column, Message(remedy, python="name every class with classes="))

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

    def state(self) -> State:
        spelt = {"column": self.column, "task": self.task, "codes": list(self.codes), "names": list(self.texts)}
        classes = self.classes
        return spelt | {
            "labels": list(classes.labels),
            "told": classes.are_declared,
            "is_turned": classes.is_turned,
            "heading": classes.heading,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        codes, texts = list(state["codes"]), list(state["names"])
        found = _labels_of({code: text for code, text in zip(codes, texts, strict=True) if code is not None}, False)
        labels = tuple(state.get("labels") or map(found.get, codes))
        return cls(
            state["column"],
            state["task"],
            Classes(labels, state["told"], state.get("is_turned", False), heading=state.get("heading", "")),
            codes,
            texts,
        )


def spelling(code: float, spellings: Mapping[float, str]) -> str:
    """A number is spelt in one way, whatever its cells had."""
    text = spellings.get(code, "")
    return text if text and (code >= TEXT_CODES or text.lower() in TRUTHS) else spell(code)


def _labels_of(found: Mapping[float, str], is_text: bool) -> dict[float, Label]:
    """The values that a frame would hold for a file's labels: booleans or numbers if they all are, or else text."""
    if is_text or any(code >= TEXT_CODES for code in found):
        return dict(found)
    return {code: TRUTHS.get(text.lower(), int(code) if code.is_integer() else code) for code, text in found.items()}


def recognise(
    spec: Field,
    sample: Rows,
    complete: bool,
    read_ahead: Callable[[], Iterable[Rows]] | None,
    options: ColumnOptions,
    warn: Warn,
    listed: Sequence[str] = (),
    is_learnt: bool = True,
) -> Target:
    """`read_ahead` gives every row's target from a second reading, which a pipe does not allow.

    A file's own header may have `listed` its classes. That says nothing of which is the positive one.
    Unless the target `is_learnt`, it is only scored against.
    Any labels in the role "predicted" are classes too, but have no say in whether the target is a quantity.
    """
    if options.classes:
        return _as_told(spec, options)
    cells = Cells(options.missing)
    found = {code: text for text in listed if (code := cells.code(text, None, spec.match)) == code}
    if options.task in (None, "multiclass") and 2 <= len(found) <= MOST_CLASSES:
        return Target.of(spec, options.task or ("binary" if len(found) == 2 else "multiclass"), found)
    numeric = spec.kind == "number"
    target = sample.roles["target"]
    target = target[np.isfinite(target)]
    counts, spellings = _count(target), dict(sample.spellings)
    predicted = _count(sample.roles.get("predicted", NOTHING))

    def may_be_classes() -> bool:
        if options.task or not numeric:
            return options.task != "regression" and len(counts) <= MOST_CLASSES
        return len(counts) <= 2 or (len(counts) <= _MOST_NUMBERED_CLASSES and all(code % 1 == 0 for code in counts))

    # Two labels that alternate are taken at their word; reading every file twice would halve the speed.
    settled = len(counts) == 2 and np.count_nonzero(np.diff(target)) > 2 and options.task != "multiclass"
    if may_be_classes() and not complete and (predicted or not settled) and read_ahead:
        counts, predicted, complete = Counter(), Counter(), True
        for rows in read_ahead():
            counts += _count(rows.roles["target"])
            predicted += _count(rows.roles.get("predicted", NOTHING))
            spellings = rows.spellings | spellings
            if not may_be_classes() or len(predicted) > MOST_CLASSES:
                break

    task = options.task or _guess(sorted(counts), counts.total(), numeric, complete, may_be_classes())
    name = quote(spec.name)
    if not options.task and not complete and len(target) < _FEW_ROWS:
        warn(
            f"took the task to be {task} from only {len(target)} of the first rows; " + option("task", ...) + " sets it"
        )
    elif not options.task and numeric and len(counts) > 2 and (may_be_classes() or _are_like_codes(counts)):
        other = "multiclass" if task == "regression" else "regression"
        warn(
            f"took the {len(counts)} whole numbers in {name} for {task}; if that is wrong, use " + option("task", other)
        )
    if task == "regression":
        return Target(spec.name, task)
    counts += predicted
    task = options.task or ("multiclass" if len(counts) > 2 else task)
    if len(counts) > MOST_CLASSES:
        raise ReadError(
            f"the target {name} has more labels than the limit of {MOST_CLASSES:,} classes", column=spec.name
        )
    if task == "multiclass" and len(counts) < (2 if complete else 3):
        raise ReadError(f"the first rows show too few classes in {name}; name them all with " + option("classes", ...))
    if task == "binary" and len(counts) > 2:  # as the user has said; the rarer labels are bad rows
        counts = Counter(dict(counts.most_common(2)))
    found = {code: spelling(code, spellings) for code in counts}
    if len(found) == 1 and complete:
        warn(f"every label in {name} is {quote(*found.values())}" + ", so there is nothing to learn" * is_learnt)
    if counts.total() >= 20 and (rare := [text for code, text in found.items() if counts[code] == 1]):
        warn(f"only one row has the label {listing(rare)}; if that is a slip, give " + option("classes", ...))
    return Target.of(spec, task, found)


def _count(target: np.ndarray) -> Counter[float]:
    codes, counts = np.unique(target[np.isfinite(target)], return_counts=True)
    return Counter(dict(zip(codes[: MOST_CLASSES + 1].tolist(), counts.tolist(), strict=False)))


def _guess(codes: list[float], rows: int, numeric: bool, complete: bool, may_be_classes: bool) -> str:
    if not numeric:
        return "binary" if len(codes) <= 2 else "multiclass"
    if len(codes) <= 2:
        usual = any(set(codes) <= pair for pair in ({0, 1}, {-1, 1}, {1, 2}))
        repeated = rows >= (10 if complete else _FEW_ROWS) and (len(codes) == 2 or not complete)
        return "binary" if usual or repeated else "regression"
    return "multiclass" if may_be_classes and _are_numbered(codes, rows) else "regression"


def _are_numbered(codes: list[float], rows: int) -> bool:
    return codes[0] in (-1, 0, 1) and codes[-1] - codes[0] == len(codes) - 1 and rows >= 3 * len(codes)


def _are_like_codes(counts: Counter[float]) -> bool:
    """Whole numbers that are numbered as classes are, or that lack the rare values which a quantity has at its ends."""
    if len(counts) > MOST_CLASSES or any(code % 1 for code in counts):
        return False
    mean = counts.total() / len(counts)
    return _are_numbered(sorted(counts), counts.total()) or (mean >= 5 and min(counts.values()) >= mean / 10)


def _as_told(spec: Field, options: ColumnOptions) -> Target:
    names, cells = options.classes, Cells([], options.is_legacy)
    codes = [cells.code(name, None, spec.match) for name in names]
    task = options.task or ("binary" if len(names) == 2 else "multiclass")
    if task == "regression" or (task == "binary" and len(names) != 2):
        raise ReadError(option("task", task) + f" does not go with {len(names)} classes in " + option("classes", ...))
    if not 2 <= len(set(codes)) == len(names) <= MOST_CLASSES or np.isnan(codes).any():
        raise ReadError(
            option("classes", ...) + f" needs 2 to {MOST_CLASSES:,} labels that differ, not {listing(names)}"
        )
    labels = _labels_of(dict(zip(codes, names, strict=True)), spec.is_text)
    return Target(spec.name, task, Classes.declared(labels.values()), list(codes), list(names))
