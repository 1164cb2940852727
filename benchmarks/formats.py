"""Every row format that `evaluate` takes: time and memory."""

from pathlib import Path

import numpy as np

import oeuvre_fast as of
from benchmarks.common import CONTAINERS, in_container, linear_data, sized, sparse_data
from benchmarks.memory import kept_memory, peak_memory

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

    def setup(self, name):
        self.X, self.y = _data(name, sized(200_000, 300))
        self.time_evaluate(name)

    def time_evaluate(self, name):
        of.evaluate(of.OGD(), self.X, self.y, every=1000)

    track_peak_memory = peak_memory(time_evaluate)
    track_kept_memory = kept_memory(time_evaluate)


class ByColumns:
    """Tables that are stored by columns, under the learner that hides the least of their conversion."""

    params = (CONTAINERS, (8, 32, 256))
    param_names = ("container", "features")

    def setup(self, kind, width):
        X, self.y = linear_data(sized(8_000_000 // width, 300), width)
        self.X = in_container(kind, X)
        self.time_evaluate(kind, width)

    def time_evaluate(self, kind, width):
        of.evaluate(of.OGD(), self.X, self.y, every=1000)

    track_peak_memory = peak_memory(time_evaluate)  # a table takes 64 MB, so a copy of it would show


class SmallBatches:
    params = (("OGD", "the default model"),)
    param_names = ("model",)

    def setup(self, model):
        X, y = linear_data(sized(32_000, 64), 32)
        self.batches = [(X[i : i + 16], y[i : i + 16]) for i in range(0, len(y), 16)]
        self.time_batches_of_16_rows(model)

    def time_batches_of_16_rows(self, model):
        bare = model == "OGD"
        learner, estimator = (of.OGD(), of.Oeuvre()) if bare else (of.Standardised(of.OGD()), of.BlendedOeuvre())
        for X, y in self.batches:
            of.evaluate(learner, X, y, estimator=estimator, every=1000)

    track_kept_memory = kept_memory(time_batches_of_16_rows)  # what each call leaks adds up


class SmallCalls:
    def setup(self):
        self.X, self.y = linear_data(32, 8)
        self.time_a_hundred_calls()

    def time_a_hundred_calls(self):
        learner, estimator = of.OGD(), of.Oeuvre()
        for _ in range(100):
            of.evaluate(learner, self.X, self.y, estimator=estimator)
