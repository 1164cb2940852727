"""svmlight (LIBSVM) text: a label, then `index:value` pairs."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from oeuvre_fast._inputs.arrow import floats, select, split_lines, strings
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import signed, unsigned
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import LARGEST_CELL, cast, plain_numbers
from oeuvre_fast.encoding._errors import quote
from oeuvre_fast.encoding._rows import Hints, RawBlock
from oeuvre_fast.io._pieces import Chunk

BLANK, ROW, NO_LABEL, NOT_A_PAIR, INDEX_TOO_LARGE = range(5)

_EXACT_DIGITS = 15  # a whole number of this many digits is below 2**53, and so is an exact float
_POWERS = np.array([float(10**k) for k in range(_EXACT_DIGITS + 1)])
_NEWLINE, _SPACE, _HASH, _COLON, _POINT, _MINUS, _PLUS, _ZERO = b"\n #:.-+0"
_Q, _I, _D = b"qid"

_NOT_FINITE, _REPEATED = -1, -2
_CAUSES = {
    NO_LABEL: "the line does not start with a label",
    NOT_A_PAIR: "the line has something other than index:value pairs",
    INDEX_TOO_LARGE: f"a feature index is beyond the limit of {limits.FEATURE_INDEX:,}",
    _NOT_FINITE: f"the value of feature {{}} is not a finite number within the limit of {LARGEST_CELL:g}",
    _REPEATED: "feature {} is given twice",
}


def parse_svmlight(chunk: Chunk, hints: Hints) -> RawBlock:
    status, labels, rows, not_finite = _parse(chunk.text, chunk.last - chunk.first + 1)
    culprits: dict[int, int] = {}

    def refuse(entries: np.ndarray, cause: int) -> None:
        lines = np.searchsorted(rows.indptr, entries, side="right") - 1
        fresh = status[lines] == ROW
        status[lines[fresh]] = cause
        culprits.update(zip(lines[fresh].tolist(), rows.indices[entries[fresh]].tolist(), strict=True))

    refuse(not_finite, _NOT_FINITE)
    if not rows.has_sorted_indices:
        rows.sort_indices()
        refuse(np.setdiff1d(np.flatnonzero(np.diff(rows.indices) == 0) + 1, rows.indptr), _REPEATED)

    good, bad = status == ROW, {}
    if not good.all():
        texts = split_lines(chunk.text)
        for line in np.flatnonzero(~good & (status != BLANK)).tolist():
            cause = _CAUSES[status[line]].format(culprits.get(line))
            bad[chunk.first + line] = f"{cause}: {quote(texts[line].as_py().strip())}"
        labels, rows = select(labels, good), rows[good]
    return RawBlock(
        pa.RecordBatch.from_arrays([labels], ["label"]), chunk.first + np.flatnonzero(good), bad, sparse=rows
    )


def _parse(data: bytes, lines: int) -> tuple[np.ndarray, pa.Array, csr_array, np.ndarray]:
    text = np.frombuffer(data, np.uint8)
    room = len(text) // 3  # the shortest pair is " 1:"; memory that is not written costs nothing
    status = np.empty(lines, np.int64)
    indptr, label_ends = np.zeros(lines + 1, np.int64), np.zeros(lines + 1, np.int64)
    indices, values = np.empty(room, np.int64), np.empty(room)
    labels, hard = np.empty_like(text), np.empty_like(text)
    hard_ends, hard_at = np.empty(room + 1, np.int64), np.empty(room, np.int64)
    hard_ends[0] = 0
    args = text, limits.FEATURE_INDEX, status, indptr, indices, values, labels, label_ends, hard, hard_ends, hard_at
    n_hard, out_of_order = specialise(scan, *args)(*args)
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


def scan(
    text: np.ndarray,
    largest: int,
    status: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    label_ends: np.ndarray,
    hard: np.ndarray,
    hard_ends: np.ndarray,
    hard_at: np.ndarray,
) -> tuple[int, int]:
    """Scan whole lines into CSR arrays, a row for each line. Count the hard values, and the indices out of order.

    A value of up to 15 digits with no exponent is a quotient of two exact floats, so one division rounds it
    correctly. Any other is hard: its text goes to `hard` and its place to `hard_at`, for a full parser.
    Every loop stops at a line ending, with which `text` must end; the outputs need room for each pair and line.
    """
    one, two = unsigned(1), unsigned(2)
    i = unsigned(0)
    count = n_hard = hard_size = label_size = out_of_order = 0
    for line in range(len(status)):
        while text[i] <= _SPACE and text[i] != _NEWLINE:
            i += one
        state, last = BLANK, -1
        while text[i] > _SPACE and text[i] != _HASH:
            state = NO_LABEL if text[i] == _COLON or state == NO_LABEL else ROW
            labels[label_size] = text[i]
            label_size += 1
            i += one
        while state == ROW:
            while text[i] <= _SPACE and text[i] != _NEWLINE:
                i += one
            if text[i] == _NEWLINE or text[i] == _HASH:
                break
            if text[i] == _Q and text[i + one] == _I and text[i + two] == _D and text[i + two + one] == _COLON:
                while text[i] > _SPACE and text[i] != _HASH:
                    i += one
                continue
            start = i
            index = 0
            while _ZERO <= text[i] <= _ZERO + 9 and index <= largest:
                index = 10 * index + (signed(text[i]) - _ZERO)
                i += one
            if index > largest:
                state = INDEX_TOO_LARGE
                break
            if i == start or text[i] != _COLON:
                state = NOT_A_PAIR
                break
            i += one
            start = i
            negative = text[i] == _MINUS
            if negative or text[i] == _PLUS:
                i += one
            mantissa = digits = decimals = 0
            while _ZERO <= text[i] <= _ZERO + 9:
                mantissa = 10 * mantissa + (signed(text[i]) - _ZERO)
                digits += 1
                i += one
            if text[i] == _POINT:
                i += one
                while _ZERO <= text[i] <= _ZERO + 9:
                    mantissa = 10 * mantissa + (signed(text[i]) - _ZERO)
                    decimals += 1
                    i += one
            if 0 < digits + decimals <= _EXACT_DIGITS and text[i] <= _SPACE:
                value = mantissa / _POWERS[decimals] if decimals else float(mantissa)
                values[count] = -value if negative else value
            else:
                i = start
                while text[i] > _SPACE and text[i] != _HASH:
                    hard[hard_size] = text[i]
                    hard_size += 1
                    i += one
                hard_at[n_hard] = count
                n_hard += 1
                hard_ends[n_hard] = hard_size
            out_of_order += index <= last
            indices[count] = last = index
            count += 1
        while text[i] != _NEWLINE:
            i += one
        i += one
        status[line] = state
        indptr[line + 1] = count
        label_ends[line + 1] = label_size
    return n_hard, out_of_order
