"""Class labels: from the user's values to the codes that kernels take, and back."""

from collections.abc import Hashable, Iterator
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import Column, UserData

Label: TypeAlias = UserData  # a number or a string, once it has been checked

_MOST_FOUND = 1000  # classes taken from the data; a target with more is seldom a class
_CHUNK = 1 << 17


def checked_classes(classes: UserData) -> list[Label] | None:
    """The `classes` argument as a list of plain labels. A whole number n stands for 0 to n - 1."""
    if classes is None:
        return None
    if isinstance(classes, int | np.integer):
        classes = range(classes)
    listed = [plain_label(label) for label in classes] if np.iterable(classes) and not isinstance(classes, str) else []
    if len(listed) < 2 or not all(map(_is_label, listed)) or len(set(listed)) < len(listed):
        raise ValueError(f"classes must be two or more distinct numbers or strings, or their count; got {classes!r}")
    return listed


def plain_label(label: Label) -> Label:
    return label.item() if isinstance(label, np.generic) else label


def _is_label(label: Label) -> bool:
    return isinstance(label, str | bytes) or (isinstance(label, int | float) and bool(np.isfinite(label)))


def _not_a_label(cell: object) -> str:
    return f"the label is {cell!r}; put a number or a string in its place, or drop the row"


def _matches(values: np.ndarray, label: Label) -> np.ndarray:
    if label is None:
        return np.zeros(len(values), bool)
    try:
        return np.asarray(values == label, dtype=bool)
    except (TypeError, ValueError):  # pandas' NA refuses to be true or false
        return np.array([_is_label(plain_label(value)) and value == label for value in values], dtype=bool)


class BinaryLabels:
    """Codes two labels as -1 and 1, learning them as they come unless `classes` names them.

    Of two strings, the first seen is coded -1, since the other may come in a later call. The losses do not depend
    on that, and `sign` turns the model to face the label that sorts last.
    """

    def __init__(self, classes: list[Label] | None, symmetric: bool) -> None:
        if classes is not None and len(classes) != 2:
            raise ValueError(f'this loss takes two classes, not {len(classes)}; for more, use loss="softmax"')
        self.are_given, self._symmetric = classes is not None, symmetric
        self.known: list[Label] = list(classes or (None, None))  # the labels coded -1 and 1, or None until seen

    @property
    def sign(self) -> int:
        low, high = self.known
        return -1 if not self.are_given and isinstance(high, str | bytes) and high < low else 1

    @property
    def classes(self) -> np.ndarray:
        low, high = self.known[:: self.sign]
        if isinstance(low, str | bytes) and high is None:
            return np.array([low, low])
        kind = type(high if low is None else low)
        pair = [kind(0) if low is None else low, kind(1) if high is None else high]
        return np.array(pair, dtype=object if isinstance(low, str) != isinstance(high, str) else None)

    def encode(self, values: np.ndarray, first_row: int) -> tuple[np.ndarray, DataError | None]:
        """The codes up to the first label that does not fit, and the error for that one."""
        while True:
            low, high = _matches(values, self.known[0]), _matches(values, self.known[1])
            if np.count_nonzero(low) + np.count_nonzero(high) == len(values):
                return np.subtract(high, low, dtype=np.float64), None
            good = int((low | high).argmin())
            if cause := self._admit(plain_label(values[good])):
                return np.subtract(high[:good], low[:good], dtype=np.float64), DataError(cause, first_row + good)

    def key(self) -> Hashable:
        """Labels with the same key code every value alike."""
        return BinaryLabels, self.are_given, self._symmetric, *self.known

    def require_order(self) -> None:
        """From now on, it matters which label is the positive one."""
        if not self.are_given and any(isinstance(label, str | bytes) for label in self.known):
            raise ValueError("your own metric must know which label is positive: give classes=[negative, positive]")
        self._symmetric = False

    def _admit(self, label: Label) -> str:
        """Learn a new label, or say why not."""
        seen = [known for known in self.known if known is not None]
        if not _is_label(label):
            return _not_a_label(label)
        is_text = isinstance(label, str | bytes)
        if not self.are_given and not is_text and label not in (-1, 0, 1):
            return (
                f"the label {label!r} does not fit a two-class loss, which takes 0/1, ±1, booleans or two strings; "
                "name other labels with classes=[negative, positive]"
            )
        if not self.are_given and is_text and not self._symmetric:
            return f"this learner must know if {label!r} is the positive label: give classes=[negative, positive]"
        place = len(seen) if is_text else int(label == 1)
        if len(seen) == 2 or self.known[place] is not None or any(isinstance(k, str | bytes) != is_text for k in seen):
            return f"the label {label!r} does not fit a two-class loss beside {' and '.join(map(repr, seen))}"
        self.known[place] = label
        return ""

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[(scores > 0).astype(np.intp)]

    @staticmethod
    def probabilities(scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, np.column_stack([scores, -scores])))


