"""`Classes`: the one account of which label is which class, and of two, which is the positive one.

Files, models, learners and scorecards each make one from their labels. Below it are only class numbers.
"""

import functools
import itertools
import math
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.values import NESTED, as_key, cells_of, plain, written_as

Label: TypeAlias = UserData

MOST_CLASSES = 1_000  # that are taken from the data
SAY_WHICH = "give classes=[negative, positive]"

_NO = re.compile(r"n|f|-|false|neg(ative)?|no[nt]?(\b|_).*", re.DOTALL)
_YES = re.compile(r"y|t|\+|true|pos(itive)?|yes")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")
_WORD = re.compile(r"(?<![\w-])-[0-9]+|(?<=_)-[0-9]+|[A-Z]?[a-z]+|[A-Z]+|[^\W_]+")
PROBABILITY_WORDS = {"p", "pr", "prob", "proba", "probability"}
_FILLERS = PROBABILITY_WORDS | {"pred", "predicted", "prediction", "score", "chance", "class", "label", "is", "of"}
_FIRST_LOOK = 256  # rows
_SURE, _ENOUGH_ROWS = 3.0, 20_000  # standard errors that settle a guess, and rows after which it stands


@dataclass(frozen=True)
class Classes:
    """It never changes, so a call that fails has only to keep the one that it began with.

    Attributes:
        labels: By class number. Of two, one is None until it comes, and the other's number is then a guess.
        are_declared: Whether the user gave them.
        is_turned: Whether that guess proved wrong, so that class 0 is the positive one.
        may_turn: Whether it may, because nothing that has been done so far depends on which is positive.
        are_usual: Whether labels that are yet to come must be 0 and 1, -1 and 1 or, if it may turn, two strings.
        heading: That of a column of probabilities, which may name the positive class.
    """

    labels: tuple[Label | None, ...] = (None, None)
    are_declared: bool = False
    is_turned: bool = False
    may_turn: bool = False
    are_usual: bool = False
    heading: str = ""

    @classmethod
    def declared(cls, labels: Iterable[Label]) -> "Classes":
        return cls(tuple(labels), are_declared=True)

    @classmethod
    def among(cls, found: Collection[Label], heading: str = "") -> "Classes":
        """More than two are sorted as scikit-learn sorts them, so that its columns of probabilities fit."""
        if len(found) > 2:
            return cls(tuple(sorted(found, key=_place_of_many)))
        return cls(functools.reduce(cls.with_label, found, cls(heading=heading)).in_order, heading=heading)

    @property
    def in_order(self) -> tuple[Label | None, ...]:
        """As users are shown them: of two, the negative first."""
        return self.labels[::-1] if self.is_turned else self.labels

    @functools.cached_property
    def completed(self) -> tuple[Label | None, ...]:
        """As `labels`, but of two such as 0 and 1, or False and True, one tells the other."""
        match self.labels:
            case (int() | float() as negative, None) if negative in (0, -1):
                return negative, type(negative)(1)
            case (None, int() | float() as positive) if positive == 1:
                return type(positive)(0), positive
        return self.labels

    @functools.cached_property
    def array(self) -> np.ndarray:
        """`completed`, in order. A label that is yet to come has the other in its place."""
        labels = self.completed[::-1] if self.is_turned else self.completed
        known = [label for label in labels if label is not None]
        labels = tuple(known[0] if label is None else label for label in labels)
        is_plain = any(all(isinstance(label, kind) for label in labels) for kind in (int | float, bytes))
        return np.array(labels) if is_plain or set(map(type, labels)) == {str} else np.fromiter(labels, object)

    @property
    def is_plain(self) -> bool:
        """Of two, whether their own meaning says which is positive, as that of numbers or of "yes" and "no" does."""
        (low, *_), (high, *_) = map(_place_of_two, self.in_order)
        return low != high or all(_value_of(label) is not None for label in self.labels)

    @property
    def is_in_doubt(self) -> bool:
        """Whether it was inferred which class a probability is of. scikit-learn's is of the one that sorts last."""
        if self.are_declared or len(self.labels) != 2 or None in self.labels:
            return False
        if self.named_in(self.heading) is not None:
            return True
        return not self.is_plain or max(self.labels, key=_place_of_many) != self.in_order[1]

    @property
    def is_by_alphabet(self) -> bool:
        return self.is_in_doubt and not self.is_plain and self.named_in(self.heading) is None

    @functools.cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {as_key(label): k for k, label in enumerate(self.labels) if label is not None}

    def number_of(self, label: Label) -> int | None:
        return None if isinstance(label, NESTED) else self._numbers.get(as_key(label))

    def with_label(self, label: Label) -> "Classes":
        """With a new label in the place that was kept for it. `refusal` says whether it may have that.

        The positive one is the greater number, the "yes", not the "no", the heading's, or the later in the alphabet.
        """
        if self.labels == (None, None):
            meaning, value, *_ = _place_of_two(label)
            last = replace(self, labels=(None, label))
            is_named = (meaning, value) == (0, math.inf) and last.named_in(self.heading) == 1
            return last if meaning > 0 or value == 1 or is_named else replace(self, labels=(label, None))
        both = replace(self, labels=tuple(label if known is None else known for known in self.labels))
        named = None if both.is_plain else both.named_in(self.heading)
        is_turned = _place_of_two(both.labels[0]) > _place_of_two(both.labels[1]) if named is None else named == 0
        return replace(both, is_turned=is_turned)

    def refusal(self, label: Label, say_which: str = SAY_WHICH) -> str:
        """Why a label that is none of these cannot join them, or ""."""
        seen = [known for known in self.labels if known is not None]
        if not is_label(label):
            return f"the label is {label!r}; put a number or a string in its place, or drop the row"
        if None not in self.labels:
            listed = ", ".join(map(repr, seen[:10])) + ", ..." * (len(seen) > 10)
            source = "given" if self.are_declared else "of the first rows"
            return f"the label {label!r} is not among the classes {source} ({listed}); name them all with classes="
        are_numbers = [isinstance(one, int | float) for one in (*seen, label)]
        if self.are_usual and not any(are_numbers) and not self.may_turn:
            return f"is the label {label!r} the positive one? To say, {say_which}"
        if self.are_usual and any(are_numbers) and not any({*seen, label} <= pair for pair in ({0, 1}, {-1, 1})):
            beside = f" beside {seen[0]!r}" if seen else ""
            usual = "two classes are 0 and 1, -1 and 1, booleans or strings"
            return f"the label {label!r} does not fit{beside}, since {usual}; for others, {say_which}"
        both = self.with_label(label)
        if seen and both.named_in(self.heading) == 0 != self.named_in(self.heading) and not both.is_turned:
            return f"{self.heading!r} was taken for the probability of {seen[0]!r}, but names {label!r}; {say_which}"
        if both.is_turned and not self.may_turn:
            taken = "negative" if self.labels[1] is None else "positive"
            cause = f"{seen[0]!r} came first and was taken for the {taken} label, but beside {label!r} it is not"
            return f"{cause}; {say_which}"
        return ""

    def encode(self, values: np.ndarray, first_row: int) -> tuple[np.ndarray, "Classes", DataError | None]:
        """The class numbers up to the first label that does not fit, the classes by then, and its error."""
        classes = self
        if None in self.labels and len(values) > _FIRST_LOOK:  # which spares a pass over them all for each new label
            classes = self.encode(values[:_FIRST_LOOK], first_row)[1]
        if values.dtype.kind in classes._kinds_to_compare:  # the usual case, in as few steps as can be
            try:
                negative, positive = values == classes.labels[0], values == classes.labels[1]
                if np.count_nonzero(negative) + np.count_nonzero(positive) == len(values):
                    return positive, classes, None
            except (TypeError, ValueError):  # pandas' NA refuses to be true or false
                pass
        while len(numbers := classes._look_up(values)) and numbers[good := int(numbers.argmin())] < 0:
            if cause := classes.refusal(label := plain(values[good])):
                return numbers[:good], classes, DataError(cause, first_row + good)
            classes = classes.with_label(label)
        return numbers, classes, None

    def _look_up(self, values: np.ndarray) -> np.ndarray:
        """Each value's class number, or -1."""
        if self.labels == (None, None):
            return np.full(len(values), -1.0)
        labels, kinds = self.array[::-1] if self.is_turned else self.array, {self.array.dtype.kind, values.dtype.kind}
        if not (kinds <= set("biuf") or kinds in ({"U"}, {"S"})):
            found = [self._numbers.get(one) if type(one) is str else self.number_of(one) for one in cells_of(values)]
            return np.array([-1.0 if number is None else number for number in found], np.float64)
        if len(labels) == 2:
            negative, positive = (np.zeros(len(values), bool) if one is None else values == one for one in self.labels)
            return np.where(negative | positive, positive, -1.0)
        if kinds <= set("iu") and self._are_their_numbers:
            return np.where((values >= 0) & (values < len(labels)), values, -1.0)
        order = labels.argsort()
        numbers = order.take(labels[order].searchsorted(values), mode="clip")
        return np.where(labels[numbers] == values, numbers, -1.0)

    @functools.cached_property
    def _kinds_to_compare(self) -> str:
        """Those of the arrays in which `==` finds two labels."""
        kinds = {"OU" if type(one) is str else "biuf" if isinstance(one, int | float) else "" for one in self.labels}
        return kinds.pop() if len(kinds) == 1 and len(self.labels) == 2 else ""

    @functools.cached_property
    def _are_their_numbers(self) -> bool:
        return self.labels == tuple(range(len(self.labels)))

    def named_in(self, heading: str) -> int | None:
        """Of two, the class whose probability a column with this heading holds, as `p_fraud` does, if it says."""
        words, found = _words(heading), []
        for number, label in enumerate(self.completed if words and len(self.labels) == 2 else ()):
            spellings = [] if label is None else [label, int(label)] if isinstance(label, bool) else [as_key(label)]
            for own, at in itertools.product(filter(None, map(_words, map(str, spellings))), range(len(words))):
                if words[at : at + len(own)] == own:
                    is_negated = words[:at][-1:] in (["not"], ["non"], ["no"])
                    if self._is_meant(own, {*words[: at - is_negated], *words[at + len(own) :]}):
                        found.append((len(own), 1 - number if is_negated else number))
        longest = {number for size, number in found if size == max(found)[0]}
        return longest.pop() if len(longest) == 1 else None

    def _is_meant(self, label: list[str], others: set[str]) -> bool:
        """A label may be among a heading's words for another reason, as in `model_0` and `score_no_age`."""
        if len(label) == 1 and (len(label[0]) == 1 or _NUMBER.fullmatch(label[0])):
            return others <= _FILLERS and bool(others & PROBABILITY_WORDS)
        is_common = len(label) == 1 and _place_of_two(label[0])[0] != 0
        return others <= _FILLERS or not (is_common or self.are_declared)

    def only(self, numbers: np.ndarray, before: "Classes | None") -> "Classes":
        """For a call that failed: of two labels, it keeps those known `before`, and those of the rows that it took."""
        if self.are_declared or len(self.labels) != 2:
            return self
        earlier = before.labels if before else (None, None)
        labels = tuple(label if k in numbers else earlier[k] for k, label in enumerate(self.labels))
        return replace(self, labels=labels, is_turned=self.is_turned and None not in labels)


