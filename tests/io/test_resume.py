"""Seeded properties: neither the cutting of the bytes nor a break in the run changes anything."""

import csv
import json
import pickle
from io import BytesIO, StringIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oeuvre_fast import io
from oeuvre_fast.encoding import _limits
from oeuvre_fast.io import _base

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def messy(seed, kind):
    """A file with gaps, dates, late categories, a late column and bad rows."""
    rng = np.random.default_rng(seed)
    words = ["a", "B", "b ", "c,d", 'e"f', "g\nh", "é", None, *map("w{}".format, range(30))]
    rows = [
        {
            "x": None if rng.random() < 0.2 else 1e9 + rng.normal(),
            "n": np.inf if rng.random() < 0.05 else int(rng.integers(50)),
            "word": words[rng.integers(2 + k // 2)],
            "day": f"2024-03-{rng.integers(1, 32):02} 0{rng.integers(9)}:30",
            "late": None if k < 30 else float(k),
            "y": None if rng.random() < 0.05 else ["no", "yes"][k % 2],
        }
        for k in range(70)
    ]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist([row | {"n": float(row["n"])} for row in rows]), saved := BytesIO())
        return saved.getvalue()
    if kind == "jsonl":
        lines = [json.dumps({key: value for key, value in row.items() if key == "late" or value}) for row in rows]
    elif kind == "svmlight":
        lines = [f"{k % 2} {rng.integers(1, 9)}:{row['n']} {10 + k**3}:0.5" for k, row in enumerate(rows)]
    else:
        lines = []
        for cells in [rows[0].keys(), *(row.values() for row in rows)]:
            csv.writer(line := StringIO()).writerow(cells)
            lines.append(line.getvalue()[:-2])
        lines.insert(rng.integers(5, 60), f"Part two\n\n{lines[0]}")
    for extra in ("", "not, a row", 'a,"stray'):
        lines.insert(rng.integers(5, 60), extra)
    return "\r\n".join(lines).encode()


def through_json(state):
    text = json.dumps(state, allow_nan=False, default=lambda array: {"array": array.tolist(), "type": array.dtype.str})
    return json.loads(text, object_hook=lambda d: np.array(d["array"], d["type"]) if "array" in d else d)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "svmlight", "parquet"])
@seeded
@given(seed=st.integers(0, 999), block=st.integers(1, 600), cut=st.integers(0, 12), shuffle=st.booleans())
def test_a_broken_run_equals_an_unbroken_one(tmp_path_factory, small, gather, kind, seed, block, cut, shuffle):
    path = tmp_path_factory.mktemp("run") / "data"
    path.write_bytes(messy(seed, kind))
    options = {"target": "y", "skip_bad_rows": True, "shuffle": shuffle, "n_features": 64}
    with small(1 << 20):
        whole = gather(io.read(path, **options))
    with small(block), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_base, "_BATCH_CELLS", 1)
        patch.setattr(_limits, "_PIECE_CELLS", 1)
        with io.read(path, **options) as first:
            batches = list(islice(first, cut))
        with small(601 - block):
            second = io.read(path, resume=through_json(first.state()), **options)
            broken = gather(second, batches + list(second))
    np.testing.assert_array_equal(broken.X, whole.X)
    assert np.isfinite(whole.X).all()
    assert (broken.y, broken.lines) == (whole.y, whole.lines)
    assert (second.rows, second.skipped) == (whole.reader.rows, whole.reader.skipped)
    assert sorted(second.warnings) == sorted(whole.reader.warnings)
    assert second.rows + second.skipped == 70 + 2 * (kind != "parquet")


@seeded
@given(
    rows=st.lists(st.tuples(st.floats(-1e40, 1e40), st.text('ab ,;"\n', max_size=6)), min_size=1, max_size=30),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.integers(1, 200),
)
def test_what_a_csv_writer_wrote_is_read_back(
    tmp_path_factory, small, gather, rows, delimiter, quoting, encoding, block
):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([("x", "word", "y"), *((x, word, x) for x, word in rows)])
    with small(block, sample=100):
        got = gather(io.read(path, target="y", task="regression", categorical=["word"], decimal="."))
    assert got.X[:, 0].tolist() == got.y == [x for x, _ in rows]
    words = [" ".join(word.split()) for _, word in rows]
    assert got.X[:, 1:].argmax(axis=1).tolist() == [list(dict.fromkeys(words)).index(word) for word in words]


TEXT = "x,y\n" + "".join(f"{k * 3},{k % 2}\n" for k in range(100))


def finished(path, **options):
    list(reader := io.read(path, target="y", **options))
    return reader.state()


def test_shuffling_is_a_seeded_permutation(load):
    one, again, other = (load(TEXT, shuffle=True, seed=seed) for seed in (1, 1, 2))
    assert one.lines == again.lines != other.lines
    assert sorted(one.lines) == list(range(2, 102)) != one.lines
    assert (one.X[:, 0].tolist(), one.y) == ([3 * (n - 2) for n in one.lines], [n % 2 for n in one.lines])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("other", [TEXT.replace("\n33,", "\n34,"), TEXT[:200], TEXT.replace("x,", "z,")])
def test_other_data_is_refused(write, other, shuffle):
    state = finished(write(TEXT), shuffle=shuffle)
    with pytest.raises(io.ResumeError, match="the data"):
        io.read(write(other), target="y", shuffle=shuffle, resume=state)


def test_another_parquet_file_is_refused(write):
    state = finished(write(messy(0, "parquet")), skip_bad_rows=True)
    with pytest.raises(io.ResumeError, match="the data"):
        io.read(write(messy(1, "parquet")), target="y", skip_bad_rows=True, resume=state)


def test_other_options_are_refused(write):
    state = finished(path := write(TEXT))
    with pytest.raises(io.ResumeError, match=r"--target.* was 'y' in the saved run, and is 'x' now"):
        io.read(path, target="x", resume=state)
    with pytest.raises(io.ResumeError, match="another kind of reader"):
        io.read_losses(path, resume=state)


def test_a_run_goes_on_after_a_bad_row_is_mended_or_skipped(write, gather):
    reader = io.read(path := write(TEXT + "oops,1\n7,0\n"), target="y")
    with pytest.raises(io.BadRowError):
        list(reader)
    assert gather(io.read(path, target="y", resume=reader.state(), skip_bad_rows=True)).lines == [103]
    assert gather(io.read(write(TEXT + "5,1\n7,0\n"), target="y", resume=reader.state())).lines == [102, 103]


def test_new_rows_can_be_appended_to_a_run(write, gather):
    state = finished(write("c,y\na,no\nb,yes\n"))
    got = gather(io.read(write("c,y\nb,no\n"), target="y", resume=state, append=True))
    assert (got.X.tolist(), got.y, got.reader.rows) == ([[0, 1]], [0], 3)


def test_a_pickled_reader_goes_on_from_where_it_was(write, small, gather):
    with small():
        reader = io.read(write(TEXT), target="y")
        batch = next(reader)
        copy, batch = pickle.loads(pickle.dumps((reader, batch)))
        assert gather(copy, [batch, *copy]).lines == list(range(2, 102))
