"""Each reader's time and memory."""

import gzip
import json
from pathlib import Path

import numpy as np

from benchmarks.common import census_table, in_container, linear_data, sized, sparse_data
from benchmarks.memory import kept_memory, peak_memory

ROWS, COPIES = sized(100_000, 200), sized(5, 2)
KINDS = ["csv", "csv.gz", "text.csv", "jsonl", "parquet", "npy", "svm"]


def write_csv(path, X, y):
    """Six decimals a cell."""
    import pyarrow as pa
    from pyarrow import csv

    csv.write_csv(pa.table({f"x{j}": column.round(6) for j, column in enumerate(X.T)} | {"y": y.round(6)}), path)


def write_sparse(path, X, y, pair="{}:{}", after_label=" "):
    with open(path, "w") as file:
        for label, start, end in zip(y.tolist(), X.indptr, X.indptr[1:], strict=False):
            values = (f"{value:.6g}" for value in X.data[start:end].tolist())
            file.write(f"{label:g}{after_label}{' '.join(map(pair.format, X.indices[start:end].tolist(), values))}\n")


def write_table(path, kind):
    """`COPIES` times the same `ROWS` rows, written a copy at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyarrow import csv

    X, y = linear_data(ROWS, 8)
    columns = {f"x{j}": column.round(6) for j, column in enumerate(X.T)}
    if kind == "text.csv":
        columns["city"] = np.char.add("city ", (np.abs(X[:, 0]) * 10).astype(int).astype(str))
        columns["when"] = (np.datetime64("2024-01-01T00:00:00") + np.arange(ROWS)).astype(str)
    table = pa.table(columns | {"y": y})
    if kind == "npy":
        return np.save(path, np.tile(np.column_stack([X, y]), (COPIES, 1)))
    if kind == "parquet":
        return pq.write_table(pa.concat_tables([table] * COPIES), path, row_group_size=ROWS)
    once = path.with_name("once")
    if kind == "svm":
        write_sparse(once, *sparse_data(ROWS, 1 << 18, 8))
    elif kind == "jsonl":
        once.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        csv.write_csv(table, once, csv.WriteOptions(quoting_style="none"))
    header, _, rows = once.read_bytes().partition(b"\n") if "csv" in kind else (b"", b"", once.read_bytes())
    pack = (lambda data: gzip.compress(data, 1)) if kind == "csv.gz" else bytes
    path.write_bytes(pack(header + b"\n" if header else b"") + pack(rows) * COPIES)


def _read(path, **options):
    from oeuvre_fast import io

    for _ in io.read(path, target=-1, **options):
        pass


class Read:
    params = (KINDS,)
    param_names = ("format",)

    def setup_cache(self):
        folder = Path().resolve()
        for kind in KINDS:
            write_table(folder / f"table.{kind}", kind)
        return folder

    def setup(self, folder, kind):
        self.time_read(folder, kind)

    def time_read(self, folder, kind):
        _read(folder / f"table.{kind}")

    track_peak_memory = peak_memory(time_read)
    track_kept_memory = kept_memory(time_read)


def _train(path):
    import oeuvre_fast as of
    from oeuvre_fast import io

    learner, estimator = of.Standardised(of.OGD(loss="logistic")), of.BlendedOeuvre()
    for batch in io.read(path, target=-1):
        of.evaluate(learner, batch.X, batch.y, estimator=estimator, every=1000)


class ReadAndTrain:
    """The default model, on a table with eight text columns and on one of 32 numbers."""

    params = (("text.csv", "text.parquet", "numbers.parquet"),)
    param_names = ("file",)

    def setup_cache(self):
        import pyarrow.parquet as pq
        from pyarrow import csv

        folder, rows = Path().resolve(), sized(500_000, 300)
        text, numbers = census_table(rows), np.column_stack(linear_data(rows, 32, "logistic"))
        csv.write_csv(text, folder / "text.csv", csv.WriteOptions(quoting_style="none"))
        pq.write_table(text, folder / "text.parquet")
        pq.write_table(in_container("Arrow", numbers), folder / "numbers.parquet")
        return folder

    def setup(self, folder, name):
        _train(folder / name)

    def time_read_and_train(self, folder, name):
        _train(folder / name)

    track_peak_memory = peak_memory(time_read_and_train)
    track_kept_memory = kept_memory(time_read_and_train)


class Shuffle:
    def setup_cache(self):
        write_table(path := Path("table.csv").resolve(), "csv")
        return path

    def setup(self, path):
        self.time_shuffle(path)

    def time_shuffle(self, path):
        _read(path, shuffle=True)

    track_peak_memory = peak_memory(time_shuffle)
    track_kept_memory = kept_memory(time_shuffle)