class OrderCheck:
    """Whether probabilities bear out a guess at the class that they are of. They are higher in that class's rows."""

    def __init__(self, sums: UserData = ((0, 0, 0),) * 2) -> None:
        self.sums, self.is_settled = np.array(sums, float), False  # each class's rows, their sum and their squares'

    def state(self) -> list[list[float]] | None:
        return None if self.is_settled else self.sums.tolist()

    def refutes(self, y: np.ndarray, chances: np.ndarray) -> bool:
        """Take in more rows, unless they show that the guess is wrong."""
        if self.is_settled:
            return False
        sums = self.sums + np.array([np.bincount(y.astype(np.intp), chances**k, 2) for k in range(3)]).T
        (rows, total, squares), (low, high) = sums.sum(axis=0), sums
        variance = (squares / rows - (total / rows) ** 2) * rows / (low[0] * high[0]) if low[0] and high[0] else 0
        z = (high[1] / high[0] - low[1] / low[0]) / math.sqrt(variance) if variance > 1e-20 else 0
        if z >= -_SURE:
            self.sums, self.is_settled = sums, z > _SURE or rows >= _ENOUGH_ROWS
        return z < -_SURE


def checked_classes(classes: UserData) -> list[Label] | None:
    """The `classes` argument as a list of plain labels. A whole number n stands for 0 to n - 1."""
    if classes is None:
        return None
    if isinstance(classes, int | np.integer):
        classes = range(classes)
    listed = list(map(plain, classes)) if np.iterable(classes) and not isinstance(classes, str) else []
    if len(listed) < 2 or not all(map(is_label, listed)) or len(set(map(as_key, listed))) < len(listed):
        raise ValueError(f"classes must be two or more distinct numbers or strings, or their count; got {classes!r}")
    return listed


