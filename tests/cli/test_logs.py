"""What real logs hold, in files and in a scorecard: scores, draws, classes that are never true, and no labels."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import oeuvre_fast as of
from oeuvre_fast.encoding import _sample
from oeuvre_fast.io import _source
from oeuvre_fast.io._options import PredictionOptions
from oeuvre_fast.io._reader import PredictionReader
from oeuvre_fast.runs._choices import MetricChoice

ROWS = 2000
SCORE = "score log.csv --json"

_rng = np.random.default_rng(0)
LOGIT = 2 * _rng.normal(size=ROWS)
P = expit(LOGIT)
Y = 1 * (_rng.random(ROWS) < P)
CHANCES = softmax(2 * _rng.normal(size=(ROWS, 3)), axis=1)
IS_LATE = (np.arange(ROWS) > 1500) & (_rng.random(ROWS) < 0.2)
SCORES = {
    "logits": LOGIT,
    "deciles": np.ceil(10 * P).astype(int),
    "per cent": (100 * P).astype(int),
    "negative": LOGIT - 50,
    "huge": np.exp(10 * LOGIT),
    "tiny": 1e-30 * LOGIT,
}


@pytest.fixture(autouse=True)
def with_a_short_sample(monkeypatch):
    monkeypatch.setattr(_source, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(_sample, "_SAMPLE_ROWS", 500)


def write(name="log.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def values(outcome):
    assert not outcome.code, outcome.err
    return {name: reading["value"] for name, reading in outcome.json["metrics"].items()}


def scored(metrics, y, prediction, **settings):
    (card := of.Scorecard(metrics, **settings)).update_many(y, prediction)
    return pytest.approx({name: card[name].estimate for name in metrics})


def batches(metrics=(), name="log.csv", **options):
    purpose = MetricChoice(metrics, None).purpose
    reader = PredictionReader(name, PredictionOptions(**{"target": "label"} | options), purpose)
    return reader, list(reader)


# Scores


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("labels", [Y, np.where(Y, "yes", "no"), Y + 1], ids=["0 and 1", "words", "1 and 2"])
def test_the_auc_of_any_score(oeuvre, kind, labels):
    write(label=labels, prediction=(scores := SCORES[kind]))
    found = values(oeuvre(f"{SCORE} --metrics auc"))
    assert found == scored(["auc"], labels, scores)
    assert found["auc"] == pytest.approx(sk.roc_auc_score(Y, scores), abs=0.02)
    outcome = oeuvre(SCORE)
    assert values(outcome)["auc"] == found["auc"] and "log_loss" not in values(outcome)
    assert "scores, higher for the positive class" in outcome.err and not outcome.json["warnings"]


@pytest.mark.parametrize("kind", ["logits", "deciles"])
def test_scores_one_at_a_time(kind):
    card = of.Scorecard(["auc"])
    for row in zip(Y[:300].tolist(), SCORES[kind].tolist(), strict=False):
        card.update(*row)
    assert {"auc": card["auc"].estimate} == scored(["auc"], Y[:300], SCORES[kind][:300])


@pytest.mark.parametrize("kind", ["logits", "deciles"])
@pytest.mark.parametrize("metrics", ["auc,log_loss", "f1"])
def test_other_metrics_refuse_scores_and_name_the_remedy(oeuvre, kind, metrics):
    write(label=Y, prediction=SCORES[kind])
    outcome = oeuvre(f"{SCORE} --metrics {metrics} --skip-bad-rows")
    assert outcome.code == 2 and "--metrics auc" in outcome.err
    assert "skip" not in outcome.err and "regression" not in outcome.err
    with pytest.raises(ValueError, match="a scorecard that has only auc"):
        of.Scorecard(metrics.split(",")).update_many(Y, SCORES[kind])


@pytest.mark.parametrize(("stray", "every"), [(1.2, ROWS), (-1, 5)])
def test_strays_among_probabilities_are_bad_rows_unless_only_ranks_count(oeuvre, stray, every):
    write(label=Y, prediction=np.where(np.arange(ROWS) % every == 3, stray, P))
    error = oeuvre(SCORE).err
    assert "line 5" in error and "not a probability" in error and "--metrics auc" in error
    assert oeuvre(f"{SCORE} --metrics auc").json["rows"] == ROWS


@pytest.mark.parametrize("scores", [*SCORES.values(), 1e-20 * P], ids=[*SCORES, "tiny probabilities"])
def test_scores_of_the_negative_class_keep_their_order(oeuvre, scores):
    write(label=1 - Y, p_0=scores)
    expected = scored(["auc"], 1 - Y, -scores)
    assert values(oeuvre(f"{SCORE} --prediction p_0 --metrics auc")) == expected
    (card := of.Scorecard(["auc"])).update_many(1 - Y, pd.Series(scores, name="p_0"))
    assert card["auc"].estimate == pytest.approx(expected.expected["auc"], abs=1e-3)


@pytest.mark.parametrize("kind", SCORES)
def test_scores_refute_a_wrong_guess_at_the_positive_class(oeuvre, kind):
    write(label=(labels := np.where(Y, "fraud", "legit")), prediction=SCORES[kind])
    assert "--classes legit,fraud" in oeuvre(SCORE).err
    with pytest.raises(ValueError, match="is higher for 'fraud'"):
        of.Scorecard(["auc"]).update_many(labels, SCORES[kind])


@pytest.mark.parametrize("classes", ["1,0", "0,1", "legit,fraud", "yes,no"])
def test_a_run_s_predictions_have_its_auc_whatever_its_classes(oeuvre, classes):
    write("data.csv", x=LOGIT, y=np.array(classes.split(","))[Y])
    assert not oeuvre(f"run data.csv --target y --classes {classes} --predictions log.csv").code
    found, told = (values(oeuvre(f"{SCORE} {flags}")) for flags in ("", f"--classes {classes}"))
    assert found["log_loss"] == pytest.approx(told["log_loss"])
    assert found["auc"] == pytest.approx(sk.roc_auc_score(Y, P), abs=0.03)


# Draws


@pytest.mark.parametrize("is_draw", [IS_LATE, IS_LATE[::-1], np.arange(ROWS) < 600], ids=["late", "early", "first"])
def test_draws(oeuvre, is_draw):
    write(label=(y := np.where(is_draw, 0.5, Y)), prediction=P)
    _, found = batches(["brier"])
    assert np.concatenate([batch.y for batch in found]).tolist() == y.tolist()
    metrics = ["log_loss", "brier", "calibration"]
    expected = scored(metrics, y, P)
    assert values(oeuvre(f"{SCORE} --metrics {','.join(metrics)}")) == expected
    (mean := of.BlendedOeuvre()).update_many(squares := (y - P) ** 2, squares)
    assert expected.expected["brier"] == pytest.approx(mean.estimate)
    card = of.Scorecard(metrics)
    for row in zip(y.tolist(), P.tolist(), strict=True):
        card.update(*row)
    assert {name: card[name].estimate for name in metrics} == expected
    if is_draw[:500].any():
        assert values(oeuvre(SCORE)) == expected


@pytest.mark.parametrize("is_draw", [IS_LATE, IS_LATE[::-1]], ids=["late", "early"])
@pytest.mark.parametrize("metric", ["auc", "accuracy"])
def test_a_metric_that_cannot_take_a_draw_names_those_that_can(oeuvre, is_draw, metric):
    write(label=(y := np.where(is_draw, 0.5, Y)), prediction=P)
    error = oeuvre(f"{SCORE} --metrics brier,{metric}").err
    assert f"line {is_draw.argmax() + 2}," in error and "--metrics log_loss,brier,calibration" in error
    card = of.Scorecard(["brier", metric])
    with pytest.raises(ValueError, match=r"a draw.*log_loss, brier, calibration can") as caught:
        card.update_many(y, P)
    assert caught.value.row == card.steps == is_draw.argmax()


def test_a_half_among_other_quantities_is_no_draw(oeuvre):
    write(label=(4 * P).round() / 4, prediction=P)
    assert oeuvre(SCORE).json["task"] == "regression"
    write(label=(2 * P).round() / 2, prediction=P)
    assert oeuvre(f"{SCORE} --metrics mae").json["task"] == "regression"


def test_a_log_with_draws_resumes(oeuvre):
    for rows in 700, ROWS:
        write(label=np.where(IS_LATE | IS_LATE[::-1], 0.5, Y)[:rows], prediction=P[:rows])
        outcome = oeuvre(f"{SCORE} --checkpoint run")
    assert "Resuming" in outcome.err and outcome.json == oeuvre(SCORE).json


# Classes


@pytest.mark.parametrize("names", [["cat", "dog", "eel", "fox"], [0, 1, 2, 9]], ids=["words", "numbers"])
@pytest.mark.parametrize("true_classes", [2, 3])
@pytest.mark.parametrize("is_swapped", [False, True], ids=["never true", "never predicted"])
def test_a_late_class_on_one_side_alone(oeuvre, names, true_classes, is_swapped):
    numbers = CHANCES[:, :true_classes].argmax(axis=1)
    y, said = np.array(names)[numbers], np.array(names)[np.where(IS_LATE, 3, np.where(P > 0.9, 0, numbers))]
    y, said = (said, y) if is_swapped else (y, said)
    write(label=y, prediction=said)
    for metrics in [], ["accuracy"], ["f1"]:
        reader, found = batches(metrics)
        if reader.label.task == "regression":  # true labels that are not numbered as classes are
            assert not metrics and is_swapped and names[3] == 9
            continue
        spelt = np.array(reader.label.names)
        assert spelt[np.concatenate([one.y for one in found]).astype(int)].tolist() == list(map(str, y))
        assert spelt[np.concatenate([one.predictions[0] for one in found]).astype(int)].tolist() == list(map(str, said))
    assert values(oeuvre(f"{SCORE} --metrics accuracy")) == scored(["accuracy"], y, said)


def test_f1_of_imbalanced_classes_and_a_stray_label_among_two(oeuvre):
    write(label=(y := np.where(np.arange(ROWS) % 100 == 7, 2, Y)), prediction=np.roll(y, 1))
    assert batches(["f1"])[0].label.names == ["0", "1", "2"]
    for prediction, metrics in (P, "--metrics f1"), (LOGIT, ""), (SCORES["deciles"], ""):
        write(label=np.where(np.arange(ROWS) == 7, 2, Y), prediction=prediction)
        assert "line 9, column 'label': '2' is not one of the 2 classes" in oeuvre(f"{SCORE} {metrics}").err


@pytest.mark.parametrize("names", [["cat", "dog", "bird"], ["0", "1", "2"], ["Iris_a", "Iris_c", "Iris_b"]])
@pytest.mark.parametrize("true_classes", [2, 3])
def test_columns_that_are_named_by_their_class_alone(oeuvre, names, true_classes):
    y = CHANCES[:, :true_classes].argmax(axis=1)
    columns = dict(zip(names, CHANCES.T.round(4), strict=True))
    write(seconds=P / 10, label=np.array(names)[y], best=CHANCES.max(axis=1), **columns, age=LOGIT)
    expected = scored(["log_loss", "accuracy", "brier"], y, CHANCES.round(4))
    for flags in "", f"--prediction {','.join(names)}", f"--prediction {','.join(names[::-1])}":
        found = values(oeuvre(f"{SCORE} {flags}"))
        assert {name: found[name] for name in expected.expected} == expected


def test_listed_columns_may_share_words_and_a_declared_class_may_have_none(oeuvre):
    y = np.where(IS_LATE, 2, Y)
    write(label=np.array(["b", "c", "a"])[y], **{"P(b)": 1 - P, "P(c)": P})
    words = f"{SCORE} --prediction P(c),P(b) --metrics brier"
    assert "--classes b,c,a" in oeuvre(words).err
    assert values(oeuvre(f"{words} --classes a,b,c")) == scored(["brier"], y, np.column_stack([1 - P, P, 0 * P]))


# No labels


@pytest.mark.parametrize("column", [Y, Y > 0, LOGIT, np.sort(Y)], ids=["0 and 1", "truths", "numbers", "sorted"])
@pytest.mark.parametrize("flag", ["score", "loss"])
@pytest.mark.filterwarnings("ignore:the rows are sorted")
def test_a_column_of_scores_needs_no_label(oeuvre, column, flag):
    frame = pd.DataFrame({"task": np.repeat(["a", "b"], ROWS // 2), "v": column})
    frame.to_json("log.jsonl", orient="records", lines=True, double_precision=15)
    write(**frame)
    (mean := of.BlendedOeuvre()).update_many(1.0 * column, 1.0 * column)
    for name in "log.jsonl", "log.csv":
        outcome = oeuvre(f"score {name} --{flag} v --by task --json")
        assert values(outcome) == scored([f"mean_{flag}"], column, None)
        assert values(outcome)[f"mean_{flag}"] == pytest.approx(mean.estimate, abs=0.03)
        assert set(outcome.json["segments"]) == {"a", "b"} and not outcome.json["warnings"]


def test_two_columns_of_scores_are_compared(oeuvre):
    write(old=LOGIT, new=LOGIT + P - 0.3)
    for flag, winner in ("score", "new"), ("loss", "old"):
        assert oeuvre(f"{SCORE} --{flag} old --{flag} new").json["comparison"]["winner"] == winner


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --score"),
        ("--score v --metrics auc", "leave out --metrics"),
        ("--score v --loss v", "does not go with --loss"),
        ("--score v --label y", "does not go with --label"),
        ("--label y --prediction v --metrics mean_score", "with --score or --loss"),
    ],
)
def test_mistakes_with_no_labels(oeuvre, flags, message):
    write(y=Y, v=P)
    outcome = oeuvre(f"{SCORE} {flags}")
    assert outcome.code and message in outcome.err


def test_a_mean_score_goes_with_no_other_metric_and_no_learner():
    with pytest.raises(ValueError, match="mae needs labels"):
        of.Scorecard(["mean_score", "mae"])
    with pytest.raises(ValueError, match="not for a model"):
        of.evaluate(of.OGD(), P[:, None], LOGIT, scorecard=of.Scorecard(["mean_loss"]))
    with pytest.raises(ValueError, match="not for a model"):
        of.OnlineModel(metrics=["mean_score"]).learn_many(P[:, None], LOGIT)


# Segments and clusters


@pytest.mark.parametrize("command", ["score log.csv", "run log.csv --target label --metrics auc"])
def test_crossed_segments_are_those_of_pandas(oeuvre, command):
    region, shop = np.array(["north", "south", ""])[CHANCES.argmax(axis=1)], np.array(["007", "7"])[1 * (P > 0.3)]
    write(label=Y, prediction=P, region=region, shop=shop, **{"shop,region": Y})
    segments = oeuvre(f"{command} --by region,Shop --json").json["segments"]
    sizes = pd.DataFrame({"a": region, "b": shop}).replace("", "(missing)").value_counts()
    assert {key: one["auc"]["rows"] for key, one in segments.items()} == {", ".join(k): n for k, n in sizes.items()}
    assert set(oeuvre(f"{command} --by shop,region --json").json["segments"]) == {"0", "1"}


def test_crossed_keys_never_collide_and_resume(oeuvre):
    pairs = list(itertools.product(["a", "a, a", '"a', 'a"', '"a, a"', "", "(missing)"], repeat=2))
    a, b = np.resize(pairs, (ROWS, 2)).T
    for rows in 700, ROWS:
        write(label=Y[:rows], prediction=P[:rows], a=a[:rows], b=b[:rows])
        outcome = oeuvre(f"{SCORE} --by a,b --checkpoint run")
    assert len(outcome.json["segments"]) == len(pairs) and outcome.json == oeuvre(f"{SCORE} --by a,b").json


@pytest.mark.parametrize("by", [None, "user"])
def test_each_cluster_has_a_code(oeuvre, by):
    users = np.resize(["007", "7", "7.0", "Zoë", "zoë", "NA", str(2**60), str(2**60 + 1), ""], ROWS)
    write(label=Y, prediction=P, user=users)
    codes = np.concatenate([batch.cluster for batch in batches(cluster="user", by=by)[1]])
    assert pd.factorize(codes)[0].tolist() == pd.factorize(np.where(users == "", None, users))[0].tolist()
    pd.DataFrame({"label": [0, 1], "prediction": 0.5, "user": [7, 7]}).to_parquet("log.parquet")
    assert batches(name="log.parquet", cluster="user")[1][0].cluster.tolist() == [codes[1]] * 2
    assert "Clusters    user" in oeuvre(f"{SCORE} --cluster user").err
    assert batches()[1][0].cluster is None
