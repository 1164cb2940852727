"""The plain metrics of all the rows, clusters, and merging the scorecards of shards."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import oeuvre_fast as of
from oeuvre_fast import reference
from oeuvre_fast.metrics._clusters import random_groups
from tests.metrics.test_scorecard import PEERS, log, numbers, sk


def plain(card):
    return np.array([row[2:6] for row in card.table(overall=True)])


def by_key(card, overall=True):
    return {row[:2]: row[2:6] for row in card.table(overall=overall)}


def card_of(metrics, *columns, **more):
    (card := of.Scorecard(metrics)).update_many(*columns, **more)
    return card


@pytest.mark.parametrize("weighted", [False, True])
def test_overall_is_scikit_learn_s_in_all_and_by_segment(weighted):
    (y, p), rng = log(60_000), np.random.default_rng(1)
    p[40_000:] = rng.permutation(p[40_000:])
    by, w = rng.choice(3, len(y), p=[0.9, 0.098, 0.002]), rng.integers(0, 4, len(y)) / 3 if weighted else None
    card = card_of(PEERS, y, p, by=by, sample_weight=w)
    for name, peer in PEERS.items():
        for gauge, rows in [(card[name], by >= 0), *((card[name, key], by == key) for key in range(3))]:
            expected = peer(y[rows], p[rows], sample_weight=None if w is None else w[rows])
            is_ranked = name in ("auc", "average_precision")
            assert gauge.overall.estimate == pytest.approx(expected, rel=1e-11, abs=2e-4 * is_ranked), name
            assert gauge.overall.interval()[0] < expected < gauge.overall.interval()[1]


@pytest.mark.parametrize("form", ["labels", "probabilities"])
def test_macro_averages_are_scikit_learn_s(form):
    rng, names = np.random.default_rng(0), np.array(list("abcdef"))
    y = rng.choice(5, 9000, p=[0.6, 0.25, 0.1, 0.04, 0.01])  # f is never true, and e is never predicted
    p = softmax(2 * np.eye(6)[y] + rng.normal(size=(9000, 6)) - 99 * (np.arange(6) == 4), axis=1)
    said, w, by = p.argmax(axis=1), rng.uniform(0, 2, 9000), rng.integers(2, size=9000)
    peers = {"precision": sk.precision_score, "recall_macro": sk.recall_score, "f1": sk.f1_score}
    cards = [of.Scorecard(peers, classes=None if form == "labels" else names) for _ in range(3)]
    monitor = cards[0].watch("f1", limit=0.9)
    for card, rows in zip(cards, (slice(4000), slice(4000, None)), strict=False):
        card.update_many(
            names[y[rows]], (names[said] if form == "labels" else p)[rows], by=by[rows], sample_weight=w[rows]
        )
    card = pickle.loads(pickle.dumps(of.Scorecard.merge(cards)))
    for name, peer in peers.items():
        for gauge, rows in (card[name], by >= 0), (card[name, 1], by == 1):
            expected = peer(y[rows], said[rows], average="macro", zero_division=0, sample_weight=w[rows])
            assert gauge.overall.estimate == pytest.approx(expected, rel=1e-12) and "macro" in repr(gauge)
            assert gauge.interval()[0] < expected < gauge.interval()[1] < expected + 0.15
    assert "macro F1 is below 0.9" in str(monitor.alerts[0])
    assert monitor.estimate == pytest.approx(cards[0]["f1"].estimate, abs=0.01)


def test_the_average_precision_of_positives_alone_is_one():
    card = card_of(["ap", "auc"], [1, 1, 1, 0], [0.2, 0.9, 0.4, 0.5], by=["a", "a", "a", "b"])
    value, lower, upper = card["ap", "a"].overall.reading()
    assert value == upper == sk.average_precision_score([1, 1, 1], [0.2, 0.9, 0.4]) and lower < 0.5
    assert card["auc", "a"].overall.note and card["ap", "b"].overall.note


def test_r2_keeps_its_digits_on_a_large_offset():
    rng = np.random.default_rng(0)
    p = 1e9 + 3 * rng.normal(size=20_000)
    y = p + rng.normal(size=20_000)
    shards = [card_of(["r2"], y[k::3], p[k::3]) for k in range(3)]
    for card in card_of(["r2"], y, p), of.Scorecard.merge(shards):
        assert card["r2"].overall.estimate == pytest.approx(sk.r2_score(y, p), rel=1e-9)
        assert np.ptp(card["r2"].overall.interval()) == pytest.approx(
            2 * 1.96 * (4 * 0.9 * 0.01 / 20_000) ** 0.5, rel=0.05
        )


SCALES = {
    "logits": lambda s: 7 * s - 3,
    "deciles": lambda s: np.searchsorted(np.quantile(s, np.arange(1, 10) / 10), s) + 1,
    "crowded": lambda s: 0.3 + 1e-9 * s,
    "far from 0": lambda s: 1e12 + s,
    "tiny": lambda s: np.exp(5 * s - 60),
    "next to 1": lambda s: expit(2 * s + 20),
    "saturated": lambda s: expit(40 * s),
    "wild ones": lambda s: np.where(np.arange(len(s)) % 100, 0.5 + s / 100, 1e30 * s),
}


@pytest.mark.parametrize("scale", SCALES)
def test_auc_of_any_score_in_bounded_memory(scale):
    rng = np.random.default_rng(2)
    s, by = rng.normal(size=200_000), np.where(np.arange(200_000) % 4, 0, rng.integers(1100, size=200_000))
    y, score = rng.random(len(s)) < expit(1.5 * s - 3), SCALES[scale](s)
    card = card_of(["auc"], y, score, by=by)
    assert card["auc"].overall.estimate == pytest.approx(sk.roc_auc_score(y, score), abs=1e-4)
    assert card["auc", 0].overall.estimate == pytest.approx(sk.roc_auc_score(y[by == 0], score[by == 0]), abs=1e-3)
    assert len(pickle.dumps(card_of(["auc"], y, score))) < 800_000


def test_the_auc_s_interval_is_delong_s():
    y, p = log(3000)
    wins = p[y == 1][:, None] > p[y == 0]
    error = np.sqrt(wins.mean(axis=1).var() / y.sum() + wins.mean(axis=0).var() / (1 - y).sum())
    assert np.ptp(card_of(["auc"], y, p)["auc"].overall.interval()) == pytest.approx(2 * 1.96 * error, rel=0.06)


@pytest.mark.parametrize("case", ["independent", "weighted", "runs", "clusters", "few clusters"])
def test_the_intervals_hold_and_are_no_wider_than_they_need_be(case):
    def draw(rng, rows):
        size = {"runs": 20, "clusters": 40, "few clusters": 400}.get(case, 1)
        unit = np.arange(rows) // size if case == "runs" else rng.permutation(rows) // size
        score = 0.8 * rng.normal(size=rows)[unit] + rng.normal(size=rows)
        y = rng.random(rows) < expit(score + 1.2 * rng.normal(size=rows)[unit])
        weight = rng.exponential(size=rows) if case == "weighted" else None
        return y, expit(score), {"sample_weight": weight, "cluster": unit if "clusters" in case else None}

    metrics, rng = (
        ["log_loss", "auc", "f1", "calibration", "r2", "average_precision", "macro_f1"],
        np.random.default_rng(0),
    )
    y, p, _ = draw(rng, 2_000_000 if case == "few clusters" else 400_000)
    truth = plain(card_of(metrics, y, p))[:, 1]
    cards = [card_of(metrics, y, p, **more) for y, p, more in (draw(rng, 6000) for _ in range(120))]
    for read in plain, numbers:
        _, values, lower, upper = np.array(list(map(read, cards))).transpose(2, 0, 1)
        assert ((lower < truth) & (truth < upper)).mean(axis=0).min() >= 0.88
        assert (np.median(upper - lower, axis=0) / (2 * 1.96 * values.std(axis=0))).max() < (
            1.3 if read is plain else 2.7
        )


def test_the_clusters_effect_equals_the_reference():
    rng = np.random.default_rng(0)
    user, w = rng.integers(300, size=5000), rng.uniform(0.5, 2, 5000)
    loss = rng.exponential(size=300)[user] + rng.exponential(size=5000)
    expected = reference.cluster_effect(loss, w, random_groups(1.0 * user, 0))
    card = card_of(["mean_loss"], loss, sample_weight=w, cluster=user)
    assert 5 < expected == pytest.approx(card["mean_loss"].design_effect, rel=1e-9)
    assert of.compare(loss, 0 * loss, sample_weight=w, cluster=user).design_effect == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", [int, "user-{}".format, lambda k: 2**70 + k, lambda k: None if k % 5 else k / 2])
def test_clusters_give_the_same_however_the_rows_come(name):
    (y, p), rng = log(2000), np.random.default_rng(0)
    user = [name(int(k)) for k in (100 * p + 3 * y) // 1]
    other = rng.random(2000)
    whole, cut, gaps = card_of(["brier"], y, p, cluster=user), of.Scorecard(["brier"]), of.Comparison()
    cut.update_many(y[:700], p[:700], cluster=pd.Series(user[:700], dtype=object))
    gaps.update_many(p[:700], other[:700], cluster=user[:700])
    for k in range(700, 2000):
        cut.update(y[k], p[k], cluster=user[k])
        gaps.update(p[k], other[k], cluster=user[k])
        cut, gaps = pickle.loads(pickle.dumps((cut, gaps))) if k == 1111 else (cut, gaps)
    assert whole["brier"].design_effect > 1.5 and whole.table() == cut.table()
    assert gaps.interval() == of.compare(p, other, cluster=user).interval()


def test_one_cluster_gives_no_interval():
    card = card_of(["accuracy", "brier"], *log(500), cluster=["same"] * 500)
    assert card["accuracy"].overall.interval() == card["accuracy"].interval() == (0, 1)
    assert card["brier"].overall.interval() == (0, np.inf)


def test_scattered_users_give_no_false_winner_and_hide_no_true_one():
    def has_winner(rng, gap, clustered):
        user, comparison = rng.permutation(20_000) // 40, of.Comparison()
        a, b = rng.exponential(size=(2, 500))[:, user] + rng.exponential(size=(2, 20_000))
        for rows in np.split(np.arange(20_000), 10):
            comparison.update_many(a[rows] + gap, b[rows], cluster=user[rows] if clustered else None)
            if comparison.winner is not None:
                return True
        return False

    rng = np.random.default_rng(0)
    shares = [np.mean([has_winner(rng, *case) for _ in range(40)]) for case in [(0, False), (0, True), (0.4, True)]]
    assert shares[0] > 0.25 and shares[1] <= 0.05 and shares[2] > 0.9


@pytest.mark.parametrize("split", ["in turn", "by segment", "by label"])
@pytest.mark.filterwarnings("ignore:.*sorted")
def test_merged_shards_give_the_overall_of_one_pass(split):
    (y, p), rng = log(40_000), np.random.default_rng(3)
    by, w = rng.zipf(1.5, 40_000) % 200, rng.integers(0, 3, 40_000) * 1.0
    shard = {"in turn": np.arange(40_000) % 5, "by segment": by % 5, "by label": y}[split]
    cards = [
        card_of(PEERS, y[shard == k], p[shard == k], by=by[shard == k], sample_weight=w[shard == k]) for k in range(6)
    ]
    before = list(map(pickle.dumps, cards))
    merged, single = by_key(of.Scorecard.merge(cards)), by_key(card_of(PEERS, y, p, by=by, sample_weight=w))
    assert merged.keys() == single.keys() and before == list(map(pickle.dumps, cards))
    for key, reading in single.items():
        assert merged[key][:2] == pytest.approx(reading[:2], rel=1e-9, nan_ok=True), key
    # The intervals are the same too, unless the order of the rows looks like runs.
    assert sum(np.allclose(merged[None, name], single[None, name], 1e-9) for name in PEERS) >= len(PEERS) - 2


@pytest.mark.parametrize(("shards", "changes"), [(4, False), (40, False), (4, True), (40, True)])
def test_pooled_readings_hold_the_current_value(shards, changes):
    def draw(seed, rows, start):
        y, p = log(rows, seed)
        p[start:] = (p[start:] + np.random.default_rng(seed).random(rows - start)) / 2
        return y, p

    metrics, readings = ["log_loss", "auc", "f1"], []
    truth = plain(card_of(metrics, *draw(99, 400_000, 0)))[:, 1]
    for seed in range(30):
        y, p = draw(seed, 40_000, 25_000 * changes)
        cards = [card_of(metrics, y[k::shards], p[k::shards]) for k in range(shards)]
        readings.append([numbers(of.Scorecard.merge(cards)), numbers(cards[0])])
    (_, _, lower, upper), (_, _, own_lower, own_upper) = np.transpose(readings, (1, 3, 0, 2))
    assert ((lower < truth) & (truth < upper)).mean(axis=0).min() >= 0.85
    assert np.mean((upper - lower) / (own_upper - own_lower)) < (1 if changes else 1.7 / shards**0.5)


def test_a_merged_scorecard_goes_on_and_is_saved(tmp_path):
    (y, p), by = log(30_000), np.arange(30_000) % 3
    p[20_000:] = np.random.default_rng(0).permutation(p[20_000:])
    shards = [card_of(PEERS, y[k:20_000:4], p[k:20_000:4], by=by[k:20_000:4], cluster=p[k:20_000:4]) for k in range(4)]
    assert of.Scorecard.merge(shards[:1]).table() == shards[0].table()
    of.save(merged := of.Scorecard.merge(shards), tmp_path / "card")
    card = of.load(tmp_path / "card")
    assert card.table(overall=True) == merged.table(overall=True)
    card.update_many(y[20_000:], p[20_000:], by=by[20_000:])
    assert plain(card)[: len(PEERS), :2] == pytest.approx(plain(card_of(PEERS, y, p))[:, :2], rel=1e-9)
    for name, peer in PEERS.items():
        assert card[name].interval()[0] < peer(y[20_000:], p[20_000:]) < card[name].interval()[1], name


def test_merged_segments_beyond_the_limit_share_one():
    cards = [of.Scorecard(["mae"], max_segments=2) for _ in range(2)]
    cards[0].update_many([1, 2], [0, 0], by=["a", "b"])
    cards[1].update_many([3, 5], [0, 0], by=["c", "d"])
    with pytest.warns(UserWarning, match="over 2 segments"):
        assert of.Scorecard.merge(cards)["mae", "(others)"].overall.estimate == 4


@pytest.mark.parametrize(
    ("metrics", "settings", "message"),
    [
        (["f1"], {}, "the same metrics"),
        (["recall"], {"threshold": 0.2}, "one threshold"),
        (["recall"], {"classes": [1, 0]}, "give each the same classes"),
    ],
)
def test_scorecards_that_differ_are_not_merged(metrics, settings, message):
    card = card_of(["recall"], *log(50))
    with pytest.raises(ValueError, match=message):
        of.Scorecard.merge([card, of.Scorecard(metrics, **settings)])
    with pytest.raises(ValueError, match="given twice"):
        of.Scorecard.merge([card, card])
    with pytest.raises(ValueError, match=r"as in Scorecard.merge\(\[a, b\]\)"):
        card.merge(card)


def test_merging_leaves_the_cards_as_they_are():
    (y, p), labels = log(500), np.arange(500) % 3
    idle, several = of.Scorecard(["f1"]), card_of(["f1"], labels, np.roll(labels, 1) * y, cluster=np.arange(500) // 9)
    merged = of.Scorecard.merge([idle, several])
    assert merged["f1"].overall.estimate == pytest.approx(sk.f1_score(labels, np.roll(labels, 1) * y, average="macro"))
    assert pickle.dumps(idle) == pickle.dumps(of.Scorecard(["f1"]))
    idle.update_many(y, p)
    assert idle["f1"].overall.estimate == pytest.approx(PEERS["f1"](y, p))


@pytest.mark.parametrize("labels", ["ab", "abd", "abcd"])
def test_the_cards_of_learners_with_other_classes_are_not_merged(labels):
    X, cards = np.random.default_rng(0).normal(size=(300, 4)), []
    for own in "abc", labels:
        y = np.array(list(own))[X[:, : len(own)].argmax(axis=1)]
        cards.append(of.Scorecard(["f1"], classes=list(own) if len(own) == 2 else None))
        of.evaluate(of.OGD(loss="softmax"), X, y, scorecard=cards[-1])
    with pytest.raises(ValueError, match="give each the same classes"):
        of.Scorecard.merge(cards)


def test_a_card_that_was_saved_with_no_count_of_its_classes_is_merged():
    labels = np.arange(90) % 3
    cards = [card_of(["accuracy"], labels, said) for said in (labels, np.roll(labels, 1))]
    state = cards[0]._get_state()
    del state["classes"]
    (older := of.Scorecard(["accuracy"]))._set_state(state)
    assert of.Scorecard.merge([older, cards[1]])["accuracy"].overall.estimate == 0.5


def test_the_cards_of_models_are_merged_only_if_they_number_their_classes_alike():
    def card_from(first):
        model = of.OnlineModel(task="binary", metrics=["auc"])
        for row in range(first, 40):
            model.learn_one({"x": row % 4}, "spam" if row % 4 == 0 else "ham")
        return model.scorecard

    assert of.Scorecard.merge([card_from(1), card_from(2)]).steps == 39 + 38
    with pytest.raises(ValueError, match="give each the same classes"):
        of.Scorecard.merge([card_from(0), card_from(1)])


def test_the_cards_of_models_with_more_classes_are_refused_and_keep_their_rows():
    X, cards = np.random.default_rng(0).normal(size=(300, 4)), []
    for count in 3, 4:
        (model := of.OnlineModel(metrics=["f1"], classes=range(count))).learn_many(X, X[:, :count].argmax(axis=1))
        cards.append(model.scorecard)
    before = plain(cards[0])
    with pytest.raises(ValueError, match="give each the same classes"):
        of.Scorecard.merge(cards)
    assert (plain(cards[0]) == before).all()


@pytest.mark.parametrize("metric", ["mean_score", "mean_loss"])
def test_a_column_of_values_with_no_label(metric):
    rng = np.random.default_rng(0)
    by = rng.integers(4, size=8000)
    for values in (
        rng.normal(-5, 2, 8000) - (by == 1) + (by == 2),
        1 * (rng.random(8000) < 0.5 - (by == 1) / 4 + (by == 2) / 4),
    ):
        card = card_of([metric], values, by=by)
        assert card[metric].overall.estimate == pytest.approx(values.mean(), rel=1e-12)
        assert np.ptp(card[metric].overall.interval()) == pytest.approx(2 * 1.96 * values.std() / 8000**0.5, rel=0.01)
        assert card[metric].interval()[0] < values.mean() < card[metric].interval()[1]
        assert [row.segment for row in card.table() if row.worse] == [1 if metric == "mean_score" else 2]
    lower, upper = card_of([metric], [True] * 20)[metric].overall.interval()
    assert 0.8 < lower < 0.9 and upper == 1


def test_a_released_scorecard_says_from_which_row_overall_counts():
    saved = of.load(Path(__file__).parents[1] / "checkpoint/version-4/objects.ckpt")
    card = saved["objects"]["scorecard"]
    gauge, first = card["auc"].overall, card.steps + 1
    assert gauge.first_row == first > 1 and f"counts from row {first:,}" in gauge.note
    y, p = log(200)
    card.update_many(np.array(card._board.coder.known)[y], p)
    gauge = pickle.loads(pickle.dumps(gauge))
    assert gauge.estimate == pytest.approx(sk.roc_auc_score(y, p)) and f"from row {first:,}" in repr(gauge)


def test_merge_called_on_a_scorecard_counts_that_one_too():
    a, b = of.Scorecard(["mae"]), of.Scorecard(["mae"])
    a.update_many([0.0, 0.0], [1.0, 1.0])
    b.update_many([0.0, 0.0], [3.0, 3.0])
    assert a.merge([b])["mae"].overall.estimate == of.Scorecard.merge([a, b])["mae"].overall.estimate == 2
