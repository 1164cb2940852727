"""An adapter's scorecard has the numbers of one that is fed by hand, from real copies of the model."""

import copy
import pickle

import numpy as np
import pytest
import torch
from river import base, dummy, linear_model, naive_bayes, stats
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from torch import nn

import oeuvre_fast as of
from oeuvre_fast.adapters.river import TrackedClassifier, TrackedRegressor
from oeuvre_fast.adapters.sklearn import OnlineClassifier, OnlineRegressor, TrackedModel
from oeuvre_fast.adapters.torch import Tracker

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")

BINARY, SEVERAL = ["log_loss", "auc", "f1", "calibration"], ["log_loss", "accuracy", "brier"]
QUANTITY = ["rmse", "mae", "r2"]

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 3))
VALUE = X @ [1, -1, 0.5] + rng.normal(size=240)
TWO, THREE = 1 * (VALUE > 0), np.digitize(VALUE, [-1, 1])
WEIGHT = rng.choice([0.0, 0.5, 2.0], 240)
EVENTS = [dict(enumerate(x)) for x in X.tolist()]
BATCHES = np.arange(240).reshape(-1, 12)


def assert_same(card, expected):
    found, wanted = ([row[2:6] for row in one.table()] for one in (card, expected))
    assert card.steps and not np.isnan(wanted).any()
    np.testing.assert_allclose(found, wanted, rtol=1e-7)


def by_hand(card, model, y, learn, predict, steps, weight=None):
    """`learn` and `predict` take a model and the indices of a step's rows."""
    last = copy.deepcopy(model)
    for rows in steps:
        now, w = copy.deepcopy(model), None if weight is None else weight[rows]
        card.update_many(y[rows], predict(now, rows), predict(last, rows), sample_weight=w)
        if w is None or w.any():
            learn(model, rows)
            last = now
    return card


def river_by_hand(card, model, y, predict, weight=None):
    def learn(model, rows):
        model.learn_one(EVENTS[rows[0]], y[rows].item(), **{} if weight is None else {"w": weight[rows].item()})

    steps = np.arange(240)[:, None]
    return by_hand(card, model, y, learn, lambda model, rows: [predict(model, EVENTS[rows[0]])], steps, weight)


def river_fed(tracked, y, weight=(None,) * 240):
    for x, target, w in zip(EVENTS, y.tolist(), weight, strict=True):
        tracked.predict_one(x)
        tracked.learn_one(x, target, w)
    assert tracked.scorecard.steps == tracked.estimator.steps == 240
    return tracked.scorecard


def chance_of_true(model, x):
    return model.predict_proba_one(x)[True]


@pytest.mark.parametrize("options", [{}, {"snapshot": True}, {"loss": "error_rate"}, {"loss": lambda y, p: p[True]}])
@pytest.mark.parametrize(("y", "classes"), [(TWO, None), (TWO > 0, None), (2 * TWO - 1, None), (2 * TWO - 1, [-1, 1])])
def test_river_two_classes(options, y, classes):
    model = linear_model.LogisticRegression()
    expected = river_by_hand(of.Scorecard(BINARY), model.clone(), y, chance_of_true, WEIGHT)
    tracked = TrackedClassifier(model, scorecard=of.Scorecard(BINARY, classes=classes), **options)
    assert_same(river_fed(tracked, y, WEIGHT), expected)


def test_river_several_classes_start_from_an_even_guess():
    names = ["low", "middle", "high"]

    def predict(model, x):
        chances = [model.predict_proba_one(x).get(name, 0.0) for name in names]
        return chances if sum(chances) > 0 else [1 / 3] * 3

    y, card = np.array(names)[THREE], of.Scorecard(SEVERAL, classes=names)
    expected = river_by_hand(copy.copy(card), naive_bayes.GaussianNB(), y, predict)
    assert_same(river_fed(TrackedClassifier(naive_bayes.GaussianNB(), scorecard=card), y), expected)


def test_river_regressor():
    model = linear_model.LinearRegression()
    expected = river_by_hand(of.Scorecard(QUANTITY), model.clone(), VALUE, lambda model, x: model.predict_one(x))
    assert_same(river_fed(TrackedRegressor(model, scorecard=of.Scorecard(QUANTITY)), VALUE), expected)


class LastLabel(base.Classifier):
    last = None

    def learn_one(self, x, y):
        self.last = y

    def predict_one(self, x):
        return self.last


class WrappedLastLabel(LastLabel):
    def predict_proba_one(self, x):
        raise NotImplementedError


