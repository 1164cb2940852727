"""All of `oeuvre run` but its start-up, at one size and at ten times the rows; and a checkpoint's round trip."""

import contextlib
import io
from pathlib import Path

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.files import write_table

FLAGS = {"plain": [], "trace and checkpoint": ["--trace", "trace.csv", "--every", "100", "--checkpoint", "run.ckpt"]}


def run(path, *flags):
    from oeuvre_fast.cli import main

    Path("run.ckpt").unlink(missing_ok=True)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
        if main(["run", str(path), "--target", "y", "--json", "--quiet", *flags]):
            raise RuntimeError(messages.getvalue())


class Run:
    params = (list(FLAGS), [1, 10])
    param_names = ("flags", "copies")
    timeout = 300

    def setup_cache(self):
        folder = Path().resolve()
        for copies in self.params[1]:
            write_table(folder / f"{copies}.csv", "csv", copies)
        run(folder / "1.csv")  # fills Numba's cache
        return folder

    def setup(self, folder, flags, copies):
        run(folder / "1.csv")

    def time_run(self, folder, flags, copies):
        run(folder / f"{copies}.csv", *FLAGS[flags])

    def peakmem_run(self, folder, flags, copies):
        run(folder / f"{copies}.csv", *FLAGS[flags])


class Checkpoint:
    params = ([32, sized(1 << 20, 64)],)
    param_names = ("features",)

    def setup(self, features):
        self.parts = of.Standardised(of.OGD()), of.BlendedOeuvre()
        of.evaluate(self.parts[0], np.eye(2, features), [0.0, 1.0], estimator=self.parts[1])
        of.save(self.parts, "parts.ckpt")

    def time_save(self, features):
        of.save(self.parts, "parts.ckpt")

    def time_load(self, features):
        of.load("parts.ckpt")
