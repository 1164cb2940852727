"""What the theory promises, checked on a learner whose true loss and stability are known exactly."""

import functools

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

SEEDS, STEPS = 600, 3200
POWERS = {"1/t": 1.0, "1/sqrt(t)": 0.5, "constant": 0.0}
pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")


@functools.cache
def runs(rate):
    """A point w in [0, 1] chases fair coin flips z under the loss |w - z| / 2 + z (1 - w) / 2, which lies in [0, 1].

    Step t moves w by at most `scale * r(t + 1)`, and so changes no loss by more. Returns current, previous, truth.
    """
    z = 1.0 * (np.random.default_rng(1).random((STEPS, SEEDS)) < 0.5)
    scale = 0.02 if rate == "constant" else 0.5
    w = np.zeros((STEPS + 1, SEEDS))
    for t in range(1, STEPS):
        w[t + 1] = w[t] + scale * (t + 1) ** -POWERS[rate] * (z[t - 1] - w[t])
    current, previous = (np.where(z, 1 - model, model / 2) for model in (w[1:], w[:-1]))
    return scale, current.T.copy(), previous.T.copy(), (0.5 - w[1:] / 4).T


@functools.cache
def guaranteed(rate):
    """Errors, the variance bound, and the half-widths at one step and at all steps."""
    scale, current, previous, truth = runs(rate)
    make = functools.partial(of.Oeuvre, stability=rate, stability_constant=scale, loss_range=(0, 1))
    traces = [make().update_many(a, p) for a, p in zip(current, previous, strict=True)]
    one, every = (make()._margins(traces[0]._columns, 0.05, anytime)[0] for anytime in (False, True))
    return np.array([trace.estimate for trace in traces]) - truth, one**2 / (2 * np.log(40)), one, every


@pytest.mark.parametrize("rate", POWERS)
def test_weights_fixed_in_advance_give_no_bias(rate):
    errors, steps = guaranteed(rate)[0], [1, 4, 20, 100, 1000, STEPS - 1]
    assert (abs(errors.mean(0) / errors.std(0))[steps] * np.sqrt(SEEDS) < 3.5).all()


def test_the_running_mean_is_biased_on_the_same_runs():
    _, current, _, truth = runs("1/sqrt(t)")
    errors = current[:, :20].mean(1) - truth[:, 19]
    assert errors.mean() / errors.std() * np.sqrt(SEEDS) > 5


@pytest.mark.parametrize("rate", POWERS)
def test_the_variance_is_under_its_bound(rate):
    errors, bound, *_ = guaranteed(rate)
    ratio = np.mean(errors**2, axis=0) / bound
    assert ratio[0] == pytest.approx(1)  # the first loss is a fair coin, for which the bound is exact
    assert ratio[1:].min() > 0.03 and ratio[1:].max() < 1


@pytest.mark.parametrize("rate", POWERS)
@pytest.mark.parametrize("known", ["constants", "rate", "nothing"])
def test_the_error_falls_at_the_stated_rate(rate, known):
    _, current, previous, truth = runs(rate)
    if known == "constants":
        errors = guaranteed(rate)[0]
    else:
        make = functools.partial(of.Oeuvre, stability=rate if known == "rate" else None)
        errors = np.array([make().update_many(a, p).estimate for a, p in zip(current, previous, strict=True)]) - truth
    early, late = (np.sqrt(np.mean(errors[:, t * 3 // 4 : t] ** 2)) for t in (STEPS // 16, STEPS))
    assert np.log(early / late) / np.log(16) == pytest.approx(POWERS[rate] / 2, abs=0.07)


@pytest.mark.parametrize("rate", POWERS)
def test_the_guaranteed_intervals_hold(rate):
    errors, _, one, every = guaranteed(rate)
    assert np.isfinite(every).all()
    assert (abs(errors) > one).mean(axis=0).max() <= 0.05
    assert (abs(errors) > every).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({}, ref.oeuvre),
        ({"stability": "1/t"}, lambda a, p: ref.oeuvre_with_rate(a, p, lambda t: 1 / t)),
        (
            {"stability": "1/t", "stability_constant": 0.5, "loss_range": (0, 1)},
            lambda a, p: ref.oeuvre_with_rate(a, p, lambda t: 1 / t, b=0.5, c=0.5),
        ),
    ],
)
def test_the_intervals_follow_their_formulas(settings, reference):
    a, p = (column[0, :600] for column in runs("1/t")[1:3])
    trace, (level, v, q, gain) = of.Oeuvre(**settings).update_many(a, p), reference(a, p)
    sure = "loss_range" in settings
    one = np.sqrt(2 * v * np.log(2 / 0.1)) if sure else 1.6448536269514722 * np.sqrt((2 * v + q) / 3)
    within = settings.get("loss_range", (-np.inf, np.inf))
    np.testing.assert_allclose(trace.interval(0.9), np.clip([level - one, level + one], *within), rtol=1e-9, atol=1e-12)

    first, g = 0 if sure else 99, np.cumprod(np.append(1, 1 - gain[1:]))
    scaled = (v if sure else np.maximum(v, q))[first:] / g[first:] ** 2
    floor = scaled[0] if sure else (30 * level[first] / g[first] * 100 / np.arange(100, 601)) ** 2
    scaled = np.maximum(scaled, floor)
    half = 1.7 * g[first:] * np.sqrt(scaled * (np.log(np.log(2 * scaled / floor)) + 0.72 * np.log(10.4 / 0.1)))
    upper = trace.interval(0.9, anytime=True)[1]
    assert np.isinf(upper[:first]).all()
    # The default rule fixes the boundary's origin just before its first step, not just after.
    np.testing.assert_allclose(
        upper[first:] - level[first:], np.minimum(half, within[1] - level[first:]), rtol=1e-9 if sure else 0.05
    )


def test_a_broken_stability_constant_is_reported_once():
    estimator = of.Oeuvre(stability="1/t", stability_constant=0.1, loss_range=(0, 1))
    with pytest.warns(RuntimeWarning, match="at step 3.*no longer guaranteed") as caught:
        for _ in range(2):
            estimator.update_many([0.5, 0.5, 0.5], [0.5, 0.5, 0.9])
    assert len(caught) == 1


@pytest.mark.parametrize("stability", [None, "1/t"])
def test_equal_losses_give_no_interval(stability):
    estimator = of.Oeuvre(stability=stability)
    assert estimator.interval() == (-np.inf, np.inf)
    estimator.update_many(np.full(200, 0.1), np.full(200, 0.1))
    assert estimator.estimate == 0.1
    assert estimator.interval() == estimator.interval(anytime=True) == (-np.inf, np.inf)
