import copy
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast import reference

LEARNERS = {
    "ogd": lambda: of.OGD(l2=0.01, radius=3),
    "omd": lambda: of.OMD(mirror="entropic"),
    "ftrl": lambda: of.FTRL(l1=0.1),
    "rda": lambda: of.RDA(l1=0.01),
    "ftl": of.FTL,
    "averaged": lambda: of.Averaged(of.OGD()),
    "mlp": lambda: of.MLP(hidden=(4,)),
    "mlp in batches": lambda: of.MLP(hidden=(4,), batch_size=8),
    "hedge": lambda: of.Hedge(loss="squared"),
}


def stream(rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5))
    return X, X @ rng.normal(size=5) + 0.3 * rng.normal(size=rows)


def feed(model, rows, targets):
    for x, y in zip(rows, targets, strict=True):
        model.learn_one(x, y)
    return model


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("name", LEARNERS)
def test_events_give_the_numbers_of_a_table(name, standardise):
    (X, y), weights = stream(), np.random.default_rng(1).choice([0, 0.5, 1, 2], 600)
    single, whole = (of.OnlineModel(LEARNERS[name](), standardise=standardise) for _ in range(2))
    served = whole.learn_many(X, y, sample_weight=weights, predictions=True).prediction.ravel()
    predictions = []
    for x, target, w in zip(X, y.tolist(), weights, strict=True):
        predictions.append(single.predict_one(x))
        single.learn_one(x, target, w)
    assert predictions[8:] == pytest.approx(served[8:], rel=1e-8, abs=1e-10)
    assert single.interval() == pytest.approx(whole.interval(), rel=1e-8)
    assert single.predict(X) == pytest.approx(whole.predict(X), rel=1e-8, abs=1e-10)


def test_events_equal_the_reference():
    X, y = stream(200)
    model = feed(of.OnlineModel(of.OGD(), standardise=False, estimator=of.Oeuvre()), X, y)
    current, previous = reference.loss_pairs(reference.OGD(5), X, y)
    assert model.estimate == pytest.approx(of.Oeuvre().update_many(current, previous).estimate[-1], rel=1e-9)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_dicts_with_text_dates_and_gaps_give_the_numbers_of_their_frame(shop, task):
    X, y = shop[0], shop[1][task]
    whole, single = of.OnlineModel(), of.OnlineModel(task=task, classes=list("abcde") if task == "multiclass" else None)
    whole.learn_many(X, y)
    feed(single, X.to_dict("records"), y)
    assert single.estimate == pytest.approx(whole.estimate, rel=1e-6)
    if task != "regression":
        assert single.predict_proba(X) == pytest.approx(whole.predict_proba(X), rel=1e-6, abs=1e-9)
        chances = whole.predict_proba_one(X.iloc[3].to_dict())
        assert [chances[label] for label in whole.classes_] == pytest.approx(whole.predict_proba(X[3:4])[0])


def test_tables_and_events_can_take_turns(shop):
    X, y = shop[0].drop(columns="day"), shop[1]["binary"]
    whole, mixed = of.OnlineModel(), of.OnlineModel()
    for model in whole, mixed:
        model.learn_many(X[:500], y[:500])
    whole.learn_many(X[500:], y[500:])
    for start in range(500, 1500, 200):
        feed(mixed, X[start : start + 100].to_dict("records"), y[start : start + 100])
        mixed = pickle.loads(pickle.dumps(mixed)) if start == 900 else mixed
        mixed.learn_many(X[start + 100 : start + 200], y[start + 100 : start + 200])
    assert mixed.interval() == pytest.approx(whole.interval(), rel=1e-9)


def test_sparse_events_give_the_numbers_of_their_matrix():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((300, 4096), density=0.003, format="csr", rng=rng), rng.integers(0, 2, 300).tolist()
    whole, single = (of.OnlineModel(of.FTRL(loss="logistic"), n_features=4096) for _ in range(2))
    whole.learn_many(X, y)
    for k, label in enumerate(y):
        row = X[[k]]
        single.learn_one(row if k % 2 else dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)), label)
    assert single.predict_proba(X) == pytest.approx(whole.predict_proba(X), rel=1e-9)


def test_a_missing_key_is_a_gap_and_a_new_key_is_passed_over(shop):
    model = of.OnlineModel()
    model.learn_many(shop[0], shop[1]["regression"])
    event = shop[0].iloc[0].to_dict()
    assert model.predict_one({k: v for k, v in event.items() if k != "age"}) == model.predict_one(event | {"age": None})
    with pytest.warns(UserWarning, match="'extra'"):
        assert model.predict_one({"extra": 5} | dict(reversed(event.items()))) == model.predict_one(event)