@pytest.mark.parametrize("kind", [LastLabel, WrappedLastLabel])
@pytest.mark.parametrize("loss", [None, "error_rate"])
def test_river_labels_alone_give_only_the_metrics_of_labels(kind, loss):
    expected = river_by_hand(of.Scorecard(["f1"]), kind(), TWO, lambda model, x: float(model.predict_one(x) or 0))
    assert_same(river_fed(TrackedClassifier(kind(), loss=loss, scorecard=of.Scorecard(["f1"])), TWO), expected)
    with pytest.raises(ValueError, match="auc needs scores, and the model gives only predicted labels"):
        river_fed(TrackedClassifier(kind(), loss=loss, scorecard=of.Scorecard(["auc"])), TWO)


def test_a_scorecard_asks_for_no_more_predictions_and_leaves_the_estimate_alone(monkeypatch):
    calls, found = [], []
    for kind, method in (linear_model.LogisticRegression, "predict_proba_one"), (GaussianNB, "predict_proba"):
        ask = getattr(kind, method)
        monkeypatch.setattr(kind, method, lambda *given, ask=ask: calls.append(1) or ask(*given))
    for cards in (None, None), (of.Scorecard(BINARY), of.Scorecard(BINARY)):
        calls.clear()
        events = TrackedClassifier(linear_model.LogisticRegression(), scorecard=cards[0])
        for x, y in zip(EVENTS, TWO.tolist(), strict=True):
            events.learn_one(x, y)
        batches = TrackedModel(GaussianNB(), batch_size=12, scorecard=cards[1]).partial_fit(X, TWO, classes=[0, 1])
        found.append((len(calls), events.estimate, batches.estimate))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("make", "metrics", "y", "bad", "message"),
    [
        (lambda **o: TrackedClassifier(naive_bayes.GaussianNB(), **o), BINARY, TWO, 2, "the label 2 is not among"),
        (lambda **o: TrackedRegressor(linear_model.LinearRegression(), **o), QUANTITY, VALUE, 1e41, "limit of 1e"),
        (lambda **o: TrackedRegressor(linear_model.LinearRegression(), **o), QUANTITY, VALUE, np.inf, "inf"),
    ],
)
@pytest.mark.parametrize("snapshot", [False, True])
def test_river_bad_samples_leave_no_trace(make, metrics, y, bad, message, snapshot):
    clean, tracked = (make(scorecard=of.Scorecard(metrics), snapshot=snapshot) for _ in range(2))
    for row, (x, target) in enumerate(zip(EVENTS, y.tolist(), strict=True)):
        if row in (0, 100):
            with pytest.raises(ValueError, match=f"row {row}: .*{message}"):
                tracked.learn_one(x, bad)
        tracked.learn_one(x, target)
    assert_same(tracked.scorecard, river_fed(clean, y))
    assert tracked.estimate == clean.estimate


def test_a_callback_that_raises_leaves_both_in_step():
    card, monitor = of.Scorecard(["mae"]), of.Monitor(limit=0.01, callback=lambda alert: 1 / 0)
    card.watch("mae", limit=0.5, callback=lambda alert: 1 / 0)
    tracked, raised = TrackedRegressor(dummy.StatisticRegressor(stats.Mean()), estimator=monitor, scorecard=card), 0
    for x, y in zip(EVENTS, VALUE.tolist(), strict=True):
        try:
            tracked.learn_one(x, y)
        except ZeroDivisionError:
            raised += 1
    assert (raised, card.steps, monitor.steps) == (2, 240, 240)


def test_river_clones_start_afresh_and_pickles_go_on():
    tracked = TrackedRegressor(linear_model.LinearRegression(), scorecard=of.Scorecard(QUANTITY))
    assert_same(river_fed(tracked, VALUE), river_fed(tracked.clone(), VALUE))
    loaded = pickle.loads(pickle.dumps(tracked))
    for one in tracked, loaded:
        one.learn_one(EVENTS[0], 1.0)
    assert_same(loaded.scorecard, tracked.scorecard)


def sklearn_by_hand(card, model, y, predict, guess, weight=None, **classes):
    def learn(model, rows):
        model.partial_fit(X[rows], y[rows], sample_weight=None if weight is None else weight[rows], **classes)

    def ask(model, rows):
        return predict(model, X[rows]) if hasattr(model, "n_features_in_") else [guess] * len(rows)

    return by_hand(card, model, y, learn, ask, BATCHES, weight)


