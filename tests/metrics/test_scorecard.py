import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import oeuvre_fast as of
from oeuvre_fast import reference
from oeuvre_fast.estimators._keyed import PAGE

sk = pytest.importorskip("sklearn.metrics")

PEERS = {
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "macro_f1": lambda y, p, **k: sk.f1_score(y, p > 0.5, average="macro", **k),
    "accuracy": lambda y, p, **k: sk.accuracy_score(y, p > 0.5, **k),
    "error_rate": lambda y, p, **k: sk.zero_one_loss(y, p > 0.5, **k),
    "precision": lambda y, p, **k: sk.precision_score(y, p > 0.5, **k),
    "recall": lambda y, p, **k: sk.recall_score(y, p > 0.5, **k),
    "f1": lambda y, p, **k: sk.f1_score(y, p > 0.5, **k),
    "calibration": lambda y, p, sample_weight=None: (
        np.average(p, None, sample_weight) / np.average(y, None, sample_weight)
    ),
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
}


def log(rows, seed=0, offset=-0.5):
    rng = np.random.default_rng(seed)
    score = 1.5 * rng.normal(size=rows) + offset
    return (rng.random(rows) < expit(score)).astype(int), expit(score + 0.3 + 0.5 * rng.normal(size=rows))


def numbers(card):
    return np.array([row[2:6] for row in card.table()])


@pytest.mark.parametrize("case", ["plain", "weighted", "rare", "ties"])
def test_a_steady_log_gives_scikit_learn_s_values(case):
    y, p = log(100_000, offset=-4.5 if case == "rare" else -0.5)
    p = p.round(1).clip(0.05, 0.95) if case == "ties" else p
    weight = np.where(y, 1.0, 5.0) * (np.arange(len(y)) % 7 > 0) if case == "weighted" else None
    card = of.Scorecard(PEERS)
    card.update_many(y, p, sample_weight=weight)
    for name, peer in PEERS.items():
        lower, upper = card[name].interval()
        assert lower < peer(y, p, sample_weight=weight) < upper < lower + (0.3 if case == "rare" else 0.12), name


def test_regression_on_a_large_offset():
    rng = np.random.default_rng(0)
    p = 1e6 + 3 * rng.normal(size=50_000)
    y, card = p + rng.normal(size=50_000), of.Scorecard(["r2", "rmse", "squared", "absolute"])
    card.update_many(y, p)
    assert [card[name].estimate for name in ("r2", "rmse", "mse", "mae")] == pytest.approx([0.9, 1, 1, 0.8], abs=0.02)


def test_several_classes():
    rng = np.random.default_rng(0)
    p = softmax(2 * rng.normal(size=(30_000, 3)), axis=1)
    y = np.array(["a", "b", "c"])[(np.log(p) + rng.gumbel(size=p.shape)).argmax(axis=1)]
    card, hard = of.Scorecard(["log_loss", "accuracy", "brier"]), of.Scorecard(["accuracy"])
    card.update_many(y, p)
    hard.update_many(y, said := np.array(["a", "b", "c"])[p.argmax(axis=1)])
    brier = ((p - (y[:, None] == ["a", "b", "c"])) ** 2).sum(axis=1).mean()
    assert numbers(card)[:, 1] == pytest.approx([sk.log_loss(y, p), np.mean(y == said), brier], abs=0.01)
    assert hard["accuracy"].estimate == card["accuracy"].estimate
    numbered = of.Scorecard(card.metrics)
    numbered.update_many([0, *np.searchsorted(["a", "b", "c"], y)], [p[0], *p])
    assert numbers(numbered)[:, 1] == pytest.approx(numbers(card)[:, 1], abs=0.01)
    with pytest.raises(ValueError, match="auc does not apply to 3 classes"):
        of.Scorecard(["auc"]).update_many(y, p)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_kernels_equal_the_reference(weighted):
    (y, p), rng = log(5000), np.random.default_rng(1)
    p, w = p.round(2), rng.uniform(0.2, 3, 5000) if weighted else np.ones(5000)
    before = (p + 0.01 * rng.integers(-1, 2, 5000)).clip(0, 1)
    card = of.Scorecard(["auc", "recall", "calibration", "r2", "mae"])
    card.update_many(y, p, before, sample_weight=w if weighted else None)

    def blend(losses):
        counts = ~np.isnan(losses[0])
        return of.BlendedOeuvre().update_many(*losses[:, counts], sample_weight=w[counts]).estimate[-1]

    both, means = np.array([p, before]), np.cumsum(w * y) / np.cumsum(w)
    squares = np.tile((y - means) * (y - np.append(0, means[:-1])), (2, 1))
    expected = [
        1 - blend(reference.ranking_losses(y, p, before, w)),
        1 - blend(np.tile(np.where(y, p <= 0.5, np.nan), (2, 1))),
        1 / blend(reference.ratio_losses(np.array([y, y]), both, w)),
        1 - blend(reference.ratio_losses((both - y) ** 2, squares, w)),
        blend(np.abs(both - y)),
    ]
    assert numbers(card)[:, 1] == pytest.approx(expected, rel=1e-7)


