"""`Results.against` and `oeuvre study --against`."""

import dataclasses
import itertools
import json

import pytest
from scipy import stats

import oeuvre_fast as of
from benchmarks.reports.studies import renumbered
from oeuvre_fast.cli import main
from oeuvre_fast.studies import LinearRegression, Results, Study, Sweep, Tuned

ESTIMATORS = {"ours": of.Oeuvre(), "window": Tuned(of.SlidingWindow, size=[10, 50])}


def run(learner=None, **changes):
    usual = {"streams": {"line": LinearRegression(features=3)}, "estimators": ESTIMATORS, "seeds": 30, "steps": 300}
    return Study(**usual | {"learners": {"mine": learner or of.OGD()}} | changes).run()


def worse(changes):
    return {(row["estimator"], row["measure"]) for row in changes.to_pylist() if row["worse"]}


@pytest.mark.filterwarnings("error")
def test_the_same_study_has_not_changed():
    changes = run().against(run(keep_runs=True))
    assert changes.num_rows == 8 and not worse(changes)
    assert {value for name in ("change", "lower", "upper") for value in changes[name].to_pylist()} == {0}


def test_a_change_has_the_paired_t_interval_for_all_rows_at_once():
    old, new = run(keep_runs=True), run(of.OGD(learning_rate=0.003), keep_runs=True)
    rows = new.against(old).to_pylist()
    for row, column in zip(rows[:2], ["true_loss", "second_half_true_loss"], strict=True):
        test = stats.ttest_rel(*(results.runs[column].to_numpy()[:30] for results in (new, old)))
        assert (row["lower"], row["upper"]) == pytest.approx(test.confidence_interval(1 - 0.05 / len(rows)))
        assert row["worse"] and row["runs"] == 30 and row["estimator"] is None
    for row, period in zip(rows[2:4], ["summary", "second_half"], strict=True):
        assert [row["old"], row["new"]] == pytest.approx(
            [getattr(one, period)["rmse"][0].as_py() for one in (old, new)]
        )
    assert (None, "true_loss") not in worse(old.against(new))


def test_a_change_within_the_tolerance_passes():
    old, new = run(of.OGD(learning_rate=0.1), seeds=200), run(of.OGD(learning_rate=0.1002), seeds=200)
    assert worse(new.against(old, tolerance=0)) and not worse(new.against(old, tolerance=0.005))


def test_an_estimator_is_worse_if_its_error_grows_or_its_coverage_falls_below_the_level():
    def given(estimator):
        return run(estimators={"it": estimator}, seeds=200, steps=1000)

    blend, plain = given(of.BlendedOeuvre()), given(of.Oeuvre(stability="1/sqrt(t)"))
    overconfident = given(of.Oeuvre(stability="1/t", stability_constant=1e-3, loss_std=0.05))
    assert worse(plain.against(blend)) == {("it", "rmse")}
    assert ("it", "coverage") in worse(overconfident.against(blend))
    with pytest.warns(UserWarning, match="it for mine on line has an interval only in the older study"):
        given(of.EMA()).against(blend)


@pytest.mark.parametrize(("rate", "max_loss", "measure"), [(0.3, 1e60, "true_loss"), (99, 1e30, "diverged")])
@pytest.mark.filterwarnings("ignore:so many runs")
def test_a_learner_cannot_pass_by_blowing_up(rate, max_loss, measure):
    changes = run(of.OGD(learning_rate=rate, power=0), max_loss=max_loss).against(run())
    assert (None, measure) in worse(changes)
    assert measure == "diverged" or changes["lower"][0].as_py() < 0  # so the interval alone would not tell


@pytest.mark.filterwarnings("ignore:.*seeds")
@pytest.mark.parametrize(("seeds", "is_paired"), [(5, True), (20, True), (5, False)])
def test_studies_that_differ_by_chance_seldom_fail(seeds, is_paired):
    streams = Sweep(LinearRegression, features=3, tails=[None, 3])
    found = [run(streams=streams, seeds=range(i, i + seeds), steps=60, every=10) for i in range(0, 60 * seeds, seeds)]
    if is_paired:
        found = [renumbered(results, found[0].settings) for results in found]
    assert sum(bool(worse(new.against(old))) for old, new in itertools.pairwise(found)) <= 3


def test_a_setting_that_tuning_chose_by_chance_is_no_regression():
    case = {"streams": LinearRegression(features=3, tails=3), "estimators": Tuned(of.SlidingWindow), "steps": 200}
    found = [run(**case, seeds=range(i, i + 200), every=20) for i in range(0, 8000, 200)]
    pairs = [(old, renumbered(new, old.settings)) for old, new in itertools.pairwise(found)]
    assert sum(old.summary["setting"] != new.summary["setting"] for old, new in pairs) > 10
    assert sum(bool(worse(new.against(old))) for old, new in pairs) <= 2


def test_what_does_not_match_is_named_and_the_rest_is_compared():
    streams = {"line": LinearRegression(features=3), "gone": LinearRegression()}
    old, new = run(streams=streams), run(estimators={"ours": of.Oeuvre(), "EMA": of.EMA()}, seeds=range(2, 40))
    with pytest.warns(UserWarning) as caught:
        changes = new.against(old)
    assert [str(one.message) for one in caught] == [
        "only the older study has window, tuned with hindsight; mine on gone",
        "only the older study has the seeds 0 and 1",
        "only the newer study has EMA",
        "10 seeds, from 30 to 39, are only in the newer study",
    ]
    assert set(changes["runs"].to_pylist()) == {28} and set(changes["change"].to_pylist()) == {0}


