"""The compiled scan of svmlight text. It calls nothing outside this file, so Numba's cache cannot go stale."""

import numba
import numpy as np

BLANK, ROW, NO_LABEL, NOT_A_PAIR, INDEX_TOO_LARGE = range(5)

_POWERS = np.array([float(10**k) for k in range(16)])
_NEWLINE, _SPACE, _HASH, _COLON, _POINT, _MINUS, _PLUS, _ZERO = b"\n #:.-+0"
_Q, _I, _D = b"qid"


@numba.njit(cache=True, nogil=True)
def scan(  # type: ignore[no-untyped-def]
    text, largest, status, indptr, indices, values, labels, label_ends, hard, hard_ends, hard_at
):
    """Scan whole lines into CSR arrays, a row for each line, and return the number of hard values and of disorders.

    A value of up to 15 digits with no exponent is a quotient of two exact floats, so one division rounds it
    correctly. Any other is hard: its text goes to `hard` and its place to `hard_at`, for a full parser.
    Every loop stops at a line ending, with which `text` must end; the outputs need room for each pair and line.
    """
    one, two = np.uint64(1), np.uint64(2)
    i = np.uint64(0)  # unsigned, so that no index is checked for being negative
    count = n_hard = hard_size = label_size = disorders = 0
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
                index = 10 * index + (np.int64(text[i]) - _ZERO)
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
                mantissa = 10 * mantissa + (np.int64(text[i]) - _ZERO)
                digits += 1
                i += one
            if text[i] == _POINT:
                i += one
                while _ZERO <= text[i] <= _ZERO + 9:
                    mantissa = 10 * mantissa + (np.int64(text[i]) - _ZERO)
                    decimals += 1
                    i += one
            if 0 < digits + decimals <= 15 and text[i] <= _SPACE:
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
            disorders += index <= last
            indices[count] = last = index
            count += 1
        while text[i] != _NEWLINE:
            i += one
        i += one
        status[line] = state
        indptr[line + 1] = count
        label_ends[line + 1] = label_size
    return n_hard, disorders
