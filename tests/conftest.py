import gc
import os
from pathlib import Path

import pytest

# Each core has a worker already, and the idle threads of BLAS and of PyTorch would spin on the others' cores.
for name, value in {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}.items():
    os.environ.setdefault(name, value)


@pytest.fixture(scope="module", autouse=True)
def older_objects_left_alone():
    """Imports and compiles leave millions of objects, which the garbage collector would walk again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def real_data():
    """Return the path of a public data file in the folder that OEUVRE_DATA names, or skip the test."""

    def find(name):
        folder = os.environ.get("OEUVRE_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that OEUVRE_DATA names")
        return Path(folder) / name

    return find
