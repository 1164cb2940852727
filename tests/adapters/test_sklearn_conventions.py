"""Routed weights, several outputs, tags and warnings are as scikit-learn has them."""

import copy
import warnings

import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_classifiers_train

import oeuvre_fast as of
from oeuvre_fast.adapters.sklearn import OnlineClassifier, OnlineRegressor, TrackedModel

rng = np.random.default_rng(0)
X, WEIGHT = rng.normal(size=(90, 3)), rng.exponential(size=90)
LABEL = np.digitize(X[:, 0], [-0.5, 0.5])
BATCHES = [slice(start, start + 30) for start in (0, 30, 60)]


def one_vs_rest(request):
    return OneVsRestClassifier(SGDClassifier(random_state=0).set_partial_fit_request(sample_weight=request))


@pytest.mark.parametrize("wrap", [lambda model: model, OneVsRestClassifier], ids=["once", "twice"])
def test_routed_weights_reach_the_model_even_if_it_learns_after_the_block(wrap):
    with config_context(enable_metadata_routing=True):
        bare, tracked = wrap(one_vs_rest(True)), TrackedModel(wrap(one_vs_rest(True)))
        for rows in BATCHES:
            for model in bare, tracked:
                model.partial_fit(X[rows], LABEL[rows], classes=range(3), sample_weight=WEIGHT[rows])
    tracked.flush()
    np.testing.assert_array_equal(tracked.model.decision_function(X), bare.decision_function(X))


@pytest.mark.parametrize(("request_", "error"), [(None, UnsetMetadataPassedError), ("alias", TypeError)])
def test_weights_that_cannot_be_routed_are_not_dropped(request_, error):
    with config_context(enable_metadata_routing=True), pytest.raises(error, match="sample_weight"):
        TrackedModel(one_vs_rest(request_)).partial_fit(X, LABEL, classes=range(3), sample_weight=WEIGHT).flush()


def test_a_model_that_declines_weights_is_not_given_them():
    with config_context(enable_metadata_routing=True):
        bare = MultiOutputRegressor(SGDRegressor(random_state=0).set_partial_fit_request(sample_weight=False))
        tracked = TrackedModel(copy.deepcopy(bare))
        tracked.partial_fit(X, X, sample_weight=WEIGHT * (LABEL > 0)).flush()
        bare.partial_fit(X[LABEL > 0], X[LABEL > 0])
    np.testing.assert_array_equal(tracked.predict(X), bare.predict(X))


def by_output(model, X, Y):
    chances = model.predict_proba(X)
    return np.mean([log_loss(y, p) for y, p in zip(Y.T, chances if type(chances) is list else chances.T, strict=True)])


def errors(model, X, Y):
    return np.mean(model.predict(X) != Y)


@pytest.mark.parametrize(("loss", "definition"), [(None, by_output), ("error_rate", errors), (errors, errors)])
@pytest.mark.parametrize(
    ("model", "Y", "classes"),
    [
        (MultiOutputClassifier(GaussianNB()), np.c_[LABEL, 7 + (X[:, 1] > 0)], [[2, 1, 0], [7, 8]]),
        (MultiOutputClassifier(GaussianNB()), np.where(X[:, :2] > 0, [["a", "x"]], "n"), [["a", "n"], ["n", "x"]]),
        (MLPClassifier(4, random_state=0), 1 * (X > 0), range(3)),
    ],
    ids=["uneven", "text", "multilabel"],
)
def test_the_loss_of_several_outputs_is_their_mean(log, model, Y, classes, loss, definition):
    bare, expected = copy.deepcopy(model), []
    tracked = TrackedModel(copy.deepcopy(model), estimator=log, loss=loss, batch_size=30)
    tracked.partial_fit(X, Y, classes=classes).flush()
    for rows in BATCHES:
        if rows.start:
            expected.append(definition(bare, X[rows], Y[rows]))
        bare.partial_fit(X[rows], Y[rows], classes=classes)
    np.testing.assert_allclose([current for current, _ in log.pairs[-2:]], expected)
    np.testing.assert_array_equal(tracked.predict(X), bare.predict(X))


