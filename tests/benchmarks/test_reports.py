"""Every report runs once, and so does the fit."""

import ast

import numpy as np
import pytest

from oeuvre_fast._fitted import ANCHORED_BLEND
from tests.benchmarks.running import ROOT, run_tiny


@pytest.mark.parametrize("report", [path.stem for path in sorted(ROOT.glob("benchmarks/reports/[a-z]*.py"))])
def test_every_report_runs(tmp_path, report):
    assert "|" in run_tiny(tmp_path, "-m", f"benchmarks.reports.{report}")


def test_the_fit_runs_and_prints_a_table_of_the_same_shape(tmp_path):
    printed = run_tiny(tmp_path, "-m", "benchmarks.fitting", "ANCHORED_BLEND")
    found = ast.literal_eval(printed.partition("ANCHORED_BLEND: Constants = ")[2])
    assert "kept out, after" in printed and found != ANCHORED_BLEND
    assert {key: np.shape(value) for key, value in found.items()} == {
        key: np.shape(value) for key, value in ANCHORED_BLEND.items()
    }
