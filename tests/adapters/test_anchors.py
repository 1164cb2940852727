"""Each adapter gives an anchored estimator the losses that the plain reference does, for the same gradient descent."""

import pickle
from functools import cache

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref
from oeuvre_fast.adapters import Tracked

RATE, WIDTH = 0.01, 3
rng = np.random.default_rng(51)
X = rng.normal(size=(300, WIDTH))
Y = X.sum(axis=1) + 0.5 * rng.normal(size=len(X))


def anchored():
    return of.BlendedOeuvre(anchored=True)


@cache
def expected():
    losses = ref.anchor_losses(ref.OGD(WIDTH, learning_rate=RATE, power=0, fit_intercept=False), X, Y)
    return pytest.approx(ref.blended(*losses[:2], losses[2:]).estimate[-1], rel=1e-6)


@pytest.mark.parametrize("snapshot", [False, True])
def test_river(snapshot):
    from river import linear_model, optim

    from oeuvre_fast.adapters.river import TrackedRegressor

    model = linear_model.LinearRegression(optim.SGD(RATE), intercept_lr=0)
    tracked = TrackedRegressor(model, estimator=anchored(), snapshot=snapshot)
    for i, (row, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True)):
        tracked.predict_one(x := dict(enumerate(row)))
        tracked.learn_one(x, y)
        if i == 100:
            tracked = pickle.loads(pickle.dumps(tracked))
    assert tracked.estimate == expected()


def test_scikit_learn():
    from sklearn.linear_model import SGDRegressor

    from oeuvre_fast.adapters.sklearn import TrackedModel

    model = SGDRegressor(penalty=None, fit_intercept=False, learning_rate="constant", eta0=2 * RATE)
    assert TrackedModel(model, estimator=anchored(), batch_size=1).partial_fit(X, Y).estimate == expected()


def test_pytorch():
    import torch

    from oeuvre_fast.adapters.torch import Tracker

    model, loss = torch.nn.Linear(WIDTH, 1, bias=False).double(), torch.nn.MSELoss()
    torch.nn.init.zeros_(model.weight)
    tracker, optimiser = Tracker(model, loss, estimator=anchored()), torch.optim.SGD(model.parameters(), RATE)
    for x, y in zip(torch.tensor(X)[:, None], torch.tensor(Y)[:, None, None], strict=True):
        tracker.update(x, y)
        optimiser.zero_grad()
        loss(model(x), y).backward()
        optimiser.step()
    assert tracker.estimate == expected()


def test_a_model_that_cannot_answer_at_first_and_samples_of_weight_0():
    from river import naive_bayes

    from oeuvre_fast.adapters.river import TrackedClassifier

    pair = [TrackedClassifier(naive_bayes.GaussianNB(), estimator=one) for one in (anchored(), of.BlendedOeuvre())]
    for tracked in pair:
        for i, (row, y) in enumerate(zip(X.tolist(), Y > 0, strict=True)):
            tracked.learn_one(dict(enumerate(row)), bool(y), w=float(i % 7 > 0))
    lower, upper = pair[1].interval()
    assert pair[0].estimator.steps == len(X) and lower < pair[0].estimate < upper


def test_two_functions_give_no_model_to_copy():
    with pytest.raises(ValueError, match="only two columns"):
        Tracked(print, abs, estimator=anchored())
    tracked = Tracked(print, abs)
    tracked.estimator = anchored()
    with pytest.raises(ValueError, match="only two columns"):
        tracked.update(1.0)
