import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oeuvre_fast as of

sk = pytest.importorskip("sklearn.metrics")

ROWS = 4000
SCORE = "score log.csv --label y --prediction p"


@pytest.fixture
def log(save_table):
    """Write log.csv, with a row every 5 minutes. p is calibrated, and q is too until row 2,000 and is noise after."""
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 0.5, ROWS)
    columns = {"y": 1 * (rng.random(ROWS) < p), "p": p, "q": np.where(np.arange(ROWS) < 2000, p, rng.random(ROWS))}
    columns |= {"shop": rng.choice(["007", "7", "NA"], ROWS), "w": rng.integers(0, 3, ROWS)}
    columns["t"] = (np.datetime64("2024-02-27T00:00:00") + 300 * np.arange(ROWS)).astype(str)
    save_table("log.csv", columns)
    return columns


def assert_as_the_library(readings, y, p, segment=None, settings=(), **more):
    card = of.Scorecard(list(readings), **dict(settings))
    card.update_many(y, p, **more)
    for name, found in readings.items():
        gauge = card[name] if segment is None else card[name, segment]
        for reading, one in [(found, gauge), *([(found["overall"], gauge.overall)] if "overall" in found else [])]:
            expected = [x if np.isfinite(x) else None for x in (one.estimate, *one.interval())]
            assert [reading[end] for end in ("value", "lower", "upper")] == pytest.approx(expected)


