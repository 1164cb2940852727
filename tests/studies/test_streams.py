"""The streams have the distributions that they claim, and a row depends only on its seed and place."""

import pickle

import numpy as np
import pytest
from scipy import sparse, stats

import oeuvre_fast as of
from oeuvre_fast._core.component import clone
from oeuvre_fast.studies import Classification, Experts, LinearRegression, Study, Table

TABLE = np.arange(20.0).reshape(10, 2), np.array(list("aabbcabcca"))
STREAMS = [
    LinearRegression(features=17),
    LinearRegression(features=3, tails=4, population=50),
    Experts(count=9),
    Experts(losses="bernoulli"),
    Classification(classes=3, clusters=2, tails=5),
    Table(*TABLE),
]
CORRELATED = [clone(stream, correlation=0.7) for stream in [*STREAMS, LinearRegression(tails=8), Classification()]]


def fits(values, distribution):
    return stats.kstest(values, distribution.cdf).pvalue > 1e-3


def splitmix(key, position):
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = (z ^ z >> shift) * factor % 2**64
    return z ^ z >> 31


def test_features_are_box_muller_on_splitmix():
    assert splitmix(1234567, 0) == 6457827717110365317  # the generator's usual test value
    X, _ = LinearRegression(features=32).sample(100, seed=7)
    rows = splitmix(splitmix(0, 7), 0)
    bits = np.array([[splitmix(splitmix(rows, i), j) for j in range(16)] for i in range(100)], dtype=np.uint64)
    radius = np.sqrt(-2 * np.log(((bits >> 20) + 0.5) / 2**44)).reshape(100, 2, 8)
    angle = 2 * np.pi * (((bits % 2**20) + 0.5) / 2**20 - 0.5).reshape(100, 2, 8)
    expected = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)], axis=2).reshape(100, 32)
    np.testing.assert_allclose(X, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("stream", STREAMS + CORRELATED, ids=repr)
def test_a_row_depends_only_on_its_seed_and_place(stream):
    X, y = stream.sample(600, seed=3)
    again, y_again = pickle.loads(pickle.dumps(stream)).sample(70, seed=3, batch_size=5)
    np.testing.assert_array_equal(again, X[:350])
    assert y is None if isinstance(stream, Experts) else (y_again == y[:350]).all()
    assert not np.array_equal(stream.sample(600, seed=4)[0], X)


@pytest.mark.parametrize("tails", [None, 3.0, 8.0])
def test_regression_has_independent_normal_features_and_the_noise_asked_for(tails):
    X, signal = LinearRegression(features=16, noise=0).sample(40_000)
    noise = (LinearRegression(features=16, noise=2, tails=tails).sample(40_000)[1] - signal) / 2
    assert fits(X.ravel(), stats.norm)
    assert fits(noise, stats.t(tails, scale=np.sqrt(1 - 2 / tails)) if tails else stats.norm)
    columns = np.column_stack([X[1:], X[:-1], np.tanh(noise[1:]), np.tanh(noise[1:] ** 2), X[1:] ** 2])
    assert abs(np.corrcoef(columns.T) - np.eye(columns.shape[1])).max() < 0.04
    assert np.linalg.lstsq(X, signal)[1] < 1e-18


def test_drift_moves_the_concept_when_and_as_far_as_asked():
    def signal(**drift):
        return LinearRegression(noise=0, **drift).sample(100, seed=1)[1]

    old, new, steps = signal(), signal(drift="sudden", drift_at=0), np.arange(1, 101)
    assert not np.allclose(old, new)
    np.testing.assert_allclose(signal(drift="sudden"), np.where(steps > 50, new, old))
    np.testing.assert_allclose(signal(drift="gradual"), old + steps / 100 * (new - old))
    share = 0.5 * np.clip((steps - 20) / 80, 0, 1)
    np.testing.assert_allclose(signal(drift="gradual", drift_at=0.2, drift_size=0.5), old + share * (new - old))
    np.testing.assert_allclose(signal(drift="recurring"), np.where((steps - 1) // 25 % 2, new, old))
    share = 0.5 * np.isin(steps, [*range(41, 51), *range(61, 71), *range(81, 91)])
    recurring = signal(drift="recurring", drift_at=0.4, drift_every=0.1, drift_size=0.5)
    np.testing.assert_allclose(recurring, old + share * (new - old))


@pytest.mark.parametrize("stream", CORRELATED, ids=repr)
def test_correlated_rows_keep_their_distribution(stream):
    def columns(stream):
        X, y = stream.sample(60_000, seed=2)
        return np.column_stack([X, y]) if isinstance(stream, LinearRegression) else X

    tied, free = columns(stream), columns(clone(stream, correlation=0))
    for lag in 1, 3:
        found = [np.corrcoef(column[lag:], column[:-lag])[0, 1] for column in tied.T]
        np.testing.assert_allclose(found, 0.7**lag, atol=0.035)
    assert all(stats.ks_2samp(a[::20], b).pvalue > 1e-4 for a, b in zip(tied.T, free.T, strict=True))
    members = len(np.unique(free, axis=0))
    if isinstance(stream, Table) or getattr(stream, "population", None):
        assert len(np.unique(np.vstack([tied, free]), axis=0)) == members
    elif isinstance(stream, LinearRegression):
        assert len(np.unique(tied, axis=0)) == len(tied)


@pytest.mark.parametrize("population", [None, 300])
def test_the_true_loss_is_that_of_a_fresh_row_under_the_concept_of_the_step(population):
    settings = {"features": 3, "population": population}
    stream = LinearRegression(drift="recurring", correlation=0.9, **settings)
    study = Study(streams=stream, learners=of.OGD(), estimators=of.SlidingWindow(1), seeds=1, steps=400, every=50)
    found, (X, y) = study.run().over_time.to_pylist(), stream.sample(400)
    fresh = [LinearRegression(drift="sudden", drift_at=at, **settings).sample(100_000) for at in (1, 0)]
    for row in found:
        learner, step = of.OGD(), row["step"]
        of.evaluate(learner, X[: step - 1], y[: step - 1], estimator=of.Prequential())
        rows, targets = fresh[(step - 1) // 100 % 2]
        assert row["true_loss"] == pytest.approx(np.mean((learner.predict(rows) - targets) ** 2), rel=0.02)
        own_loss = (learner.predict(X[step - 1 : step])[0] - y[step - 1]) ** 2
        assert row["bias"] + row["true_loss"] == pytest.approx(own_loss)


@pytest.mark.parametrize("concentration", [0.8, 4, 50])
def test_experts_losses_are_beta_or_bernoulli_about_the_same_means(concentration):
    means = Experts(count=9, concentration=1e6).sample(2000)[0].mean(axis=0)
    assert 0.1 < means.min() < means.max() < 0.9
    losses = Experts(count=9, concentration=concentration).sample(20_000)[0]
    for column, mean in zip(losses.T, means, strict=True):
        # Near 1 the losses round to it, so compare the distribution at some points within.
        points = np.array([1e-6, 0.01, 0.2, 0.4, 0.6, 0.8, 0.99])
        expected = stats.beta.cdf(points, concentration * mean, concentration * (1 - mean))
        np.testing.assert_allclose((column[:, None] <= points).mean(axis=0), expected, atol=0.012)
    assert abs(np.corrcoef(losses.T) - np.eye(9)).max() < 0.03
    flips = Experts(count=9, losses="bernoulli").sample(20_000)[0]
    assert set(flips.ravel()) == {0, 1}
    np.testing.assert_allclose(flips.mean(axis=0), means, atol=0.012)


def test_classes_are_clusters_at_the_separation_asked_for():
    X, y = Classification(features=200, classes=3, separation=10, population=3000).sample(40_000)
    X, first = np.unique(X, axis=0, return_index=True)
    assert len(X) == 3000
    groups = [X[y[first] == label] for label in range(3)]
    assert all(900 < len(group) < 1100 and abs(group.std(axis=0).mean() - 1) < 0.02 for group in groups)
    assert np.linalg.norm(groups[0].mean(axis=0) - groups[1].mean(axis=0)) == pytest.approx(10, rel=0.15)


def test_a_table_is_sampled_evenly_and_drifts_from_its_first_half_to_its_second():
    X, y = Table(sparse.csr_array(TABLE[0]), TABLE[1]).sample(10_000)
    rows = (X[:, 0] / 2).astype(int)
    assert (y == TABLE[1][rows]).all() and stats.chisquare(np.bincount(rows)).pvalue > 1e-3
    rows = Table(*TABLE, drift="sudden").sample(400)[0][:, 0] / 2
    assert set(rows[:200]) == set(range(5)) and set(rows[200:]) == set(range(5, 10))


def test_a_table_is_read_and_standardised(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b,label\n" + "".join(f"{i}.5,{i * i * 1000}.5,{'xyz'[i % 3]}\n" for i in range(30)))
    X, y = Table.read(path, target="label", standardise=True, correlation=0.1).sample(2000)
    X = np.unique(X, axis=0)
    np.testing.assert_allclose([X.mean(axis=0), X.std(axis=0)], [[0, 0], [1, 1]], atol=1e-12)
    assert set(y) == {0, 1, 2}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearRegression(tails=2), "above 2"),
        (lambda: LinearRegression(features=0), "features must be"),
        (lambda: LinearRegression(drift="slow"), "sudden"),
        (lambda: LinearRegression(drift_at=0.3), "need drift="),
        (lambda: LinearRegression().sample(5, seed=2**32), "below 2"),
        (lambda: Experts(drift="sudden", drift_every=0.1), "needs drift="),
        (lambda: Experts(drift="recurring", drift_every=500), "at most 1"),
        (lambda: Classification(correlation=1), "below 1"),
        (lambda: Classification(correlation=-0.5), "at least 0"),
        (lambda: Experts(losses="normal"), "beta"),
        (lambda: Classification(classes=1), "at least 2"),
        (lambda: Table([[1.0], [np.nan]], [1, 2]), "row 1: feature 0 is NaN"),
        (lambda: Table([[1.0], [2.0]], [1, 2, 3]), "3 rows"),
        (lambda: Table(np.empty((0, 2))), "two rows"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
