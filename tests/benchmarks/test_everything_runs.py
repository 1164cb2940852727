"""Every report, race and benchmark runs once, and so does the fit. No time is asserted."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from benchmarks.compare.subsets import SUBSETS
from benchmarks.fitting import starts
from benchmarks.races import all_races
from benchmarks.races._report import MARK, PUBLISHED
from oeuvre_fast import _fitted as fitted
from tests.benchmarks.running import ROOT, TINY, printed_by, run_asv


@pytest.fixture(scope="module")
def tiny():
    """Calls a function in one process for them all, which then imports and compiles each thing once."""
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name, value in TINY.items():
            patch.setenv(name, value)
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize("report", [path.stem for path in sorted(ROOT.glob("benchmarks/reports/[a-z]*.py"))])
def test_every_report_runs(tiny, tmp_path, report):
    assert "|" in tiny(printed_by, tmp_path, f"benchmarks.reports.{report}")


def design(table):
    """Its names, and the whole numbers that the search leaves alone."""
    return [{name: x if type(x) is int else None for name, x in row.items()} for row in (table.shared, *table.filters)]


def test_the_fit_runs_and_prints_a_table_of_the_same_design(tiny, tmp_path):
    printed = tiny(printed_by, tmp_path, "benchmarks.fitting", "ANCHORED_BLEND")
    found = eval(printed.partition("ANCHORED_BLEND = ")[2], {"Table": fitted.Table})
    assert "kept out, after" in printed and found != starts.ANCHORED_BLEND
    assert design(found) == design(starts.ANCHORED_BLEND)


@pytest.mark.parametrize("name", ["FROZEN", "BLEND", "ANCHORED_BLEND", "ANCHORED_OEUVRE"])
def test_each_fitted_table_has_the_design_of_its_start(name):
    assert design(getattr(fitted, name)) == design(getattr(starts, name))


def test_every_race_runs(tiny, tmp_path):
    lines = tiny(printed_by, tmp_path, "benchmarks.races").splitlines()
    assert sum("beside" in line for line in lines) > 100


def test_the_table_of_peers_is_written_into_its_page(tiny, tmp_path):
    page = tmp_path / "speed.md"
    page.write_text(f"before\n{MARK}\nold table\n{MARK}\nafter\n")
    lines = tiny(printed_by, tmp_path, "benchmarks.races", "--publish", ".").splitlines()
    text = page.read_text("utf-8")
    assert text.count("\n| ") == 1 + sum("beside" in line for line in lines) > 15 and "old table" not in text
    assert text.startswith("before") and text.endswith("after\n")
    assert set(PUBLISHED) <= {race.name for race in all_races()}


# It comes last, since to measure memory slows a process for good.
def test_every_asv_benchmark_runs(tiny, tmp_path):
    names = tiny(run_asv, tmp_path)
    assert all(kind in " ".join(names) for kind in (".time_", ".track_peak_memory", ".track_kept_memory"))
    assert all(set(subset) <= set(names) for subset in SUBSETS.values())