def in_runs(rows, size):
    rng = np.random.default_rng(3)
    p = expit(rng.normal(-1, 1, rows // size).repeat(size) + rng.normal(0, 0.5, rows))
    return 1 * (rng.random(rows) < p), p


def test_the_auc_is_that_of_the_stream_and_not_of_each_run():
    (y, p), card = in_runs(200_000, 200), of.Scorecard(["auc"])
    card.update_many(y, p)
    lower, upper = card["auc"].interval()
    assert card["auc"].estimate == pytest.approx(sk.roc_auc_score(y, p), abs=0.02) and upper - lower < 0.08
    assert card["auc"].design_effect > 2


def test_the_auc_of_runs_equals_the_reference():
    (y, p), card = in_runs(4000, 20), of.Scorecard(["auc"])
    card.update_many(y, p)
    losses = reference.ranking_losses(y, p, p, np.ones(len(y)))[0]
    losses = losses[~np.isnan(losses)]
    assert card["auc"].estimate == pytest.approx(1 - reference.blended(losses, losses).estimate[-1], rel=1e-7)


@pytest.mark.parametrize("segments", [4, 1000])
def test_equal_segments_get_no_star_though_their_means_differ(segments):
    rng, starred = np.random.default_rng(4), []
    for _ in range(10):
        by, noise = rng.integers(segments, size=20_000), rng.normal(size=(2, 20_000))
        p, value = expit(noise[0] - 1 - 2 * (by % 2)), noise[0] + 3 * (by % 2)
        classes, quantities = of.Scorecard(["calibration"]), of.Scorecard(["r2", "mse"])
        classes.update_many(rng.random(20_000) < p, p, by=by)
        quantities.update_many(value + noise[1], value, by=by)
        starred += [any(row.worse for row in card.table()) for card in (classes, quantities)]
    assert sum(starred) <= 2


def test_a_segment_whose_r2_is_worse_than_the_others_gets_a_star():
    rng, card = np.random.default_rng(5), of.Scorecard(["r2"])
    by, noise = rng.integers(5, size=40_000), rng.normal(size=(2, 40_000))
    card.update_many(noise[0] + by + noise[1] * (1 + (by == 3)), noise[0] + by, by=by)
    assert [row.segment for row in card.table() if row.worse] == [3]


def test_it_follows_a_change():
    y, p = log(30_000)
    p[20_000:] = np.random.default_rng(1).permutation(p[20_000:])
    card = of.Scorecard(PEERS)
    card.update_many(y, p)
    for name, peer in PEERS.items():
        lower, upper = card[name].interval()
        assert lower < peer(y[20_000:], p[20_000:]) < upper, name
        assert name == "calibration" or not lower < peer(y, p) < upper, name


def test_the_numbers_do_not_depend_on_how_the_rows_come():
    (y, p), rng = log(3000), np.random.default_rng(2)
    by, w = rng.choice(["a", "b", "c"], 3000), np.where(np.arange(3000) < 1500, 1.0, rng.integers(0, 3, 3000))
    whole, cut = of.Scorecard(PEERS), of.Scorecard(PEERS)
    whole.update_many(pd.Series(y), pd.Series(p), by=pd.Series(by), sample_weight=w)
    cut.update_many(pl.Series(y[:700]), pl.Series(p[:700]), by=pl.Series(by[:700]))
    for k in range(700, 3000):
        cut.update(y[k], p[k], by=by[k], weight=w[k])
        cut = pickle.loads(pickle.dumps(cut)) if k == 2222 else cut
    assert numbers(cut) == pytest.approx(numbers(whole), rel=1e-9)


def test_a_segment_has_the_numbers_of_its_own_rows_and_the_worst_comes_first():
    (y, p), rng = log(40_000), np.random.default_rng(3)
    by = np.where(rng.random(40_000) < 0.3, -1, rng.zipf(1.3, 40_000) % 300)
    p[by == 2] = rng.random(np.sum(by == 2))
    card, alone = of.Scorecard(["log_loss", "auc", "f1"]), of.Scorecard(["log_loss", "auc", "f1"])
    card.update_many(y, p, by=by)
    alone.update_many(y[by == 2], p[by == 2])
    assert [card[name, 2].interval() for name in card.metrics] == [alone[name].interval() for name in card.metrics]
    table = pd.DataFrame(card.table())
    assert set(table.segment[table.worse]) == {2} and table.rows[0] == 40_000
    losses = table[3:].query("metric == 'log_loss'")
    assert losses.estimate.is_monotonic_decreasing and (losses.upper - losses.lower)[losses.rows < 20].min() > 0.2


@pytest.mark.parametrize("classes", [[1, 2], [1, 0], [0, 1], [True, False]])
def test_a_predicted_label_of_1_is_that_label(classes):
    card = of.Scorecard(["accuracy"], classes=classes)
    for label in classes * 10:
        card.update(label, label)
    assert card["accuracy"].estimate == 1


def test_rows_that_are_all_wrong_give_no_less_than_0():
    card = of.Scorecard(["accuracy", "f1"])
    for _ in range(20):
        card.update(1, 0.1)
        assert all(0 <= row.lower <= row.estimate < 1e-12 < 0.1 < row.upper <= 1 for row in card.table())


def test_odd_keys_and_too_many():
    card = of.Scorecard(["mae"], max_segments=3)
    with pytest.warns(UserWarning, match="over 3 segments"):
        card.update_many([0.0] * 7, [1.0] * 7, by=[None, 2**63, math.nan, 1.0, 1, "x", "y"])
    assert {row.segment: row.rows for row in card.table()} == {None: 7, "(missing)": 2, 2**63: 1, 1: 2, "(others)": 2}


def test_segments_of_several_pages_are_read_and_saved():
    (y, p), by = log(3 * (PAGE + 50)), np.arange(3 * (PAGE + 50)) % (PAGE + 50)
    card, alone = of.Scorecard(["brier", "auc"]), of.Scorecard(["brier"])
    for rows in np.array_split(np.arange(len(y)), 7):
        card.update_many(y[rows], p[rows], by=by[rows])
    alone.update_many(y[by == PAGE], p[by == PAGE])
    assert card["brier", PAGE].interval() == alone["brier"].interval()
    np.testing.assert_array_equal(numbers(pickle.loads(pickle.dumps(card))), numbers(card))


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_dicts_of_probabilities_give_the_same_one_at_a_time(classes):
    rng, labels = np.random.default_rng(0), list(classes)
    y = rng.choice(labels, 200).tolist()
    dicts = [dict(zip(labels[::-1], row, strict=True)) for row in rng.dirichlet(np.ones(len(labels)), 200).tolist()]
    dicts[50], dicts[60] = {}, {"a": 1.0}
    whole, single = (of.Scorecard(["log_loss", "accuracy"], classes=labels) for _ in range(2))
    whole.update_many(y, dicts, dicts[::-1])
    for row in zip(y, dicts, dicts[::-1], strict=True):
        single.update(*row)
    assert numbers(single) == pytest.approx(numbers(whole), rel=1e-9)
    with pytest.raises(ValueError, match="'z', which is none of the classes"):
        single.update("a", {"a": 1.0, "z": 0.0})


def test_a_pickled_gauge_names_no_private_module_and_follows_its_scorecard():
    (y, p), card = log(200), of.Scorecard(["roc_auc", "f1"])
    card.update_many(y, p, by=["a", None] * 100)
    pickled = pickle.dumps([card["roc_auc"], card["f1", None], card])
    whole, segment, card = pickle.loads(pickled)
    card.update_many(*log(200, seed=1), by=[None] * 200)
    assert (whole.interval(), segment.interval()) == (card["auc"].interval(), card["f1", "(missing)"].interval())
    assert b"oeuvre_fast." not in pickled


def test_the_user_s_labels_and_threshold():
    y, p = log(2000)
    plain = of.Scorecard(["f1", "auc"], threshold=0.3)
    plain.update_many(y, p)
    assert plain["f1"].estimate == pytest.approx(sk.f1_score(y, p > 0.3), abs=0.03)
    for labels, classes in [
        ([False, True], None),
        ([-1, 1], None),
        (["no", "yes"], None),
        (["ok", "bad"], ["ok", "bad"]),
    ]:
        card = of.Scorecard(["f1", "auc"], threshold=0.3, classes=classes)
        card.update_many(np.array(labels)[y], np.column_stack([1 - p, p]))
        assert card.table() == plain.table()
    with pytest.warns(UserWarning, match="took 'ok' for the positive"):
        of.Scorecard(["f1"]).update_many(["ok", "bad"], [0.1, 0.9])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("prediction", 1.2, "prediction is 1.2, and a probability"),
        ("prediction", math.nan, "prediction is NaN"),
        ("previous", -0.1, "previous is -0.1"),
        ("y", 2, "the label 2 is not among the classes"),
        ("y", None, "the label is None"),
        ("sample_weight", -1.0, "negative"),
    ],
)
def test_a_bad_row_is_named_and_those_before_it_are_kept(column, cell, message):
    y, p = log(100)
    given = {"y": y.tolist(), "prediction": p.tolist(), "previous": p.tolist(), "sample_weight": [1.0] * 100}
    given[column][60] = cell
    card, clean = of.Scorecard(["auc", "brier"]), of.Scorecard(["auc", "brier"])
    with pytest.raises(ValueError, match=message) as caught:
        card.update_many(**given)
    with pytest.raises(ValueError, match=message):
        card.update(*(given[name][60] for name in ("y", "prediction", "previous")), weight=given["sample_weight"][60])
    clean.update_many(y[:60], p[:60])
    assert caught.value.row == 60 and card.table() == clean.table()


