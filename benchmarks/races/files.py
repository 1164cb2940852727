"""Whole runs from a file: reading, training and estimating. Ours parse on a second thread, as Vowpal Wabbit does."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import census_table, in_container, linear_data, sized, sparse_data
from benchmarks.files import write_csv, write_sparse
from benchmarks.races import Job, Race


def _run(path, make_learner, estimator="Oeuvre"):
    import oeuvre_fast as of
    from oeuvre_fast import io

    learner, estimator = make_learner(of), getattr(of, estimator)()
    for batch in io.read(path, target=-1):
        of.evaluate(learner, batch.X, batch.y, estimator=estimator, every=1000)
    return estimator.estimate


def _csv(width, folder):
    from pyarrow import csv

    path, rows = Path(folder) / "table.csv", sized(16_000_000 // width, 200)
    write_csv(path, *linear_data(rows, width))

    def parse():
        """Told the types, which is quicker than finding them."""
        types = csv.ConvertOptions(column_types=dict.fromkeys([*map("x{}".format, range(width)), "y"], "float64"))
        for _ in csv.open_csv(path, csv.ReadOptions(use_threads=False), convert_options=types):
            pass

    return Job(partial(_run, path, lambda of: of.Standardised(of.OGD())), rows), Job(parse, rows)


def _default_run(path, loss, rows):
    return Job(partial(_run, path, lambda of: of.Standardised(of.OGD(loss=loss)), "BlendedOeuvre"), rows)


def _text_csv(folder):
    from pyarrow import csv

    path, table = Path(folder) / "table.csv", census_table(sized(1_500_000, 300))
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))

    def parse():
        options = csv.ConvertOptions(column_types=table.schema)
        for _ in csv.open_csv(path, csv.ReadOptions(use_threads=False), convert_options=options):
            pass

    return _default_run(path, "logistic", len(table)), Job(parse, len(table))


def _parquet(width, loss, folder):
    """With no width, a table with text columns."""
    import pyarrow.parquet as pq

    path = Path(folder) / "table.parquet"
    if width:
        X, y = linear_data(sized(24_000_000 // width, 200), width, loss)
        table = in_container("Arrow", np.column_stack([X, y]))
    else:
        table = census_table(sized(3_000_000, 300))
    pq.write_table(table, path)

    def read():
        """In batches, which is quicker than all at once."""
        for _ in pq.ParquetFile(path).iter_batches(use_threads=False):
            pass

    return _default_run(path, loss, len(table)), Job(read, len(table))


def _svmlight(binary, folder):
    from vowpalwabbit import Workspace

    ours, theirs, rows = Path(folder) / "rows.svm", Path(folder) / "rows.vw", sized(500_000, 200)
    X, y = sparse_data(rows, 1 << 18)  # as many weights as Vowpal Wabbit has by default
    if not binary:
        X.data[:] = np.random.default_rng(0).random(X.nnz)
    write_sparse(ours, X, y)
    write_sparse(theirs, X, y, "{}" if binary else "{}:{}", " | ")  # its format can leave out a value of 1

    def vowpal_wabbit():
        """In this process, so that it pays for no start; it parses on a second thread."""
        Workspace(arg_list=["--ftrl", "--loss_function", "logistic", "--quiet", "-d", str(theirs)]).finish()

    return Job(partial(_run, ours, lambda of: of.FTRL(loss="logistic")), rows), Job(vowpal_wabbit, rows)


RACES = [
    *(
        Race("A whole run on a numeric CSV", "Arrow's parse alone", f"d = {width}", 1 / 1.5, partial(_csv, width))
        for width in (8, 32, 256)
    ),
    Race("A whole run on a CSV with text", "Arrow's parse alone", "like adult", 1 / 1.3, _text_csv),
    Race("A whole run on Parquet", "Arrow's read alone", "like adult", 1 / 4, partial(_parquet, 0, "logistic")),
    *(
        Race(
            "A whole run on Parquet",
            "Arrow's read alone",
            f"{loss}, d = {width}",
            1 / 3,
            partial(_parquet, width, loss),
        )
        for loss in ("squared", "logistic")
        for width in (8, 32, 256)
    ),
    *(
        Race("Sparse FTRL from a file", "Vowpal Wabbit's --ftrl", f"32 {case} a row", 2, partial(_svmlight, binary))
        for case, binary in (("ones", True), ("real values", False))
    ),
]
