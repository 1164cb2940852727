"""The options of both readers, checked and put in one form, so that two runs can be compared."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io._errors import ReadError, option

_CHOICES = {
    "format": ("csv", "tsv", "jsonl", "parquet", "npy", "svmlight", "arff"),
    "task": ("regression", "binary", "multiclass"),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
}
_RANGES = {
    "skip_lines": (0, 1 << 39),
    "seed": (0, (1 << 32) - 1),
    "category_slots": (1, limits.CATEGORY_SLOTS),
    "n_features": (1, limits.FEATURES),
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Options:
    """Columns are held as text: a name, or a position written out."""

    target: Any = None
    weight: Any = None
    current: Any = None
    previous: Any = None
    task: str | None = None
    classes: Any = field(default_factory=list)
    ignore: Any = field(default_factory=list)
    categorical: Any = field(default_factory=list)
    numeric: Any = field(default_factory=list)
    missing: Any = field(default_factory=list)
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    quoting: bool = True
    skip_lines: int = 0
    date_order: str | None = None
    category_slots: int | None = None
    n_features: int | None = None
    skip_bad_rows: bool = False
    shuffle: bool = False
    seed: int = 0

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Options":
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__})

    def __post_init__(self) -> None:
        for name in ("target", "weight", "current", "previous"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        for name in ("classes", "ignore", "categorical", "numeric", "missing"):
            setattr(self, name, _texts(getattr(self, name)))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                self._refuse(name, "one of " + ", ".join(map(repr, choices)))
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None:
                if not isinstance(value, Integral) or not low <= int(value) <= high:
                    self._refuse(name, f"a whole number from {low} to {high:,}")
                setattr(self, name, int(value))
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0':
                self._refuse("delimiter", "one ASCII character, 'tab' or 'space'")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            self._refuse("encoding", "the name of a text encoding, such as 'latin-1'")

    def _refuse(self, name: str, wanted: str) -> None:
        raise ReadError(f"{option(name, ...)} must be {wanted}, not {getattr(self, name)!r}")


def position(column: str) -> int | None:
    """The position that `column` spells, if it spells one."""
    digits = column.removeprefix("-")
    return int(column) if digits.isdecimal() and len(digits) < 10 else None


def _texts(value: object) -> list[str]:
    if value is None:
        return []
    return [str(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else [str(value)]