@pytest.mark.parametrize(
    ("change", "y", "w", "message"),
    [
        ({"price": "cheap", "town": "Riga"}, "yes", 1, "'price'.*not a number"),
        ({"price": float("inf")}, "yes", 1, "'price'.*infinite"),
        ({"price": 1e300}, "yes", 1, "'price'.*beyond"),
        ({"town": "Riga"}, "maybe", 1, "'maybe' is not one of the 2 classes"),
        ({}, None, 1, "target is missing"),
        ({}, ["yes"], 1, "not one value"),
        ({"town": "Riga"}, "yes", -1, "w "),
    ],
)
def test_a_bad_event_leaves_the_model_as_it_was(shop, change, y, w, message):
    rows, labels = shop[0].drop(columns="day").dropna().to_dict("records"), shop[1]["binary"].tolist()
    model = feed(of.OnlineModel(task="binary"), rows[:50], labels[:50])
    untouched = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(rows[50] | change, y, w)
    for one in model, untouched:
        feed(one, rows[50:99], labels[50:99])
    assert (model.steps, model.estimate) == (99, untouched.estimate)


def test_a_bad_first_event_settles_nothing():
    model = of.OnlineModel(task="regression")
    with pytest.raises(ValueError, match=r"missing|not a number"):
        model.learn_one({"a": 1.0}, float("nan"))
    model.learn_one({"b": 1.0, "c": "x"}, 2.0)
    assert [column.name for column in model.columns] == ["b", "c", "target"]


def test_one_label_cannot_tell_the_task():
    with pytest.raises(ValueError, match="task="):
        of.OnlineModel().learn_one({"a": 1.0}, 1)


def test_river_can_score_it():
    river = pytest.importorskip("river")
    from river import datasets, evaluate, metrics

    model = of.OnlineModel(task="binary", estimator=of.Prequential())
    loss = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss())
    assert river and loss.get() == pytest.approx(model.estimate, rel=1e-6) and model.estimate < 0.4
    model = of.OnlineModel(task="regression", estimator=of.Prequential())
    error = evaluate.progressive_val_score(
        datasets.TrumpApproval(), model, metrics.MSE(), print_every=500, show_memory=True
    )
    assert error.get() == pytest.approx(model.estimate, rel=1e-6)


def test_threads_take_turns():
    X, y = stream(2000)
    model = of.OnlineModel(task="regression")
    threads = [threading.Thread(target=feed, args=(model, X[k::4], y[k::4])) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.steps == 2000 and model.estimate < 0.15


def test_late_labels_are_learnt_in_the_order_that_they_come():
    X, y = stream()
    late, plain = (of.OnlineModel(task="regression") for _ in range(2))
    served, buffer = [], np.empty(5)
    for k in range(600):
        buffer[:] = X[k]  # the model must not hold on to the caller's array
        served.append(late.predict_one(buffer, id=f"e{k}"))
        if k >= 50:
            late.label(f"e{k - 50}", y[k - 50])
        late = pickle.loads(pickle.dumps(late)) if k == 300 else late
    assert late.estimate == pytest.approx(feed(plain, X[:550], y[:550]).estimate, rel=1e-12)
    losses = (np.array(served) - y)[:550] ** 2
    expected = of.BlendedOeuvre().update_many(losses, losses).estimate[-1]
    assert late.served.estimate == pytest.approx(expected, rel=1e-9) and late.waiting == 50


def test_ids_that_are_unknown_repeated_or_expired_are_refused():
    model = of.OnlineModel(task="binary", max_waiting=3)
    for k in range(5):
        model.predict_proba_one({"a": float(k)}, id=k)
    assert (model.waiting, model.expired) == (3, 2)
    with pytest.raises(ValueError, match="already"):
        model.predict_one({"a": 1.0}, id=4)
    with pytest.raises(ValueError, match="missing"):
        model.label(4, None)
    model.label(4, True)
    for gone in 0, 4, "never":
        with pytest.raises(ValueError, match="waiting"):
            model.label(gone, True)
    assert (model.steps, model.waiting) == (1, 2)


def test_memory_is_flat_when_labels_never_come():
    model = feed(of.OnlineModel(task="binary", max_waiting=100), [{"a": 1.0, "b": "x"}] * 2, [0, 1])
    tracemalloc.start()
    sizes = []
    for k in range(40_000):
        model.predict_proba_one({"a": 1.0, "b": f"user {k}"}, id=k)
        sizes += [tracemalloc.get_traced_memory()[0]] * (k % 20_000 == 19_999)  # once the caches of cells are full
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1_500_000  # a cache may resize its table; keeping the events would take 5 MB
