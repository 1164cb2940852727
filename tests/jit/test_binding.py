"""A kernel gets back from `unbind` just what Python gave to `Bound`."""

import gc
import weakref
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import Bound, unbind


class Part(NamedTuple):
    small: np.int8
    nothing: None
    table: np.ndarray
    flag: bool
    inner: tuple
    state: np.ndarray


def read(bound, out):
    part = unbind(bound)
    out[0], out[1] = part.small, part.flag
    out[2], out[3], out[4] = part.inner
    out[5], out[6] = part.table.shape
    out[7] = part.table[2, 1]
    part.state[0].steps += 1


def bind(table):
    state = np.zeros(1, [("total", float), ("steps", int)])
    return Bound(Part(np.int8(-3), None, table, True, (np.float32(0.5), -(2**40), 0.1), state))


def call(bound):
    out = np.zeros(8)
    specialise(read, bound, out)(bound, out)
    return out.tolist()


def test_numbers_of_each_size_and_arrays_of_each_layout_come_back():
    whole = np.arange(48.0).reshape(6, 8)
    for table in whole, whole.T, whole[::-2, 1::3]:
        assert call(bind(table)) == [-3, 1, 0.5, -(2**40), 0.1, *table.shape, table[2, 1]]


def test_a_kernel_and_python_see_each_others_changes_to_arrays():
    bound = bind(np.zeros((3, 2)))
    call(bound)
    bound.value.table[2, 1] = 7
    assert call(bound)[7] == 7
    assert bound.value.state["steps"][0] == 2


def test_the_arrays_live_as_long_as_the_address():
    table = np.ones((3, 2))
    alive, bound = weakref.ref(table), bind(table)
    del table
    gc.collect()
    assert alive() is not None
    assert call(bound)[7] == 1
    del bound
    gc.collect()
    assert alive() is None


def test_one_compile_serves_all_values_of_a_kind_and_no_others():
    out = np.zeros(8)
    first, same, other = (specialise(read, bind(t), out) for t in (np.ones((3, 2)), np.ones((4, 5)), np.ones((3, 2)).T))
    assert first is same
    assert first is not other
