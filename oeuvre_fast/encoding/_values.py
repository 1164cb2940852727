"""Python's values as the cells of a file, so that an event or a frame is read as the same table in a file would be."""

import datetime
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.containers import UserData, is_null
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._arrow import doubles, texts
from oeuvre_fast.encoding._hashing import EXACT_INTEGERS
from oeuvre_fast.encoding._keys import escaped

NESTED = Mapping, list, tuple, np.ndarray


def as_cell(value: UserData) -> float | str:
    """A number, with NaN for a gap, or else text."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return str(value).lower()
    if is_null(value) or (isinstance(value, datetime.datetime) and value != value):
        return math.nan
    if isinstance(value, numbers.Real) and not (isinstance(value, int) and abs(value) >= EXACT_INTEGERS):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_column(values: Sequence[UserData]) -> pa.Array:
    cells = list(map(as_cell, values))
    if not any(isinstance(cell, str) for cell in cells):
        return doubles(np.array(cells, np.float64))
    return texts([valid(cell) if isinstance(cell, str) else "" if math.isnan(cell) else repr(cell) for cell in cells])


def valid(text: str) -> str:
    """Python and JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def flat_items(value: UserData, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, UserData]]:
    """The values in an event, named as those of a line of JSON are."""
    if depth > limits.NESTING:
        raise ValueError(f"the nesting is deeper than the limit of {limits.NESTING}")
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        name = prefix + escaped(str(key))
        if isinstance(item, NESTED) and np.iterable(item):
            yield from flat_items(item, f"{name}.", depth + 1)
        else:
            yield name, item
