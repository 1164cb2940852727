"""The linear learners beside their peers, and what their defaults and stability rates promise."""

import numpy as np
import pytest
from river import optim
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import oeuvre_fast as of
from oeuvre_fast import reference as ref
from oeuvre_fast.reference._model import huber

LEARNERS = {
    "ogd": of.OGD,
    "entropic": lambda **settings: of.OMD(mirror="entropic", **settings),
    "ftrl": of.FTRL,
    "ftrl one rate": lambda **settings: of.FTRL(per_coordinate=False, **settings),
    "rda": of.RDA,
}


def regression(rows, width, seed=0):
    """Standardised data, on which a constant's squared loss is 1 and the best model's is 0.2."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(rows, width)), rng.normal(size=width)
    return X, X @ (w * np.sqrt(0.8 / (w @ w))) + np.sqrt(0.2) * rng.normal(size=rows)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("squared", SGDRegressor(eta0=0.04, alpha=0.005)),
        ("absolute", SGDRegressor("epsilon_insensitive", epsilon=0, eta0=0.02, alpha=0.01)),
        (of.Huber(0.3), SGDRegressor("huber", epsilon=0.3, eta0=0.02, alpha=0.01)),
        ("logistic", SGDClassifier("log_loss", eta0=0.02, alpha=0.01)),
        ("hinge", SGDClassifier("hinge", eta0=0.02, alpha=0.01)),
    ],
    ids=["squared", "absolute", "huber", "logistic", "hinge"],
)
def test_ogd_equals_scikit_learn_and_the_reference(loss, peer):
    X, y = regression(1000, 13)
    y = np.sign(y + 0.3) if isinstance(peer, SGDClassifier) else y + 0.3
    learner = of.OGD(loss=loss, learning_rate=0.02, l2=0.01)
    trace = of.evaluate(learner, X, y)
    peer.set_params(learning_rate="invscaling", power_t=0.5, max_iter=1, tol=None, shuffle=False).fit(X, y)
    np.testing.assert_allclose([*learner.coef_, learner.intercept_], np.append(peer.coef_, peer.intercept_), rtol=1e-9)
    np.testing.assert_allclose(learner.predict(X), peer.predict(X), rtol=1e-9)

    model = ref.OGD(13, loss=loss if isinstance(loss, str) else huber(0.3), learning_rate=0.02, l2=0.01)
    np.testing.assert_allclose([trace.current, trace.previous], ref.loss_pairs(model, X, y), rtol=1e-9, atol=1e-12)


def test_ftrl_equals_rivers_optimiser():
    X, y = regression(400, 9)
    learner = of.FTRL(learning_rate=0.1, beta=1.5, l1=60.0, l2=0.5, fit_intercept=False)
    trace = of.evaluate(learner, X, y)

    peer, losses = optim.FTRLProximal(alpha=0.1, beta=1.5, l1=60.0, l2=0.5), []
    for x, target in zip(X, y, strict=True):
        # River's weights lag one update and never return to zero, so have it work them out afresh.
        w = peer.step(dict.fromkeys(range(9), 0.0), dict.fromkeys(range(9), 0.0))
        error = sum(w[j] * x[j] for j in w) - target
        losses.append(error**2)
        peer.step(w, dict(enumerate(2 * error * x)))
    np.testing.assert_allclose(trace.current, losses, rtol=1e-9)
    assert 0 < np.count_nonzero(learner.coef_) < 9


def test_a_metric_changes_the_score_and_not_the_training():
    X, y = regression(500, 5)
    plain, scored = of.OGD(loss="logistic"), of.OGD(loss="logistic", metric="error_rate")
    trace = of.evaluate(scored, X, y > 0)
    np.testing.assert_array_equal(of.evaluate(plain, X, y > 0, metric="error_rate").current, trace.current)
    expected = ref.loss_pairs(ref.OGD(5, loss="logistic"), X, np.sign(y), metric="error_rate")
    np.testing.assert_array_equal([trace.current, trace.previous], expected)


@pytest.mark.parametrize("width", [1, 30, 500])
@pytest.mark.parametrize("name", LEARNERS)
def test_defaults_train_well_at_any_dimension(name, width):
    losses = of.evaluate(LEARNERS[name](), *regression(12_000, width)).current
    assert losses[-3000:].mean() < (0.22 if width < 100 else 0.3)
    assert losses[:200].mean() < 1.5


@pytest.mark.parametrize("name", LEARNERS)
def test_defaults_survive_features_that_are_all_alike(name):
    X, y = regression(6000, 1)
    assert of.evaluate(LEARNERS[name](), np.tile(X, 200), y).current[-2000:].mean() < 0.5


def test_standardised_makes_any_scale_alike():
    X, y = regression(3000, 4)
    expected = of.evaluate(of.Standardised(of.OGD()), X, y).current
    wild = np.c_[X * [1e-9, 1, 1e7, 1] + [0, 1e9, -1e8, 0], np.full(len(X), 3.3)]
    learner = of.Standardised(of.OGD())
    trace = of.evaluate(learner, wild, 1e5 * y + 2e5)
    np.testing.assert_allclose(trace.current[1:] / 1e10, expected[1:], atol=1e-4)
    assert learner.coef_[-1] == 0
    assert np.mean((learner.predict(wild) - 1e5 * y - 2e5) ** 2) < 0.22e10


@pytest.mark.parametrize(
    "make",
    [
        *LEARNERS.values(),
        lambda: of.OGD(power=0),
        lambda: of.OGD(learning_rate=0.4, power=1),
        lambda: of.Standardised(of.OGD()),
        of.Hedge,
        lambda: of.Hedge(learning_rate=0.01),
    ],
)
def test_the_change_in_loss_falls_at_the_stated_rate(make):
    rows, changes = 16_000, []
    for seed in range(20):
        X, y = regression(rows, 3, seed)
        trace = of.evaluate(learner := make(), *([1.0 * (X > 0)] if isinstance(learner, of.Hedge) else [X, y]))
        changes.append(abs(trace.current - trace.previous) / learner.stability(trace.step))
    early, late = np.mean(changes, axis=0)[250:1000].mean(), np.mean(changes, axis=0)[4000:].mean()
    assert 0.6 < late / early < 1.3  # a rate that is out by a square root would give 0.25 or 4


def test_a_bad_sparse_row_leaves_untouched_weights_as_they_were():
    # A strong penalty makes the kernel rescale all its weights, which the rollback must undo.
    rng, width = np.random.default_rng(0), 100_000
    X = sparse.csr_array((np.ones(900), rng.integers(width, size=900), np.arange(901)), shape=(900, width))
    y, (learner, clean) = (
        np.sign(rng.normal(size=900)),
        (of.OGD(loss="logistic", learning_rate=0.5, power=0, l2=1) for _ in "ab"),
    )
    of.evaluate(clean, X[:520], y[:520])
    of.evaluate(learner, X[:300], y[:300])
    X.data[520] = np.nan
    with pytest.raises(ValueError, match="row 220"):
        of.evaluate(learner, X[300:], y[300:])
    np.testing.assert_array_equal(learner.coef_, clean.coef_)
    assert np.count_nonzero(learner.coef_) > 500
