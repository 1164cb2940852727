"""Whole periods, time zones, clusters, the report, and a log in several files."""

import base64
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from oeuvre_fast.runs._scoring import ScoreRun
from tests.metrics.test_scorecard import PEERS

METRICS = ["auc", "log_loss", "accuracy", "f1", "calibration", "average_precision"]
SCORE = f"score log.csv --metrics {','.join(METRICS)}"


def service_log(rows=12_000, seed=0):
    """Four days about the change to summer time in New York."""
    rng = np.random.default_rng(seed)
    user, score = rng.integers(300, size=rows), rng.normal(size=rows)
    times = pd.Timestamp("2024-03-08", tz="UTC") + pd.to_timedelta(np.sort(rng.integers(4 * 86_400, size=rows)), "s")
    label = 1 * (rng.random(rows) < expit(1.5 * score + rng.normal(size=300)[user]))
    columns = {"label": label, "probability": expit(score), "t": times, "user": [f"u{k}" for k in user]}
    return pd.DataFrame(columns | {"region": rng.choice(["north", "south", "isles"], rows)})


def assert_plain(readings, rows, part=lambda reading: reading):
    for name in METRICS:
        expected = PEERS[name](rows.label, rows.probability)
        is_ranked = name in ("auc", "average_precision")
        assert part(readings[name])["value"] == pytest.approx(expected, rel=1e-9, abs=1e-3 * is_ranked), name


@pytest.mark.parametrize("zone", [None, "America/New_York", "+05:30"])
@pytest.mark.parametrize("written", ["with an offset", "with no zone", "as Unix time"])
def test_periods_are_those_of_a_group_by(oeuvre, zone, written):
    log = service_log(3000)
    times = {"with an offset": log.t.dt.tz_convert("Asia/Tokyo"), "with no zone": log.t.dt.tz_localize(None)}
    log.assign(t=times.get(written, log.t.dt.as_unit("s").astype(int))).to_csv("log.csv", index=False)
    words = f"{SCORE} --time t" + f" --timezone {zone}" * bool(zone)
    result, days = oeuvre(f"{words} --json").json, log.groupby(log.t.dt.tz_convert(zone).dt.strftime("%Y-%m-%d"))
    assert list(result["periods"]) == list(days.groups) and result["timezone"] == (zone or "UTC")
    for day, rows in days:
        assert_plain(result["periods"][day], rows)
    assert_plain(result["metrics"], log, lambda reading: reading["overall"])
    assert f"each day, in {zone or 'UTC'}" in oeuvre(words).out


def test_the_flights_by_local_day_and_by_carrier(oeuvre):
    if not (path := Path(os.environ.get("OEUVRE_DATA", ""), "flights.csv.gz")).is_file():
        pytest.skip("OEUVRE_DATA has no flights.csv.gz")
    log = pd.read_csv(path, parse_dates=["time_hour"]).rename(columns={"late": "label"})
    logits = sum(np.log(log.groupby(key).label.transform("mean") + 0.01) for key in (log.time_hour.dt.hour, log.dest))
    log["probability"] = expit(logits + 1.8 + log.distance / 1e5)
    log[["time_hour", "carrier", "label", "probability"]].to_parquet("log.parquet")
    words = f"{SCORE} --time time_hour --timezone America/New_York --by carrier --threshold 0.5 --json"
    result = oeuvre(words.replace(".csv", ".parquet")).json
    assert_plain(result["metrics"], log, lambda reading: reading["overall"])
    for carrier, rows in list(log.groupby("carrier"))[::3]:
        assert_plain(result["segments"][carrier], rows, lambda reading: reading["overall"])
    for day, rows in list(log.groupby(log.time_hour.dt.tz_convert("America/New_York").dt.date))[::20]:
        assert_plain(result["periods"][str(day)], rows)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--timezone UTC", "--timezone needs --time"),
        ("--time t --timezone Mars/Olympus", "got 'Mars/Olympus'"),
        ("--time step --timezone UTC", "has plain numbers"),
        ("--time day --timezone Asia/Tokyo", "has no time of day"),
        ("--report log.csv", "ends in .html"),
        ("--scheduler tcp://127.0.0.1:1 --rise 5%", "does not go with an alert"),
    ],
)
def test_mistakes_in_the_flags(oeuvre, flags, message):
    log = service_log(200)
    log.assign(step=range(200), day=log.t.dt.date).to_csv("log.csv", index=False)
    outcome = oeuvre(f"{SCORE} {flags}")
    assert outcome.code == 2 and message in outcome.err and not outcome.out


def test_a_resumed_run_may_name_the_default_zone_and_is_told_of_a_new_flag(oeuvre):
    log = service_log(200)
    log.assign(t=log.t.dt.date).to_csv("log.csv", index=False)
    words = f"{SCORE} --time t --checkpoint run.ckpt --json"
    assert oeuvre(words).json == oeuvre(f"{words} --timezone UTC").json
    assert "--cluster was not given in the saved run, and is 'user' now" in oeuvre(f"{words} --cluster user").err


