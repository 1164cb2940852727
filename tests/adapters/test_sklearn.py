import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")

from scipy.sparse import coo_array
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_iris
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import oeuvre_fast as of
from oeuvre_fast.adapters.sklearn import OnlineClassifier, OnlineRegressor, TrackedModel

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
TARGET = X.sum(1) + rng.normal(size=600)
LABEL = np.array(list("abc"))[np.digitize(TARGET, [-1, 1])]
WEIGHT = rng.exponential(size=600)


def squared(model, X, y, w):
    return np.average((y - (model.predict(X) if hasattr(model, "coef_") else 0)) ** 2, weights=w)


def log_loss(model, X, y, w):
    if not hasattr(model, "classes_"):
        return np.log(3)
    chances = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return np.average(-np.log(chances.clip(1e-15)), weights=w)


@pytest.mark.parametrize(("size", "weighted", "snapshot"), [(1, False, False), (8, True, False), (8, False, True)])
@pytest.mark.parametrize("classifier", [False, True])
def test_pairs_equal_deepcopy(classifier, size, weighted, snapshot, log, by_deepcopy):
    def make():
        return SGDClassifier(loss="log_loss", alpha=0.1, random_state=0) if classifier else SGDRegressor(random_state=0)

    y, more = (LABEL, {"classes": list("abc")}) if classifier else (TARGET, {})
    cuts = [slice(k, k + size) for k in range(0, 30 * size, size)]
    batches = [(X[cut], y[cut], WEIGHT[cut] if weighted else None) for cut in cuts]
    tracked, plain = TrackedModel(make(), estimator=log, snapshot=snapshot), make()
    for rows, targets, w in batches:
        buffer = rows.copy()
        tracked.partial_fit(buffer, targets, sample_weight=w, **more)
        buffer[:] = 0
        assert len(tracked.predict(X[:3])) == 3

    def learn(model, X, y, w):
        model.partial_fit(X, y, sample_weight=w, **more)

    np.testing.assert_allclose(log.pairs, by_deepcopy(plain, batches, learn, log_loss if classifier else squared))
    assert log.weights == [w.mean() if weighted else None for *_, w in batches]
    tracked.flush()
    np.testing.assert_array_equal(tracked.model.coef_, plain.coef_)


def test_one_call_can_be_cut_into_batches_of_any_format():
    import pandas as pd

    estimates = [
        TrackedModel(SGDRegressor(shuffle=False, fit_intercept=False), batch_size=50).partial_fit(rows, TARGET).estimate
        for rows in (X, X.tolist(), pd.DataFrame(X, columns=list("pqrs")), coo_array(X))
    ]
    np.testing.assert_allclose(estimates, estimates[0])


def test_a_stopping_rule_ends_the_call():
    rule = of.EarlyStopping(target=10)
    tracked = TrackedModel(SGDRegressor(), estimator=rule, batch_size=1).partial_fit(X, TARGET)
    assert rule.stopped and tracked.model.t_ == rule.steps < 300


def test_a_model_with_no_targets_is_scored_once_it_is_fitted():
    tracked = TrackedModel(MiniBatchKMeans(2, random_state=0), loss=lambda m, X, y: -m.score(X) / len(X), batch_size=30)
    assert tracked.partial_fit(X).estimator.steps == 19 and 3 < tracked.estimate < 4


@pytest.mark.parametrize("damage", ["X", "label", "weight"])
def test_bad_input_changes_nothing(damage):
    tracked = TrackedModel(GaussianNB(), batch_size=100).partial_fit(X, LABEL, classes=list("abc"))
    before = pickle.dumps(tracked)
    with pytest.raises(ValueError, match={"X": "NaN", "label": "row 0: the label 'd'", "weight": "negative"}[damage]):
        row = np.full((1, 4), np.nan if damage == "X" else 0)
        tracked.partial_fit(row, ["d" if damage == "label" else "a"], sample_weight=[-1 if damage == "weight" else 1])
    assert pickle.dumps(tracked) == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [OnlineRegressor(), OnlineClassifier()], ids=repr)
def test_our_learners_pass_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 45


def test_our_learners_work_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), OnlineRegressor(of.OGD(), random_state=0))
    search = GridSearchCV(pipeline, {"onlineregressor__learner__learning_rate": [1e-4, 0.1]}, cv=2).fit(X, TARGET)
    best = search.best_estimator_[-1]
    lower, upper = best.estimator_.interval()
    assert best.learner_.learning_rate == 0.1 and lower < np.mean((search.predict(X) - TARGET) ** 2) < upper
    rows, species = load_iris(return_X_y=True)  # sorted by class
    assert OnlineClassifier(random_state=0).fit(rows, species).score(rows, species) > 0.8


def test_partial_fit_equals_evaluate():
    model = OnlineRegressor(of.OGD())
    for cut in slice(250), slice(250, None):
        model.partial_fit(X[cut], TARGET[cut], sample_weight=WEIGHT[cut])
    assert model.estimator_.estimate == of.evaluate(of.OGD(), X, TARGET, sample_weight=WEIGHT).estimate[-1]
    assert model.learner.steps == 0
