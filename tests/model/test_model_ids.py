"""Tables with IDs: indexed rows, the slots that grow, and the learners that grow with them."""

import copy
import io
import pickle
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref
from oeuvre_fast.encoding import _kernel, _limits

pytestmark = pytest.mark.filterwarnings("error", "ignore::oeuvre_fast.DependenceWarning", "ignore:.*its 20 slots")

NUMBERS, IDS = ["price", "visits"], ["site", "user", "ad"]


def clicks(rows=1500, users=400, seed=0):
    """The table, and a target for each task."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"price": rng.normal(50, 20, rows), "visits": rng.poisson(3, rows).astype(float)})
    score = (X.price.to_numpy() - 50) / 20
    for name, size in zip(IDS, (4, users, 60), strict=True):
        drawn = rng.zipf(1.2, rows) % size
        X[name], score = [f"{name[0]}{k:x}" for k in drawn], score + rng.normal(size=size)[drawn]
    X.loc[::7, "visits"], X.loc[5::31, "ad"] = np.nan, None
    score += rng.normal(size=rows) - score.mean()
    return X, {"regression": 10 * score, "binary": 1 * (score > 0), "multiclass": np.digitize(score, [-1, 0, 1])}


def new(task, **settings):
    return of.OnlineModel(task=task, classes=4 if task == "multiclass" else None, **settings)


def outputs(model, X):
    return model.predict_proba(X) if model.classes_ else model.predict(X)


def feed(model, X, y):
    for x, target in zip(X.to_dict("records"), y.tolist(), strict=True):
        model.learn_one(x, target)
    return model


def saved_size(model):
    of.save(model, file := io.BytesIO())
    return file.tell()


BY_LOSS = {
    "regression": {"learning_rate": 0.55, "beta": 0.5},
    "binary": {"loss": "logistic", "learning_rate": 0.85, "beta": 0.25},
    "multiclass": {"loss": "softmax", "classes": 4, "learning_rate": 1.25, "beta": 0.25},
}


@pytest.mark.parametrize("task", BY_LOSS)
def test_the_default_model_equals_the_reference_with_weights_and_anchors(task):
    X, targets = clicks(700)
    y, weights = targets[task], np.random.default_rng(1).choice([0, 0.5, 1, 2], 700)
    model = new(task, estimator=of.BlendedOeuvre(anchored=True))
    traces = [model.learn_many(X[a:b], y[a:b], sample_weight=weights[a:b]) for a, b in pairwise([0, 20, 300, 700])]

    rows = ref.indexed_rows(X[NUMBERS].to_numpy(), X[IDS].fillna("").to_numpy().tolist())
    plain = ref.Standardised(ref.FTRL(rows.shape[1], relative=True, **BY_LOSS[task]), 2, target=task == "regression")
    losses = ref.anchor_losses(plain, rows, 2 * y - 1 if task == "binary" else y, weights=weights)
    found = [np.concatenate([getattr(trace, side) for trace in traces]) for side in ("current", "previous")]
    np.testing.assert_allclose(found, losses[:2], rtol=1e-8, atol=1e-10)
    whole = new(task, estimator=of.BlendedOeuvre(anchored=True))
    whole.learn_many(X, y, sample_weight=weights)  # it never grows, so its anchors are never moved
    assert model.interval() == whole.interval()


def test_the_unit_of_the_weights_does_not_matter():
    (X, targets), models = clicks(), [new("binary"), new("binary")]
    for model, unit in zip(models, (1, 1000), strict=True):
        model.learn_many(X, targets["binary"], sample_weight=unit * (1 + X.price.abs()))
    assert outputs(models[0], X) == pytest.approx(outputs(models[1], X), rel=1e-9)


LEARNERS = {
    "default": lambda: None,
    "ogd": lambda: of.OGD(l2=0.01, radius=5),
    "rda": lambda: of.RDA(l1=0.001),
    "averaged": lambda: of.Averaged(of.FTRL()),
}


@pytest.mark.parametrize("slots", [None, 20])
@pytest.mark.parametrize("name", LEARNERS)
def test_cuts_saves_and_events_change_nothing(name, slots):
    X, targets = clicks()
    y, (whole, cut, single) = (
        targets["regression"],
        (new("regression", learner=LEARNERS[name](), category_slots=slots) for _ in range(3)),
    )
    whole.learn_many(X, y)
    for start, stop in pairwise([0, 1, 3, 40, 41, 700, 1500]):
        cut.learn_many(X[start:stop], y[start:stop])
        cut.predict(X[:5])
        cut = pickle.loads(pickle.dumps(cut))
    for model in cut, feed(single, X, y):
        assert model.interval() == pytest.approx(whole.interval(), rel=1e-9)
        assert model.predict(X) == pytest.approx(whole.predict(X), rel=1e-9, abs=1e-9)
    assert [single.predict_one(x) for x in X[:50].to_dict("records")] == pytest.approx(whole.predict(X[:50]))


def test_late_labels_give_the_numbers_of_events():
    (X, targets), late = clicks(), new("binary")
    for k, x in enumerate(X.to_dict("records")):
        late.predict_proba_one(x, id=k)
        if k >= 30:
            late.label(k - 30, int(targets["binary"][k - 30]))
    assert late.estimate == pytest.approx(feed(new("binary"), X[:-30], targets["binary"][:-30]).estimate, rel=1e-12)


def test_a_key_that_is_left_out_is_a_gap():
    X, targets = clicks()
    sparse, whole = new("binary"), new("binary", numeric=NUMBERS)
    for k, (x, y) in enumerate(zip(X.to_dict("records"), targets["binary"].tolist(), strict=True)):
        sparse.learn_one({key: value for key, value in x.items() if not k or not pd.isna(value)}, y)
    assert sparse.estimate == pytest.approx(feed(whole, X, targets["binary"]).estimate, rel=1e-12)


def test_a_stop_part_way_leaves_the_model_of_that_step():
    X, targets = clicks(8000, 3000)
    stopped, plain = new("binary", estimator=of.EarlyStopping(target=0.55, min_steps=2000)), new("binary")
    stopped.learn_many(X, targets["binary"])
    assert 2000 <= stopped.steps < 7000
    plain.learn_many(X[: stopped.steps], targets["binary"][: stopped.steps])
    assert outputs(stopped, X) == pytest.approx(outputs(plain, X), rel=1e-12)


def test_a_columns_features_are_those_of_its_categories():
    X, _ = clicks()
    model = new("regression")
    model.learn_many(X, 5.0 * (X.site == "s1") + 0.1 * X.price)
    features = {column.name: column.features for column in model.columns}
    assert [len(features[name]) for name in IDS] == X[IDS].nunique(dropna=False).tolist()
    effects = dict(zip(X.site.unique(), model.learner_.coef_[features["site"]], strict=True))
    assert effects["s1"] - effects["s0"] == pytest.approx(5, abs=0.3)
    assert model.learner_.coef_[features["price"][0]] == pytest.approx(0.1, abs=0.01)
    with pytest.raises(ValueError, match="give X to that model"):
        model.learner_.predict(np.zeros((1, len(model.learner_.coef_))))


@pytest.mark.parametrize("task", BY_LOSS)
def test_a_saved_model_grows_with_its_categories(task):
    (X, targets), small, large = clicks(20_000, 20_000), new(task), new(task)
    feed(small, X[["price", "site"]][:3000], targets[task][:3000])
    large.learn_many(X, targets[task])
    assert saved_size(small) < 100_000 and saved_size(large) > 40 * X.user.nunique()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_beyond_the_cap_slots_are_shared_and_the_model_grows_no_more(monkeypatch, task):
    monkeypatch.setattr(_limits, "POOLED_SLOTS", 256 if task == "binary" else 2048)
    X, targets = clicks(4000, 4000)
    y, whole, cut, single = targets[task], new(task), new(task), new(task)
    with pytest.warns(UserWarning, match="192 categories have slots of their own") as told:
        whole.learn_many(X, y)
    with pytest.warns(UserWarning, match="later ones share"):
        feed(single, X, y)
        for start, stop in pairwise([0, 100, 2000, 4000]):
            cut.learn_many(X[start:stop], y[start:stop])
            cut = copy.deepcopy(cut)
    assert len(told) == 1 and whole.learner_.coef_.shape[-1] == 4 + 256
    for model in cut, single:
        assert outputs(model, X) == pytest.approx(outputs(whole, X), rel=1e-9)
    # Only categories that came late share, so an unseen one cannot pass for a frequent one.
    known = outputs(whole, X.assign(site="s1"))
    assert np.abs(outputs(whole, X.assign(site="new")) - known).max() > 0.01
    assert outputs(whole, X.assign(site="new")) == pytest.approx(outputs(whole, X.assign(site="other")))


def test_a_column_is_left_out_only_if_it_never_repeats():
    X, targets = clicks(5000)
    rare = [f"r{k}" for k in np.random.default_rng(0).integers(10**6, size=5000)]
    model = new("binary")
    with pytest.warns(UserWarning, match="'request' is left out"):
        model.learn_many(X.assign(rare=rare, request=[f"q{k}" for k in range(5000)]), targets["binary"])
    assert {column.name: column.kind for column in model.columns}["rare"] == "category"


def test_a_column_that_proves_never_to_repeat_takes_no_more_slots():
    rows, model = _kernel.MOST_UNIQUE + 5000, new("binary")
    X, y = pd.DataFrame({"request": [f"q{k}" for k in range(rows)]}), np.arange(rows) * 7 % 3 % 2
    model.learn_many(X[:10], y[:10])
    with pytest.warns(UserWarning, match="'request' has had 50,000 values and no repeat"):
        model.learn_many(X[10:], y[10:])
    assert len(model.columns[0].features) == _kernel.MOST_UNIQUE
    model.learn_many(pd.DataFrame({"request": ["q5", "another"]}), [0, 1])
    assert len(model.columns[0].features) == _kernel.MOST_UNIQUE + 1


@pytest.mark.parametrize("other", [{"price": 2.5}, {"price": "2.5"}, {"site": "news"}, {}])
@pytest.mark.parametrize("first", ["48213907", "42", "007"])
def test_an_id_of_digits_in_the_first_event_does_not_end_the_stream(first, other):
    model = new("binary")
    model.learn_one({"user": first} | other, 0)
    for k in range(400):
        model.learn_one({"user": ["9f3a", "77c0"][k % 2]} | other, k % 2)
    assert model.predict_proba_one({"user": "77c0"} | other)[1] > 0.9


def test_whole_numbers_that_repeat_like_ids_are_named_if_nothing_is_learnt():
    rng = np.random.default_rng(0)
    drawn = rng.integers(300, size=20_000)
    X = pd.DataFrame({"role": rng.integers(10**5, 10**6, 300)[drawn], "price": rng.normal(size=20_000)})
    y = rng.normal(0, 2, 300)[drawn] > rng.logistic(size=20_000)
    with pytest.warns(UserWarning, match=r"repeat like IDs.*categorical=\['role'\]"):
        of.OnlineModel().learn_many(X, y)
    with warnings.catch_warnings(action="error"):
        of.OnlineModel().learn_many(X, X.price.to_numpy() > rng.normal(size=20_000))
        (model := of.OnlineModel(categorical="role")).learn_many(X, y)
    assert model.estimate < 0.55


@pytest.mark.parametrize("settings", [{}, {"n_features": 1024}])
@pytest.mark.parametrize("name", ["y", "a.b"])
def test_a_named_target_is_no_feature_of_dicts(name, settings):
    rng, model = np.random.default_rng(0), of.OnlineModel(**settings)
    model.learn_many([{"x": rng.normal(), name: int(rng.integers(2))} for _ in range(2000)], name)
    assert model.estimate > 0.65  # the labels are coin tosses


def test_a_target_with_a_number_for_a_name_is_no_feature():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({0: rng.normal(size=2000), 1: rng.integers(2, size=2000)})
    (model := of.OnlineModel()).learn_many(frame, frame[1])
    (other := of.OnlineModel()).learn_many(frame, pd.Series(frame[0] > rng.normal(0, 0.2, 2000), name=0))
    assert model.estimate > 0.65 and other.estimate < 0.3  # the second has only the name of a column


def test_a_feature_cannot_become_the_target():
    X, _ = clicks()
    model = of.OnlineModel()
    model.predict_one(X.iloc[0].to_dict(), id=1)
    with pytest.raises(ValueError, match="began with that column as a feature"):
        model.learn_many(X, "price")


def test_an_event_that_changes_in_place_is_read_again():
    X, targets = clicks()
    model = of.OnlineModel()
    model.learn_many(X, targets["regression"])
    event = X.iloc[1].to_dict()
    for name, value in ("site", "s3"), ("visits", 9), ("price", price := np.array(20.0)):
        before, event[name] = model.predict_one(event), value
        assert before != model.predict_one(event) == copy.deepcopy(model).predict_one(event)
    price[...] = 80.0
    assert model.predict_one(event) == model.predict_one(event | {"price": 80.0})
