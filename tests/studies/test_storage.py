"""Results on disk, resuming, and figures."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Results, Study, Table, Tuned

STORED = Path(__file__).parent / "stored"
AWKWARD = ["=1+1", "'quoted", "-", "007", 'a,"b" $x^$ é', "_hidden", "null"]


def study(**changes):
    estimators = [of.Oeuvre(), Tuned(of.SlidingWindow, size=[10, 100])]
    usual = {"streams": LinearRegression(), "learners": of.OGD(), "estimators": estimators, "seeds": 64, "steps": 100}
    return Study(**usual | changes)


def interrupt(one, folder, after):
    def stop(done, total):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        one.run(folder, progress=stop)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_results_come_back_as_they_were_saved(tmp_path, format):
    learners = {"007": of.OGD(), "=wild": of.OGD(learning_rate=99, power=0)}
    results = study(learners=learners, estimators={name: of.Oeuvre() for name in AWKWARD}).run(tmp_path, format=format)
    assert Results.load(tmp_path) == results
    assert results.versions["oeuvre-fast"] == of.__version__ and results.versions["numpy"] == np.__version__
    assert results.settings["learners"]["=wild"]["learning_rate"] == 99
    if format == "csv":
        with open(tmp_path / "summary.csv", encoding="utf-8") as file:
            assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row[:3])


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_format_1_still_opens(format):
    results = Results.load(STORED / f"format-1-{format}")
    assert results.summary["estimator"].to_pylist()[:2] == ["=ours", "window, tuned with hindsight"]
    assert results.summary["rmse"][0].as_py() == 0.06766460875434857
    assert results.diverged.num_rows == 3 and results.over_time["step"].to_pylist()[:2] == [50, 100]
    assert "3 that diverged" in str(results)


def test_an_interrupted_study_resumes_to_the_same_numbers_without_doing_work_twice(tmp_path):
    learners = [of.OGD(), of.OGD(learning_rate=99, power=0)]
    interrupt(study(learners=learners), tmp_path, 20)
    with pytest.raises(ValueError, match="unfinished"):
        Results.load(tmp_path)
    interrupt(study(learners=learners), tmp_path, 70)
    seen = []
    results = study(learners=learners).run(tmp_path, threads=3, progress=lambda *counts: seen.append(counts))
    assert seen == [(done, 128) for done in range(72, 129, 4)]
    assert results == study(learners=learners).run()
    assert not (tmp_path / "progress.npz").exists()
    assert study(learners=learners).run(tmp_path, progress=pytest.fail, format="csv") == results
    assert (tmp_path / "summary.csv").exists()


def rate(power):
    return of.Oeuvre(stability=lambda t: t**-power)


TABLE = LinearRegression().sample(10)


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"seeds": 63}, "seeds/stop is 64 there, and 63 here"),
        ({}, {"seeds": range(1, 99)}, "seeds/start is 0 there, and 1 here"),
        ({}, {"seeds": 99, "keep_runs": True}, "keep_runs is false there, and true here"),
        ({}, {"level": 0.9}, "level"),
        ({"learners": {"a": of.OGD()}}, {"learners": {"a": of.OGD(l2=0.1)}}, "learners/a/l2"),
        ({}, {"estimators": [of.Oeuvre(), Tuned(of.SlidingWindow, size=[10, 101])]}, "size is 100 there"),
        ({"streams": Table(*TABLE)}, {"streams": Table(TABLE[0], TABLE[1] + 1e-9)}, "y/sha256"),
        ({"estimators": {"a": rate(0.5)}}, {"estimators": {"a": rate(1)}}, "stability"),
    ],
)
def test_results_of_other_settings_are_not_mixed_or_overwritten(tmp_path, first, second, message, finished):
    study(**first).run(tmp_path) if finished else interrupt(study(**first), tmp_path, 8)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"other settings.*{message}"):
        study(**second).run(tmp_path)
    with pytest.raises(ValueError, match="other settings"):
        study(**second).run().save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def edit_record(folder, **changes):
    path = folder / "study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_foreign_and_damaged_folders_are_refused(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ValueError, match="not from this study"):
        study().run(tmp_path)

    folder = tmp_path / "begun"
    interrupt(study(), folder, 8)
    (folder / "progress.npz").write_bytes((folder / "progress.npz").read_bytes()[:500])
    with pytest.raises(ValueError, match=r"progress\.npz is damaged"):
        study().run(folder)
    edit_record(folder, versions={"oeuvre-fast": "0.0.0"})
    with pytest.raises(ValueError, match="version"):
        study().run(folder)

    folder = shutil.copytree(STORED / "format-1-parquet", tmp_path / "done")
    (folder / "summary.parquet").write_text("junk")
    with pytest.raises(ValueError, match=r"summary\.parquet is damaged"):
        Results.load(folder)
    edit_record(folder, format=4)
    with pytest.raises(ValueError, match="later oeuvre-fast"):
        Results.load(folder)
    (folder / "study.json").write_text("[]")
    with pytest.raises(ValueError, match="not a study's record"):
        Results.load(folder)


def test_figures_show_the_tables_and_keep_names_as_text(tmp_path):
    learners = {"$\\oops$": of.OGD(), "wild": of.OGD(learning_rate=99, power=0)}
    results = study(learners=learners, estimators={name: of.Oeuvre() for name in AWKWARD}, seeds=3).run()
    figure = results.plot(tmp_path / "a.png", measure="mae")
    assert figure.axes[0].lines[0].get_ydata().tolist() == results.over_time["mae"].to_pylist()[:100]
    assert len(figure.legends[0].texts) == len(AWKWARD)
    assert figure.axes[1].texts[0].get_text() == "every run diverged"
    figure = results.plot_summary(tmp_path / "b.png")
    assert list(figure.axes[0].lines[0].get_xdata()) == results.summary["rmse"].to_pylist()[: len(AWKWARD)]
    assert (tmp_path / "a.png").stat().st_size > 5000 < (tmp_path / "b.png").stat().st_size