@pytest.mark.parametrize("options", [{}, {"snapshot": True}, {"loss": "error_rate"}])
@pytest.mark.parametrize(
    ("metrics", "codes", "names", "order"),
    [(BINARY, TWO, ["a", "b"], None), (BINARY, TWO, ["b", "a"], ["b", "a"]), (SEVERAL, THREE, [3, 5, 7], None)],
)
def test_sklearn_classifier(options, metrics, codes, names, order):
    model = SGDClassifier("log_loss", learning_rate="constant", eta0=0.05, random_state=0)
    y, columns = np.array(names)[codes], np.argsort(np.argsort(names))
    weight = np.where(np.arange(240) // 12 == 4, 0, WEIGHT)
    expected = sklearn_by_hand(
        of.Scorecard(metrics, classes=names),
        clone(model),
        y,
        lambda model, X: model.predict_proba(X)[:, columns],
        [1 / len(names)] * len(names),
        weight,
        classes=names,
    )
    tracked = TrackedModel(model, batch_size=12, scorecard=of.Scorecard(metrics, classes=order), **options)
    assert_same(tracked.partial_fit(X, y, classes=names, sample_weight=weight).scorecard, expected)


def test_sklearn_scores_give_an_auc():
    model, metrics = SGDClassifier(random_state=0), ["auc", "accuracy"]
    expected = sklearn_by_hand(
        of.Scorecard(metrics), clone(model), TWO, lambda m, X: 0.5 + m.decision_function(X) / 1e4, 0.5, classes=[0, 1]
    )
    tracked = TrackedModel(model, batch_size=12, scorecard=of.Scorecard(metrics))
    assert_same(tracked.partial_fit(X, TWO, classes=[0, 1]).scorecard, expected)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_sklearn_regressor_and_a_bad_batch(shape):
    model = SGDRegressor(random_state=0)
    expected = sklearn_by_hand(of.Scorecard(QUANTITY), clone(model), VALUE, SGDRegressor.predict, 0.0)
    tracked = TrackedModel(model, scorecard=of.Scorecard(QUANTITY))
    for rows in BATCHES:
        with pytest.raises(ValueError, match="row 11: the target is 1e"):
            tracked.partial_fit(X[rows], np.append(VALUE[rows[:-1]], 1e41).reshape(shape))
        tracked = pickle.loads(pickle.dumps(tracked.partial_fit(X[rows], VALUE[rows].reshape(shape))))
    assert_same(tracked.scorecard, expected)
    assert tracked.estimator.steps == len(BATCHES)


@pytest.mark.parametrize("loss", ["log_loss", "error_rate", lambda model, X, y: model.predict(X) != y])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_sklearn_model_that_gives_nan_at_first_still_learns(loss):
    tracked = TrackedModel(GaussianNB(), loss=loss, batch_size=1, scorecard=of.Scorecard(["auc"]))
    tracked.partial_fit(X, TWO, classes=[0, 1])
    assert tracked.scorecard.steps == tracked.estimator.steps and tracked.scorecard["auc"].estimate > 0.75


@pytest.mark.parametrize(
    ("kind", "loss", "metrics", "y", "codes"),
    [
        (OnlineRegressor, "squared", QUANTITY, VALUE, VALUE),
        (OnlineClassifier, "logistic", BINARY, np.array(["no", "yes"])[TWO], TWO),
        (OnlineClassifier, "softmax", SEVERAL, THREE + 5, THREE),
    ],
)
def test_online_estimators_take_a_recipe(kind, loss, metrics, y, codes):
    expected = of.Scorecard(metrics)
    of.evaluate(of.OGD(loss=loss), X, codes, scorecard=expected)
    recipe = of.Scorecard(metrics, classes=None if kind is OnlineRegressor else np.unique(y))
    model = clone(kind(of.OGD(loss=loss), shuffle=False, scorecard=recipe)).fit(X, y)
    assert_same(model.fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]).scorecard_, expected)
    assert model.get_params()["scorecard"].steps == 0
    with pytest.raises(ValueError, match="the scorecard was changed"):
        model.set_params(scorecard=None).partial_fit(X, y)


def each(loss):
    return lambda output, target: loss(output.squeeze(1), target.to(output.dtype), reduction="none")