def test_rows_that_are_written_a_little_late_give_no_warning(oeuvre):
    log = service_log()
    log.assign(t=log.t - pd.to_timedelta(np.arange(len(log)) % 7, "min")).to_csv("log.csv", index=False)
    assert not oeuvre(f"{SCORE} --time t --json").json["warnings"]
    log.assign(t=log.t[0] - pd.to_timedelta(np.arange(len(log)), "ms")).to_csv("log.csv", index=False)
    assert "runs backwards" in oeuvre(f"{SCORE} --time t --json").json["warnings"][0]


def test_clusters_widen_every_interval_and_the_gap_s(oeuvre):
    log = service_log()
    log.assign(other=expit(np.log(log.probability / (1 - log.probability)) + 0.5)).to_csv("log.csv", index=False)
    words = "score log.csv --metrics calibration,brier --prediction probability --prediction other --by region --time t"

    def widths(result):
        main, south = result["metrics"]["calibration"], result["segments"]["south"]["calibration"]
        readings = main, main["overall"], south, result["periods"]["2024-03-09"]["calibration"], result["comparison"]
        return np.array([one["upper"] - one["lower"] for one in readings])

    plain, clustered = (oeuvre(f"{words} --json {more}").json for more in ("", "--cluster user"))
    assert (widths(clustered) / widths(plain) > [2, 2, 1.4, 1.3, 1.5]).all()
    assert "in clusters of 'user'" in oeuvre(f"{words} --cluster user").out


def test_two_columns_of_scores(oeuvre):
    log = service_log(4000)
    log.assign(a=9 * log.probability, b=5 * log.label + log.probability, c=log.label + log.probability).to_csv(
        "log.csv"
    )
    ranked = oeuvre("score log.csv --prediction a --prediction b --json").json
    assert "comparison" not in ranked and ranked["predictions"]["b"]["auc"]["overall"]["value"] == 1
    gap = oeuvre("score log.csv --score a --score c --json --report r.html").json["comparison"]
    assert "Mean score" in (text := Page(Path("r.html").read_text()).text) and "two tables is for 'a'" in text
    assert gap["winner"] == "a" and gap["lower"] < (8 * log.probability - log.label).mean() < gap["upper"]


def test_a_released_checkpoint_goes_on_and_shows_its_periods_as_they_were(oeuvre):
    kept = Path(__file__).parents[1] / "checkpoint" / "score"
    Path("run.ckpt").write_bytes((kept / "ca9e348.ckpt").read_bytes())
    (log := service_log(600, seed=1)).assign(t=log.t + pd.Timedelta(days=4)).to_csv("log.csv", index=False)
    words = "score log.csv --metrics auc,f1 --time t --by region --rise 10% --checkpoint run.ckpt --append"
    result, shown = oeuvre(f"{words} --json").json, pd.read_json(kept / "ca9e348.json", typ="series")
    overall = result["metrics"]["auc"]["overall"]
    assert overall["from_row"] == 601 and overall["value"] == pytest.approx(PEERS["auc"](log.label, log.probability))
    for day, readings in shown["periods"].items():
        assert result["periods"][day]["auc"] == pytest.approx(readings["auc"] | {"at_end": True})
    assert "at_end" not in result["periods"]["2024-03-13"]["auc"]
    assert "Overall counts from row 601" in oeuvre(words).out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.mark.parametrize("flags", ["", "--time t --version v"])
