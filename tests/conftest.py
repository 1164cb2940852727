import os
from pathlib import Path

import pytest


@pytest.fixture
def real_data():
    """Return the path of a public data file in the folder that OEUVRE_DATA names, or skip the test."""

    def find(name):
        folder = os.environ.get("OEUVRE_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that OEUVRE_DATA names")
        return Path(folder) / name

    return find
