from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import oeuvre_fast as of

ROWS, FALL = 36_000, 26_000
SCORE = "score log.csv --label y --by region --time t --json"


@pytest.fixture
def log(save_table):
    """Two weeks with a daily cycle. In q, the south has lost its best feature from the row at which v2 starts."""
    rng = np.random.default_rng(0)
    seconds, (best, rest) = np.arange(ROWS) * 34, rng.normal(size=(2, ROWS))
    region, is_new = rng.choice(["north", "south", "isles"], ROWS, p=[0.6, 0.25, 0.15]), np.arange(ROWS) >= FALL
    others = 0.6 * rest - 1.5 + 0.8 * np.sin(seconds * np.pi / 43_200) + 0.7 * (region == "isles")
    p, q = expit(2 * best + others), expit(2 * best * ~(is_new & (region == "south")) + others)
    columns = {"y": 1 * (rng.random(ROWS) < p), "p": p.round(4), "q": q.round(4), "region": region}
    columns |= {"v": np.where(is_new, "v2", "v1"), "t": (np.datetime64("2024-03-05T07:00:00") + seconds).astype(str)}
    save_table("log.csv", columns | {"w": 1 * (region != "south")})
    return columns


@pytest.mark.parametrize("metric", ["log_loss", "auc", "accuracy"])
def test_a_segment_that_a_new_version_breaks_is_named(oeuvre, log, metric):
    words = f"{SCORE} --version v --metrics {metric} --rise 0"
    assert oeuvre(f"{words} --prediction p").code == 0
    outcome = oeuvre(f"{words} --prediction q")
    (alert,) = (one for one in outcome.json["alerts"] if one["segment"])
    assert outcome.code == 3 and (alert["segment"], alert["version"]) == ("south", "v2")
    assert FALL < alert["step"] < FALL + 5000


def test_an_alert_has_the_segments_own_values(oeuvre, log):
    alert = next(
        one for one in oeuvre(f"{SCORE} --prediction q --metrics auc --rise 10%").json["alerts"] if one["segment"]
    )
    south, is_new = log["region"] == "south", log["v"] == "v2"
    before, after = (roc_auc_score(log["y"][rows], log["q"][rows]) for rows in (south & ~is_new, south & is_new))
    assert alert["lower"] < after < alert["upper"] < before and alert["side"] == "below"
    assert alert["threshold"] == pytest.approx(1 - 1.1 * (1 - before), abs=0.04)


def test_each_segment_is_held_to_a_limit(oeuvre, log):
    (alert,) = oeuvre(f"{SCORE} --prediction q --metrics auc --limit 0.75").json["alerts"]
    assert (alert["segment"], alert["threshold"]) == ("south", 0.75) and alert["step"] > FALL


@pytest.mark.parametrize("flag", ["--weight w", f"--warmup {FALL}"])
def test_rows_that_do_not_count_raise_no_alert(oeuvre, log, flag):
    assert oeuvre(f"{SCORE} --prediction q --metrics auc --rise 0 {flag}").json["alerts"] == []


def test_a_resumed_run_has_the_same_alerts(oeuvre, log):
    words = f"{SCORE} --prediction q --version v --metrics auc --rise 0"
    whole, lines = oeuvre(words).json["alerts"], Path("log.csv").read_text().splitlines(True)
    for end in 5000, FALL + 100, ROWS + 1:
        Path("log.csv").write_text("".join(lines[:end]))
        outcome = oeuvre(f"{words} --checkpoint run.ckpt")
    assert "Resuming" in outcome.err and outcome.json["alerts"] == whole != []


@pytest.mark.parametrize("saved_at", [FALL - 3000, 5000], ids=["its monitor", "a week later"])
def test_the_whole_is_still_watched_after_a_checkpoint_of_an_earlier_release(oeuvre, save_table, log, saved_at):
    """Such a checkpoint has one monitor, on the scorecard."""
    log["q"] = np.where(log["v"] == "v2", log["p"][::-1], log["p"])
    words = "score log.csv --label y --prediction q --time t --json --metrics auc --rise 0 --checkpoint run.ckpt"
    save_table("log.csv", {name: column[:saved_at] for name, column in log.items()})
    oeuvre(words)
    saved, card = of.load("run.ckpt"), of.Scorecard(["auc"])
    monitor = card.watch("auc")
    card.update_many(log["y"][:saved_at], log["q"][:saved_at])
    saved["versions"][0][1]["cards"][0]._board.monitors.append(monitor)
    of.save({name: part for name, part in saved.items() if name != "watch"}, "run.ckpt")
    for end in FALL - 1000, ROWS:
        save_table("log.csv", {name: column[:end] for name, column in log.items()})
        outcome = oeuvre(words)
    (alert,) = outcome.json["alerts"]
    assert "Resuming" in outcome.err and FALL < alert["step"] < FALL + 500


@pytest.mark.parametrize(("metric", "sign", "side"), [("mean_score", 1, "below"), ("mean_loss", -1, "above")])
def test_a_mean_may_have_either_sign(metric, sign, side):
    scores = np.random.default_rng(0).normal(size=12_000) + np.repeat([2.0, 1.0], 6000)
    for settings, threshold in [({"limit": sign * 1.5}, 1.5), ({"min_rise": 0.1}, 1.8)]:
        monitor = of.MetricMonitor(metric, **settings)
        monitor.take(np.array([-scores, -scores]), np.empty(0))
        (alert,) = monitor.alerts
        assert alert.side == side and alert.threshold == pytest.approx(sign * threshold, abs=0.05)
        assert alert.interval[0] < sign < alert.interval[1] and monitor.estimate == pytest.approx(sign, abs=0.1)


@pytest.mark.parametrize(("rate", "count"), [(0.02, 0), (0.0, 1)])
def test_a_score_that_starts_with_many_zeros_may_be_above_its_limit(rate, count):
    clicks = 1.0 * (np.random.default_rng(0).random(5000) < rate) * (np.arange(5000) > 150)
    monitor = of.MetricMonitor("mean_score", limit=0.01)
    for part in np.split(-clicks, 50):
        monitor.take(np.array([part, part]), np.empty(0))
    assert len(monitor.alerts) == count
