from datetime import date

import numpy as np
import pytest

from oeuvre_fast import io


def column(values):
    return "x,y\n" + "".join(f'"{value}",{k % 2}\n' for k, value in enumerate(values))


def test_changes_several_megabytes_into_a_file(load):
    rows = [f"{k % 977},{'' if k < 100_000 else 50 + k % 3},0.123456789012345,{k % 2}" for k in range(200_002)]
    rows[200_000] = "2.5,52,0.123456789012345,1.0"
    got = load("whole,late,pad,y\n" + "\n".join(rows) + "\n")
    whole, late = (c.features for c in got.reader.columns[:2])
    assert (got.reader.task, got.reader.rows) == ("binary", 200_002)
    assert (got.X[200_000, whole[0]], got.y[200_000]) == (2.5, 1)
    # The late column is measured from its first value, 51, and its flag falls when it starts.
    assert got.X[99_999:100_003, late[:2]].tolist() == [[0, 1], [0, 0], [1, 0], [-1, 0]]


def test_a_column_that_is_empty_at_first_may_turn_out_to_be_text(load, small):
    with small():
        got = load(column([""] * 30 + ["red", "blue", "red"]))
    assert got.X[30:, 2:4].tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("gap", ["", " ", "?", "NA", "n/a", "NaN", "null", "None", "\\N", "#N/A", "#DIV/0!", "-"])
def test_a_gap_is_the_mean_of_earlier_rows_and_is_flagged(load, gap):
    assert load(column([2, 4, gap, 12, gap])).X.tolist() == [[2, 0], [4, 0], [3, 1], [12, 0], [6, 1]]


def test_a_late_gap_is_filled_and_reported(load, small):
    with small():
        got = load(column([1] * 1000 + [9] * 50 + [""]))
    assert got.X[-1].tolist() == [1]
    assert "line 1052: 'x' has a gap" in got.said


def test_offsets_and_constants_come_through_exactly(load):
    got = load("big,same,y\n1000000000000,7,0\n1000000000001,7,1\n,7,0\n")
    assert got.X.tolist() == [[1e12, 0, 7], [1e12 + 1, 0, 7], [1e12 + 0.5, 1, 7]]
    assert load(column(["", 10**12, 10**12 + 1])).X[:, 0].tolist() == [0, 0, 1]


def test_a_marker_for_missing_is_suspected_and_can_be_declared(load):
    text = "x;y\n1,5;3,5\n-200;4,5\n2,5;-200,0\n-200,0;6,5\n"
    assert "--missing -200" in load(text).said
    got = load(text, missing=[-200])
    assert (got.X[:, 0].tolist(), got.lines, got.reader.skipped) == ([1.5, 1.5, 1.5], [2, 3, 5], 1)


def test_declaring_infinity_missing_hides_no_other_fault(load):
    got = load(column([1, "inf", 3, "oops", 5]), missing=["inf"], skip_bad_rows=True)
    assert (got.X[:, 0].tolist(), got.reader.skipped) == ([1, 1, 3, 5], 1)


def test_late_categories_get_spare_slots_and_then_share(load, small):
    with small(sample=300):
        got = load(column(["a", "b"] * 200 + ["c", "d", "e", "f", "e", "a"]))
    slots = got.X.argmax(axis=1)[400:].tolist()
    assert (got.X.sum(axis=1) == 1).all()
    assert (slots[:2], slots[5]) == ([2, 3], 0)
    assert slots[2] == slots[4]
    assert "line 404: 'x' has more categories than its 4 slots" in got.said


def test_many_slots_make_sparse_rows_with_numbers_measured_from_the_first(load):
    got = load("n,c,y\n1000,a,0\n1002,b,1\n999,a,0\n", category_slots=5000)
    assert got.reader.sparse
    assert got.X[:, :3].tolist() == [[0, 1, 0], [2, 0, 1], [-1, 1, 0]]


def test_numbers_as_categories(load):
    assert load(column([10, "10.0", 20]), categorical=["X"]).X.tolist() == [[1, 0], [1, 0], [0, 1]]


