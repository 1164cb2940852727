"""The anchored estimators, on columns of losses: against the reference, and against a known true loss."""

from functools import cache, partial

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.accuracy import best_baseline, follow, interval_record, score, update_anchored
from oeuvre_fast import reference as ref

OEUVRE, BLEND = partial(of.Oeuvre, anchored=True), partial(of.BlendedOeuvre, anchored=True)
BOTH = pytest.mark.parametrize("make", [OEUVRE, BLEND], ids=["oeuvre", "blend"])
LEARNING = ["regression", "150 features", "low noise", "heavy tails", "averaged weights", "experts"]
BURN_IN = 50  # before which all estimators are much alike, and would hide a difference
Z = 1.959963984540


@cache
def case(name):
    runs = (known_truth.STEADY | known_truth.DRIFTING)[name][0](24, 6000, seed=21)
    return runs, best_baseline(runs, BURN_IN), BURN_IN


def columns_of(name):
    runs = case(name)[0]
    return np.array([runs.current[0], runs.previous[0], runs.newer[0], runs.older[0]])


def geometric_means(make, names):
    return np.exp(np.log([score(make, *case(name)) for name in names]).mean(0))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("make", "reference"), [(OEUVRE, ref.anchored_oeuvre), (BLEND, ref.blended)])
@pytest.mark.parametrize(
    "name", ["regression", "constant step", "frozen model", "1% errors", "new concept", "wild", "lost"]
)
def test_it_equals_the_reference(make, reference, name):
    a, p, *anchors = columns = columns_of("regression" if name in ("wild", "lost") else name)
    if name == "wild":
        columns[:, 700] *= 1e5
    if name == "lost":
        columns[:, 3000:] += 1000
    trace, expected = update_anchored(make(), *columns), reference(a, p, anchors)
    lower, upper = (bound[4:] for bound in trace.interval())
    np.testing.assert_allclose(trace.estimate, expected.estimate, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(trace.estimate[4:] - lower, Z * expected.variance[4:] ** 0.5, rtol=1e-5)
    np.testing.assert_allclose(upper - trace.estimate[4:], Z * expected.variance_above[4:] ** 0.5, rtol=1e-5)


def test_the_anchored_blend_beats_every_baseline_and_the_plain_blend():
    whole, second_half, coverage, half_width = geometric_means(BLEND, LEARNING)
    plain = geometric_means(of.BlendedOeuvre, LEARNING)
    assert whole < 0.8 and second_half < 0.85
    assert whole < 0.85 * plain[0] and half_width < 0.85 * plain[3]
    assert 0.93 <= coverage <= 0.99


@pytest.mark.parametrize("name", known_truth.DRIFTING)
def test_the_anchored_blend_follows_drift(name):
    whole, _, coverage, half_width = score(BLEND, *case(name))
    assert whole < 1.3 and coverage > 0.86
    assert half_width < (0.17 if name == "new concept" else 0.5)


def test_anchors_remove_much_of_oeuvres_noise_and_leave_it_calibrated():
    anchored, plain = geometric_means(OEUVRE, LEARNING), geometric_means(of.Oeuvre, LEARNING)
    assert anchored[0] < 0.75 * plain[0] and anchored[1] < 0.6 * plain[1]
    assert 0.93 <= anchored[2] <= 0.975


def test_anchored_oeuvre_is_nearly_unbiased_while_the_loss_falls():
    runs = known_truth.regression(600, 1000, seed=22, width=10)
    errors = np.array([trace.estimate for trace in follow(OEUVRE, runs)]) - runs.truth
    assert (abs(errors.mean(0)) < 0.25 * errors.std(0))[99::100].all()


@pytest.mark.parametrize("options", [{}, {"rate": 0}, {"rate": 0.002, "power": 0}, {"averaged": True}], ids=str)
def test_the_anchored_interval_for_all_steps_is_seldom_ever_wrong(options):
    runs = known_truth.regression(300, 3000, seed=23, width=5, **options)
    missed, half_width = interval_record(follow(OEUVRE, runs), runs.truth, anytime=True)
    assert missed.any(1).mean() <= 0.05
    if "power" in options or not options:
        assert half_width < 0.7 * interval_record(follow(of.Oeuvre, runs), runs.truth, anytime=True)[1]


@BOTH
@pytest.mark.parametrize("rows", [(0, 1, 3, 4), (0,), (1,), (3,), (4,)], ids=str)
@pytest.mark.parametrize("at", [500, 5000])
def test_one_wild_loss_is_soon_forgotten(make, rows, at):
    columns = np.array(case("regression")[0])
    columns[rows, :, at] += 1e6 * np.random.default_rng(24).uniform(0.5, 1, (len(rows), 1))
    runs = known_truth.Runs(*columns)
    off = abs(np.array([trace.estimate for trace in follow(make, runs)]) / runs.truth - 1)[:, at + 400]
    assert np.median(off) < 0.1 and off.max() < 0.35


@BOTH
def test_a_loss_that_falls_by_many_orders_is_followed_down(make):
    runs = known_truth.regression(20, 1000, width=5, rate=0.01, power=0, noise=0)
    last = np.array([trace.estimate[-1] for trace in follow(make, runs)])
    assert runs.truth[:, -1].max() < 1e-15
    assert np.median(abs(last / runs.truth[:, -1] - 1)) < 10


@BOTH
def test_any_losses_at_all_leave_the_results_finite(make):
    rng = np.random.default_rng(25)
    for _ in range(200):
        pieces = []
        for size in (10 ** rng.uniform(0, 3, 4)).astype(int):
            kinds = np.array([np.ones(size), rng.normal(size=size), rng.random(size) < 0.01, 0.5 ** np.arange(size)])
            scales = 10 ** rng.choice([0, rng.uniform(-320, 98)], (rng.choice([1, 4]), 1))
            pieces.append(kinds[rng.integers(4, size=4) if rng.random() < 0.5 else [rng.integers(4)] * 4] * scales)
        a, p, newer, older = np.hstack(pieces)
        newer[rng.integers(len(a))] = rng.choice([np.nan, np.inf, 0])
        (trace,) = follow(make, known_truth.Runs([a], [p], None, [newer], [older]))
        assert np.isfinite(trace.estimate).all()
        assert not np.isnan(trace.interval()).any()


@BOTH
def test_two_columns_are_refused(make):
    estimator = make()
    for call in partial(estimator.update, 0.2, 0.2), partial(estimator.update_many, [0.2], [0.2]):
        with pytest.raises(ValueError, match="only two columns"):
            call()
    assert estimator.steps == 0


@BOTH
@pytest.mark.parametrize(("field", "change"), [("block_start", -500), ("block_end", 500), ("steps", 0.5)])
def test_a_damaged_state_is_refused_before_the_kernel_can_use_it(make, field, change):
    saved = update_anchored(make(), *columns_of("regression")).estimator.__getstate__()
    saved["state"]["state"]["blend"][field] += change
    with pytest.raises(ValueError, match="damaged"):
        make().__setstate__(saved)


def test_settings_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="cannot go with a stability rate"):
        of.Oeuvre(stability="1/t", anchored=True)
    with pytest.raises(ValueError, match="True or False"):
        of.BlendedOeuvre(anchored="no")
