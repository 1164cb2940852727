"""The kernels that make means of average precision, and of macro precision, recall and F1."""

import functools

import numpy as np
import pytest
from scipy.special import expit

import oeuvre_fast as of
from oeuvre_fast import reference
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators._keyed import Pages
from oeuvre_fast.metrics._linearised import Groups
from oeuvre_fast.metrics._macro import new_summary, to_macro_losses
from oeuvre_fast.metrics._precision import Precision, to_precision_losses

sk = pytest.importorskip("sklearn.metrics")
pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.HugeLossWarning")  # a rare positive gives a large loss

PEERS = {0.0: sk.precision_score, 1.0: sk.recall_score, 0.5: sk.f1_score}
each_macro = pytest.mark.parametrize("if_true", PEERS)


def run(kernel, pages, new, y, current, previous=None, weight=NOTHING, slot=0):
    pages.grow(slot + 1)
    pairs = np.array([current, current if previous is None else previous], float)
    arguments = pages.addresses, new, Groups(np.array([slot]), np.array([0, len(y)])), pairs, y.astype(float), weight
    specialise(kernel, *arguments)(*arguments)
    return pairs


def precision_kernel():
    return functools.partial(run, to_precision_losses, Pages(Precision.new()), Precision.new())


def macro_kernel(classes, if_true):
    new = new_summary(classes, if_true)
    return functools.partial(run, to_macro_losses, Pages(new), new["classes"][0])


def macro(y, predicted, if_true, weight=None):
    return PEERS[if_true](y, predicted, average="macro", zero_division=0, sample_weight=weight)


def reading(losses):
    """The metric and its bounds."""
    blend = of.BlendedOeuvre()
    blend.update_many(*losses[:, ~np.isnan(losses[0])])
    return 1 - blend.estimate, 1 - blend.interval()[1], 1 - blend.interval()[0]


def scored(rows, share=0.3, seed=0, power=1.5):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < share
    return y, rng.normal(size=rows) + power * y


def classified(rows, classes, seed=0, skill=0.7):
    """The classes follow Zipf's law. A model that does not know the answer guesses by the same law."""
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, classes + 1)
    y, guess = rng.choice(classes, (2, rows), p=shares / shares.sum())
    return y, np.where(rng.random(rows) < skill, y, guess)


SCORES = {
    "logits": lambda x: x,
    "deciles": lambda x: np.floor(10 * expit(x)),
    "two decimals": lambda x: expit(x).round(2),
    "clipped": lambda x: x.clip(1, 3),
    "constant": np.zeros_like,
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("share", [0.4, 0.02])
def test_average_precision_equals_the_reference(kind, share):
    (y, x), rng = scored(4000, share), np.random.default_rng(1)
    x[3000:] -= 3
    current, previous, w = SCORES[kind](x), SCORES[kind](x + 0.1 * rng.integers(-1, 2, 4000)), rng.uniform(0.2, 3, 4000)
    expected = reference.precision_losses(y, current, previous, w)
    np.testing.assert_allclose(precision_kernel()(y, current, previous, w), expected, rtol=1e-7, atol=1e-9)


@each_macro
def test_a_macro_metric_equals_the_reference(if_true):
    (y, predicted), w = classified(6000, 12), np.random.default_rng(1).uniform(0.2, 3, 6000)
    predicted[1500:][predicted[1500:] == 9] = 0  # too rare to be a shift, so it falls silent
    y[5000:] = predicted[5500:] = 11
    expected = reference.macro_losses(y, predicted, w, if_true)
    np.testing.assert_allclose(macro_kernel(12, if_true)(y, predicted, weight=w), [expected] * 2, atol=1e-8)


@pytest.mark.parametrize("kernel", [precision_kernel, lambda: macro_kernel(5, 0.5)], ids=["precision", "macro"])
def test_slots_keep_apart_and_batches_do_not_matter(kernel):
    (y, predicted), feed = classified(3000, 5), kernel()
    predicted[2000:], parts = 4, []
    for rows in np.split(np.arange(3000), [0, 1, 2, 70, 2010]):
        parts.append(feed(y[rows], predicted[rows], slot=1))
        feed(predicted[rows], y[rows], slot=0)
        feed(predicted[rows], y[rows], slot=2)
    np.testing.assert_array_equal(np.hstack(parts), kernel()(y, predicted))


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("share", "power", "within"), [(0.5, 1.5, 0.0005), (0.5, 0.4, 0.0005), (0.02, 1.5, 0.003)])
def test_average_precision_converges_to_scikit_learn_s(kind, share, power, within):
    y, x = scored(400_000, share, power=power)
    losses = precision_kernel()(y, SCORES[kind](x))[0]
    assert 1 - np.nanmean(losses) == pytest.approx(sk.average_precision_score(y, SCORES[kind](x)), abs=within)


