"""Tables as CSV, with users' text kept as text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from oeuvre_fast._core.files import FORMULA
from oeuvre_fast._inputs.arrow import texts
from oeuvre_fast.encoding._cells import is_number


class Choices(NamedTuple):
    """A column of text, in which each row has the index of one of a few `names`."""

    names: Sequence[str]
    indices: np.ndarray


Columns = Mapping[str, np.ndarray | Choices]


def as_csv(columns: Columns, *, header: bool, filled: np.ndarray | None = None) -> bytes:
    """The cells of a row are left empty unless it is `filled`. A heading must not start with a user's text."""
    heading, body = io.StringIO(), io.BytesIO()
    if header:
        csv.writer(heading, lineterminator="\n").writerow(columns)
    names = [name for column in columns.values() if isinstance(column, Choices) for name in column.names]
    quoting = "needed" if re.search('[,"\r\n]', "".join(names)) else "none"  # Arrow quotes all text, or none
    table = pa.table({name: _arrow(column, filled) for name, column in columns.items()})
    arrow_csv.write_csv(table, body, arrow_csv.WriteOptions(include_header=False, quoting_style=quoting))
    rows = body.getvalue()
    if filled is not None and len(columns) == 1 and quoting == "none" and not filled.all():
        rows = re.sub(rb"(?m)^\n", b'""\n', rows)  # most readers would pass over an empty line
    return heading.getvalue().encode() + rows


def _arrow(column: np.ndarray | Choices, filled: np.ndarray | None) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than most runs."""
    if isinstance(column, Choices):
        safe = [name if is_number(name) else re.sub(FORMULA, r"'\1", name) for name in column.names]
        return texts(safe).take(_arrow(column.indices, filled))
    mask = None if filled is None else pa.py_buffer(np.packbits(filled, bitorder="little"))
    buffers = [mask, pa.py_buffer(np.ascontiguousarray(column))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)
