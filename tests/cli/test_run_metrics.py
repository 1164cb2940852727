from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of

RUN = "run data.csv --target y"


@pytest.fixture
def shops(data, save_table):
    """Write data.csv with two classes, and a column of keys that are numbers too."""
    X, y = data
    shop = np.where(X[:, 2] > 0, "007", "7.5")
    save_table("data.csv", {"a": X[:, 0], "b": X[:, 1], "shop": shop, "y": np.where(y > 0, "yes", "no")})
    return shop


@pytest.mark.parametrize("flags", ["", "--shuffle", "--ignore shop", "--categorical shop"])
def test_segments_follow_their_rows_and_change_no_model(oeuvre, shops, flags):
    result = oeuvre(f"{RUN} {flags} --metrics log_loss,f1 --by shop --predictions out.csv --json").json
    assert result["estimates"] == oeuvre(f"{RUN} {flags} --json").json["estimates"]
    assert result["metrics"]["log_loss"]["value"] == pytest.approx(result["estimates"]["blended"]["value"])
    out, card = np.genfromtxt("out.csv", delimiter=",", names=True, dtype=None, encoding="utf-8"), of.Scorecard(["f1"])
    card.update_many(out["label"] == "yes", out["probability"], by=shops[out["line"] - 2])
    for key in "007", "7.5":
        assert result["segments"][key]["f1"]["value"] == pytest.approx(card["f1", key].estimate)


def test_the_scorecard_is_resumed_and_saved(oeuvre, shops):
    words = f"{RUN} --metrics auc,f1 --by shop --ignore shop --json"
    whole, lines = oeuvre(words).json, Path("data.csv").read_text().splitlines(True)
    for count in 2000, 3001:
        Path("data.csv").write_text("".join(lines[:count]))
        result = oeuvre(f"{words} --checkpoint run.ckpt --save model.oeuvre").json
    assert (result["metrics"], result["segments"]) == (whole["metrics"], whole["segments"])
    assert of.load("model.oeuvre").scorecard["auc", "007"].estimate == whole["segments"]["007"]["auc"]["value"]
    assert "--metrics was 'auc,f1'" in oeuvre(f"{words} --metrics brier --checkpoint run.ckpt").err


def test_a_stop_ends_the_scorecard_too(oeuvre, shops):
    result = oeuvre(f"{RUN} --metrics f1 --by shop --stop-below 0.6 --json").json
    assert sum(one["f1"]["rows"] for one in result["segments"].values()) == result["rows"] < 3000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by shop", "give --metrics too"),
        ("--metrics auc --learner ogd --learner ftrl", "needs one learner"),
        ("--metrics auc --by shop --learner mlp:batch_size=8", "mini-batches"),
        ("--metrics auc --learner ftl", "as the numbers 0 and 1"),
        ("--metrics brier --loss hinge", "needs probabilities"),
    ],
)
def test_what_cannot_work_is_refused(oeuvre, shops, flags, message):
    outcome = oeuvre(f"{RUN} {flags}")
    assert outcome.code == 2 and message in outcome.err


def test_one_name_means_one_metric(oeuvre, data):
    result = oeuvre(f"{RUN} --loss mse --metric mae --json").json
    assert result == oeuvre(f"{RUN} --loss squared --metric absolute --json").json


@pytest.mark.parametrize(("classes", "name"), [(None, "logistic"), (3, "softmax")])
def test_log_loss_suits_the_classes(classes, name):
    X, y = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) % (classes or 2)
    first, second = (of.evaluate(of.OGD(loss=loss, classes=classes), X, y).current for loss in ("log_loss", name))
    assert first.tolist() == second.tolist()