def test_studies_with_no_seed_in_common_are_still_compared():
    with pytest.warns(UserWarning, match="seeds"):
        assert (None, "true_loss") in worse(
            run(of.OGD(learning_rate=1e-4), seeds=range(100, 200)).against(run(seeds=100))
        )


@pytest.mark.filterwarnings("ignore:.*seeds")
def test_a_learner_cannot_pass_by_blowing_up_when_no_run_is_paired():
    loss = run(of.OGD(learning_rate=0.22, power=0), seeds=range(30, 60)).against(run()).to_pylist()[0]
    assert loss["measure"] == "true_loss" and loss["new"] > 1000 * loss["old"]
    assert loss["worse"] and loss["lower"] < 0 and not loss["paired"]


@pytest.mark.filterwarnings("ignore:.*seeds")
def test_a_learner_that_was_as_wild_before_is_no_worse_when_no_run_is_paired():
    found = [run(of.OGD(learning_rate=0.22, power=0), seeds=range(i, i + 30)) for i in range(0, 630, 30)]
    assert sum(bool(worse(new.against(old))) for old, new in itertools.pairwise(found)) <= 1


def test_a_cell_with_nothing_but_diverged_runs_is_named():
    with pytest.warns(UserWarning, match="so many runs of mine on line diverged that only their share is compared"):
        changes = run().against(run(of.OGD(learning_rate=99, power=0)))
    assert changes.select(["measure", "change"]).to_pylist() == [{"measure": "diverged", "change": -1}]


def test_only_the_first_runs_are_paired_unless_all_are_kept():
    with pytest.warns(UserWarning, match="only the first 300 runs"):
        assert run(seeds=400).against(run(seeds=400, keep_runs=True))["runs"][0].as_py() == 300
    assert run(seeds=400, keep_runs=True).against(run(seeds=400, keep_runs=True))["runs"][0].as_py() == 400


def test_scoring_other_steps_is_no_regression():
    one, other = run(seeds=300, steps=2000, every=1), run(seeds=300, steps=2000, every=500)
    with pytest.warns(UserWarning, match="score other steps"):
        assert not worse(one.against(other)) | worse(other.against(one))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learners": of.OGD()}, "nothing can be compared.*mine on line.*OGD"),
        ({"seeds": 1}, "nothing can be compared.*fewer than two seeds"),
        ({"steps": 200}, "steps is 300 in the older, and 200 in the newer"),
        ({"level": 0.9}, "level is 0.95"),
    ],
)
def test_a_comparison_that_could_not_fail_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        run(**changes).against(run())


FILE = """
seeds = 20
steps = 300
streams = [{ name = "line", type = "LinearRegression" }]
learners = [{ name = "mine", type = "OGD", learning_rate = RATE }]
estimators = [{ type = "Oeuvre" }]
"""


def test_the_command_gates_a_change_and_leaves_the_older_results_alone(tmp_path, monkeypatch, capsys):
    def command(rate, *flags):
        (tmp_path / "s.toml").write_text(FILE.replace("RATE", rate))
        return main(["study", "s.toml", "--no-figures", *flags]), capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    command("0.05")
    before = {path: path.read_bytes() for path in tmp_path.glob("s-results/*")}
    code, out = command("0.05", "--against", "s-results")
    assert code == 0 and "Nothing is surely worse, in 6 comparisons" in out
    code, out = command("0.001", "--against", "s-results")
    assert code == 3 and "WORSE, in 20 of 20 runs" in out and out.endswith("mine on line\n")
    code, out = command("0.001", "--against", "s-results", "--out", "new", "--json")
    assert code == 3 and json.loads(out)["changes"] == Results.load("new").against("s-results").to_pylist()
    assert main(["study", "new", "--against", "s-results"]) == 3
    assert main(["study", "new", "--against", "s-results", "--tolerance", "5000%"]) == 0
    assert command("0.05", "--against", "s-results", "--out", "./s-results")[0] == 2
    assert main(["study", "new", "--against", "new"]) == 2 and command("0.05", "--against", "nowhere")[0] == 1
    assert {path: path.read_bytes() for path in tmp_path.glob("s-results/*")} == before


def test_the_command_runs_afresh_though_out_has_finished(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(FILE.replace("RATE", "0.05"))
    good = Study.read("s.toml").run("old")
    (tmp_path / "s.toml").write_text(FILE.replace("RATE", "0.001"))
    bad = Study.read("s.toml").run()
    dataclasses.replace(good, settings=bad.settings).save("new")  # as earlier code would have left it
    assert main(["study", "s.toml", "--no-figures", "--against", "old", "--out", "new"]) == 3
    assert Results.load("new").summary == bad.summary


def test_the_command_selects_from_both_studies(tmp_path, capsys):
    for name in "old", "new":
        run().save(tmp_path / name)
    flags = ["--against", str(tmp_path / "old"), "--select", "estimator=ours", "--json"]
    assert main(["study", str(tmp_path / "new"), *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["not_compared"] == [] and len(report["changes"]) == 6
