import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding import _limits
from oeuvre_fast.encoding._rows import Hints
from oeuvre_fast.io import _binary
from oeuvre_fast.io._files import Inputs
from oeuvre_fast.io._options import Options

X = np.random.default_rng(0).normal(size=(2000, 6))
NESTED = {
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 2, 3)),
    "fixed": pa.array(X.tolist(), pa.list_(pa.float64(), 6)),
    "view": pa.array(X.tolist(), pa.list_view(pa.float64())),
    "large view": pa.array(X.tolist(), pa.large_list_view(pa.float64())),
    "lists in lists": pa.array(X.reshape(-1, 3, 2).tolist()),
    "list in a struct": pa.array([{"a": row[0], "b": row[1:]} for row in X.tolist()]),
    "structs in a list": pa.array([[{"a": a, "b": b} for a, b in row] for row in X.reshape(-1, 3, 2).tolist()]),
}


@pytest.fixture
def save(tmp_path, monkeypatch):
    """A piece holds 700 cells, or 64 rows if that is more."""
    monkeypatch.setattr(_binary, "_MOST_CELLS", 700)
    monkeypatch.setattr(_limits, "_PIECE_CELLS", 700)

    def save(columns, **options):
        rows = len(next(iter(columns.values())))
        pq.write_table(pa.table(columns | {"y": np.arange(rows) + 0.5}), path := tmp_path / "a.parquet", **options)
        return path

    return save


def tables(path):
    return [piece.parse(Hints()).table for piece in filter(None, Inputs(path, Options(), None, None).pieces())]


@pytest.mark.parametrize("kind", NESTED)
def test_nested_numbers_are_features_in_pieces_as_small_as_for_columns(save, gather, kind):
    path = save({"e": NESTED[kind]})
    np.testing.assert_array_equal(gather(io.read(path, target="y")).X, X)
    assert {table.shape for table in tables(path)} == {(100, 7)}


def test_one_long_list_makes_the_pieces_short(save, gather):
    lists = [[1.0] * 9 if k == 150 else [float(k % 7)] for k in range(1000)]
    path = save({"e": lists})
    assert max(len(table) for table in tables(path)) == 70
    got = gather(io.read(path, target="y"))
    padded = {f"e.{j}": [row[j] if j < len(row) else None for row in lists] for j in range(9)}
    np.testing.assert_array_equal(got.X, gather(io.read(save(padded), target="y")).X)


def test_the_checksum_of_a_list_counts_it_as_one_column(save):
    path = save({"e": NESTED["fixed"]})
    group = pq.read_metadata(path).row_group(0)
    size = 4 + sum(group.column(j).total_compressed_size for j in range(2))
    stored = zlib.crc32(path.read_bytes()[:size]).to_bytes(4, "little") + b"['e', 'y']"
    reader = io.read(path, target="y")
    checksums = [(reader.rows, reader.state()["fingerprint"]) for _ in reader]
    assert checksums == [(done, zlib.crc32(stored * -(-done // 350))) for done in range(100, 2001, 100)]


def test_names_that_collide_stay_apart_however_long_the_lists_are(save):
    columns = {"e": [[1, 2], [3]], "e.1": [4, 5], "e.size": [2, 1], "a": [{"b": 6}, {"b": 7}], "a.b": [8, 9]}
    first, second = (table.to_pylist()[0] for table in tables(save(columns, row_group_size=1)))
    assert first == {"e.0": 1, "e.1": 2, "e.1 (column 1)": 4, "e.size": 2, "a.b": 6, "a.b (column 4)": 8, "y": 0.5}
    assert second == {"e.0": 3, "e.1 (column 1)": 5, "e.size": 1, "a.b": 7, "a.b (column 4)": 9, "y": 1.5}


@pytest.mark.parametrize("dtype", ["<i8", ">i8", "<u8"])
def test_large_integers_in_npy_stay_exact(tmp_path, dtype):
    np.save(path := tmp_path / "a.npy", np.array([[2**53 + 1, 2**53], [1, 2]], dtype))
    (table,) = tables(path)
    assert (table[0].to_pylist(), table[1].type) == ([2**53 + 1, 1], pa.float64())


def test_a_limit_names_the_file(save):
    deep = 1
    for _ in range(40):
        deep = {"a": deep}
    for column, limit in ([deep], "nesting is deeper"), ([[0] * 100_001], "more columns"):
        with pytest.raises(io.ReadError, match=rf"a\.parquet: .*{limit}"):
            io.read(save({"e": column}), target="y")