def test_each_output_has_its_own_classes(log):
    tracked, classes = TrackedModel(MultiOutputClassifier(GaussianNB()), estimator=log), [[0, 1, 2], [7, 8]]
    Y = np.c_[LABEL, 7 + (X[:, 1] > 0)]
    with pytest.raises(ValueError, match="row 1: the label 2 is not among"):
        tracked.partial_fit(X[:2], [[0, 7], [1, 2]], classes=classes)
    with pytest.raises(ValueError, match="classes must be given"):  # the refused call has left none
        tracked.partial_fit(X, Y)
    with pytest.raises(ValueError, match="2 labels for each row"):
        tracked.partial_fit(X, LABEL, classes=classes)
    tracked.partial_fit(X, Y, classes=classes)
    assert log.pairs[0][0] == pytest.approx((np.log(3) + np.log(2)) / 2)
    with pytest.raises(ValueError, match="a scorecard takes one label"):
        TrackedModel(tracked.model, scorecard=of.Scorecard(["accuracy"])).partial_fit(X, Y, classes=classes)


@pytest.mark.parametrize("card", [of.Scorecard(["auc"]), of.Scorecard(["accuracy"], classes=[0, 1])])
def test_the_scorecard_can_make_a_classifier_binary(card):
    classifier = OnlineClassifier(scorecard=card)
    assert not get_tags(classifier).classifier_tags.multi_class
    with pytest.raises(ValueError, match="Only binary classification is supported"):
        classifier.fit(X, LABEL)
    assert get_tags(OnlineClassifier(scorecard=of.Scorecard(["accuracy"]))).classifier_tags.multi_class


def test_a_classifier_of_several_classes_has_a_macro_f1():
    card = OnlineClassifier(scorecard=of.Scorecard(["f1", "macro_f1"]), random_state=0).fit(X, LABEL).scorecard_
    assert card["f1"].overall.estimate == card["macro_f1"].overall.estimate > 0.4


def test_a_learner_with_no_negative_weights_says_that_it_may_score_poorly():
    check_classifiers_train("OnlineClassifier", OnlineClassifier(of.Hedge(loss="logistic")))
    assert not get_tags(OnlineClassifier(of.OGD(loss="logistic"))).classifier_tags.poor_score


@pytest.mark.filterwarnings("error")
def test_a_small_batch_of_many_declared_classes_is_not_taken_for_regression():
    classifier = OnlineClassifier().partial_fit(X[:30], np.arange(30), classes=range(40))
    classifier.partial_fit(X[:30], np.arange(30) + 10)


def test_an_error_of_fit_names_the_row_as_it_was_given():
    with pytest.raises(ValueError, match="row 17:") as caught:
        OnlineRegressor(random_state=0).fit(X, np.where(np.arange(90) == 17, 1e300, X[:, 0]))
    assert caught.value.row == 17


def test_a_warning_points_at_the_callers_line():
    def loss(model, X, y):
        return -model.predict_log_proba(X)[:, 0]  # NaN at first, since the variances are 0

    tracked = TrackedModel(GaussianNB(), loss=loss, snapshot=True, batch_size=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tracked.partial_fit(X[:2], LABEL[:2], classes=range(3))
    assert [one.filename for one in caught if "cannot be scored" in str(one.message)] == [__file__]


def test_a_warning_of_fit_names_the_row_as_it_was_given():
    rows = np.random.default_rng(1).normal(size=(500, 2))
    rows[17, 1] = 1e9
    with pytest.warns(of.WildValueWarning, match="row 17: feature 1"):
        model = OnlineRegressor(random_state=0).fit(rows, rows[:, 0])
    with pytest.warns(of.WildValueWarning, match="row 17: feature 0"):
        model.partial_fit(rows[:, ::-1], rows[:, 0])
