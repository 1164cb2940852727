"""Stray quotes, empty rows and padded lines: every row is used, counted or named."""

import numpy as np
import pytest

from oeuvre_fast import io

BLOCKS = pytest.mark.parametrize("block", [1, 50, 1 << 20])


def notes(cells, delimiter=","):
    rows = [("x", "note", "y"), *((f"{k}.5", cells.get(k, "plain"), f"{k}.25") for k in range(400))]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@BLOCKS
@pytest.mark.parametrize("delimiter", [",", "\t", ";", " "])
@pytest.mark.parametrize(("first", "last"), [(0, 399), (100, 150), (300, 301)])
@pytest.mark.parametrize(("opening", "closing"), [('"so', '3"'), ('"', '"')])
def test_stray_quotes_swallow_no_rows(load, small, block, delimiter, first, last, opening, closing):
    with small(block):
        got = load(notes({first: opening, last: closing}, delimiter))
    assert got.y == [k + 0.25 for k in range(400)]
    assert f"a quote runs over lines {first + 2} to {last + 2}" in got.said


def test_stray_quotes_in_different_columns(load):
    text = "a,b,x,y\n" + "u,v,1.5,2.5\n" * 5 + '"u,v,1.5,3.5\nu,v,1.5,4.5\nu,v",1.5,5.5\n'
    assert load(text).y == [2.5] * 5 + [3.5, 4.5, 5.5]


def test_stray_quotes_in_a_table_with_no_numbers(load):
    assert load('a,y\nu,no\n"v,yes\nu,no\nv",yes\nu,no\n').y == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(("cell", "doubts"), [('"one\ntwo, three\nfour"', 0), ('"1 High St, Flat 4\nLeeds, UK"', 1)])
def test_a_cell_of_several_lines_is_still_one_cell(load, cell, doubts):
    got = load(notes({7: cell, 300: cell}))
    assert got.y == [k + 0.25 for k in range(400)]
    assert got.said.count("a quote runs") == doubts


def test_a_bad_row_of_several_lines_names_them_all(load):
    with pytest.raises(io.BadRowError, match=r"line 7.*quote runs over lines 7 to 9.*--no-quoting"):
        load(notes({5: '"a,b,c', 7: 'd",e'}))


@BLOCKS
def test_a_file_with_no_quoting(load, small, block):
    with small(block, sample=500):
        got = load(notes({3: '"a', 250: '"a"', 251: "a", 300: ' "b'}, "\t"), quoting=False)
    assert (got.reader.rows, got.said) == (400, "")
    assert got.X[[0, 3, 250, 251, 300], 1:].argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


def test_a_state_from_before_the_quoting_option_resumes(write):
    list(reader := io.read_losses(write("loss\n1\n")))
    state = reader.state()
    del state["options"]["quoting"], state["settled"]
    assert next(io.read_losses(write("loss\n1\n2\n"), resume=state)).current.tolist() == [2]
    with pytest.raises(io.ResumeError, match="quoting"):
        io.read_losses(write("loss\n1\n2\n"), resume=state, quoting=False)


@BLOCKS
@pytest.mark.parametrize(
    ("text", "skipped", "line"),
    [
        ("loss\n1\n\n\n2\n\n3\n\n\n", 3, 3),
        ('loss\n""\n1\n2\n""\n3\n""\n', 2, 2),
        ("1\n \n2\n3\n", 1, 2),
        ("current,previous\n1,1\n\n,\n\n,\n2,2\n3,3\n,\n,\n", 2, 4),
        ("current\tprevious\n1\t1\n2\t2\n\t\n3\t3", 1, 4),
        ("current,previous\n\n1,1\n\n2,2\n3,3\n,\n\n", 0, None),
    ],
)
def test_empty_losses_are_counted_unless_they_end_the_log(write, small, block, text, skipped, line):
    with small(block):
        reader = io.read_losses(write(text))
        assert np.concatenate([batch.current for batch in reader]).tolist() == [1, 2, 3]
    assert reader.skipped == skipped
    assert [f"line {line}:" in text for text in reader.warnings if "is empty" in text] == [True] * bool(skipped)


