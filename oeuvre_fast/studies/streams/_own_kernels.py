"""The kernels that join a user's stream to a study. They are reached by address, so no learner compiles again."""

import functools
import math
import random
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.compose import Function, is_none, is_number
from oeuvre_fast._jit.mistakes import wrong_result
from oeuvre_fast._jit.own_code import INTEGER, VECTOR, compile_own, number_function, record_kind
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.studies.streams._kernel import Addresses, Distribution, compile_stream


class OwnStream(NamedTuple):
    addresses: Addresses
    has_target: bool
    functions: tuple[Function, Function, Function]  # start, draw and true_loss, for Python to call


@functools.cache
def compile_own_stream(start: Function, draw: Function, true_loss: Function, record: np.dtype) -> OwnStream:
    """`concept` holds the state and then the memory: in its first row as they are, in its second as they began."""
    kinds, fields = {"state": record_kind(record), "memory": VECTOR}, len(record.names or ())
    own_start, _ = compile_own(start, boundscheck=True, **kinds)
    own_draw, target = compile_own(draw, boundscheck=True, **kinds, step=INTEGER, x=VECTOR)
    own_truth = number_function(true_loss, boundscheck=True, **kinds, step=INTEGER, scores=VECTOR)
    has_target = not is_none(target)
    if has_target and not is_number(target):
        raise wrong_result(draw, "a number or nothing, having filled x", target)

    def begin(source: Distribution, seed: int) -> int:
        values = source.concept[0]
        for j in range(len(values)):
            values[j] = source.concept[1, j]
        # In compiled code these generators belong to the thread, and a run stays on one thread.
        np.random.seed(seed)
        random.seed(seed + 2**31)
        own_start(values[:fields].view(record)[0], values[fields:])
        return signed(0)

    def fill(source: Distribution, first_row: int, batch: int, X: np.ndarray, y: np.ndarray) -> int:
        values, width, classes = source.concept[0], source.probes.shape[1], len(source.codes)
        state, memory = values[:fields].view(record)[0], values[fields:]
        for i in range(len(y)):
            x = part(X, i * width, width)
            x[:] = 0.0
            drawn = own_draw(state, memory, (first_row + i) // batch + 1, x)
            y[i] = checksum = 0.0 if drawn is None else 1.0 * drawn
            for j in range(width):
                checksum += x[j]
            if not math.isfinite(checksum):
                raise ValueError("a stream's draw must give finite features and a finite target")
            if classes:
                if not (0 <= y[i] < classes and y[i] == int(y[i])):
                    raise ValueError("a stream's draw must return a whole number from 0 to classes - 1")
                y[i] = source.codes[int(y[i])]
        return signed(0)

    def set_probes(source: Distribution, step: int) -> int:
        return signed(0)

    def truth(source: Distribution, step: int, scores: np.ndarray) -> int:
        values = source.concept[0]
        source.run[0].true_loss = own_truth(values[:fields].view(record)[0], values[fields:], step, scores)
        return signed(0)

    for kernel in begin, fill, set_probes, truth:
        kernel.from_user = True  # type: ignore[union-attr]
    addresses = compile_stream(Distribution, begin, fill, set_probes, truth)
    return OwnStream(addresses, has_target, (own_start, own_draw, own_truth))
