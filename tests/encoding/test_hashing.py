"""The compiled hash tells categories apart exactly as the rules in Python do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oeuvre_fast.encoding._cells import Cells

PIECES = [
    *"0179eEaZ.,-+ \t/é?",
    "  ",
    "00",
    "NA",
    "null",
    "e+05",
    "9007199254740992",
    "abcdefgh",
    "\0",
    "ß",
    "\N{FULLWIDTH DIGIT ONE}",
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), min_size=1, max_size=30)


def groups(codes):
    first = {}
    return [None if code != code else first.setdefault(code, i) for i, code in enumerate(codes)]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(TEXTS, st.sampled_from([[], ["-1", "Z Z", "7.0"]]), st.integers(0, 3))
def test_a_column_has_the_codes_of_its_cells_and_the_groups_of_the_plain_rule(texts, missing, skipped):
    cells, texts = Cells(missing), [*texts, *(f" {text.upper()}" for text in texts)]
    column = pa.array(["x"] * skipped + texts)[skipped:]
    codes = cells.codes(column, ".", "key")
    np.testing.assert_array_equal(codes, [cells.code(text, ".", "key") for text in texts])
    np.testing.assert_array_equal(codes, cells.codes(column.dictionary_encode(), ".", "key"))
    assert groups(codes) == groups(cells.codes(column, ".", "text"))


@pytest.mark.parametrize("number", [0, -3, 7, 2**53 - 1, 2**53, 10**18, 0.5, np.inf])
def test_a_number_is_the_category_of_its_text(number):
    cells = Cells([])
    assert cells.codes(pa.array([float(number)]), ".", "key") == cells.codes(pa.array([str(number)]), ".", "key")


def test_a_null_is_a_gap_whatever_lies_under_it():
    column = pa.StringArray.from_buffers(2, *pa.array(["ab", "cd"]).buffers()[1:], pa.py_buffer(b"\1"))
    assert np.isnan(Cells([]).codes(column, ".", "key")).tolist() == [False, True]


@pytest.mark.parametrize("form", ["{:08x}", "user {}", "https://example.org/a/long/path/{}/index"])
def test_a_million_ids_all_differ(form):
    ids = pa.array([form.format(i) for i in range(1_000_000)])
    assert len(np.unique(Cells([]).codes(ids, ".", "key"))) == len(ids)


def test_the_hash_is_the_one_that_stored_models_hold():
    codes = Cells([]).codes(pa.array(["a", "3f9c01be", "a text of three words", "café"]), ".", "key")
    assert [code.hex()[4:17] for code in codes] == ["3ade50d406c96", "c471b79172a63", "56d1e8eea3771", "5fd59fd3303c1"]
