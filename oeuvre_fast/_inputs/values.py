"""What one of the user's values is, whatever held it: as a table's cell, as a key or a label, or as nested cells."""

import contextlib
import datetime as dt
import itertools
import math
import numbers
import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

import numpy as np

from oeuvre_fast._inputs.containers import UserData, is_null

MISSING = "(missing)"  # how a gap is shown as a key
EXACT_INTEGERS = 2**53  # from here up, a float may stand for several integers
NESTED = Mapping, list, tuple, np.ndarray
TRUTHS = {text: value for value in (False, True) for text in (str(value), str(value).lower(), str(value).upper())}
NESTING = 32  # levels, at most
TOO_DEEP = f"the nesting is deeper than the limit of {NESTING}"

_SINGLE = {str, float, int, bool, type(None)}
_SECOND = dt.timedelta(seconds=1)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,39})(\.0)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\b|[0-9-]{10}T")


def plain(value: UserData) -> UserData:
    """Python's own value for one of NumPy's. A time in nanoseconds would otherwise become an integer."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def cells_of(array: np.ndarray) -> list[UserData]:
    return (array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array).tolist()


def as_cell(value: UserData) -> float | str:
    """A number, with NaN for a gap, or else text. A duration is its seconds, and a moment is in UTC."""
    if type(value) is str or type(value) is float:
        return value
    if value is None or type(value) is bool:  # as below, but sooner
        return math.nan if value is None else str(value).lower()
    if isinstance(value, np.timedelta64):
        return float((value if value.dtype == "m8[ns]" else value.astype("m8[us]")) / np.timedelta64(1, "s"))
    value = plain(value.value if isinstance(value, Enum) and isinstance(value, str | int) else value)
    if isinstance(value, bool):
        return str(value).lower()
    if is_null(value) or (isinstance(value, dt.datetime) and value != value):
        return math.nan
    if isinstance(value, Decimal) and value.is_finite() and abs(value) >= EXACT_INTEGERS and value == int(value):
        value = int(value)
    if isinstance(value, numbers.Real | Decimal) and not (isinstance(value, int) and abs(value) >= EXACT_INTEGERS):
        return float(value)
    if isinstance(value, dt.timedelta):
        return value / _SECOND
    if isinstance(value, dt.datetime):
        moment = value.astimezone(dt.UTC) if value.tzinfo else value
        return dt.datetime.combine(moment.date(), moment.time()).isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        is_uuid = len(value) == 16 and not value.decode(errors="surrogateescape").isprintable()  # as Polars holds one
        return str(uuid.UUID(bytes=value)) if is_uuid else value.decode(errors="backslashreplace")
    return str(value)


def spell(cell: float | str) -> str:
    return cell if isinstance(cell, str) else str(int(cell)) if cell.is_integer() and abs(cell) < 1e22 else repr(cell)


def as_key(value: UserData) -> str | int | None:
    """Text or a whole number, or None for a gap. Whole floats count, since a table often holds identifiers as such."""
    if isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return bool(value) if isinstance(value, bool | np.bool_) else int(value)
    if isinstance(cell := as_cell(value), str):
        return int(cell) if isinstance(value, Decimal) else cell
    return None if cell != cell else int(cell) if cell.is_integer() else repr(cell)


def written_as(text: str) -> str | int:
    """The key of the boolean, whole number or moment that a program writes as this text, or else the text."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _DATE.match(text):
        with contextlib.suppress(ValueError, OverflowError):
            return spell(as_cell(dt.datetime.fromisoformat(text)))
    return TRUTHS.get(text, text)


def legacy_cell(value: UserData) -> float | str:
    """`as_cell`, for a model that `is_legacy`."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = (value.astype("M8[us]") if isinstance(value, np.datetime64) else value).item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_printed = isinstance(value, dt.datetime | dt.timedelta | Decimal | Enum) and not isinstance(value, int)
    return str(value) if is_printed and value == value else as_cell(value)


def flat_items(value: UserData, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, UserData]]:
    """The values in an event or a line of JSON, with names such as `user.age` and `pixels.0`."""
    if depth > NESTING or len(prefix) > 1 << 10:
        raise ValueError(TOO_DEEP if depth > NESTING else "a key with values nested in it is too long")
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        name = prefix + (escaped(text) if "." in (text := str(key)) else text)
        if type(item) not in _SINGLE and (isinstance(item, list) or (isinstance(item, NESTED) and np.iterable(item))):
            yield from flat_items(item, f"{name}.", depth + 1)
        else:
            yield name, item


def escaped(key: str) -> str:
    """The key "a.b" is `a\\.b`, so that it stays apart from the "b" inside "a"."""
    return key.replace(".", "\\.")


def unescaped(name: str) -> str:
    return name.replace("\\.", ".")


def column_names(keys: Collection[str]) -> dict[str, str]:
    """Each key by its column's name, which has escapes only where it needs them to differ from another."""
    plain = list(map(unescaped, keys))
    counts = Counter(plain)
    return {name if counts[name] == 1 else key: key for name, key in zip(plain, keys, strict=True)}


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of few distinct keys, such as segments. Each row has the index of one, which is far quicker to look up.

    The `keys` may repeat, and None is a gap.
    """

    keys: Sequence[UserData]
    indices: np.ndarray
    are_text: bool = False  # whether they come from a file, which has no types

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        starts = itertools.accumulate((len(part.keys) for part in parts), initial=0)
        indices = np.concatenate([part.indices + start for part, start in zip(parts, starts, strict=False)])
        return cls([key for part in parts for key in part.keys], indices, parts[0].are_text)

    def __getitem__(self, rows: slice | np.ndarray) -> "Coded":
        keys, indices = self.keys, self.indices[rows]
        if len(keys) > len(indices):  # every key is looked up, so keep only those of these rows
            keys, indices = [keys[k] for k in indices.tolist()], np.arange(len(indices))
        return Coded(keys, indices, self.are_text)

    def are_empty(self) -> np.ndarray:
        return np.array([key is None for key in self.keys])[self.indices]
