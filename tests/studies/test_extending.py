"""More seeds for a finished study, and folders from earlier formats and releases."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Results, Study, Sweep, Tuned, _study

STORED = Path(__file__).parent / "stored"


def full(seeds):
    """The study in stored/format-2."""
    return Study(
        streams=Sweep(LinearRegression, features=3, drift=[None, "sudden"]),
        learners=of.OGD(learning_rate=0.2, power=0),
        estimators={"ours": of.Oeuvre(), "monitor": of.Monitor(), "window": Tuned(of.SlidingWindow, size=[3, 50])},
        **{"seeds": seeds, "steps": 200, "log_points": 3, "burn_in": 9, "max_loss": 1e3},
        anytime=True,
        keep_runs=True,
    )


def first(seeds):
    """The study in stored/format-1 and stored/format-3."""
    return Study(
        streams={"steady": LinearRegression(features=3)},
        learners={"calm": of.OGD(), "wild": of.OGD(learning_rate=99, power=0)},
        estimators={"=ours": of.Oeuvre(), "window": Tuned(of.SlidingWindow, size=[10, 50])},
        **{"seeds": seeds, "steps": 100, "every": 50},
    )


@pytest.fixture
def seeds_run(monkeypatch):
    """The seeds of the first cell that run from now on."""
    seen, run = [], _study.run_block

    def spy(plan, index, seeds, cancelled):
        seen.extend(seeds if index == 0 else ())
        return run(plan, index, seeds, cancelled)

    monkeypatch.setattr(_study, "run_block", spy)
    return seen


def test_more_seeds_run_alone_and_give_the_numbers_of_a_single_run(tmp_path, seeds_run):
    expected = full(100).run()
    assert 0 < expected.diverged.num_rows < 190
    full(5).run().save(tmp_path / "a", format="csv")
    Results.load(tmp_path / "a").save(tmp_path / "b", format="csv")
    seeds_run.clear()
    full(37).run(tmp_path / "b", threads=3)
    assert full(100).run(tmp_path / "b") == expected == Results.load(tmp_path / "b")
    assert sorted(seeds_run) == list(range(5, 100))
    assert not list((tmp_path / "b").glob("*.csv"))  # they were of five seeds


def test_an_interrupted_extension_keeps_the_old_results_and_resumes(tmp_path, seeds_run):
    def stop(done, total):
        if done >= 40:
            raise KeyboardInterrupt

    old = full(5).run(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        full(32).run(tmp_path, progress=stop)
    assert Results.load(tmp_path) == old == full(5).run(tmp_path, format="csv")
    with pytest.raises(ValueError, match="already run 21 seeds"):
        full(10).run(tmp_path)
    seeds_run.clear()
    results = full(50).run(tmp_path)
    assert sorted(seeds_run) == list(range(21, 50)) and results == full(50).run()


def edit_record(folder, edit):
    record = json.loads((folder / "study.json").read_text())
    edit(record)
    (folder / "study.json").write_text(json.dumps(record))


def as_this_release(name, folder):
    shutil.copytree(STORED / name, folder, dirs_exist_ok=True)
    edit_record(folder, lambda record: record["versions"].update({"oeuvre-fast": of.__version__}))
    return folder


def test_another_releases_results_are_read_but_not_extended(tmp_path):
    full(2).run(tmp_path)
    edit_record(tmp_path, lambda record: record["versions"].update({"oeuvre-fast": "0.0.0"}))
    assert full(2).run(tmp_path, format="csv").versions["oeuvre-fast"] == "0.0.0"
    with pytest.raises(ValueError, match=r"version is 0\.0\.0 there"):
        full(3).run(tmp_path)


def test_format_1_is_read_resumed_and_given_more_seeds(tmp_path, seeds_run):
    folder, stored = as_this_release("format-1-csv", tmp_path / "done"), Results.load(STORED / "format-1-csv")
    assert first(3).run(folder).summary == stored.summary == Results.load(folder).summary and not seeds_run
    assert "0.068 ± 0.016" in stored.to_markdown()
    assert stored.select(learner="calm").plot(tmp_path / "a.png").axes[0].lines
    with pytest.warns(UserWarning, match="every seed runs again"):
        assert first(4).run(folder) == first(4).run()

    seeds_run.clear()
    with pytest.warns(UserWarning, match="scored the runs .* in another way, so every seed runs again"):
        results = first(40).run(as_this_release("format-1-unfinished", tmp_path / "begun"))
    assert sorted(seeds_run) == list(range(40)) and results == first(40).run()


def test_format_2_is_read_and_extended(tmp_path, seeds_run):
    stored = Results.load(STORED / "format-2-csv")
    assert stored.summary["drift"].unique().to_pylist() == [None, "sudden"]
    assert stored.runs["rmse"][0].as_py() == 4.535816996947925
    folder = as_this_release("format-2-csv", tmp_path)
    assert full(4).run(folder, format="csv").runs == stored.runs
    assert stored.paired("ours", "window")["runs"].to_pylist() == stored.summary["runs"].to_pylist()[::3]
    assert stored.to_latex().count("textbf") and stored.plot_summary(tmp_path / "a.png", measure="rmse_ratio")
    with pytest.raises(ValueError, match="earlier release"):
        stored.paired("ours", second_half=True)
    with pytest.warns(UserWarning, match="every seed runs again"):
        assert full(6).run(folder) == full(6).run()


def test_format_3_is_read_extended_and_compared(tmp_path, seeds_run):
    stored = Results.load(STORED / "format-3-parquet")
    assert stored.first_runs["seed"].to_pylist() == [0, 1, 2] * 2
    results = first(5).run(as_this_release("format-3-parquet", tmp_path))
    assert sorted(seeds_run) == [3, 4]
    np.testing.assert_allclose(results.summary["rmse"].to_numpy(), first(5).run().summary["rmse"].to_numpy(), 1e-9)
    changes = first(3).run().against(stored)
    assert all(changes["paired"].to_pylist()) and not any(changes["worse"].to_pylist())


@pytest.mark.parametrize(("name", "study"), [("format-1-csv", first(3)), ("format-2-csv", full(4))])
def test_older_formats_are_compared_at_their_scored_steps_with_a_warning_of_what_is_not(name, study):
    with pytest.warns(UserWarning, match="older study is of format 1 or 2.*no run is paired"):
        rows = study.run().against(STORED / name).to_pylist()
    assert {"true_loss", "rmse", "coverage"} <= {row["measure"] for row in rows}
    assert not any(row["paired"] or row["worse"] for row in rows)
    assert max(abs(row["change"]) for row in rows if row["measure"] == "true_loss") < 1e-9


def test_stored_settings_may_lack_an_argument_that_has_its_default(tmp_path):
    def study(seeds, **settings):
        learner = of.Averaged(of.OGD(**settings))
        return Study(streams=LinearRegression(), learners={"a": learner}, estimators=of.Oeuvre(), seeds=seeds, steps=50)

    def forget(settings):
        del settings["learners"]["a"]["learner"]["l2"], settings["streams"]["LinearRegression()"]["noise"]
        del settings["estimators"]["a"]["Oeuvre()"][0]["stability"]
        return settings

    study(2).run(tmp_path)
    edit_record(tmp_path, lambda record: forget(record["settings"]))
    with np.load(tmp_path / "totals.npz") as saved:
        arrays = dict(saved, settings=json.dumps(forget(json.loads(saved["settings"].item()))))
    np.savez(tmp_path / "totals.npz", **arrays)
    with pytest.raises(ValueError, match=r"learners/a/learner/l2 is 0\.0 there, and 0\.1 here"):
        study(2, l2=0.1).run(tmp_path)
    study(2).run(tmp_path, progress=pytest.fail)
    assert study(3).run(tmp_path) == study(3).run()
