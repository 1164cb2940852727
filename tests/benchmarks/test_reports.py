"""Every report runs once, and so does the fit."""

import pytest

from benchmarks.fitting import starts
from oeuvre_fast import _fitted as fitted
from tests.benchmarks.running import ROOT, run_tiny


@pytest.mark.parametrize("report", [path.stem for path in sorted(ROOT.glob("benchmarks/reports/[a-z]*.py"))])
def test_every_report_runs(tmp_path, report):
    assert "|" in run_tiny(tmp_path, "-m", f"benchmarks.reports.{report}")


def design(table):
    """Its names, and the whole numbers that the search leaves alone."""
    return [{name: x if type(x) is int else None for name, x in row.items()} for row in (table.shared, *table.filters)]


def test_the_fit_runs_and_prints_a_table_of_the_same_design(tmp_path):
    printed = run_tiny(tmp_path, "-m", "benchmarks.fitting", "ANCHORED_BLEND")
    found = eval(printed.partition("ANCHORED_BLEND = ")[2], {"Table": fitted.Table})
    assert "kept out, after" in printed and found != starts.ANCHORED_BLEND
    assert design(found) == design(starts.ANCHORED_BLEND)


@pytest.mark.parametrize("name", ["FROZEN", "BLEND", "ANCHORED_BLEND", "ANCHORED_OEUVRE"])
def test_each_fitted_table_has_the_design_of_its_start(name):
    assert design(getattr(fitted, name)) == design(getattr(starts, name))
