"""Running a benchmark at a tiny size, so that none rots."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_tiny(folder, *words):
    inherited = {name: value for name, value in os.environ.items() if "XDIST" not in name}  # which turns timing off
    env = inherited | {"OEUVRE_BENCH_TINY": "1", "PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