def test_a_metric_that_is_not_defined_says_so():
    card = of.Scorecard(["auc", "precision", "accuracy"])
    card.update_many([0] * 50, [0.2] * 50)
    with pytest.warns(UserWarning, match="AUC is not defined yet: it needs rows of both classes"):
        assert math.isnan(card["auc"].estimate)
    assert [bool(row.note) for row in card.table()] == [True, True, False] and "not defined" in repr(card)
    assert card["auc"].interval() == (-math.inf, math.inf) and 0.8 < card["accuracy"].interval()[0] < 0.95
    with pytest.raises(KeyError, match="not 'f1'"):
        card["f1"]


@pytest.mark.parametrize(
    ("name", "limit", "side"),
    [
        ("auc", 0.7, "below"),
        ("f1", 0.55, "below"),
        ("recall", 0.55, "below"),
        ("r2", 0.1, "below"),
        ("rmse", 0.5, "above"),
        ("calibration", 0.9, "below"),
        ("accuracy", None, "below"),
        ("auc", None, "below"),
    ],
)
def test_a_monitor_knows_which_way_is_worse(name, limit, side):
    (y, p), told = log(24_000), []
    p[20_000:] = 0.55 * np.random.default_rng(1).random(4000)
    card = of.Scorecard([name])
    monitor = card.watch(name, limit=limit, callback=told.append)
    card.update_many(y, p)
    alert = monitor.alerts[0]
    assert told == monitor.alerts and 20_000 < alert.step < 22_000 and f"is {side}" in str(alert)
    assert (alert.estimate < alert.threshold) == (side == "below") and limit in (None, alert.threshold)
    assert monitor.estimate == pytest.approx(PEERS[name](y[20_000:], p[20_000:]), abs=0.08)