NETWORKS = {
    "one logit": (1, "logits", each(nn.functional.binary_cross_entropy_with_logits), torch.sigmoid, BINARY, TWO),
    "two logits": (2, "logits", nn.CrossEntropyLoss(reduction="none"), nn.Softmax(1), BINARY, TWO),
    "three logits": (3, "logits", nn.CrossEntropyLoss(reduction="none"), nn.Softmax(1), SEVERAL, THREE),
    "probabilities": (1, "probabilities", each(nn.functional.binary_cross_entropy), nn.Identity(), BINARY, 1.0 * TWO),
    "quantities": (1, "quantities", each(nn.functional.mse_loss), nn.Identity(), QUANTITY, VALUE),
    "function": (1, lambda out, y: (y, 2 * out), each(nn.functional.mse_loss), lambda out: 2 * out, QUANTITY, VALUE),
}


@pytest.mark.parametrize("how", ["plain", "weighted", "validation"])
@pytest.mark.parametrize("name", NETWORKS)
def test_torch(name, how):
    width, output, loss, link, metrics, y = NETWORKS[name]
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, width), nn.Sigmoid() if output == "probabilities" else nn.Identity()).double()
    inputs, targets = torch.tensor(X), torch.tensor(y)
    weight = np.where(np.arange(240) < 12, 0, WEIGHT) if how == "weighted" else None
    held_out = [(inputs[rows], targets[rows]) for rows in BATCHES.reshape(-1, 6)] if how == "validation" else None

    def learn(network, rows):
        rows = rows[::-1].copy() if held_out is None else 239 - rows
        network.zero_grad()
        loss(network(inputs[rows]), targets[rows]).mean().backward()
        torch.optim.SGD(network.parameters(), lr=0.2).step()

    def predict(network, rows):
        return link(network(inputs[rows])).detach().numpy()

    card = of.Scorecard(metrics, classes=width if width > 1 else None)
    expected = by_hand(card, copy.deepcopy(network), y, learn, predict, BATCHES, weight)
    tracker = Tracker(network, loss, validation=held_out, scorecard=of.Scorecard(metrics), output=output)
    for rows in BATCHES:
        tracker.update(inputs[rows], targets[rows], sample_weight=None if weight is None else weight[rows])
        if weight is None or weight[rows].any():
            learn(network, rows)
    assert_same(tracker.scorecard, expected)


@pytest.mark.parametrize(
    ("output", "width", "target", "message"),
    [
        ("logits", 3, [0, 1, -100], "row 2: the label -100 is not among"),
        ("logits", 1, [0, 1, 0.5], "row 2: the target is 0.5, a draw"),
        ("probabilities", 1, [0, 1, 1], "row 0: the prediction is 2, and a probability"),
        ("logits", 3, np.eye(3), r"the target's shape is \(3, 3\)"),
        ("quantities", 3, [0, 1, 2], r"the output's \(3, 3\)"),
    ],
)
def test_torch_refuses_a_batch_whole(output, width, target, message):
    card = of.Scorecard(["mae" if output == "quantities" else "accuracy"])
    tracker = Tracker(nn.Identity(), lambda output, target: output.mean(), scorecard=card, output=output)
    with pytest.raises(ValueError, match=message):
        tracker.update(torch.full((3, width), 2.0), torch.tensor(target))
    assert card.steps == tracker.estimator.steps == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda card: TrackedRegressor(linear_model.LinearRegression(), scorecard=card), "is for classes"),
        (lambda card: TrackedModel(SGDRegressor(), scorecard=card), "is for classes"),
        (lambda card: TrackedModel(SGDClassifier(), scorecard=card), "needs probabilities"),
        (lambda card: TrackedModel(MiniBatchKMeans(), loss=min, scorecard=card), "a classifier or a regressor"),
        (lambda card: TrackedModel(GaussianNB(), scorecard=card).partial_fit(X, TWO, classes=[0, 1]), "must agree"),
        (lambda card: OnlineClassifier(scorecard=card).fit(X, np.array(["b", "z"])[TWO]), "must agree"),
        (lambda card: Tracker(nn.Identity(), min, scorecard=card), "set output= to"),
        (lambda card: Tracker(nn.Identity(), min, output="logits"), "give scorecard= too"),
        (lambda card: Tracker(nn.Identity(), min, scorecard=card, output="quantities"), "leave out classes="),
        (lambda card: Tracker(nn.Identity(), min, scorecard=["auc"]), "must be a Scorecard"),
    ],
)
def test_a_scorecard_that_does_not_suit_the_model_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(of.Scorecard(["log_loss"], classes=None if message == "is for classes" else ["b", "a"]))