def test_the_report_stands_alone_and_keeps_text_as_text(oeuvre, flags):
    log, odd = service_log(), "<script src=//a.test>$x$&amp;"
    log.loc[(log.region == "south") & (log.index > 7000), "probability"] = 1 - log.probability
    log = log.assign(region=log.region.replace("south", odd), v=np.where(log.index > 7000, "</td><b>2", "1"))
    log.rename(columns={"probability": "<i>p"}).to_csv("log.csv", index=False)
    result = oeuvre(f"{SCORE} --prediction <i>p --by region --rise 5% --report r.html --json {flags}").json
    page = Page(text := Path("r.html").read_text())
    assert not page.tags & {"script", "a", "link", "iframe", "i", "b"} and not re.search(r"url\(|https?:", text)
    (picture,) = (value for name, value in page.attributes if name in ("src", "href"))
    assert base64.b64decode(picture.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    alert = next(alert for alert in result["alerts"] if alert["segment"] == odd)
    values = [result["metrics"]["auc"]["overall"], result["segments"][odd]["f1"], *[alert]]
    for shown in odd, "<i>p in log.csv", alert["where"], "Current AUC", *(f"{one['value']:#.4g}" for one in values):
        assert shown in page.text
    assert ("2024-03-10" in page.text and "</td><b>2" in page.text) == ("When, in UTC" in page.text) == bool(flags)
    assert all(f"{one['auc']['overall']['value']:#.4g}" in page.text for one in result.get("versions", {}).values())


def test_dask_gives_the_single_pass_s_figures_though_a_worker_is_killed(oeuvre, cluster, monkeypatch):
    address, client, processes = cluster
    log = service_log(40_000).assign(id=np.arange(40_000), v=lambda log: np.where(log.index < 9000, "old", "new"))
    log.loc[30_000:, "probability"] = 1 - log.probability
    for (day, worker), rows in log.groupby([log.index // 10_000, log.index % 3]):
        rows.drop(columns="label").to_csv(f"log-{day}-{worker}.csv", index=False, header=(day, worker) != (2, 2))
    log[log.id % 10 > 0].to_csv("labels.csv", columns=["id", "label"], index=False)
    files = " ".join(sorted(map(str, Path().glob("log-*"))))
    words = f"score {files} --metrics {','.join(METRICS)} --labels labels.csv --id id --by region --cluster user --json"
    single = oeuvre(f"{words} --time t --version v").json

    def join_and_kill(run, state, join=ScoreRun.join):
        if not run.rows:  # the victim holds files that have not been fetched
            held, running = client.has_what(), client.processing()
            victim = max(held, key=lambda worker: len(held[worker]) + len(running[worker]))
            assert len(held[victim]) + len(running[victim]) > 0
            processes[client.scheduler_info()["workers"][victim]["name"]].kill()
        join(run, state)

    with monkeypatch.context() as patch:
        patch.setattr(ScoreRun, "join", join_and_kill)
        shared = oeuvre(f"{words} --time t --version v --scheduler {address} --report r.html").json
    assert len(client.nthreads()) == 1

    def plain(result):
        keyed = [
            result["metrics"],
            *(one[key] for one in map(result.get, ("segments", "versions")) for key in sorted(one)),
        ]
        readings = [one["overall"] for row in keyed for one in row.values()]
        return [one["value"] for one in readings + [one for row in result["periods"].values() for one in row.values()]]

    assert plain(shared) == pytest.approx(plain(single), rel=1e-12)
    assert [shared[key] for key in ("rows", "unlabelled", "version")] == [36_000, single["unlabelled"], "new"]
    # Only the last day's files are current.
    last, auc = log[30_000:], shared["metrics"]["auc"]
    assert shared["shards"] == 3 and auc["lower"] < PEERS["auc"](last.label, last.probability) < auc["upper"] < 0.4

    # A file may have only midnights, so long as the log has other times. One that is sorted is named.
    log[:900].to_csv("day.csv")
    log[:5].assign(t=log.t[0].floor("D")).to_csv("midnight.csv")
    log[:900].sort_values("probability").to_csv("sorted.csv")
    zoned = f"--time t --timezone Asia/Tokyo --scheduler {address} --json"
    assert oeuvre(f"score day.csv midnight.csv {zoned}").json["periods"]["2024-03-08"]["auc"]["rows"] == 905
    assert "has no time of day" in oeuvre(f"score midnight.csv {zoned}").err
    assert "sorted.csv, line 901: this file is sorted" in oeuvre(f"score day.csv sorted.csv {zoned}").err

    twice = oeuvre(f"{words} log-0-0.csv --scheduler {address}")
    assert twice.code == 1 and "is repeated, in two of the log's files" in twice.err
    Path("log-1-1.csv").write_text(Path("log-1-1.csv").read_text().replace("\n0.", "\n7.", 1))
    assert "log-1-1.csv, line 2, column 'probability'" in oeuvre(f"{words} --scheduler {address}").err


def test_a_period_of_few_rows_does_not_flatten_the_picture(oeuvre, monkeypatch):
    log, figures = service_log(), []
    pd.concat([log, log[:6].assign(t=pd.Timestamp("2024-03-12", tz="UTC"))]).to_csv("log.csv", index=False)
    monkeypatch.setattr("oeuvre_fast.cli._picture.write", lambda figure, path: figures.append(figure))
    assert oeuvre("score log.csv --metrics log_loss --time t --plot p.png").code == 0
    assert 0.02 < np.ptp(figures[0].axes[0].get_ylim()) < 0.2


def test_an_alert_that_overshoots_the_range_of_its_metric_still_holds_the_truth(oeuvre):
    """Positives surge while all scores are low, so each is set below the negatives that came before."""
    rng, is_late = np.random.default_rng(0), np.arange(22_000) >= 20_000
    y = rng.random(22_000) < np.where(is_late, 0.9, 0.2)
    scores = rng.normal(size=22_000) + rng.normal(size=1100).repeat(20) + np.where(is_late, -5, y)
    pd.DataFrame({"label": 1 * y, "prediction": scores, "k": "a"}).to_csv("log.csv", index=False)
    alert = oeuvre("score log.csv --metrics auc --by k --rise 0 --json --no-shuffle").json["alerts"][0]
    assert alert["value"] == 0 and alert["lower"] < PEERS["auc"](y[is_late], scores[is_late]) < alert["upper"]