@BLOCKS
def test_empty_losses_at_the_end_count_once_the_log_goes_on(write, small, block):
    start = "loss\n" + "0.5\n\n" * 300
    with small(block):
        list(first := io.read_losses(write(start)))
        list(second := io.read_losses(write(start + "\n0.5\n"), resume=first.state()))
    assert (first.skipped, second.skipped, second.rows) == (299, 301, 301)


def test_an_empty_row_inside_a_table_is_named(load):
    assert "line 3: the row is empty" in load("x,y\n1,2.5\n,\n2,3.5\n").said
    assert load("x,y\n1,2.5\n\n2,3.5\n,\n,\n").said == ""


@pytest.mark.parametrize("row", ["1e200,1", "1,-1e101"])
def test_a_huge_loss_is_a_bad_row(write, row):
    path = write(f"current,previous\n1,1\n{row}\n2,2\n")
    with pytest.raises(io.BadRowError, match=r"line 3.*beyond"):
        list(io.read_losses(path))
    (batch,) = reader = io.read_losses(path, skip_bad_rows=True)
    assert (batch.current.tolist(), reader.skipped) == ([1, 2], 1)


@BLOCKS
@pytest.mark.parametrize("target", ["y", -1])
@pytest.mark.parametrize(("header", "row"), [(";", ";"), ("", ";"), (";;;", ";;;"), ("", ";; "), (";", ";\r")])
def test_semicolons_at_the_ends_of_lines_are_left_out(load, small, block, target, header, row):
    with small(block):
        got = load(f'x,y{header}\n1,2.5{row}\n3,"4.5"{row}\n5,6.5{row}\n', target=target)
    assert (got.X.tolist(), got.y) == ([[1], [3], [5]], [2.5, 4.5, 6.5])
    assert "end in ';'" in got.said


@pytest.mark.parametrize("text", ["loss;\n0,5;\n1,5;\n", "0,5;\n1,5;\n", "loss;note\n0,5;\n1,5;\n"])
def test_semicolons_after_decimal_commas_are_still_separators(write, text):
    assert next(io.read_losses(write(text))).current.tolist() == [0.5, 1.5]


def test_a_reader_gives_half_a_line_again_once_it_is_whole(write, gather):
    list(first := io.read(write("x,y\n1,2.5\n2,3.5\n3,4."), target="y"))
    same = gather(io.read(write("x,y\n1,2.5\n2,3.5\n3,4."), target="y", resume=first.state()))
    assert (same.y, same.reader.rows) == ([], 3)
    grown = gather(io.read(write("x,y\n1,2.5\n2,3.5\n3,4.5\n4,5.5\n"), target="y", resume=same.reader.state()))
    assert (grown.y, grown.reader.rows) == ([4.5, 5.5], 4)
    assert "half a line" in grown.said and "no line ending" not in grown.said


def test_a_column_may_be_respelt_on_resuming_unless_that_names_another(write, gather):
    list(first := io.read(write("x,X,y\n1,2,2.5\n"), target="y", ignore=["x"]))
    path = write("x,X,y\n1,2,2.5\n3,4,4.5\n")
    assert gather(io.read(path, target="Y", ignore=["x"], resume=first.state())).y == [4.5]
    with pytest.raises(io.ResumeError, match="--ignore"):
        io.read(path, target="y", ignore=["X"], resume=first.state())


@BLOCKS
@pytest.mark.parametrize("gap", [",", ", "])
def test_spare_separators_and_bad_lines_among_good_ones(load, small, block, gap):
    rows = {250: '1,"a,b",2.5,,""', 251: '1,"a,b",2.5,"c,"', 252: '1,"a,b"', 300: '1,"a,b",2.5,'}
    lines = [rows.get(line, '1,"a,b",2.5').replace('1,"', f'1{gap}"') for line in range(2, 400)]
    with small(block):
        got = load("x,c,y\n" + "\n".join([*lines, ""]), skip_bad_rows=True, task="regression")
    assert got.lines == [line for line in range(2, 400) if line not in (251, 252)]
    assert len(np.unique(np.c_[got.X, got.y], axis=0)) == 1
    assert f"line 252: skipped, because the line has 2 cells where the table has 3: {lines[250]!r}" in got.said
