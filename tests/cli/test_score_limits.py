"""Logs with many periods or versions."""

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.io import _source

SCORE = "score log.csv --metrics mae --task regression --no-shuffle --json"


def errors(rows):
    return {"label": np.zeros(rows), "prediction": np.random.default_rng(0).integers(1, 99, rows) / 8}


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(("count", "block"), [(10_000, 1 << 20), (10_001, 1 << 20), (45_000, 1 << 20), (45_000, 9999)])
def test_the_latest_periods_are_kept(oeuvre, save_table, monkeypatch, count, block, order):
    monkeypatch.setattr(_source, "BLOCK_BYTES", block)
    log = errors(2 * count) | {"t": np.arange(2 * count)[::order]}
    save_table("log.csv", log)
    result = oeuvre(f"{SCORE} --time t --period 2 --checkpoint c").json
    assert list(result["periods"]) == [str(2 * k) for k in range(count - 10_000, count)]
    assert {period["mae"]["rows"] for period in result["periods"].values()} == {2}
    for key in list(result["periods"])[::1111]:
        (card := of.Scorecard(["mae"])).update_many([0, 0], log["prediction"][log["t"] // 2 == int(key) // 2])
        assert result["periods"][key]["mae"]["value"] == pytest.approx(card["mae"].overall.estimate)
    assert sum("latest 10,000" in text for text in result["warnings"]) == (count > 10_000)
    assert len(of.load("c")["timeline"]["card"].segments) <= 20_000


def test_a_run_whose_periods_had_run_out_goes_on_with_the_latest(oeuvre, save_table):
    """As earlier releases saved it."""
    log, words = errors(10_200) | {"t": np.arange(10_200)}, f"{SCORE} --time t --period 1 --checkpoint c"
    save_table("log.csv", {name: column[:10_100] for name, column in log.items()})
    oeuvre(words)
    saved, card = of.load("c"), of.Scorecard(["mae"])
    with pytest.warns(UserWarning, match="others"):
        card.update_many(log["label"][:10_100], log["prediction"][:10_100], by=log["t"][:10_100].astype(str))
    saved["timeline"]["card"] = card
    saved["findings"] = {name: saved["findings"][name] for name in ("alerts", "changes")}
    of.save(saved, "c")
    save_table("log.csv", log)
    assert list(oeuvre(words).json["periods"]) == list(map(str, [*range(100, 10_000), *range(10_100, 10_200)]))


@pytest.mark.parametrize(
    ("versions", "line"),
    [
        (np.arange(9000) % 33, 34),
        (np.arange(9000), 34),
        (np.arange(9000) // 100 % 33, 6502),  # each has been forgotten, and has come back
    ],
)
def test_too_many_versions_in_turn_are_refused(oeuvre, save_table, versions, line):
    save_table("log.csv", errors(9000) | {"v": versions})
    done = oeuvre(f"{SCORE} --version v")
    assert done.code == 1 and f"line {line}: more than 32 versions" in done.err and f"{line - 2:,} rows" in done.err


def test_a_forgotten_version_may_come_back_now_and_then(oeuvre, save_table):
    versions = np.where(np.arange(9000) % 4400 < 100, -1, np.arange(9000) // 100)[:8900]
    save_table("log.csv", errors(8900) | {"v": versions})
    result = oeuvre(f"{SCORE} --version v").json
    assert result["version"] == "-1" and result["versions"]["-1"]["mae"]["rows"] == 100
