"""`Oeuvre.guaranteed` holds its learner and its rows to the premises, by every route."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast._core.component import clone
from oeuvre_fast._core.errors import DataError
from oeuvre_fast.studies import Experts, Study, Table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
X /= np.linalg.norm(X, axis=1, keepdims=True)
Y = np.clip(X @ [0.5, -0.5, 0] + rng.normal(size=600) / 5, -1, 1)
LONG, FAR = X.copy(), Y.copy()
LONG[400] *= 1.001
FAR[400] = -1.001
BEYOND = [(LONG, Y, "row 400: its norm is 1.001, beyond row_norm=1"), (X, FAR, "row 400: y is -1.001, beyond target")]


def ogd(**changes):
    return of.OGD(**{"radius": 1, "learning_rate": 0.05} | changes)


def sure(learner=None, row_norm=1):
    return of.Oeuvre.guaranteed(learner or ogd(), row_norm=row_norm, target_bound=1)


def estimate_after(rows):
    return of.evaluate(ogd(), X[:rows], Y[:rows], estimator=sure()).estimate[-1]


def test_it_is_an_oeuvre_with_the_constants_worked_out():
    error = 1 + 2**0.5
    constant = 0.05 * 2 * (2 * error) ** 2
    by_hand = of.Oeuvre(stability=ogd().stability, stability_constant=constant, loss_range=(0, error**2))
    traces = of.evaluate(ogd(), X.astype(np.float32), Y, estimator={"derived": sure(), "by hand": by_hand})
    np.testing.assert_allclose(*(trace.interval(anytime=True) for trace in traces.values()), rtol=1e-4)
    assert repr(sure()) == "Oeuvre.guaranteed(OGD(learning_rate=0.05, radius=1.0), row_norm=1.0, target_bound=1.0)"


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("rows", "y", "message"), BEYOND)
def test_evaluate_keeps_the_rows_before_one_beyond_a_bound(container, rows, y, message):
    learner, estimators = ogd(), {"loose": sure(row_norm=5), "tight": sure()}
    with pytest.raises(DataError, match=message) as caught:
        of.evaluate(learner, container(rows), y, estimator=estimators)
    assert learner.steps == len(caught.value.trace["tight"]) == 400
    assert estimators["tight"].estimate == pytest.approx(estimate_after(400))
    assert len(of.evaluate(learner, container(rows[401:]), y[401:], estimator=estimators)["tight"]) == 199


def test_a_long_frame_is_searched_to_its_end_and_an_earlier_nan_comes_first():
    rows = np.zeros((1500, 200), order="F")
    rows[1400, 199] = 2
    with pytest.raises(DataError, match="row 1400: its norm is 2,"):
        of.evaluate(ogd(), rows, np.zeros(1500), estimator=sure())
    rows[7, 3] = np.nan
    with pytest.raises(DataError, match="row 7: feature 3 is NaN"):
        of.evaluate(ogd(), rows, np.zeros(1500), estimator=sure())


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_feature_out_of_range_is_named(container):
    learner = of.OMD(mirror="entropic", signed=False, learning_rate=0.1, fit_intercept=False)
    estimator = of.Oeuvre.guaranteed(learner, feature_range=(0, 1), target_bound=1)
    with pytest.raises(DataError, match=r"row 2: feature 1 is -0.5, outside feature_range=\(0.0, 1.0\)"):
        of.evaluate(learner, container([[1, 1], [0, 0], [0, -0.5]]), [0, 0, 0], estimator=estimator)


@pytest.mark.parametrize("form", ["table", "array", "dict", "sparse"])
@pytest.mark.parametrize(("rows", "y", "message"), BEYOND)
def test_a_model_refuses_a_row_beyond_a_bound_and_goes_on(form, rows, y, message):
    model = of.OnlineModel(ogd(), standardise=False, estimator=sure(), n_features=3 if form == "sparse" else None)
    events = list(rows) if form in ("table", "array") else [dict(enumerate(row)) for row in rows.tolist()]
    with pytest.raises(DataError, match=message):
        if form == "table":
            model.learn_many(rows, y)
        for x, target in zip(events, y.tolist(), strict=True):
            model.learn_one(x, target)
    assert model.estimate == pytest.approx(estimate_after(400))
    model = pickle.loads(pickle.dumps(model))
    with pytest.raises(DataError, match=message):
        model.learn_one(events[400], y[400])
    model.learn_one(events[401], y[401])
    assert model.steps == 401


def test_a_model_may_number_the_classes_but_not_standardise():
    learner = ogd(loss="logistic", classes=["no", "yes"])
    labels, estimator = np.where(Y > 0, "yes", "no"), of.Oeuvre.guaranteed(learner, row_norm=1)
    with pytest.raises(ValueError, match="needs standardise=False"):
        of.OnlineModel(learner, estimator=estimator).learn_one(X[0], "no")
    assert len(of.OnlineModel(learner, estimator=estimator, standardise=False).learn_many(X, labels)) == len(X)


def test_the_bounds_outlive_every_kind_of_copy(tmp_path):
    pair = ogd(), sure()
    of.evaluate(pair[0], X[:100], Y[:100], estimator=pair[1])
    of.save(pair, tmp_path / "pair")
    copies = of.load(tmp_path / "pair"), pickle.loads(pickle.dumps(pair)), copy.deepcopy(pair), map(clone, pair)
    for learner, estimator in copies:
        start = learner.steps
        with pytest.raises(DataError, match=f"row {400 - start}: its norm"):
            of.evaluate(learner, LONG[start:], Y[start:], estimator=estimator)
        assert estimator.estimate == estimate_after(400)


@pytest.mark.parametrize(
    "other", [ogd(learning_rate=0.06), ogd(power=0), ogd(radius=None), of.Averaged(ogd())], ids=repr
)
def test_another_learner_is_refused(other):
    with pytest.raises(ValueError, match=r"derived for OGD.*and not for"):
        of.evaluate(other, X, Y, estimator=sure())
    assert other.steps == 0


def test_another_metric_weights_and_unseen_rows_are_refused():
    learner = ogd()
    with pytest.raises(ValueError, match="is for the metric squared"):
        of.evaluate(learner, X, Y, estimator=sure(), metric="absolute")
    with pytest.raises(ValueError, match="sample weights"):
        of.evaluate(learner, X, Y, estimator=sure(), sample_weight=np.full(len(X), 2))
    of.evaluate(learner, LONG, Y)
    with pytest.raises(ValueError, match="the learner has taken 600 steps and the estimator 0"):
        of.evaluate(learner, X, Y, estimator=sure())


def test_losses_with_no_rows_give_a_warning():
    learner, estimator = ogd(), sure()
    trace = of.evaluate(learner, X, Y, estimator=estimator)
    with pytest.warns(RuntimeWarning, match="came without their rows"):
        assert sure().update_many(trace.current, trace.previous).estimate[-1] == estimator.estimate
    estimator.update(0.1, 0.1)
    with pytest.warns(RuntimeWarning, match="came without their rows"):
        estimator.interval()


def study(stream, learner, estimator):
    return Study(streams={"s": stream}, learners={"l": learner}, estimators=estimator, seeds=100, steps=1000)


@pytest.mark.parametrize(("rows", "y", "message"), BEYOND)
def test_a_study_names_the_seed_and_the_row(rows, y, message):
    drawn, _ = Table(rows, y).sample(1000, seed=0)
    row = np.flatnonzero((drawn == rows[400]).all(axis=1))[0]
    with pytest.raises(DataError, match=message.replace("400", str(row)) + r".*\(l on s, seed 0\)"):
        study(Table(rows, y), ogd(), sure).run(threads=1)


def test_a_study_refuses_another_learner_and_its_intervals_hold():
    with pytest.raises(ValueError, match="derived for"):
        study(Table(X, Y), ogd(radius=2), sure()).run()
    hedge = of.Hedge(learning_rate=0.01)
    results = study(Experts(), hedge, of.Oeuvre.guaranteed(hedge, feature_range=(0, 1))).run()
    assert results.summary["coverage"][0].as_py() >= 0.95 and np.mean(results.over_time["width"].to_numpy()) < 0.3