def test_the_numbers_are_the_librarys(oeuvre, log):
    result = oeuvre(f"{SCORE} --previous q --weight w --threshold 0.3 --by shop --json").json
    assert list(result["metrics"]) == ["log_loss", "auc", "accuracy", "f1", "calibration"]
    assert set(result["segments"]) == {"007", "7", "NA"}
    more = {"settings": {"threshold": 0.3}, "previous": log["q"], "sample_weight": log["w"], "by": log["shop"]}
    assert_as_the_library(result["metrics"], log["y"], log["p"], **more)
    assert_as_the_library(result["segments"]["007"], log["y"], log["p"], "007", **more)
    assert result["segments"]["7"]["auc"]["rows"] == np.sum(log["shop"] == "7")


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_formats_agree(oeuvre, log, name):
    table = pa.table(log)
    pq.write_table(table.set_column(5, "t", table["t"].cast(pa.timestamp("s"))), "log.parquet")
    Path("log.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()))
    words = f"{SCORE} --by shop --time t --json"
    assert oeuvre(words.replace("log.csv", name)).json == oeuvre(words).json


def test_a_pipe(launch, oeuvre, log):
    out, _ = launch("score - --label y --prediction p --jsonl").communicate(Path("log.csv").read_text())
    assert json.loads(out.splitlines()[-1]) == oeuvre(f"{SCORE} --json").json


@pytest.mark.parametrize(
    ("negative", "positive", "flags"), [("no", "yes", ""), (-1, 1, ""), (1, 2, ""), (1, 0, "--classes 1,0")]
)
def test_labels_and_predicted_labels(oeuvre, save_table, log, negative, positive, flags):
    y, said = (np.where(column, positive, negative) for column in (log["y"], log["p"] > 0.5))
    save_table("log.csv", {"y": y, "p": log["p"], "said": said})
    outcome = oeuvre(f"{SCORE} {flags} --json")
    assert f"'{positive}' is positive" in outcome.err
    assert_as_the_library(outcome.json["metrics"], log["y"], log["p"])
    metrics = oeuvre(f"score log.csv --label y --prediction said {flags} --json").json["metrics"]
    assert list(metrics) == ["accuracy", "precision", "recall", "f1"]
    assert_as_the_library(metrics, log["y"], log["p"])


def test_whole_ratings_with_fractional_predictions_are_quantities(oeuvre, save_table, log):
    save_table("log.csv", {"y": (y := 1 + log["w"]), "p": (p := y + log["p"])})
    metrics = oeuvre(f"{SCORE} --json").json["metrics"]
    assert list(metrics) == ["rmse", "mae", "r2"]
    assert_as_the_library(metrics, y, p)


@pytest.mark.parametrize("labels", [["no", "yes"], ["-", "+"], ["b", "=a", "c,d"], [0, 1, 2], None])
def test_the_predictions_of_a_run_score_directly(oeuvre, save_table, data, labels):
    X, y = data
    if labels:
        numbers = np.searchsorted(np.linspace(-3, 3, len(labels) + 1)[1:-1], y)
        save_table("data.csv", {"a": X[:, 0], "b": X[:, 1], "y": [f'"{labels[k]}"' for k in numbers]})
    metrics = "mae" if not labels else "recall" if len(labels) == 2 else "accuracy"
    ran = oeuvre(f"run data.csv --target y --predictions out.csv --metrics {metrics} --json").json["metrics"][metrics]
    overall = ran.pop("overall")
    for flags in "", "--prediction prediction":
        scored = oeuvre(f"score out.csv {flags} --json").json["metrics"]
        scored |= oeuvre(f"score out.csv {flags} --metrics {metrics} --json").json["metrics"]
        assert scored[metrics].pop("overall") == pytest.approx(overall, rel=1e-9)
        assert scored[metrics] == pytest.approx(ran, rel=1e-9 if labels else 0.1)
        assert ("log_loss" in scored) == bool(labels and not flags)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,1.2,a,2024-03-01", "column 'p': 1.2 is not a probability"),
        ("1,-0.1,a,2024-03-01", "column 'p': -0.1 is not a probability"),
        ("1,,a,2024-03-01", "column 'p': the prediction is missing"),
        ("1,high,a,2024-03-01", "column 'p': 'high' is not a number"),
        ("2,0.5,a,2024-03-01", "column 'y': '2' is not one of the 2 classes"),
        ("7,0.5,a,2024-03-01", "column 'y': '7' is not one of the 2 classes"),
        (",0.5,a,2024-03-01", "column 'y': the label is missing"),
        ("1,0.5,,2024-03-01", "column 'v': the version is missing"),
        ("1,0.5,a,2024-02-30", "column 't': '2024-02-30' is not a date"),
        ("1,0.5,a,", "column 't': the time is missing"),
    ],
)
def test_bad_rows(oeuvre, row, cause):
    good = ["0,0.2,a,2024-03-01", "1,0.7,a,2024-03-01"] * 10
    Path("log.csv").write_text("\n".join(["y,p,v,t", *good, row, *good, ""]))
    outcome = oeuvre(words := f"{SCORE} --time t --version v --json")
    assert outcome.code == 1 and f"log.csv, line 22, {cause}" in outcome.err
    result = oeuvre(f"{words} --skip-bad-rows").json
    assert (result["rows"], result["skipped"], result["metrics"]["accuracy"]["value"]) == (40, 1, 1)


def test_the_metrics_tell_the_task(oeuvre):
    Path("log.csv").write_text("y,p\n" + "0,0\n1,1\n2,2\n5,5\n" * 10)
    tasks = [oeuvre(f"{SCORE} --metrics {name} --json").json["task"] for name in ("accuracy", "mae")]
    assert tasks == ["multiclass", "regression"]
    assert "does not apply to 4 classes" in oeuvre(f"{SCORE} --metrics auc --task multiclass").err
    assert "are macro averages" in oeuvre(f"{SCORE} --metrics f1 --skip-bad-rows").out


def test_probabilities_must_add_up(oeuvre):
    Path("log.csv").write_text("y,p_a,p_b,p_c\na,.8,.1,.1\nb,.5,.5,.5\n")
    assert "line 3: the probabilities in 'p_a', 'p_b', 'p_c' do not add up to 1" in oeuvre(SCORE).err


def test_a_metric_that_is_not_defined_says_why(oeuvre):
    Path("log.csv").write_text("y,p\n" + "1,0.7\n1,0.6\n" * 10)
    auc = oeuvre(f"{SCORE} --metrics auc --json").json["metrics"]["auc"]
    assert auc.pop("overall") == auc
    assert auc == {"value": None, "lower": None, "upper": None, "note": "it needs rows of both classes"}
    assert "not defined: it needs rows of both classes" in oeuvre(f"{SCORE} --metrics auc --plot a.png").out


