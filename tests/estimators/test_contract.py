"""What every estimator must do. A new estimator needs one line in CASES."""

import math
import pickle
from itertools import pairwise

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

STEPS = 1500


def slowly(t):
    return 1 / math.log(t)


# name: (make the estimator for losses of a given scale, the reference's estimates)
CASES = {
    "oeuvre": (lambda k: of.Oeuvre(), lambda a, p: ref.oeuvre(a, p).estimate),
    "rate known": (
        lambda k: of.Oeuvre(stability="1/sqrt(t)"),
        lambda a, p: ref.oeuvre_with_rate(a, p, lambda t: t**-0.5).estimate,
    ),
    "rate function": (lambda k: of.Oeuvre(stability=slowly), lambda a, p: ref.oeuvre_with_rate(a, p, slowly).estimate),
    "all known": (
        lambda k: of.Oeuvre(stability="1/t", stability_constant=9 * k, loss_std=2 * k),
        lambda a, p: ref.oeuvre_with_rate(a, p, lambda t: 1 / t, b=2, c=9).estimate,
    ),
    "blended": (lambda k: of.BlendedOeuvre(), lambda a, p: ref.blended(a, p).estimate),
    "monitor": (lambda k: of.Monitor(), lambda a, p: ref.blended(a, p).estimate),
    "early stopping": (lambda k: of.EarlyStopping(target=-k), lambda a, p: ref.blended(a, p).estimate),
    "prequential": (lambda k: of.Prequential(), lambda a, p: ref.prequential(a)),
    "window": (lambda k: of.SlidingWindow(100), lambda a, p: ref.sliding_window(a, 100)),
    "window of one": (lambda k: of.SlidingWindow(1), lambda a, p: a),
    "ema": (lambda k: of.EMA(0.05), lambda a, p: ref.ema(a, 0.05)),
    "fading": (lambda k: of.FadingFactor(0.99), lambda a, p: ref.fading_factor(a, 0.99)),
    "adwin": (lambda k: of.ADWIN(), lambda a, p: ref.adwin(a)),
    "polynomial": (lambda k: of.PolynomialMean(3), lambda a, p: ref.polynomial_mean(a, 3)),
}
NOT_SCALE_FREE = ["adwin"]


def losses(kind="learning"):
    rng, t = np.random.default_rng(5), np.arange(1, STEPS + 1)
    noise = rng.normal(size=STEPS) ** 2
    if kind == "rare errors":
        current = 1.0 * (rng.random(STEPS) < 0.01) * (t > 200)
        return current, np.where(rng.random(STEPS) < 0.003, 1 - current, current)
    current = noise * (np.exp(-t / 40) if kind == "vanishing" else 1 + 30 / (t + 10))
    if kind == "outlier":
        current[700] *= 1e6
    return current, current * (1 + 0.3 * rng.normal(size=STEPS) / np.sqrt(t))


def results(trace):
    try:
        return np.array([trace.estimate, *trace.interval()])
    except NotImplementedError:
        return np.array([trace.estimate])


@pytest.fixture(params=CASES)
def name(request):
    return request.param


@pytest.fixture
def make(name):
    return lambda scale=1.0: CASES[name][0](scale)


@pytest.mark.parametrize("kind", ["learning", "rare errors", "vanishing", "outlier"])
@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")  # the vanishing losses fall for no reason
def test_equals_the_reference(name, make, kind):
    a, p = losses(kind)
    expected = CASES[name][1](a, p)
    np.testing.assert_allclose(make().update_many(a, p).estimate, expected, rtol=1e-9, atol=1e-13)


def test_cutting_reading_and_pickling_change_nothing(make):
    a, p = losses()
    expected, estimator = results(make().update_many(a, p)), make()
    for k, (start, stop) in enumerate(pairwise([0, 1, 3, 4, 5, 5, 50, 99, 100, 377, 900, 901, 1203, STEPS])):
        if k % 2:
            np.testing.assert_array_equal(
                results(estimator.update_many(a[start:stop], p[start:stop])), expected[:, start:stop]
            )
        else:
            assert all(estimator.update(a[i], float(p[i])) is None for i in range(start, stop))
        estimator = pickle.loads(pickle.dumps(estimator))
        assert (estimator.steps, estimator.estimate) == (stop, expected[0, stop - 1])
    if len(expected) > 1:
        assert estimator.interval() == tuple(expected[1:, -1])


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scaling_the_losses_scales_the_result(name, make, scale):
    if name in NOT_SCALE_FREE:
        pytest.skip("its threshold assumes losses of order 1")
    a, p = losses()
    scaled = results(make(scale).update_many(scale * a, scale * p))
    np.testing.assert_allclose(scaled / scale, results(make().update_many(a, p)), rtol=1e-9)


def test_records_every_kth_step_of_the_stream_and_the_last(make):
    a, p = losses()
    full, estimator = make().update_many(a, p), make()
    assert estimator.update_many(a[:130], p[:130], every=400).step.tolist() == [130]
    trace = estimator.update_many(a[130:], p[130:], every=400)
    assert trace.step.tolist() == [400, 800, 1200, STEPS]
    np.testing.assert_array_equal(results(trace), results(full)[:, trace.step - 1])
    np.testing.assert_array_equal([trace.current, trace.previous], [a[trace.step - 1], p[trace.step - 1]])


def test_knows_nothing_before_any_data(make):
    estimator = make()
    assert len(estimator.update_many([], [])) == estimator.steps == 0
    assert math.isnan(estimator.estimate)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "is NaN"), (np.inf, "is infinite"), (1e200, "beyond the limit")])
@pytest.mark.parametrize("column", ["current", "previous"])
def test_a_bad_loss_is_refused_and_nothing_is_lost(make, column, value, cause):
    a, p = losses()
    expected, estimator = make().update_many(a, p), make()
    damaged = {"current": a.copy(), "previous": p.copy()}
    damaged[column][600] = value
    with pytest.raises(ValueError, match=f"row 600: {column} .*{cause}") as caught:
        estimator.update_many(**damaged)
    with pytest.raises(ValueError, match=f"row 600: {column} .*{cause}"):
        estimator.update(float(damaged["current"][600]), float(damaged["previous"][600]))
    rest = estimator.update_many(a[600:], p[600:])
    assert caught.value.row == 600
    np.testing.assert_array_equal(np.append(caught.value.trace.estimate, rest.estimate), expected.estimate)
