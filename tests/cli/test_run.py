"""`oeuvre run` gives the library's numbers, and says what it did."""

import csv
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.runs._choices import LEARNERS

RUN = "run data.csv --target y"


def library(learner, X, y, **more):
    estimators = {"blended": of.BlendedOeuvre(), "oeuvre": of.Oeuvre(), "prequential": of.Prequential()}
    return of.evaluate(learner, X, y, estimator=estimators, **more)


def assert_agrees(result, traces, level=0.95):
    for name, trace in traces.items():
        expected = {"value": trace.estimator.estimate}
        if name != "prequential":
            expected["lower"], expected["upper"] = trace.estimator.interval(level)
        assert result["estimates"][name] == expected


def test_json_holds_the_librarys_numbers(oeuvre, data):
    outcome = oeuvre(f"{RUN} --json --level 0.8")
    result = outcome.json
    assert_agrees(result, library(of.Standardised(of.OGD()), *data), 0.8)
    assert (outcome.code, result["rows"], result["skipped"], result["warnings"]) == (0, 3000, 0, [])
    assert result["estimates"]["blended"]["value"] == pytest.approx(0.25, abs=0.03)
    assert result["constant"] == pytest.approx(data[1].var())
    assert "squared, chosen from the target" in outcome.err and "3 numbers: a, b, c" in outcome.err


def test_the_screen_leads_with_the_number_to_read(oeuvre, data):
    blended = oeuvre(f"{RUN} --json").json["estimates"]["blended"]
    outcome = oeuvre("run data.csv --target -1 --quiet")
    assert outcome.out.splitlines()[0] == (
        "Current squared error: {value:.4f} (95% interval {lower:.4f} to {upper:.4f}) after 3,000 rows".format(
            **blended
        )
    )
    assert all(word in outcome.out for word in ("read this", "OEUVRE", "Prequential")) and not outcome.err


SPECS = {
    "ogd:learning_rate=0.05,power=0,fit-intercept=False": lambda: of.OGD(
        learning_rate=0.05, power=0, fit_intercept=False
    ),
    "OMD:mirror=entropic": lambda: of.OMD(mirror="entropic"),
    "ftrl:l1=1e-2": lambda: of.FTRL(l1=0.01),
    "rda": lambda: of.RDA(),
    "ftl:ridge=2": lambda: of.FTL(ridge=2),
    "averaged:l2=0.1": lambda: of.Averaged(of.OGD(l2=0.1)),
    "mlp:hidden=[4],batch_size=7": lambda: of.MLP(hidden=[4], batch_size=7),
    "hedge": lambda: of.Hedge(loss="squared"),
}


@pytest.mark.parametrize("spec", SPECS)
def test_each_learner_with_its_settings(oeuvre, save_table, spec):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X @ [0.7, 0.3]
    save_table("data.csv", {"a": X[:, 0], "b": X[:, 1], "y": y})
    result = oeuvre(f"{RUN} --json --no-standardise --learner {spec}").json
    assert_agrees(result, library(SPECS[spec](), X, y))
    assert result["rows"] == 300


def test_every_learner_is_tried():
    assert {spec.partition(":")[0].lower() for spec in SPECS} == set(LEARNERS)


def test_labels_choose_the_loss(oeuvre, save_table, data):
    X, y = data
    save_table("data.csv", {"a": X[:, 0], "y": np.where(y > 1, "yes", "no")})
    result, share = oeuvre(f"{RUN} --json").json, np.mean(y > 1)
    assert_agrees(result, library(of.Standardised(of.OGD(loss="logistic")), X[:, :1], y > 1))
    assert result["constant"] == pytest.approx(-share * np.log(share) - (1 - share) * np.log(1 - share))

    least_squares = oeuvre(f"{RUN} --json --learner ftl --no-standardise").json
    assert_agrees(least_squares, library(of.FTL(), X[:, :1], 1.0 * (y > 1)))
    assert least_squares["constant"] == pytest.approx(share * (1 - share))


