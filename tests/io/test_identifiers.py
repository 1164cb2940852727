"""A category or a label is its text, even where that could be read as a number."""

import json
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding._cells import Cells
from oeuvre_fast.encoding._rows import RawBlock
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.io._options import Options

LONG = [15 * 10**17 + k for k in range(4)]
LOOKALIKES = ["3e551234", "4e551234", "0e123456", "00000000", "0", "007", "7", "+7", "$7", "inf", "1e5", "100000"]
LOOKALIKES += ["3.1", "3.10", *map(str, LONG)]


def feature(values):
    return "x,n,y\n" + "".join(f"{value},{k % 3},{k % 2}\n" for k, value in enumerate(values))


def target(values):
    return "x,y\n" + "".join(f"{k % 7},{value}\n" for k, value in enumerate(values))


def slots(got):
    return got.X[:, got.reader.columns[0].features].argmax(axis=1).tolist()


def test_categories_that_look_like_one_number_stay_apart(load):
    assert slots(load(feature(LOOKALIKES * 2), categorical=["x"])) == [*range(len(LOOKALIKES))] * 2


def test_a_marker_for_missing_takes_only_its_own_category(load):
    got = load(feature(["", "7", "007", "-9", "-9.0"]), categorical=["x"], missing=["007", -9])
    assert slots(got) == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    "array",
    [
        pa.array([7, -3, None, 2**53 + 1, -(2**63), *LONG], pa.int64()),
        pa.array([7, 2**64 - 1, 2**64 - 2], pa.uint64()),
        pa.array([7.0, 0.1, -3.0, 1e-7, 1.5e18, np.inf, -np.inf, np.nan]),
        pa.array([*LOOKALIKES, "-3.0", None]),
    ],
    ids=lambda array: str(array.type),
)
def test_a_cell_has_the_code_of_its_text(array):
    cells = Cells(["-3"])
    expected = [cells.code("" if value is None else str(value), None) for value in array.to_pylist()]
    np.testing.assert_array_equal(cells.codes(array, None), expected)


def test_a_usual_number_is_its_own_code_so_that_it_is_hashed_as_ever():
    texts = ["7", "7.0", "-12", "0.25", "1500000000000000000", "7.000000e+00"]
    assert [Cells([]).code(text, None) for text in texts] == [7, 7, -12, 0.25, 1.5e18, 7]


@pytest.mark.parametrize("extra", [{}, {"nested": [1]}], ids=["flat", "nested"])
@pytest.mark.parametrize("block", [64, 1 << 20])
def test_long_integers_in_json(load, small, extra, block):
    ids = [5, *LONG, 2**64 - 1, 2**64 - 2, -(2**63) + 1, 2**53, 2**53 + 1]
    text = "".join(json.dumps({"x": x, "y": k % 2} | extra) + "\n" for k, x in enumerate(ids * 3))
    with small(block):
        assert slots(load(text, "a.jsonl", categorical=["x"])) == [*range(len(ids))] * 3
        assert load(text, "a.jsonl", numeric=["x"]).X[:, 0].tolist() == [*map(float, ids)] * 3


@pytest.mark.parametrize(
    "ids", [[*LONG, -5], [5, *LONG], [*LONG, 2**64 - 1, 2**64 - 2], [5, -(2**62), 1 - 2**62], [*LONG, 7, "007"]]
)
def test_long_integers_in_json_wherever_they_start(load, ids):
    text = "".join(json.dumps({"x": x, "t": LONG[0], "y": 1}) + "\n" for x in ids)
    assert slots(load(text, "a.jsonl", categorical=["x"])) == [*range(len(ids))]


def test_a_fraction_among_long_integers_in_json(load):
    text = "".join(json.dumps({"x": x, "y": 1}) + "\n" for x in [LONG[0], 2.5, 0.004])
    assert load(text, "a.jsonl", numeric=["x"]).X[:, 0].tolist() == [1.5e18, 2.5, 0.004]


def test_categories_share_slots_alike_in_every_format(load):
    values = [None if k % 9 == 0 else k % 20 for k in range(100)]
    rows = [{"x": x, "n": k % 3, "y": k % 2} for k, x in enumerate(values)]
    pq.write_table(pa.Table.from_pylist(rows), parquet := BytesIO())
    saved = [feature("" if x is None else float(x) for x in values), parquet.getvalue()]
    saved.append("".join(json.dumps(row) + "\n" for row in rows))
    options = {"categorical": ["x"], "category_slots": 5}
    expected = slots(load(feature("" if x is None else x for x in values), **options))
    assert [slots(load(content, "data", **options)) for content in saved] == [expected] * 3


@pytest.mark.parametrize(
    "options", [{}, {"task": "multiclass"}, {"categorical": ["y"]}, {"classes": ["3.1", "3.10", "3.2", "3.20"]}]
)
def test_versions_as_labels(load, options):
    got = load(target(["3.10", "3.1", "3.20", "3.2"] * 10), **options)
    assert (got.reader.classes, got.y) == (["3.1", "3.10", "3.2", "3.20"], [1, 0, 3, 2] * 10)


