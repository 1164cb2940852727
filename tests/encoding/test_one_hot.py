"""The compiled slots and rows, beside plain Python."""

import numpy as np
import pytest
from oeuvre_fast.encoding._one_hot import dense_rows, sparse_rows

from oeuvre_fast.encoding._slots import Slots


def found(slots, codes):
    out = np.empty(len(codes), np.int32)
    return out, slots.find(codes, out)


@pytest.mark.parametrize("batch", [1, 7, 5000])
def test_categories_take_slots_as_they_come_and_keep_them(batch):
    # Far more categories than the memo has places, so that some must push others out.
    codes = np.random.default_rng(0).zipf(1.1, 5000).astype(float)
    slots, given, first_shared = Slots(5, words_only=False), [], None
    for start in range(0, len(codes), batch):
        out, shared = found(slots, codes[start : start + batch])
        given += out.tolist()
        if first_shared is None and shared is not None:
            first_shared = start + shared

    slot_of = dict(zip(codes.tolist(), given, strict=True))
    assert given == [slot_of[code] for code in codes.tolist()]
    assert list(slot_of.values())[:5] == [0, 1, 2, 3, 4]
    assert set(given) == {0, 1, 2, 3, 4}
    assert first_shared == codes.tolist().index(list(slot_of)[5])


def test_both_zeros_are_one_category_and_all_gaps_another():
    out, _ = found(Slots(4, words_only=False), np.array([0.0, np.nan, -0.0, -np.nan, 5e-324]))
    assert out.tolist() == [0, 1, 0, 1, 2]


@pytest.mark.parametrize("count", [1, 300])
def test_dense_and_sparse_rows_are_the_plain_rows(count):
    rng = np.random.default_rng(0)
    at, firsts, width = np.array([0, 5]), np.array([1, 6]), 10
    values, slots = rng.normal(size=(count, 2)).T, rng.integers(-1, 4, (2, count), np.int32)
    expected = np.zeros((count, width))
    for i in range(count):
        expected[i, at] = values[:, i]
        expected[i, [first + slot for first, slot in zip(firsts, slots[:, i], strict=True) if slot >= 0]] = 1
    np.testing.assert_array_equal(dense_rows(values, at, slots, firsts, width), expected)
    np.testing.assert_array_equal(sparse_rows(values, at, slots, firsts, width).toarray(), expected)
