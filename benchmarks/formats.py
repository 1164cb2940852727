"""Every row format that `evaluate` takes: time and peak memory."""

from pathlib import Path

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized, sparse_data

FORMATS = "float64", "float32", "memory map", "pandas", "Polars", "CSR, 2**14 wide", "CSR, 2**22 wide"


def _data(name, rows):
    if name.startswith("CSR"):
        return sparse_data(rows, 2**14 if "14" in name else 2**22)
    X, y = linear_data(rows, 32)
    if name == "memory map":
        np.save(path := Path(f"rows-{rows}.npy"), X)
        return np.load(path, mmap_mode="r"), y
    if name == "pandas":
        import pandas as pd

        return pd.DataFrame(X), y
    if name == "Polars":
        import polars as pl

        return pl.DataFrame(X, orient="row"), y
    return X.astype(name, copy=False), y


class Formats:
    params = (FORMATS,)
    param_names = ("format",)

    def setup_cache(self):
        # Compile in another process, so that the compiler's memory is not counted.
        for name in FORMATS:
            of.evaluate(of.OGD(), *_data(name, 50))

    def setup(self, name):
        of.evaluate(of.OGD(), *_data(name, 50))
        self.X, self.y = _data(name, sized(200_000, 300))

    def time_evaluate(self, name):
        of.evaluate(of.OGD(), self.X, self.y, every=1000)

    def peakmem_evaluate(self, name):
        self.time_evaluate(name)


class SmallCalls:
    def setup(self):
        self.X, self.y = linear_data(32, 8)

    def time_a_hundred_calls(self):
        learner, estimator = of.OGD(), of.Oeuvre()
        for _ in range(100):
            of.evaluate(learner, self.X, self.y, estimator=estimator)