@pytest.mark.parametrize(("share", "within"), [(0.5, 0.0003), (0.002, 0.005)])
def test_the_bins_find_the_cliff_in_a_nearly_perfect_model_s_precision(share, within):
    y, x = scored(1_000_000, share, power=4)
    assert 1 - np.nanmean(precision_kernel()(y, x)[0]) == pytest.approx(sk.average_precision_score(y, x), abs=within)


def test_average_precision_takes_weights():
    (y, x), blend = scored(100_000), of.BlendedOeuvre()
    w = np.random.default_rng(1).exponential(size=len(y)) * np.where(y, 1, 5)
    losses = precision_kernel()(y, x, weight=w)
    counts = ~np.isnan(losses[0])
    blend.update_many(*losses[:, counts], sample_weight=w[counts])
    assert 1 - blend.estimate == pytest.approx(sk.average_precision_score(y, x, sample_weight=w), abs=0.004)


def test_average_precision_is_that_of_the_stream_and_not_of_each_run():
    rng = np.random.default_rng(0)
    x = rng.normal(-1, 1, 1000).repeat(200) + rng.normal(0, 0.5, 200_000)
    y = rng.random(200_000) < expit(x)
    assert 1 - np.nanmean(precision_kernel()(y, x)[0]) == pytest.approx(sk.average_precision_score(y, x), abs=0.01)


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_the_interval_holds_the_average_precision(share):
    truth = sk.average_precision_score(*scored(1_000_000, share, seed=100))
    estimate, lower, upper = np.transpose([reading(precision_kernel()(*scored(10_000, share, k))) for k in range(60)])
    assert np.mean((lower < truth) & (truth < upper)) >= 0.9
    assert np.mean(upper - lower) < 2.5 * 3.92 * estimate.std()


@pytest.mark.parametrize(("power", "scale", "shift"), [(0.3, 1, 0), (1.5, 1, 1), (1.5, 1, -10), (1.5, 0.5, 0)])
def test_average_precision_follows_a_change(power, scale, shift):
    feed, (y, x) = precision_kernel(), scored(12_000, seed=1, power=power)
    losses = np.hstack([feed(*scored(50_000)), feed(y, scale * x + shift)])
    assert reading(losses)[0] == pytest.approx(sk.average_precision_score(y, x), abs=0.025)


@each_macro
def test_until_anything_fades_the_mean_is_exactly_scikit_learn_s(if_true):
    (y, predicted), w = classified(200, 40), np.random.default_rng(1).uniform(0.2, 3, 200)
    y[y == 2], predicted[predicted == 3] = 4, 4  # one is never true, and one is never predicted
    losses = macro_kernel(10_000, if_true)(y, predicted, weight=w)[0]
    assert 1 - np.average(losses, weights=w) == pytest.approx(macro(y, predicted, if_true, w), rel=1e-12)


@each_macro
@pytest.mark.parametrize("classes", [2, 100, 10_000])
def test_a_macro_metric_converges_to_scikit_learn_s(classes, if_true):
    y, predicted = classified(200_000, classes)
    losses = macro_kernel(classes, if_true)(y, predicted)[0]
    assert 1 - losses.mean() == pytest.approx(macro(y, predicted, if_true), abs=0.001)


@each_macro
def test_the_interval_holds_a_macro_metric(if_true):
    truth = macro(*classified(500_000, 20, seed=100), if_true)
    readings = [reading(macro_kernel(20, if_true)(*classified(5000, 20, k))) for k in range(60)]
    estimate, lower, upper = np.transpose(readings)
    assert np.mean((lower < truth) & (truth < upper)) >= 0.9
    assert np.mean(upper - lower) < 2.5 * 3.92 * estimate.std()


@each_macro
@pytest.mark.parametrize("change", ["less skill", "one answer", "one class dropped"])
def test_a_macro_metric_follows_a_change(change, if_true):
    feed, (y, predicted) = macro_kernel(6, if_true), classified(8000, 6, 1, 0.4 if change == "less skill" else 0.7)
    predicted = {"one answer": 0 * predicted, "one class dropped": predicted % 5}.get(change, predicted)
    losses = np.hstack([feed(*classified(30_000, 6)), feed(y, predicted)])
    assert reading(losses)[0] == pytest.approx(macro(y, predicted, if_true), abs=0.025)


def test_a_rare_class_that_is_no_longer_predicted_loses_its_precision():
    y = np.where(np.arange(40_000) % 500 == 499, 2, np.arange(40_000) % 2)
    predicted = np.where(np.arange(40_000) < 30_000, y, y % 2)
    assert reading(macro_kernel(3, 0.0)(y, predicted))[0] == pytest.approx(2 / 3, abs=0.01)


@each_macro
def test_runs_of_one_class_are_not_taken_for_shifts(if_true):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=1000).repeat(200)
    predicted = np.where(rng.random(len(y)) < 0.7, y, rng.integers(10, size=len(y)))
    losses = macro_kernel(10, if_true)(y, predicted)[0]
    assert 1 - losses.mean() == pytest.approx(macro(y, predicted, if_true), abs=0.02)
