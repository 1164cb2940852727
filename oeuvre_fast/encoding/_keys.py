"""Columns that keep the text that the file gives them: keys, of which there are few, and ids, which may be millions."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oeuvre_fast._inputs.arrow import distinct, floats, integers_as_text, is_text, texts
from oeuvre_fast._inputs.values import MISSING, Coded, spell
from oeuvre_fast.encoding._hashing import NO_RULES, hash_column


def taken(array: pa.Array, indices: np.ndarray) -> pa.Array:
    """Given NumPy's indices, Arrow would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer]))


def as_keys(columns: Sequence[pa.Array]) -> Coded:
    """Several columns are crossed, into keys such as `north, web`."""
    if len(columns) == 1:
        return _keys_of(columns[0])
    parts = [taken(texts(list(map(_as_part, one.keys))), one.indices) for one in map(_keys_of, columns)]
    return _keys_of(pc.binary_join_element_wise(*parts, texts([", "])[0]))


def _keys_of(array: pa.Array) -> Coded:
    if is_text(array := integers_as_text(array)):
        found, indices = distinct(array)
        keys = [text or None for text in pc.ascii_trim_whitespace(found).to_pylist()] + [None]
    else:
        numbers, indices = np.unique(floats(array), return_inverse=True)
        keys = [spell(number) if number == number else None for number in numbers.tolist()]
    return Coded(keys, indices, are_text=True)


def _as_part(key: str | None) -> str:
    """It is quoted as in CSV where two crossed keys might otherwise be the same."""
    if key is None:
        return MISSING
    return '"' + key.replace('"', '""') + '"' if key == MISSING or re.search('[,"]', key) else key


def as_ids(array: pa.Array) -> pa.Array:
    """The text of each row's key, with no work in Python for each. A gap is null or empty."""
    try:
        array = array.cast(pa.int64()) if array.type == pa.float64() else array
    except pa.ArrowInvalid:  # not all are whole
        coded = _keys_of(array)
        array = taken(texts([key or "" for key in coded.keys]), coded.indices)
    return pc.ascii_trim_whitespace(array.cast(pa.string()))


def id_codes(ids: pa.Array) -> np.ndarray:
    """A hash of each of `as_ids`, which is the same in every process, or NaN for a gap."""
    codes = np.empty(len(ids))
    hash_column(ids, NO_RULES._replace(keeps_case=True), codes, are_folded=True)
    codes[~(floats(pc.binary_length(ids)) > 0)] = np.nan
    return codes