def test_calibration_is_watched_from_above_too():
    y, p = log(6000)
    card = of.Scorecard(["calibration"])
    high, higher = card.watch("calibration", limit=1.3), card.watch("calibration", limit=2)
    card.update_many(y, np.where(np.arange(6000) < 3000, p, p**0.4))
    assert "is above 1.3" in str(high.alerts[0]) and high.alerts[0].step > 3000 and not higher.alerts


def test_monitors_of_a_steady_log_seldom_alert():
    alerts = 0
    for seed in range(20):
        card = of.Scorecard(PEERS)
        monitors = [card.watch(name) for name in PEERS if name != "calibration"]
        card.update_many(*log(8000, seed, offset=-3 if seed % 2 else 0))
        alerts += sum(bool(monitor.alerts) for monitor in monitors)
    assert alerts <= 0.05 * 20 * 12


LEARNERS = {
    "ogd": (lambda: of.OGD(loss="logistic"), 2),
    "standardised": (lambda: of.Standardised(of.FTRL(loss="logistic")), 2),
    "regression": (lambda: of.Standardised(of.OGD()), 0),
    "softmax": (lambda: of.OGD(loss="softmax", classes=3), 3),
    "standardised softmax": (lambda: of.Standardised(of.OGD(loss="softmax", classes=3)), 3),
    "network": (lambda: of.MLP(hidden=(4,), loss="softmax", classes=3), 3),
    "batches": (lambda: of.MLP(hidden=(4,), loss="logistic", batch_size=8), 2),
}