def test_the_screen_is_short_and_shows_a_segment_that_is_surely_worse(oeuvre, save_table, log):
    is_bad = log["w"] * (np.arange(ROWS) % 8 == 0) > 0
    shop = np.where(is_bad, "[red]\x1b[2J", (np.arange(ROWS) % 997).astype(str))
    save_table("log.csv", {"y": log["y"], "p": np.where(is_bad, 0.55, log["p"]), "shop": shop})
    out = oeuvre(words := f"{SCORE} --by shop --metrics accuracy").out
    assert r"[red]\x1b[2J *" in out and "together: 1 segment" in out and len(out.splitlines()) < 30
    assert len(oeuvre(f"{words} --json").json["segments"]) == len(set(shop))


@pytest.mark.parametrize(
    ("period", "first", "rows"),
    [
        ("hour", "2024-02-27 00:00", 12),
        ("day", "2024-02-27", 288),
        ("week", "2024-02-26", 1728),
        ("month", "2024-02", 864),
    ],
)
@pytest.mark.parametrize("unit", [None, 1, 1000, 10**9])
def test_periods(oeuvre, save_table, log, period, first, rows, unit):
    if unit:
        save_table("log.csv", log | {"t": log["t"].astype("M8[s]").astype(int) * unit})
    plot = "" if unit else "--plot a.svg"
    periods = oeuvre(f"{SCORE} --time t --period {period} --metrics f1 --json {plot}").json["periods"]
    assert list(periods) == sorted(periods) and min(periods) == first and periods[first]["f1"]["rows"] == rows
    assert periods[first]["f1"]["value"] == pytest.approx(sk.f1_score(log["y"][:rows], log["p"][:rows] > 0.5))


def test_times_that_are_plain_numbers(oeuvre, save_table, log):
    save_table("log.csv", log | {"t": np.arange(ROWS)})
    assert list(oeuvre(f"{SCORE} --time t --period 1500 --json --plot a.png").json["periods"]) == ["0", "1500", "3000"]
    assert oeuvre(f"{SCORE} --time t --json").json["period"] == 100
    assert "give --period a number" in oeuvre(f"{SCORE} --time t --period day").err


def test_times_that_run_backwards(oeuvre, save_table, log):
    save_table("log.csv", log | {"t": np.roll(log["t"], 100)})
    (warning,) = oeuvre(f"{SCORE} --time t --json").json["warnings"]
    assert warning.startswith("log.csv, line 102: the time runs backwards")


@pytest.mark.parametrize("flags", ["auc --limit 0.8", "auc --rise 10%", "log_loss,auc --limit 0.6"])
def test_an_alert_says_when(oeuvre, log, flags):
    assert oeuvre(f"{SCORE} --metrics {flags}").code == 0
    outcome = oeuvre(f"score log.csv --label y --prediction q --time t --json --metrics {flags}")
    (alert,) = outcome.json["alerts"]
    assert outcome.code == 3 and 2000 < alert["step"] < 2400
    assert alert["time"] == log["t"][alert["step"] - 1].replace("T", " ")
    assert f"alert: log.csv, line {alert['step'] + 1}, at {alert['time']}" in outcome.err


@pytest.mark.parametrize(
    ("is_new", "current"),
    [
        (lambda row: row >= 2000, "1.10"),
        (lambda row: (row >= 2000) & (row % 20 == 0), "1.10"),  # a canary, which the last row is not of
        (lambda row: (row >= 2000) & (row < 3900), "1.1"),  # rolled back
    ],
)
def test_versions(oeuvre, save_table, log, is_new, current):
    versions = np.where(is_new(np.arange(ROWS)), "1.10", "1.1")
    save_table("log.csv", log | {"v": versions})
    outcome = oeuvre("score log.csv --label y --prediction q --version v --json")
    assert "line 2002: the version '1.10' is new, and starts afresh" in outcome.err
    assert outcome.json["version"] == current
    for name, readings in [*outcome.json["versions"].items(), (current, outcome.json["metrics"])]:
        assert_as_the_library(readings, log["y"][versions == name], log["q"][versions == name])


