"""Class labels: from the user's values to the codes that kernels take, and back."""

from typing import Any

import numpy as np

from oeuvre_fast.errors import DataError


def checked_classes(classes: Any) -> list[Any] | None:
    """The `classes` argument as a list of plain labels. A whole number n stands for 0 to n - 1."""
    if classes is None:
        return None
    if isinstance(classes, int | np.integer):
        classes = range(classes)
    listed = [_plain(label) for label in classes] if np.iterable(classes) and not isinstance(classes, str) else []
    if len(listed) < 2 or not all(map(_is_label, listed)) or len(set(listed)) < len(listed):
        raise ValueError(f"classes must be two or more distinct numbers or strings, or their count; got {classes!r}")
    return listed


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _is_label(label: Any) -> bool:
    return isinstance(label, str | bytes) or (isinstance(label, int | float) and bool(np.isfinite(label)))


def _matches(values: np.ndarray, label: Any) -> np.ndarray:
    try:
        return np.asarray(values == label, dtype=bool)
    except (TypeError, ValueError):  # pandas' NA refuses to be true or false
        return np.array([_is_label(_plain(value)) and value == label for value in values], dtype=bool)


class BinaryLabels:
    """Codes two labels as -1 and 1, learning them as they come unless `classes` names them.

    Of two strings, the first seen is coded -1, since the other may come in a later call. The losses do not depend
    on that, and `sign` turns the model to face the label that sorts last.
    """

    def __init__(self, classes: list[Any] | None, symmetric: bool) -> None:
        if classes is not None and len(classes) != 2:
            raise ValueError(f'this loss takes two classes, not {len(classes)}; for more, use loss="softmax"')
        self._given, self._symmetric = classes is not None, symmetric
        self.known: list[Any] = list(classes or (None, None))  # the labels coded -1 and 1, or None until seen

    @property
    def sign(self) -> int:
        low, high = self.known
        return -1 if not self._given and isinstance(high, str | bytes) and high < low else 1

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
            low, high = (np.zeros(len(values), bool) if k is None else _matches(values, k) for k in self.known)
            fits = low | high
            good = len(values) if fits.all() else int(fits.argmin())
            cause = self._admit(_plain(values[good])) if good < len(values) else ""
            if cause or good == len(values):
                codes = (high.view(np.int8) - low.view(np.int8))[:good].astype(np.float64)
                return codes, DataError(cause, first_row + good) if cause else None

    def _admit(self, label: Any) -> str:
        """Learn a new label, or say why not."""
        seen = [known for known in self.known if known is not None]
        if not _is_label(label):
            return f"the label is {label!r}"
        is_text = isinstance(label, str | bytes)
        if not self._given and not is_text and label not in (-1, 0, 1):
            return (
                f"the label {label!r} does not fit a two-class loss, which takes 0/1, ±1, booleans or two strings; "
                "name other labels with classes=[negative, positive]"
            )
        if not self._given and is_text and not self._symmetric:
            return f"this learner must know if {label!r} is the positive label: give classes=[negative, positive]"
        place = len(seen) if is_text else int(label == 1)
        if len(seen) == 2 or self.known[place] is not None or any(isinstance(k, str | bytes) != is_text for k in seen):
            return f"the label {label!r} does not fit a two-class loss beside {' and '.join(map(repr, seen))}"
        self.known[place] = label
        return ""

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[(scores > 0).astype(np.intp)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, np.column_stack([scores, -scores])))