def table(classes, rows=1000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    signal = X[:, 0] + 0.5 * rng.normal(size=rows)
    return X, np.digitize(signal, [0, 1][: classes - 1]) if classes else signal


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "batches"])
def test_in_evaluate_it_has_the_learner_s_own_two_losses(name, form):
    make, classes = LEARNERS[name]
    (X, y), card = table(classes), of.Scorecard(["log_loss" if classes else "mse"])
    learner, blend, weight = make(), of.BlendedOeuvre(), np.arange(1000) % 3 + 0.5
    for part in slice(333), slice(333, None):
        of.evaluate(learner, form(X[part]), y[part], estimator=blend, scorecard=card, sample_weight=weight[part])
    assert card.steps == 1000 and card.table()[0].estimate == pytest.approx(blend.estimate, rel=1e-7)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize(
    ("labels", "card_has", "learner_has"),
    [(["no", "yes"], False, False), (["ok", "bad"], True, False), (["ok", "bad"], False, True), ([1, 0], True, False)],
)
def test_in_evaluate_the_positive_label_is_the_user_s(loss, labels, card_has, learner_has):
    X, y = table(2)
    for order in slice(None), slice(None, None, -1):
        X, y = X[order], y[order]
        y[0] = order.step is None  # so that each label comes first once
        plain, card = (
            of.Scorecard(["recall", "auc"]),
            of.Scorecard(["recall", "auc"], classes=labels if card_has else None),
        )
        of.evaluate(of.OGD(loss=loss), X, y, scorecard=plain)
        of.evaluate(of.OGD(loss=loss, classes=labels if learner_has else None), X, np.array(labels)[y], scorecard=card)
        assert numbers(card) == pytest.approx(numbers(plain), abs=0.005)


def test_a_model_takes_the_classes_of_its_scorecard():
    (X, y), card = table(2), of.Scorecard(["recall"], classes=["ok", "bad"])
    model, plain = of.OnlineModel(metrics=card), of.OnlineModel(metrics=["recall"])
    model.learn_many(X, np.array(["ok", "bad"])[y])
    plain.learn_many(X, y)
    assert model.classes_ == ["ok", "bad"] and card.table() == plain.scorecard.table()


def test_mini_batches_wait_for_their_step():
    make, (X, y) = LEARNERS["batches"][0], table(2)
    whole, cut, learner = of.Scorecard(["auc"]), of.Scorecard(["auc"]), make()
    of.evaluate(make(), X, y, scorecard=whole)
    for start in range(0, 1000, 5):
        of.evaluate(learner, X[start : start + 5], y[start : start + 5], scorecard=cut)
    assert cut.table() == whole.table() and whole["auc"].estimate > 0.8


def test_a_scorecard_that_does_not_fit_is_refused_before_any_row():
    X, y = table(2)
    for learner, metric, message in [(of.OGD(), "auc", "for classes"), (of.OGD(loss="hinge"), "brier", "needs prob")]:
        estimator = of.Oeuvre()
        with pytest.raises(ValueError, match=message):
            of.evaluate(learner, X, y, estimator=estimator, scorecard=of.Scorecard([metric]))
        assert not estimator.steps


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]])
def test_a_model_s_events_give_the_scorecard_of_its_table(labels):
    X, y = table(len(labels))
    y, by = np.array(labels)[y], np.where(X[:, 1] > 0, "high", "low")
    metrics = ["log_loss", "accuracy", "auc" if len(labels) == 2 else "brier"]
    whole, single = (of.OnlineModel(classes=labels, metrics=metrics) for _ in range(2))
    whole.learn_many(X, y, by=by)
    for k in range(1000):
        single.learn_one(X[k], y[k], by=by[k])
        single = copy.deepcopy(single) if k == 500 else single
    assert numbers(single.scorecard) == pytest.approx(numbers(whole.scorecard), rel=1e-7)
    assert whole.scorecard["log_loss"].estimate == pytest.approx(whole.estimate, rel=1e-7)
