"""Rows that are sorted by their label or their prediction give no false figure for now."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import oeuvre_fast as of

SCORE = "score log.csv --json"


def log(by=None, rows=6000):
    rng = np.random.default_rng(0)
    p = rng.random(rows)
    columns = {"label": 1 * (rng.random(rows) < p), "probability": p}
    order = np.argsort(-columns[by], kind="stable") if by else slice(None)
    return {name: column[order] for name, column in columns.items()}


@pytest.mark.parametrize("by", ["label", "probability"])
def test_a_sorted_log_is_refused_until_a_flag_says_what_to_do(oeuvre, save_table, by):
    save_table("log.csv", columns := log(by))
    for _ in range(2):  # the second run has no new row
        refused = oeuvre(f"{SCORE} --checkpoint run.ckpt")
        assert (
            refused.code == 1 and not refused.out and f"sorted by '{by}'" in refused.err and "--shuffle" in refused.err
        )
    auc = oeuvre(f"{SCORE} --shuffle").json["metrics"]["auc"]["value"]
    assert auc == pytest.approx(roc_auc_score(*columns.values()), abs=0.02)
    assert oeuvre(f"{SCORE} --no-shuffle").json["warnings"] == []


@pytest.mark.parametrize(
    "target", [np.repeat(["b", "c", "a"], 400), np.sort(np.arange(1200) ** 0.5)], ids=["class", "size"]
)
def test_a_table_that_is_sorted_by_its_target_is_refused(oeuvre, save_table, target):
    save_table("data.csv", {"x": np.random.default_rng(1).normal(size=1200), "y": target})
    refused = oeuvre("run data.csv --target y")
    assert refused.code == 1 and "sorted by 'y'" in refused.err and "--shuffle" in refused.err
    assert oeuvre("run data.csv --target y --shuffle").code == 0


@pytest.mark.parametrize(
    "label", [np.arange(600) > 597, np.arange(600) // 100 % 2, np.zeros(600)], ids=["rare", "runs", "one"]
)
def test_rows_that_only_happen_to_be_in_order_are_not(oeuvre, save_table, label):
    save_table("log.csv", {"label": label.astype(int), "probability": np.full(600, 0.3)})
    assert oeuvre(f"{SCORE} --classes 0,1").code == 0


@pytest.mark.filterwarnings("error")
def test_python_warns_of_them():
    y, p = log("label").values()
    with pytest.warns(of.DependenceWarning, match="sorted by y"):
        of.OnlineModel().learn_many(p[:, None], y)
    with pytest.warns(of.DependenceWarning, match="sorted by y"):
        of.evaluate(of.OGD(loss="logistic"), p[:, None], np.where(y, "yes", "no"))
    with pytest.warns(of.DependenceWarning, match="sorted by prediction"):
        of.Scorecard(["auc"]).update_many(*log("probability").values())
    of.Scorecard(["auc"]).update_many(*log().values())
