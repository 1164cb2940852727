"""Loaded by a fork server, so that each process forked from it starts with its imports and kernels ready."""

import contextlib
import tempfile
from pathlib import Path

from oeuvre_fast.cli import main

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    Path("data.csv").write_text("a,kind,y\n" + "".join(f"{k / 7},{'uvw'[k % 3]},{k % 11 / 3}\n" for k in range(100)))
    main(["run", "data.csv", "--target", "y", "--trace", "trace.csv", "--checkpoint", "a.ckpt", "--quiet"])
