"""scikit-learn's models that give no probabilities, or have no answer yet."""

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.linear_model import Perceptron, SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from oeuvre_fast.adapters.sklearn import TrackedModel

pytestmark = pytest.mark.filterwarnings("error:the model cannot be scored")
X = np.random.default_rng(0).normal(size=(40, 2))
LABEL = np.digitize(X.sum(1), [-0.5, 0.5])


def learn(model, x, y):
    model.partial_fit([x], [y], classes=range(3))


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize(("make", "rows"), [(GaussianNB, X), (CategoricalNB, np.arange(80).reshape(40, 2) // 25)])
def test_naive_bayes_is_an_even_guess_until_it_can_answer(make, rows, snapshot, log, by_deepcopy):
    def score(model, x, y):
        try:
            with np.errstate(all="ignore"):
                return np.nan_to_num(-np.log(model.predict_proba([x])[0, y].clip(1e-15)), nan=np.log(3))
        except (AttributeError, IndexError):
            return np.log(3)

    tracked, plain = TrackedModel(make(), estimator=log, batch_size=1, snapshot=snapshot), make()
    tracked.partial_fit(rows, LABEL, classes=range(3)).flush()
    expected = by_deepcopy(plain, zip(rows, LABEL, strict=True), learn, score)
    np.testing.assert_allclose(log.pairs, expected)
    assert 2 < (expected[:, 0] == np.log(3)).sum() < 30
    np.testing.assert_array_equal(tracked.predict_proba(rows), plain.predict_proba(rows))


def test_a_model_that_never_answers_is_warned_of():
    with pytest.warns(RuntimeWarning, match="the loss is NaN.*blind guess"):
        TrackedModel(GaussianNB(), batch_size=1).partial_fit(np.ones((40, 1)), LABEL, classes=range(3))


def test_a_loss_function_that_refuses_nan_waits_for_an_answer():
    tracked = TrackedModel(
        GaussianNB(), loss=lambda model, X, y: log_loss(y, model.predict_proba(X), labels=range(3)), batch_size=1
    )
    with pytest.warns(RuntimeWarning, match="left out of the estimate"):
        tracked.partial_fit(X, LABEL, classes=range(3)).flush()
    first = max(np.flatnonzero(label == LABEL)[1] for label in range(3)) + 1
    assert tracked.model.class_count_.sum() == 40 and tracked.estimator.steps == 40 - first


def test_a_bad_row_a_faulty_loss_and_divergence_are_not_excused():
    tracked = TrackedModel(GaussianNB(), batch_size=1).partial_fit(X[:2], LABEL[:2], classes=range(3))
    with pytest.raises(ValueError, match="NaN"):
        tracked.partial_fit([[np.nan, 0]], [0])
    with pytest.raises(AttributeError, match="typo"):
        TrackedModel(SGDRegressor(), loss=lambda model, X, y: model.typo).partial_fit(X, LABEL)
    tracked = TrackedModel(SGDRegressor(), batch_size=10).partial_fit(X, LABEL)
    tracked.model.coef_[:] = np.nan
    with pytest.raises(ValueError, match=r"row 4: .*loss is NaN"):
        tracked.partial_fit(X, LABEL)


@pytest.mark.parametrize(
    "make", [lambda: Perceptron(random_state=0), lambda: OneVsRestClassifier(SGDClassifier(random_state=0))]
)
def test_a_model_that_gives_only_labels_is_scored_by_its_errors(make, log, by_deepcopy):
    def score(model, x, y):
        return model.predict([x])[0] != y if hasattr(model, "classes_") else 1

    TrackedModel(make(), estimator=log, batch_size=1).partial_fit(X, LABEL, classes=range(3))
    np.testing.assert_array_equal(log.pairs, by_deepcopy(make(), zip(X, LABEL, strict=True), learn, score))
    with pytest.raises(ValueError, match="loss must be 'error_rate' or a function"):
        TrackedModel(make(), loss="log_loss")
