"""`oeuvre score` on a log of labels, probabilities and segments. It parses and tallies on both cores."""

import contextlib
import io
from pathlib import Path

import numpy as np

from benchmarks.common import sized
from benchmarks.races import Job, Race

METRICS, SEGMENTS = "log_loss,accuracy,auc,f1,calibration", 1000


def write_log(path, rows):
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    p, names = rng.beta(1, 2, rows), pa.array([f"shop-{k}" for k in range(SEGMENTS)])
    table = pa.table({"y": 1 * (rng.random(rows) < p), "p": p, "shop": names.take(rng.integers(SEGMENTS, size=rows))})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return table.schema


def _score(folder):
    from pyarrow import csv

    from oeuvre_fast.cli import main

    path, rows = Path(folder) / "log.csv", sized(4_000_000, 300)
    types = csv.ConvertOptions(column_types=write_log(path, rows))

    def score():
        with contextlib.redirect_stdout(io.StringIO()):
            assert (
                main(["score", str(path), *f"--label y --prediction p --metrics {METRICS} --by shop -q".split()]) == 0
            )

    def parse():
        for _ in csv.open_csv(path, csv.ReadOptions(use_threads=False), convert_options=types):
            pass

    return Job(score, rows), Job(parse, rows)


RACES = [Race("oeuvre score", "Arrow's parse alone", "5 metrics by 1,000 segments", 1 / 4, _score)]