@pytest.mark.parametrize("options", [{}, {"task": "binary"}, {"categorical": ["y"]}, {"classes": [-1, 1]}])
def test_a_label_may_be_written_as_any_program_writes_its_number(load, options):
    got = load(target(["1", "1.0", "+1", "1.00", "1.000000000000000000e+00", "-1", "-1.0"]), **options)
    assert (got.reader.classes, got.y) == (["-1", "1"], [1] * 5 + [0] * 2)


def test_numbered_labels_keep_their_order_and_their_bad_rows(load):
    got = load(target(["10", "02", "9", "0.50"] * 30 + ["1O", "-", "inf"]), task="multiclass", skip_bad_rows=True)
    assert (got.reader.classes, got.reader.skipped) == (["0.50", "02", "9", "10"], 3)
    assert load(target([1, 2, "other"] * 9), task="multiclass").reader.classes == ["1", "2", "other"]


def test_a_late_label_is_not_taken_for_an_earlier_one(load, small):
    with small():
        assert load(target(["3.1", "3.2"] * 50 + ["3.10"] * 2), task="multiclass").y[-3:] == [2, 1, 1]


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_long_integers_that_repeat_need_no_flag(load, small, block):
    with small(block, sample=1000):
        assert slots(load(feature(LONG * 100))) == [0, 1, 2, 3] * 100
        assert load(target(LONG * 100)).reader.classes == list(map(str, LONG))


@pytest.mark.parametrize(
    ("values", "doubt"),
    [
        (range(LONG[0], LONG[0] + 50), "so 1500000000000000001 is rounded"),
        (["3.1", "3.9", "3.10"] * 9, "so '3.1' and '3.10' are the same"),
        (["90210", "02134", "10001"] * 9, "though '02134' starts with a zero"),
    ],
)
def test_numbers_that_may_be_identifiers_are_pointed_out(load, values, doubt):
    got = load(feature(values))
    assert got.kinds["x"] == "number"
    assert f"'x' is read as numbers, {doubt}; for identifiers use --categorical x" in got.said
    assert not load(feature(values), numeric=["x"]).said


@pytest.mark.parametrize("values", [["01", "06", "12"], ["0.50", "1.25"], ["1", "1.0", "2"], ["1e20", "3e25"]])
def test_plain_quantities_raise_no_doubt(load, values):
    got = load(feature(values * 9))
    assert (got.kinds["x"], got.said) == ("number", "")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"QX {k % 40}" if k % 4 == 0 else k % 40 for k in range(400)], "category"),
        ([f"QX {k}" if k % 4 == 0 else k for k in range(400)], "ignored"),
        (["101", "102", "103", "103B"] * 50, "category"),
        (["12345678", "3e551234", "00000000", "c0ffee11"] * 50, "category"),
        ([*range(20), *"ABCDE"] * 9, "category"),
    ],
)
def test_codes_that_are_mostly_digits(load, values, kind):
    got = load(feature(values))
    assert (got.kinds["x"], got.reader.rows) == (kind, len(values))
    assert kind == "ignored" or (len(set(slots(got))) == len(set(values)) and "--numeric x" in got.said)


@pytest.mark.parametrize(
    ("values", "slips"),
    [
        ([f"{k}o" if k % 50 == 49 else k % 90 for k in range(400)], 8),
        ([5, 7, 9, "unknown"] * 50, 50),
        ([f"{k}o" if k % 4 == 3 else k / 8 for k in range(400)], 100),
        ([5, 7, "1O", 9], 1),
    ],
)
def test_slips_among_numbers_stay_bad_rows(load, values, slips):
    got = load(feature(values), skip_bad_rows=True)
    assert (got.kinds["x"], got.reader.skipped) == ("number", slips)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_run_saved_when_codes_were_numbers_keeps_its_slots_and_classes(write, gather, shuffle):
    path = write("x,y\n" + "007,01\n1e5,02\n3.10,03\n" * 10)
    options = {"target": "y", "categorical": ["x"], "task": "multiclass", "shuffle": shuffle}
    state = io.read(path, **options).state()
    for field in state["fields"]:
        del field["match"], field["key"]
    state["fields"][1]["kind"] = "number"
    state["learnt"]["labels"]["codes"] = [1.0, 2.0, 3.0]
    del state["learnt"]["encoder"]["slots"]
    state["learnt"]["encoder"]["categories"] = [np.array([3.1, 7, 1e5])]
    got = gather(io.read(path, resume=state, **options))
    assert set(zip(slots(got), got.y, strict=True)) == {(1, 0), (2, 1), (0, 2)}


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({}, ["category", "number", "label"]),
        ({"numeric": ["a"], "categorical": ["b"], "task": "regression"}, ["number", "category", "number"]),
    ],
)
def test_a_kind_that_the_file_declares_yields_only_to_the_user(options, kinds):
    table = pa.record_batch({"a": ["5", "7"], "b": ["x", "?"], "y": ["0.5", "2"]})
    block = RawBlock(table, np.arange(2), declared={"a": "category", "b": "number", "y": "category"})
    assert [field.kind for field in Sample([block], True, None, Options(**options)).fields({"y": "target"})] == kinds


def test_a_table_of_free_text_says_why_no_column_is_left(load):
    text = "review,notes,z,y\n" + "".join(f"said thing {k},,1,{k % 2}\n" for k in range(200))
    with pytest.raises(io.ReadError, match=r"'review'.*in every row.*--categorical review.*'notes'.*empty.*'z'.*asked"):
        load(text, ignore=["z"])
