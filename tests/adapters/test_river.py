import math

import numpy as np
import pytest

pytest.importorskip("river")

from river import checks, datasets, evaluate, linear_model, metrics, naive_bayes, neighbors, preprocessing, tree

from oeuvre_fast.adapters.river import TrackedClassifier, TrackedRegressor


def scaled(model):
    return preprocessing.StandardScaler() | model


def log_loss(model, x, y):
    chances = model.predict_proba_one(x)
    return -math.log(max(chances.get(y, 0), 1e-15)) if chances else math.log(2)


def squared(model, x, y):
    return (model.predict_one(x) - y) ** 2


CASES = {
    "logistic": (TrackedClassifier, lambda: scaled(linear_model.LogisticRegression()), datasets.Phishing, log_loss),
    "bayes": (TrackedClassifier, naive_bayes.GaussianNB, datasets.ImageSegments, log_loss),
    "tree": (TrackedClassifier, lambda: tree.HoeffdingTreeClassifier(grace_period=20), datasets.Phishing, log_loss),
    "linear": (TrackedRegressor, lambda: scaled(linear_model.LinearRegression()), datasets.TrumpApproval, squared),
}


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_pairs_equal_deepcopy_whatever_is_predicted_in_between(case, snapshot, log, by_deepcopy):
    wrap, make, data, score = CASES[case]
    rows, tracked, buffer = (
        list(data().take(30 if case == "bayes" else 60)),
        wrap(make(), estimator=log, snapshot=snapshot),
        {},
    )
    predict = getattr(tracked, "predict_proba_one", tracked.predict_one)
    for i, (x, y) in enumerate(rows):
        for other in [[], [x], [x, rows[i - 5][0]], [rows[i - 1][0]]][i % 4]:
            buffer.update(other)
            if isinstance(answer := predict(buffer), dict):
                answer.clear()
        buffer.update(x)
        tracked.learn_one(buffer, y)
    expected = by_deepcopy(make(), rows, lambda model, x, y: model.learn_one(x, y), score)
    np.testing.assert_allclose(log.pairs, expected, rtol=1e-12)


@pytest.mark.parametrize("case", ["logistic", "tree", "linear"])
def test_passes_rivers_own_checks(case):
    wrap, make, *_ = CASES[case]
    checks.check_estimator(wrap(make()))


@pytest.mark.parametrize("delay", [None, 20])
def test_works_in_progressive_validation(delay):
    def run(model):
        return evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss(), delay=delay).get()

    make = CASES["logistic"][1]
    behind, level, plain = TrackedClassifier(make()), TrackedClassifier(make(), snapshot=True), run(make())
    assert run(level) == plain and run(behind) == pytest.approx(plain, rel=0.01)
    assert behind.estimate == level.estimate and 0.15 < behind.estimate < plain
    assert behind.estimator.steps == 1250 and behind.clone().estimator.steps == 0


def test_a_model_that_predicting_changes_is_left_alone_by_snapshots():
    def make():
        return neighbors.KNNRegressor(engine=neighbors.SWINN(maxlen=30, warm_up=12, graph_k=4, seed=0))

    tracked, plain = TrackedRegressor(make(), snapshot=True), make()
    for x, y in datasets.TrumpApproval().take(40):
        tracked.learn_one(x, y)
        plain.learn_one(x, y)
    assert tracked.predict_one(x) == plain.predict_one(x)


def test_no_opinion_certainty_and_a_late_class_give_finite_losses(log):
    tracked = TrackedClassifier(tree.HoeffdingTreeClassifier(leaf_prediction="mc"), estimator=log)
    for label in "aaab":
        tracked.learn_one({"x": 1.0}, label)
    np.testing.assert_allclose([a for a, _ in log.pairs], [math.log(2), 0, 0, -math.log(1e-15)])
    assert tracked.predict_proba_one({"x": 1.0}) == {"a": 1.0, "b": 0.0}


def test_weights_reach_the_estimator_and_any_model_that_takes_them(log):
    tracked, plain = TrackedRegressor(linear_model.LinearRegression(), estimator=log), linear_model.LinearRegression()
    for w in 1.0, 3.0, 0.5:
        tracked.learn_one({"x": w}, 2.0, w=w)
        plain.learn_one({"x": w}, 2.0, w=w)
    tracked.flush()
    assert log.weights == [1.0, 3.0, 0.5] and tracked.model.weights == plain.weights
    unweighted = TrackedClassifier(naive_bayes.GaussianNB(), loss="error_rate", snapshot=True)
    unweighted.learn_one({"x": 1.0}, "a", w=2.0)
    assert unweighted.estimate == 1.0


def test_bad_arguments_and_targets_are_refused():
    with pytest.raises(TypeError, match="wraps a River regressor"):
        TrackedRegressor(naive_bayes.GaussianNB())
    with pytest.raises(ValueError, match="'log_loss' or 'error_rate'"):
        TrackedClassifier(naive_bayes.GaussianNB(), loss="squared")
    with pytest.raises(ValueError, match="row 0: the target is nan"):
        TrackedClassifier(naive_bayes.GaussianNB()).learn_one({"x": 1.0}, math.nan)
