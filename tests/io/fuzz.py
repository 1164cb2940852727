"""Fuzz the readers, outside CI: python tests/io/fuzz.py [SECONDS] [FIRST_SEED]

Each case damages a good file at random. The reader must then give finite rows or a ReadError, and the same however
the bytes are cut. The svmlight kernel runs with bounds checks, and must agree with a plain Python parser.
"""

import gzip
import json
import os
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from io import BytesIO
from pathlib import Path

WORDS = [b'"', b'""', b"\n", b"\r", b",", b";", b"\t", b" ", b":", b"#", b"{", b"}", b"[", b"]", b"\0", b"\xff", b"-"]
WORDS += [
    b".",
    b"e",
    b"inf",
    b"NaN",
    b"null",
    b"1e308",
    b"-1e308",
    b"9" * 25,
    b"qid:",
    b"\\ud800",
    b"\xef\xbb\xbf",
    b"y",
]


def good_files():
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{"x": k * 1.5, "c": "ab"[k % 2], "d": f"2024-01-{k + 1:02}", "y": k % 3 % 2} for k in range(12)]
    table = "x,c,d,y\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows)
    np.save(npy := BytesIO(), np.arange(24.0).reshape(8, 3))
    pq.write_table(pa.Table.from_pylist([row | {"v": [1, 2]} for row in rows]), parquet := BytesIO())
    return [
        ("a.csv", table.encode()),
        ("a.csv", ("Title\n" + table + "\nTitle\n" + table).replace("a", '"a\nb"').encode()),
        ("a.csv", table.replace(",", ";").replace(".", ",").encode()),
        ("a.csv", table.replace(",", "  ").encode()[11:]),
        ("a.csv", table.encode("utf-16")),
        ("a.csv", b"current,previous\n1,2\n0.5,3\n"),
        ("a.gz", gzip.compress(table.encode(), mtime=0)),
        ("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode()),
        ("a.jsonl", "".join(json.dumps({"v": [1, {"z": 2}]} | row) + "\n" for row in rows).encode()),
        ("a.svm", "".join(f"{k % 2} qid:1 {k}:{k / 7} 30:-1.5 20:2e-3 # c\n" for k in range(12)).encode()),
        ("a.npy", npy.getvalue()),
        ("a.parquet", parquet.getvalue()),
    ]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice(
            [rng.choice(WORDS), rng.choice(WORDS), rng.randbytes(1), b"", data[rng.randrange(at + 1) : at]]
        )
        data[at : at + rng.choice([0, 1, len(new), len(new), 5, 5, 40])] = new
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def outcome(path, block, options):
    import numpy as np

    from oeuvre_fast import io
    from oeuvre_fast.io import _source

    _source.BLOCK_BYTES = block
    rows = []
    try:
        reader = io.read(path, **options) if "target" in options else io.read_losses(path, **options)
        for batch in reader:
            if "target" in options:
                values = np.column_stack([batch.X.toarray() if reader.sparse else batch.X, batch.y])
            else:
                values = batch.current[:, None]
            assert np.isfinite(values).all()
            rows += [(batch.origin(k)[1], row) for k, row in enumerate(values.tolist())]
            reader.state()
    except io.ReadError as error:
        return rows, error.line
    return rows, reader.skipped


def check_svmlight(data):
    from oeuvre_fast.io._pieces import Chunk
    from oeuvre_fast.io._svmlight import parse_svmlight

    text = data.decode(errors="replace").encode() + b"\n"
    expected = {}
    for number, line in enumerate(text.split(b"\n")[:-1], 1):
        label, *cells = re.findall(rb"[^\0- ]+", line.partition(b"#")[0]) or [b":"]
        pattern = rb"(\d+):([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
        found = [re.fullmatch(pattern, cell) for cell in cells if not cell.startswith(b"qid:")]
        if b":" not in label and all(found):
            row = {int(pair[1]): float(pair[2]) for pair in found}
            if len(row) == len(found) and all(i < 2**32 and abs(v) <= 1e40 for i, v in row.items()):
                expected[number] = row
    block = parse_svmlight(Chunk(text, 1, text.count(b"\n")), None)
    X = block.sparse
    got = {
        n: dict(zip(X.indices[a:b], X.data[a:b], strict=True))
        for n, a, b in zip(block.lines, X.indptr, X.indptr[1:], strict=False)
    }
    assert got == expected


def main(seconds=60, seed=0):
    warnings.simplefilter("error", RuntimeWarning)
    first, failures, end = seed, 0, time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=folder)
        files = good_files()
        while time.monotonic() < end and failures < 10:
            rng = random.Random(seed)
            name, data = rng.choice(files)
            (path := Path(folder, name)).write_bytes(data := damage(data, rng))
            options = rng.choice([{"target": -1, "n_features": 64}, {"target": "y", "n_features": 64}, {}])
            options |= {"skip_bad_rows": rng.random() < 0.7}
            try:
                whole, cut = (outcome(path, block, options) for block in (1 << 20, rng.randint(16, 200)))
                assert whole == cut or name == "a.gz"  # how much a decompressor gives before damage depends on the cut
                if name == "a.svm":
                    check_svmlight(data)
            except Exception:
                failures += 1
                print(f"seed {seed}: {name} {options} {data[:400]!r}\n{traceback.format_exc(-2)}")
            seed += 1
    print(f"{seed - first} cases, {failures} failures")
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
