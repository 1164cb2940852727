import bz2
import gzip
import json
import lzma
from datetime import datetime
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oeuvre_fast import io

COMPRESS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
DATA = np.random.default_rng(0).normal(size=(300, 3))


def npy(array):
    np.save(saved := BytesIO(), array)
    return saved.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), saved := BytesIO(), **options)
    return saved.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


SAVED = {
    "csv": ("a,b,y\n" + "".join(f"{a},{b},{y}\n" for a, b, y in DATA)).encode(),
    "jsonl": jsonl(dict(zip("aby", row, strict=True)) for row in DATA),
    "json lists": jsonl(DATA.tolist()),
    "parquet": parquet(dict(zip("aby", DATA.T, strict=True)), row_group_size=70),
    "npy": npy(DATA),
    "npy by columns": npy(np.asfortranarray(DATA).astype(">f8")),
    "npy records": npy(np.rec.fromarrays(DATA.T, names="a,b,y")),
    "svmlight": "".join(f"{y} 0:{a} 1:{b}\n" for a, b, y in DATA).encode(),
}


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("kind", SAVED)
def test_every_format_is_known_by_its_content(write, kind, compression):
    reader = io.read(write(COMPRESS[compression](SAVED[kind]), "data"), target=-1)
    batches = list(reader)
    X = [batch.X.toarray() if reader.sparse else batch.X for batch in batches]
    np.testing.assert_array_equal(np.column_stack([np.vstack(X), np.concatenate([b.y for b in batches])]), DATA)
    assert all(part.flags.c_contiguous and part.dtype == np.float64 for part in X)
    assert reader.bytes_done == reader.bytes_total


@pytest.mark.parametrize("compression", ["plain", "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "npy", "svmlight"])
def test_every_format_comes_through_a_pipe(pipe, gather, kind, compression):
    pipe.feed(COMPRESS[compression](SAVED[kind]))
    got = gather(io.read(pipe.path, target=-1))
    np.testing.assert_array_equal(np.column_stack([got.X, got.y]), DATA)
    assert got.reader.bytes_total is None


@pytest.mark.parametrize("compression", ["gzip", "bz2", "xz", "zstd"])
def test_truncated_compression_is_an_error_even_when_skipping(write, compression):
    whole = COMPRESS[compression](SAVED["csv"])
    reader = io.read(write(whole + whole[: len(whole) // 2]), target="y", skip_bad_rows=True)
    with pytest.raises(io.ReadError, match="truncated or damaged"):
        list(reader)
    assert reader.rows >= 250
    assert reader.skipped == 0


@pytest.mark.parametrize("kind", ["parquet", "npy"])
def test_a_truncated_binary_file(load, kind):
    with pytest.raises(io.ReadError, match="truncated"):
        load(SAVED[kind][:-20], target=-1)


def test_arrays_that_are_not_tables(load):
    for array, message in [(np.array([[{}]]), "objects"), (np.ones((2, 2, 2)), "shape"), (DATA + 1j, "complex")]:
        with pytest.raises(io.ReadError, match=message):
            load(npy(array), target=-1)


def test_typed_formats_give_what_csv_gives(load):
    text = (
        "n,flag,city,when,p.0,p.1,u.age,y\n1,true,Oslo,2024-01-02 06:00,1,2,30,a\n,false,,2024-03-04 00:00,3,4,40,b\n"
    )
    columns = {
        "n": [1, None],
        "flag": [True, False],
        "city": pa.array(["Oslo", None]).dictionary_encode(),
        "when": [datetime(2024, 1, 2, 6), datetime(2024, 3, 4)],
        "p": [[1, 2], [3, 4]],
        "u": [{"age": 30}, {"age": 40}],
        "y": ["a", "b"],
    }
    rows = pa.table(columns | {"when": [when.isoformat() for when in columns["when"]]}).to_pylist()
    expected = load(text)
    for got in (load(parquet(columns)), load(jsonl(rows), "a.jsonl")):
        np.testing.assert_array_equal(got.X, expected.X)
        assert (got.y, got.kinds) == (expected.y, expected.kinds)


def test_a_binary_file_names_rows(load):
    with pytest.raises(io.BadRowError, match="row 2, column 'x': the value is infinite"):
        load(parquet({"x": [1, np.inf], "y": [0, 1]}))


def test_several_files_are_matched_by_name(write, gather):
    paths = [
        write("a,b,y\n1,2,0\n", "1.csv"),
        write("3,4,1\n", "2.csv"),
        write("", "3.csv"),
        write(gzip.compress(b"Y;B;extra;A\n0;6;9;5\n"), "4.csv.gz"),
        write('{"b": 8, "a": 7, "y": 1}\n', "5.jsonl"),
    ]
    batches = list(reader := io.read(paths, target="y"))
    got = gather(reader, batches)
    assert (got.X.tolist(), got.y) == ([[1, 2], [3, 4], [5, 6], [7, 8]], [0, 1, 0, 1])
    assert batches[2].where(0) == f"{paths[3]}, line 2"
    assert "'extra' is not in the first rows" in got.said
    assert "3.csv is empty" in got.said
    with pytest.raises(io.ReadError, match=r"6\.csv: .* lacks .*: 'b'"):
        list(io.read([paths[0], write("a,y\n1,0\n", "6.csv")], target="y"))


def test_json_keys_in_another_order_missing_or_new(load, small):
    rows = [{"a": 1, "b": 2, "y": 0}, {"y": 1, "B": 4, "a": 3}, {"a": "5", "y": 0}] * 10
    text = jsonl([*rows, {"a": 1, "b": 2, "c": 9, "y": 1}, {"a": 1, "b": 2, "c": 11, "y": 1}])
    with small():
        got, told = load(text, "a.jsonl"), load(text, "a.jsonl", numeric=["c"])
    assert got.X[:3].tolist() == [[1, 2, 0], [3, 4, 0], [5, 3, 1]]
    assert "line 31: 'c' is not in the first rows, so it is not used; to use it, give --numeric c" in got.said
    assert told.X[-3:, 3:].tolist() == [[0, 1], [0, 0], [2, 0]]


@pytest.mark.parametrize("line", ['{"a": 1, "y": 0', '{"a": 1, "y": 0}{"a": 1, "y": 0}', "7", '{"a": NaN}'])
def test_a_bad_json_line(load, line):
    with pytest.raises(io.BadRowError, match="line 3"):
        load(f'{{"a": 1, "y": 0}}\n\n{line}\n', "a.jsonl")


def test_a_json_array_is_explained(load):
    with pytest.raises(io.ReadError, match="one JSON array"):
        load('[\n {"a": 1, "y": 0}\n]\n', "a.json")
