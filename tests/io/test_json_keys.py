"""No value of a JSON object is lost to another key."""

import pytest

from oeuvre_fast import io

DOTTED, NESTED = '{"a.b": 1, "y": 0}\n', '{"a": {"b": 2}, "y": 1}\n'


@pytest.mark.parametrize(("line", "value"), [(DOTTED, 1), (NESTED, 2)])
def test_either_spelling_alone_has_the_plain_name(write, gather, small, line, value):
    paths = [write(line * 30, "a.jsonl"), write("a.b,y\n3,0\n")]
    with small():
        for order, values in ((1, [value] * 30 + [3]), (-1, [3] + [value] * 30)):
            got = gather(io.read(paths[::order], target="y", numeric=["a.b"]))
            assert (got.kinds, got.X[:, 0].tolist()) == ({"a.b": "number", "y": "target"}, values)


def test_both_spellings_in_one_row(load):
    got = load('{"a.b": 1, "a": {"b": 2, "c.d": 3}, "y": 0}\n', "a.jsonl")
    assert (list(got.kinds), got.X.tolist()) == (["a\\.b", "a.b", "a.c.d", "y"], [[1, 2, 3]])


@pytest.mark.parametrize("block", [16, 1 << 20])
def test_both_spellings_in_different_rows(load, small, block):
    with small(block):
        got = load((DOTTED + NESTED) * 20, "a.jsonl")
    flags = [column.features[1] for column in got.reader.columns if column.kind == "number"]
    assert got.X[:, flags].tolist() == [[0, 1], [1, 0]] * 20


@pytest.mark.parametrize(("first", "late", "value"), [(DOTTED, NESTED, 1), (NESTED, DOTTED, 2)])
def test_the_other_spelling_after_the_sample_is_reported(load, small, first, late, value):
    with small():
        got = load(first * 30 + late * 9, "a.jsonl")
    assert set(got.X[:, 0]) == {value}
    assert any("line 31" in warning and "not used" in warning for warning in got.reader.warnings)


def test_a_run_saved_before_keys_were_told_apart_goes_on(write, gather):
    path = write(DOTTED * 3, "a.jsonl")
    state = io.read(path, target="y").state()
    for field in state["fields"]:
        del field["key"]
    assert gather(io.read(path, target="y", resume=state)).X.tolist() == [[1]] * 3


@pytest.mark.parametrize(("twice", "key"), [('"a": 1, "a": 2', "a"), ('"n": {"a": 1, "a": 2}', "n.a")])
def test_a_repeated_key_is_a_bad_row(load, twice, key):
    with pytest.raises(io.BadRowError, match=f"line 2: the key '{key}' is given twice"):
        load(f'{{"a": 1, "y": 0}}\n{{{twice}, "y": 1}}\n', "a.jsonl")


def test_keys_that_differ_by_case_in_one_row_are_two_columns(load):
    assert load('{"a": 1, "A": 2, "y": 0}\n{"A": 4, "a": 3, "y": 1}\n', "a.jsonl").X.tolist() == [[1, 2], [3, 4]]
