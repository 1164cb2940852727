"""A number too large to learn from is a bad row."""

import pytest

from oeuvre_fast import io


@pytest.mark.parametrize("huge", ["1.7e308", "-1e41"])
@pytest.mark.parametrize("gap", ["", "4"])
@pytest.mark.parametrize(("row", "column"), [("{},a,1,2", "x"), ("1,a,{},2", "w"), ("1,a,1,{}", "y")])
def test_in_a_table(load, huge, gap, row, column):
    text = f"x,c,w,y\n1e40,a,1,1.5\n{row.format(huge)}\n{gap},b,1,-1e40\n3,b,1,2.5\n"
    with pytest.raises(io.BadRowError, match=rf"line 3, column '{column}': .* is beyond the limit of 1e\+40"):
        load(text, weight="w")
    got = load(text, weight="w", skip_bad_rows=True)
    assert (got.lines, got.reader.skipped) == ([2, 4, 5], 1)


@pytest.mark.parametrize("others", ["5", "red"])
def test_in_a_column_that_was_empty_at_first(load, small, others):
    with small():
        got = load("x,y\n" + ",0\n,1\n" * 20 + f"{others},0\n1e308,1\n$1e308,1\n", skip_bad_rows=True)
    assert (got.lines[-1], got.reader.skipped) == (42, 2)


@pytest.mark.parametrize("huge", ["1e200", "9" * 400])
def test_in_json(load, huge):
    got = load("".join(f'{{"x": {x}, "y": 1}}\n' for x in (1, huge, 3)), "a.jsonl", skip_bad_rows=True)
    assert (got.X.tolist(), got.reader.skipped) == ([[1], [3]], 1)


@pytest.mark.parametrize(("line", "cause"), [("1 1:2 7:-1e308", "feature 7"), ("1e308 1:2", "column 'label'")])
def test_in_svmlight(load, line, cause):
    with pytest.raises(io.BadRowError, match=rf"line 2.*{cause}.*limit of 1e\+40"):
        load(f"0 1:1e40\n{line}\n", "a.svm")