class ClassLabels:
    """Codes each of several labels by its position in `classes`, or else among the sorted labels of the first call."""

    sign = 1

    def __init__(self, classes: list[Label] | None) -> None:
        self.are_given = classes is not None
        self.known: list[Label] = list(classes or ())

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.known, dtype=object if len(set(map(_kind, self.known))) > 1 else None)

    def key(self) -> Hashable:
        return ClassLabels, *self.known

    def settle(self, y: Column | None) -> None:
        """Find the classes, if they were not given. Cells that are not labels are left for `encode` to refuse."""
        if self.are_given:
            return
        if y is None:
            raise ValueError("the classes must be known in advance here: give classes=, as a count or the labels")
        found: set[Label] = set()
        for start in range(0, y.length, _CHUNK):
            cells = y.raw(start, start + _CHUNK)
            cells = cells if cells.dtype == object else np.unique(cells)
            found.update(label for label in _distinct(cells.tolist()) if _is_class(label))
            if len(found) > _MOST_FOUND:
                raise DataError(f"y has over {_MOST_FOUND} distinct labels; if all are classes, give classes=", 0)
        if len(found) < 2:
            has = f"only the class {found.pop()!r}" if found else "no whole numbers or strings to take as classes"
            raise DataError(f"the first call's y has {has}; give classes=, as a count or the labels", 0)
        self.known = sorted(found, key=lambda label: (_kind(label), label))

    def encode(self, values: np.ndarray, first_row: int) -> tuple[np.ndarray, DataError | None]:
        """The codes up to the first label that is not a class, and the error for that one."""
        codes = self._codes(values)
        if not len(codes) or codes.min() >= 0:
            return codes, None
        good = int(codes.argmin())
        label = plain_label(values[good])
        cause = _not_a_label(label)
        if _is_label(label):
            listed = ", ".join(map(repr, self.known[:10])) + ", ..." * (len(self.known) > 10)
            source = "given" if self.are_given else "in the first call's y"
            cause = f"the label {label!r} is not among the classes {source} ({listed}); name them all with classes="
        return codes[:good], DataError(cause, first_row + good)

    def _codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's code, or -1."""
        classes, kinds = self.classes, {self.classes.dtype.kind, values.dtype.kind}
        if kinds <= set("iu") and self.known == list(range(len(classes))):
            return np.where((values >= 0) & (values < len(classes)), values, -1.0)
        if kinds <= set("biuf") or kinds in ({"U"}, {"S"}):
            order = classes.argsort()
            codes = order.take(classes[order].searchsorted(values), mode="clip")
            return np.where(classes[codes] == values, codes, -1.0)
        places = {label: place for place, label in enumerate(self.known)}
        return np.array([places.get(cell, -1) if isinstance(cell, Hashable) else -1 for cell in values.tolist()], float)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[scores.argmax(axis=1)]

    @staticmethod
    def probabilities(scores: np.ndarray) -> np.ndarray:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


Labels: TypeAlias = BinaryLabels | ClassLabels


def labels_among(cells: np.ndarray) -> list[Label]:
    """The distinct labels, in the order in which they come."""
    if cells.dtype != object:
        cells = cells[np.sort(np.unique(cells, return_index=True)[1])]
    return list(dict.fromkeys(filter(_is_label, map(plain_label, cells.tolist()))))


def _distinct(cells: list[Label]) -> Iterator[Label]:
    return map(plain_label, {cell for cell in cells if isinstance(cell, Hashable)})


def _is_class(label: Label) -> bool:
    return _is_label(label) and (not isinstance(label, float) or label.is_integer())


def _kind(label: Label) -> int:
    """Labels of one kind can be sorted, and share an array."""
    return isinstance(label, str) + 2 * isinstance(label, bytes)