def is_label(value: UserData) -> bool:
    is_infinite = isinstance(value, float | complex) and not (isinstance(value, float) and math.isfinite(value))
    return isinstance(value, Hashable) and not (isinstance(value, NESTED) or is_infinite or as_key(value) is None)


def labels_among(cells: np.ndarray) -> list[Label]:
    """The distinct labels, in the order in which they come."""
    if cells.dtype != object:
        cells = cells[np.sort(np.unique(cells, return_index=True)[1])]
    found: dict[Hashable, Label] = {}
    for label in filter(is_label, map(plain, dict.fromkeys(cell for cell in cells if isinstance(cell, Hashable)))):
        found.setdefault(as_key(label), label)
    return list(found.values())


def labels_named(headings: Sequence[Label], known: Collection[Label]) -> list[Label] | None:
    """The label of each column of probabilities, or None if no heading, such as `cat` or `p_cat`, names a known one."""
    texts, by_key = list(map(str, headings)), {as_key(label): label for label in known}
    if -1 in by_key and 0 not in by_key:  # River's classifiers answer False for the label -1
        by_key[False] = by_key[-1]
    if by_key and all(as_key(heading) in by_key for heading in headings):
        return [by_key[as_key(heading)] for heading in headings] or None
    are_text = all(isinstance(label, str) for label in known)
    by_words = {tuple(_words(label)): label for label in known if isinstance(label, str)}

    def label_of(text: str) -> Label:
        key = text if are_text else written_as(text)
        return by_key.get(key, by_words.get(tuple(_words(text)), key))

    cuts = itertools.product(_shared_starts(texts), _shared_starts([text[::-1] for text in texts]))
    readings = [[label_of(text[start : len(text) - end]) for text in texts] for start, end in cuts]
    best = max(reversed(readings), key=lambda labels: len(by_key.keys() & map(as_key, labels)))
    return best if by_key.keys() & map(as_key, best) else None


def _shared_starts(texts: Sequence[str]) -> list[int]:
    """The lengths of the runs of whole words that they all start with."""
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    start = "".join(letters[0] for letters in shared) if len(texts) > 1 else ""
    edges = (k for k in range(1, len(start) + 1) if not any(text[k - 1 : k + 1].isalpha() for text in texts))
    return [0, *(k for k in edges if not start[k - 1].isdigit())]


def _words(text: str) -> list[str]:
    return [word.casefold() for word in (_WORD.findall(text) if text.isascii() else re.findall(r"[^\W_]+", text))]


def _value_of(label: Label) -> float | None:
    is_number = isinstance(label, int | float) or (isinstance(label, str) and _NUMBER.fullmatch(label))
    return float(label) if is_number else None


def _place_of_two(label: Label) -> tuple[int, float, str, str]:
    value, text = _value_of(label), str(as_key(label))
    folded = " ".join(text.casefold().split())
    meaning = 0 if value is not None else bool(_YES.fullmatch(folded)) - bool(_NO.fullmatch(folded))
    return meaning, math.inf if value is None else value, folded, text


def _place_of_many(label: Label) -> tuple[bool, Label]:
    return (False, label) if isinstance(label, int | float) else (True, str(as_key(label)))
