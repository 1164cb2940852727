"""svmlight (LIBSVM) text: a label, then `index:value` pairs."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from oeuvre_fast._inputs.arrow import floats, select, split_lines, strings
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.encoding._blocks import Block, Hints
from oeuvre_fast.encoding._cells import LARGEST_CELL, cast, plain_numbers
from oeuvre_fast.encoding._errors import quote
from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io import _svmlight_kernel as kernel
from oeuvre_fast.io._pieces import Chunk

_NOT_FINITE, _REPEATED = -1, -2
_CAUSES = {
    kernel.NO_LABEL: "the line does not start with a label",
    kernel.NOT_A_PAIR: "the line has something other than index:value pairs",
    kernel.INDEX_TOO_LARGE: f"a feature index is beyond the limit of {limits.FEATURE_INDEX:,}",
    _NOT_FINITE: f"the value of feature {{}} is not a finite number within the limit of {LARGEST_CELL:g}",
    _REPEATED: "feature {} is given twice",
}


def parse_svmlight(chunk: Chunk, hints: Hints) -> Block:
    status, labels, rows, not_finite = _scan(chunk.text, chunk.last - chunk.first + 1)
    culprits: dict[int, int] = {}

    def refuse(entries: np.ndarray, cause: int) -> None:
        lines = np.searchsorted(rows.indptr, entries, side="right") - 1
        fresh = status[lines] == kernel.ROW
        status[lines[fresh]] = cause
        culprits.update(zip(lines[fresh].tolist(), rows.indices[entries[fresh]].tolist(), strict=True))

    refuse(not_finite, _NOT_FINITE)
    if not rows.has_sorted_indices:
        rows.sort_indices()
        refuse(np.setdiff1d(np.flatnonzero(np.diff(rows.indices) == 0) + 1, rows.indptr), _REPEATED)

    good, bad = status == kernel.ROW, {}
    if not good.all():
        texts = split_lines(chunk.text)
        for line in np.flatnonzero(~good & (status != kernel.BLANK)).tolist():
            cause = _CAUSES[status[line]].format(culprits.get(line))
            bad[chunk.first + line] = f"{cause}: {quote(texts[line].as_py().strip())}"
        labels, rows = select(labels, good), rows[good]
    return Block(pa.RecordBatch.from_arrays([labels], ["label"]), chunk.first + np.flatnonzero(good), bad, sparse=rows)


def _scan(data: bytes, lines: int) -> tuple[np.ndarray, pa.Array, csr_array, np.ndarray]:
    text = np.frombuffer(data, np.uint8)
    room = len(text) // 3  # the shortest pair is " 1:"; memory that is not written costs nothing
    status = np.empty(lines, np.int64)
    indptr, label_ends = np.zeros(lines + 1, np.int64), np.zeros(lines + 1, np.int64)
    indices, values = np.empty(room, np.int64), np.empty(room)
    labels, hard = np.empty_like(text), np.empty_like(text)
    hard_ends, hard_at = np.empty(room + 1, np.int64), np.empty(room, np.int64)
    hard_ends[0] = 0
    args = text, limits.FEATURE_INDEX, status, indptr, indices, values, labels, label_ends, hard, hard_ends, hard_at
    n_hard, out_of_order = specialise(kernel.scan, *args)(*args)
    hard_at = hard_at[:n_hard]
    values[hard_at] = _numbers(strings(hard, hard_ends[: n_hard + 1]))
    for array in (values, indices):
        array.resize(indptr[-1], refcheck=False)  # SciPy would copy a slice
    rows = csr_array((values, indices, indptr), (lines, limits.FEATURE_INDEX + 1))
    rows.has_sorted_indices = not out_of_order
    unusable = hard_at[~(np.abs(values[hard_at]) <= LARGEST_CELL)]
    return status, strings(labels[: label_ends[-1]].copy(), label_ends), rows, unusable


def _numbers(texts: pa.Array) -> np.ndarray:
    values = cast(texts)
    if values is None:
        plain = plain_numbers(texts)
        values = np.full(len(texts), np.nan)
        values[plain] = floats(select(texts, plain))
    return values
