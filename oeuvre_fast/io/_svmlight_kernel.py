"""The compiled scan of svmlight text."""

import numpy as np

from oeuvre_fast._jit.pointers import signed, unsigned

BLANK, ROW, NO_LABEL, NOT_A_PAIR, INDEX_TOO_LARGE = range(5)

_EXACT_DIGITS = 15  # a whole number of this many digits is below 2**53, and so is an exact float
_POWERS = np.array([float(10**k) for k in range(_EXACT_DIGITS + 1)])
_NEWLINE, _SPACE, _HASH, _COLON, _POINT, _MINUS, _PLUS, _ZERO = b"\n #:.-+0"
_Q, _I, _D = b"qid"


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