def test_old_versions_are_forgotten(oeuvre, save_table, log):
    save_table("log.csv", log | {"v": np.arange(ROWS) // 100})
    result = oeuvre(f"{SCORE} --version v --metrics f1 --json").json
    assert list(result["versions"]) == list(map(str, range(8, 40))) and "over 32 versions" in result["warnings"][0]


def test_two_predictions(oeuvre, log):
    result = oeuvre(f"{SCORE} --prediction q --metrics auc,brier --weight w --json").json
    expected = of.compare(*((log["y"] - log[name]) ** 2 for name in "pq"), sample_weight=log["w"])
    found = result["comparison"]
    assert [found[end] for end in ("gap", "lower", "upper")] == pytest.approx([expected.gap, *expected.interval()])
    assert (found["winner"], found["metric"]) == ("p", "brier")
    assert_as_the_library(result["predictions"]["q"], log["y"], log["q"], sample_weight=log["w"])


@pytest.mark.parametrize("more", [0, 9], ids=["whole lines", "half a line"])
def test_a_resumed_run_equals_an_unbroken_one(oeuvre, save_table, log, more):
    save_table("log.csv", log | {"v": np.arange(ROWS) // 1500, "u": log["p"]})
    words = "score log.csv --label y --prediction q --prediction u --by shop --time t --version v --limit 0.6 --json"
    whole, text = oeuvre(f"{words} --trace whole.csv").json, Path("log.csv").read_text()
    for lines in 1234, 2777, ROWS + 1:
        end = len("".join(text.splitlines(True)[:lines]))
        Path("log.csv").write_text(text[: end - more * (end < len(text))])
        outcome = oeuvre(f"{words} --trace parts.csv --checkpoint run.ckpt")
    assert "Resuming" in outcome.err and outcome.json == whole and whole["alerts"]
    assert Path("parts.csv").read_text() == Path("whole.csv").read_text()
    assert oeuvre(words).json == whole
    for change in "--metrics auc", "--threshold 0.4", "--period week", "--by w", "--limit 0.7":
        changed = re.sub(rf"{change.split()[0]} \S+|$", f" {change}", words, count=1)
        assert "cannot resume" in oeuvre(f"{changed} --trace parts.csv --checkpoint run.ckpt").err


def test_the_trace(oeuvre, log):
    oeuvre(f"{SCORE} --metrics f1 --trace trace.csv --every 1500 --plot a.png")
    trace = np.genfromtxt("trace.csv", delimiter=",", names=True)
    assert trace["step"].tolist() == [1500, 3000, 4000]
    first = dict(zip(["value", "lower", "upper"], trace[0].tolist()[1:], strict=True))
    assert_as_the_library({"f1": first}, log["y"][:1500], log["p"][:1500])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metrics aux", "there is no metric 'aux'"),
        ("--metrics auc --limit 2", "cannot be used for auc"),
        ("--threshold 2", "from 0 to 1"),
        ("--period day", "needs --time"),
        ("--time t --period daily", "--period takes"),
        ("--prediction q --previous w", "once for each"),
        ("--task regression --metrics auc", "is for classes"),
    ],
)
def test_mistakes_in_the_flags(oeuvre, log, flags, message):
    outcome = oeuvre(f"{SCORE} {flags}")
    assert outcome.code == 2 and message in outcome.err


def test_the_table_of_two_models_never_contradicts_their_gap(oeuvre, save_table):
    """A late stretch is hard for both, and their own estimates follow it at different paces."""
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=3000) * np.linspace(1, 1.3, 3000)
        save_table("log.csv", {"y": y, "p": 0.1 * rng.normal(size=3000), "q": 0.1 * rng.normal(size=3000)})
        result = oeuvre(f"{SCORE} --prediction q --metrics rmse --json").json
        first, second = (readings["rmse"] for readings in result["predictions"].values())
        assert np.sign(first["value"] - second["value"]) == np.sign(result["comparison"]["gap"])
        assert second["lower"] <= second["value"] <= second["upper"]