def test_several_classes_and_another_metric(oeuvre, save_table, data):
    X, y = data
    classes = np.digitize(y, [-1, 1])
    save_table("data.csv", {"a": X[:, 0], "y": classes})
    result = oeuvre(f"{RUN} --json --metric error_rate --no-standardise").json
    assert_agrees(result, library(of.OGD(loss="softmax", classes=3, metric="error_rate"), X[:, :1], classes))
    assert result["constant"] == pytest.approx(1 - np.bincount(classes).max() / 3000)


def test_weights_and_ignored_columns(oeuvre, save_table, data):
    X, y = data
    weight = np.random.default_rng(1).uniform(0, 2, 3000)
    save_table("data.csv", {"a": X[:, 0], '"b,1"': X[:, 1], "c": X[:, 2], "w": weight, "y": y})
    result = oeuvre(f'{RUN} --json --weight w --ignore "b,1",c').json
    assert_agrees(result, library(of.Standardised(of.OGD()), X[:, :1], y, sample_weight=weight))
    assert result["constant"] == pytest.approx(np.cov(y, aweights=weight, ddof=0))


@pytest.mark.parametrize("every", [1, 7, 1000, 5000])
def test_the_trace_has_every_nth_step_and_the_last(oeuvre, data, every):
    oeuvre(f"{RUN} --trace trace.csv --every {every}")
    written = np.atleast_1d(np.genfromtxt("trace.csv", delimiter=",", names=True))
    traces = library(of.Standardised(of.OGD()), *data, every=every)
    for name in "step", "current", "previous":
        np.testing.assert_array_equal(written[name], getattr(traces["oeuvre"], name))
    np.testing.assert_array_equal(written["blended"], traces["blended"].estimate)
    np.testing.assert_array_equal(written["oeuvre_upper"], traces["oeuvre"].interval()[1])


def test_a_trace_is_a_log_for_estimate(oeuvre, data):
    trained = oeuvre(f"{RUN} --trace trace.csv --json").json
    assert oeuvre("estimate trace.csv --json").json["estimates"] == trained["estimates"]


def test_a_stopping_rule_ends_the_run_where_the_library_does(oeuvre, data):
    rule = of.EarlyStopping(target=0.5)
    traces = library(of.Standardised(of.OGD()), *data, stop=rule)
    result = oeuvre(f"{RUN} --stop-below 0.5 --json").json
    assert_agrees(result, traces)
    assert (result["status"], result["stop"]["reason"], result["rows"]) == ("stopped", "target", rule.steps)
    assert rule.steps < 3000 and result["constant"] == pytest.approx(data[1][: rule.steps].var())
    assert oeuvre(f"{RUN} --stop-plateau 50% --json").json["stop"]["reason"] == "plateau"
    assert "Not stopped after 3,000 steps" in oeuvre(f"{RUN} --stop-below 0.1").out


RATES = 0.002, 0.2, 1e6
RACE = "run race.csv --target y --no-standardise " + " ".join(f"--learner ogd:learning_rate={rate}" for rate in RATES)