def test_identifiers_are_left_out_unless_asked_for(load):
    text = "n,who,x,y\n" + "".join(f"{k},user{k},{k % 7},{k % 2}\n" for k in range(200))
    assert load(text).kinds == {"n": "ignored", "who": "ignored", "x": "number", "y": "target"}
    got = load(text, numeric=[0], categorical=["who"], ignore=["x"])
    assert got.kinds == {"n": "number", "who": "category", "x": "ignored", "y": "target"}
    assert load(column(range(50))).kinds["x"] == "number"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y"],
)
def test_dates(load, form):
    days = [date(2024, 1, 2), date(2024, 1, 9), date(2024, 2, 29)]
    X = load(column(day.strftime(form) for day in days)).X
    assert X[:, 0].tolist() == [19724, 19731, 19782]
    assert X.shape[1] == 5
    np.testing.assert_allclose(X[0, 3:], X[1, 3:])  # the same day of the week


def test_times(load):
    same = ["2024-01-02 18:00:00", "2024-01-02T18:00Z", "2024-01-02T20:00:00.000+02:00", "2 Jan 2024 6:00 PM"]
    for texts in (same, same[:1]):
        assert set(load(column(texts)).X[:, 0]) == {19724.75}
    np.testing.assert_allclose(load(column(["06:00", "18.00.00"])).X, [[0.25, 1, 0], [0.75, -1, 0]], atol=1e-12)


def test_ambiguous_dates_need_the_option(load):
    text = column(["01/02/2024", "03/02/2024"])
    with pytest.raises(io.ReadError, match=r"column 'x': '01/02/2024' could have.*--date-order dmy"):
        load(text)
    assert np.diff(load(text, date_order="dmy").X[:, 0]) == 2
    assert np.diff(load(text, date_order="mdy").X[:, 0]) == 60


def test_a_late_ambiguous_date_is_not_guessed(load, small):
    with small(), pytest.raises(io.BadRowError, match=r"line 32.*could be two dates.*--date-order"):
        load(column(["2024-01-02"] * 30 + ["01/02/2024"]))


def test_an_impossible_date_is_a_bad_row(load):
    with pytest.raises(io.BadRowError, match="line 4, column 'x': '2024-02-30' is not a date"):
        load(column(["2024-02-27", "2024-02-28", "2024-02-30"]))


def test_weights(write):
    path = write("x,w,y\n1,0.5,0\n2,-1,1\n3,,1\n4,2,1\n")
    reader = io.read(path, target="y", weight="w", skip_bad_rows=True)
    (batch,) = reader
    assert (batch.X.tolist(), batch.weight.tolist(), reader.skipped) == ([[1], [4]], [0.5, 2], 2)


def test_names_stay_text(load):
    got = load('=1+1,[bold],$x$,"\x1b[31m"\n1,2,=A1,3\n4,5,[red],6\n', target="$x$")
    assert list(got.kinds)[:3] == ["=1+1", "[bold]", "$x$"]
    assert got.reader.classes == ["=A1", "[red]"]
    with pytest.raises(io.ReadError) as caught:
        load('a,"\x1b[31m"\n1,2\n')
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n", {"target": None}, "--target.*the columns are 'a', 'b'"),
        ("a,b\n1,2\n", {"target": 2}, "out of range"),
        ("y,a,y\n1,2,3\n", {}, "several columns are called 'y'"),
        ("a,y\n1,2\n", {"ignore": ["a"]}, "no column is left"),
        ("a,y\n1,2\n", {"ignore": ["y"]}, "cannot be ignored"),
        ("a,y\n1,2\n", {"ignore": ["z"]}, "no column 'z' for --ignore"),
    ],
)
def test_columns_that_cannot_be_found_or_used(load, text, options, message):
    with pytest.raises(io.ReadError, match=message):
        load(text, **options)


def test_a_column_says_whether_it_is_a_plain_number(load):
    columns = load("a,b,c,y\n1.5,,u,0\n2.5,3,v,1\n").reader.columns
    assert [column.is_plain for column in columns] == [True, False, False, False]
