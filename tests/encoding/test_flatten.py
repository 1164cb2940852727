from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from oeuvre_fast.encoding._tables import flat_width, flatten

ITEM = pa.int8()


def columns(array):
    return {path[1:]: column.to_pylist() for path, column in flatten(("a",), array)}


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
def test_short_and_missing_lists_are_padded(kind):
    lists = pa.array([[9, 9, 9], [1, None], None, [], [3], [4, 5]], kind(ITEM))[1:]
    assert columns(lists) == {(0,): [1, None, None, 3, 4], (1,): [None, None, None, None, 5]}
    assert flat_width(lists) == 2


def test_views_may_overlap_and_be_out_of_order():
    assert columns(pa.ListViewArray.from_arrays([1, 0], [2, 2], [1, 2, 3])) == {(0,): [2, 1], (1,): [3, 2]}


def test_a_tensor_has_its_columns_even_where_it_is_missing():
    stored = pa.array([[1, 2], None, [3, 4]], pa.list_(ITEM, 2))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(ITEM, [2]), stored)
    assert columns(tensors[1:]) == {(0,): [None, 3], (1,): [None, 4]}
    assert columns(tensors[1:2]) == {(0,): [None], (1,): [None]}
    assert columns(tensors[2:]) == {(0,): [3], (1,): [4]}


@pytest.mark.parametrize(
    ("array", "kind", "values"),
    [
        (pa.array([2**53, -(2**53)]), "double", [2**53, -(2**53)]),
        (pa.array([-(2**53) - 1, None]), "int64", [-(2**53) - 1, None]),
        (pa.array([2**64 - 1], pa.uint64()), "uint64", [2**64 - 1]),
        (pa.array([[2**53 + 1]]), "int64", [2**53 + 1]),
        (pa.array([2**53 + 1]).dictionary_encode(), "int64", [2**53 + 1]),
        (pa.array(np.array([1.5], np.float16)), "double", [1.5]),
        (pa.array([1, 0], pa.bool8()), "double", [1, 0]),
        (pa.array([Decimal("1.10")]), "double", [1.1]),
        (pa.array([b"\xff"]), "string", [r"\xff"]),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), ITEM)), "string", ["[('k', 1)]"]),
    ],
)
def test_the_type_of_a_flat_column(array, kind, values):
    ((_, column),) = flatten(("a",), array)
    assert (str(column.type), column.to_pylist()) == (kind, values)