@pytest.fixture
def race(save_table):
    """Write race.csv, and return a function that selects on its first rows with the library."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = X @ [1, 2] + 0.5 * rng.normal(size=3000)
    save_table("race.csv", {"a": X[:, 0], "b": X[:, 1], "y": y})
    return lambda rows, **more: of.select([of.OGD(learning_rate=rate) for rate in RATES], X[:rows], y[:rows], **more)


def test_several_candidates(oeuvre, race):
    selection = race(3000, drop=True)
    outcome = oeuvre(f"{RACE} --drop --json --trace trace.csv")
    result = outcome.json
    assert (
        result["learner"] == "ogd:learning_rate=0.2"
        and result["estimates"]["blended"]["value"] == selection.trace.estimate[-1]
    )
    assert [row["status"] for row in result["candidates"]] == [row.status for row in selection.table()]
    assert result["candidates"][1]["gap"] == selection.table()[1].gap > 0
    assert outcome.err.count("learning_rate=1000000.0 diverged at step") == 1 == len(result["warnings"])
    np.testing.assert_array_equal(np.genfromtxt("trace.csv", delimiter=",", names=True)["leader"], selection.leader)
    assert all(word in oeuvre(RACE).out for word in ("leader", "diverged after", "ogd:learning_rate=0.002"))


def test_candidates_stop_together_and_resume(oeuvre, race):
    command = f"{RACE} --stop-below 0.5 --json --checkpoint a.ckpt"
    result = oeuvre(command).json
    assert result["status"] == "stopped" and result["rows"] < 3000
    assert [row["loss"] for row in result["candidates"][:2]] == [row.loss for row in race(result["rows"]).table()[:2]]
    assert oeuvre(command).json == result


def test_oeuvres_row_is_not_shown_where_it_does_not_hold(oeuvre, save_table):
    rng = np.random.default_rng(0)
    noise = np.repeat(rng.normal(size=2000), 10) + 0.5 * rng.normal(size=20_000)
    save_table("data.csv", {"a": rng.normal(size=20_000), "y": noise})
    result, shown = oeuvre(f"{RUN} --json").json, oeuvre(RUN).out
    assert result["warnings"] == [] and result["design_effect"] > 2
    assert result["estimates"]["oeuvre"]["holds"] is False and result["estimates"]["oeuvre"]["lower"] is None
    assert "does not hold" in shown and "come in runs" in shown
    shuffled = oeuvre(f"{RUN} --json --shuffle").json
    assert shuffled["design_effect"] == 1 and "holds" not in shuffled["estimates"]["oeuvre"]


def test_a_bad_row_is_named_or_skipped(oeuvre, data):
    with open("data.csv", "a") as file:
        file.write("1,2,3,4,5\n1,2,0,4\n")
    outcome = oeuvre(f"{RUN} --json --quiet")
    error, so_far = outcome.err.splitlines()
    assert (outcome.code, outcome.out) == (1, "") and "3,000 rows" in so_far
    assert error.startswith("error: data.csv, line 3002") and error.endswith("with --skip-bad-rows.")
    result = oeuvre(f"{RUN} --json --skip-bad-rows").json
    assert (result["rows"], result["skipped"]) == (3001, 1)


def test_divergence_names_the_line_and_keeps_the_trace(oeuvre, data):
    with pytest.raises(of.DivergenceError) as caught:
        of.evaluate(of.OGD(learning_rate=1), *data)
    outcome = oeuvre(f"{RUN} --no-standardise --learner ogd:learning_rate=1 --trace trace.csv --checkpoint a.ckpt")
    assert outcome.code == 1 and f"data.csv, line {caught.value.row + 2}: OGD has diverged" in outcome.err
    assert len(Path("trace.csv").read_text().splitlines()) == caught.value.row + 1 and not os.path.exists("a.ckpt")


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--target z", 1, "'z'"),
        ("--learner ogb", 2, "Did you mean ogd?"),
        ("--learner ogd:learning_rat=1", 2, "Did you mean learning_rate?"),
        ("--learner ogd:0.1", 2, "key=value"),
        ("--learner ogd:l2=-1", 2, "l2 must be"),
        ("--learner ogd:loss=hinge", 2, "with --loss"),
        ("--loss logistic", 2, "whose task is regression"),
        ("--metric error_rate", 2, "does not fit"),
        ("--level 95", 2, "such as 0.95"),
        ("--limit 1 --rise 5%", 2, "not both"),
        ("--limit nan", 2, "finite"),
        ("--stop-plateau much", 2, "percentage"),
        ("--every 0 --trace t.csv", 2, "at least 1"),
        ("--trace data.csv", 2, "would overwrite an input"),
        ("--trace t --checkpoint ./t", 2, "would overwrite the trace"),
        ("--trace t.parquet", 2, "plain CSV"),
        ("--plot none/loss.png", 2, "no folder none"),
        ("--plot loss.doc", 2, ".png"),
        ("--append", 2, "need --checkpoint"),
        ("--shufle", 2, "--shuffle"),
        ("missing.csv", 1, "missing.csv: No such file"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(oeuvre, data, flags, code, words):
    before = Path("data.csv").read_bytes()
    outcome = oeuvre(f"{RUN.replace('--target y', '') if '--target' in flags else RUN} {flags}")
    (line,) = outcome.err.splitlines()
    assert (outcome.code, outcome.out) == (code, "") and line.startswith("error: ") and words in line
    assert os.listdir() == ["data.csv"] and Path("data.csv").read_bytes() == before


def test_a_missing_extra_is_told_before_any_work(oeuvre, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    outcome = oeuvre("run missing.csv --target y --plot loss.png")
    assert outcome.code == 1 and "plot extra" in outcome.err


def test_users_text_stays_text(oeuvre, save_table, data):
    import matplotlib

    X, y = data
    target = "$x^{$ [bold]"
    save_table("[red]a.csv", {"=1+1": X[:, 0], "[/bold]:smile:\x1b[2J": X[:, 1], target: np.where(y > 0, "=2", "[i]")})
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        outcome = oeuvre("run [red]a.csv --plot loss.svg --trace trace.csv --target", target)
    assert outcome.code == 0 and "\x1b" not in outcome.err + outcome.out
    assert all(text in outcome.err for text in ("=1+1", r"[/bold]:smile:\x1b[2J", target, "'[i]'"))
    assert f"{target} in [red]a.csv" in Path("loss.svg").read_text()
    with open("trace.csv") as file:
        header, *rows = csv.reader(file)
    assert all(name.isidentifier() for name in header) and np.array(rows, float).shape == (3000, len(header))


def test_the_main_job(oeuvre, real_data):
    path = real_data("cdc_diabetes_binary.csv.gz")
    result = oeuvre("run --target Diabetes_binary --shuffle --plot loss.png --json", path).json
    blended = result["estimates"]["blended"]
    assert result["rows"] == 253_680 and result["constant"] == pytest.approx(0.404, abs=0.001)
    assert blended["lower"] < 0.320 < blended["upper"] < 0.33 and Path("loss.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("name", "flags", "rows"),
    [
        ("adult.data.gz", "--target -1", 32_561),
        ("california_housing.csv.gz", "--target median_house_value", 20_640),
        ("messy/AirQualityUCI.csv", "--target C6H6(GT) --missing -200", 8_991),
        ("messy/Algerian_forest_fires_dataset_UPDATE.csv", "--target Classes --skip-bad-rows", 243),
    ],
)
def test_real_tables_end_better_than_a_constant(oeuvre, real_data, name, flags, rows):
    result = oeuvre(f"run --shuffle --json {flags}", real_data(name)).json
    assert result["rows"] == rows and result["estimates"]["blended"]["upper"] < 0.7 * result["constant"]


def test_the_help_explains_the_files(oeuvre):
    # Typer before 0.26 drops an argument's help under a recent Click.
    assert "Files to read in order" in oeuvre("run --help").out


@pytest.mark.parametrize("flags", ["", "--shuffle", "--learner ogd --learner ftrl"])
def test_a_wild_value_is_named_by_its_line_and_column(oeuvre, save_table, flags):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 4000))
    y = a + b + noise
    b[700], y[2000] = 99_999, -99_999
    save_table("wild.csv", {"a": a, "b": b, "y": y})
    result = oeuvre(f"run wild.csv --target y --json {flags}").json
    places = {text.partition(":")[0] for text in result["warnings"] if "far beyond" in text}
    assert places == {"wild.csv, line 702, column 'b'", "wild.csv, line 2002, column 'y'"}
    assert result["estimates"]["blended"]["value"] == pytest.approx(1, abs=0.25)
