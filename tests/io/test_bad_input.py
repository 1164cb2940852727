import gzip
import pickle

import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding import _limits as limits

GOOD = "a,b,y\n" + "1,2,0\n3,4,1\n" * 20


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        ("1,oops,0", "b", "'oops' is not a number.*--missing oops.*--categorical b"),
        ("1,0x10,0", "b", "'0x10' is not a number"),
        ("inf,2,0", "a", "infinite"),
        ("1e999,2,0", "a", "infinite"),
        ("1,2,", "y", "the target is missing"),
        ("NA,NA,NA", "y", "the target is missing"),
        ("1,2,inf", "y", "infinite"),
        ("1,2", None, "2 cells where the table has 3"),
        ("1,2,0,5", None, "4 cells where the table has 3"),
        ("the end", None, "1 cell where the table has 3"),
        ('1,"2,0', None, "a quote is opened and not closed"),
    ],
)
def test_a_bad_row_stops_the_run_or_is_counted(write, load, small, block, row, column, cause):
    text = f'{GOOD}\n{row}\n5,"6",1\n'
    with small(block):
        reader = io.read(write(text), target="y")
        with pytest.raises(io.BadRowError, match=f"table.csv, line 43.*{cause}.*--skip-bad-rows") as caught:
            list(reader)
        got = load(text, skip_bad_rows=True)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column) == (str(write(text)), 43, column)
    assert reader.rows == 40
    assert (got.reader.rows, got.reader.skipped, got.lines[-1], got.X[-1].tolist()) == (41, 1, 44, [5, 6])
    assert "line 43: skipped" in got.said


def test_lines_are_counted_through_cells_of_several_lines(load):
    assert load('t,y\n"a\n\nb",0\n5" disk,1\n"c ""d""\ne",0\nf,1\n').lines == [2, 5, 6, 8]


def test_quotes_that_chain_from_line_to_line_are_refused_in_linear_time(load):
    got = load("t,y\n" + "a,0\nb,1\n" * 150 + 'x","y\n' * 50_000, skip_bad_rows=True)
    assert (got.reader.rows, got.reader.skipped) == (300, 50_000)


def test_a_last_line_that_may_be_cut_off(load):
    got = load("x,y\n1,2.5\n2,3.5\n3,4.")
    assert got.y == [2.5, 3.5, 4]
    assert "line 4: the last line has no line ending" in got.said
    with pytest.raises(io.BadRowError, match=r"line 42.*cut off"):
        load(GOOD + "5,")


def test_a_row_of_totals_is_pointed_out(load):
    assert "line 4: this row looks like a total" in load("city,y\nOslo,1.5\nRome,2.5\nTotal,4\n").said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        ("a,b,y\n", "a header but no rows"),
        ("a,b,y", "a header but no rows"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"abcd" + bytes(200) + b"\n", "not text"),
    ],
)
def test_a_file_with_no_rows(load, content, message):
    with pytest.raises(io.ReadError, match=rf"table\.csv: .*{message}"):
        load(content)


def test_a_file_with_no_good_row(load):
    with pytest.raises(io.ReadError, match=r"no row can be used.*the target is missing"):
        load("a,y\n1,\n2,\n", skip_bad_rows=True)


def test_every_path_is_checked_before_any_is_read(write, tmp_path):
    with pytest.raises(io.ReadError, match=r"absent\.csv: No such file"):
        io.read([write(GOOD), tmp_path / "absent.csv"], target="y")
    with pytest.raises(io.ReadError, match="folder"):
        io.read(tmp_path, target="y")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", lambda: gzip.compress(b"1" * (1 << 20)) * 4000, "line 1: the line is longer than the limit"),
        ("a.csv", lambda: "," * limits.COLUMNS + "y\n", "more columns than the limit"),
        ("a.svm", lambda: f"1 {limits.FEATURE_INDEX + 1}:1\n", "line 1: a feature index is beyond the limit"),
        ("a.svm", lambda: f"1 {'9' * 40}:1\n", "line 1: a feature index is beyond the limit"),
        ("a.jsonl", lambda: '{"a":' * 40 + "1" + "}" * 40 + "\n", "line 1: the nesting is deeper than the limit"),
        ("a.jsonl", lambda: '{"a":' + "[" * 100_000 + "\n", "line 1: the nesting is deeper than the limit"),
        ("a.jsonl", lambda: "".join(f'{{"k{k}":1,"y":0}}\n' for k in range(20_000)), "too few of their .* keys"),
        ("a.csv", lambda: "x,y\n" + "".join(f"1,c{k}\n" for k in range(1001)), "more labels than the limit"),
    ],
)
def test_limits(load, name, content, message):
    with pytest.raises(io.ReadError, match=message):
        load(content(), name)
