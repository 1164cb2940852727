"""A saved run knows its Parquet file by a checksum, which must not depend on how many rows are read at a time."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oeuvre_fast import io


def test_the_checksum_is_that_of_the_first_release(tmp_path):
    path, columns, rows = tmp_path / "wide.parquet", 64, 10_000
    names = [f"x{j}" for j in range(columns)]
    pq.write_table(pa.table(list(np.random.default_rng(0).normal(size=(columns, rows))), names), path)
    group = pq.read_metadata(path).row_group(0)
    size = 4 + sum(group.column(j).total_compressed_size for j in range(columns))
    stored = zlib.crc32(path.read_bytes()[:size]).to_bytes(4, "little") + repr(names).encode()

    reader = io.read(path, target=-1)
    states = [reader.state() for _ in reader]
    checksums = {state["rows"]: state["fingerprint"] for state in states}
    assert len(checksums) > 1
    # The first release counted the group once for each piece, and a piece was 4,096 of these rows.
    assert checksums == {done: zlib.crc32(stored * -(-done // 4096)) for done in checksums}
