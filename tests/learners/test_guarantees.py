"""No row within the stated bounds breaks a derived guarantee, and the worst rows come close to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oeuvre_fast as of
from oeuvre_fast._core.component import clone

STEPS, WIDTH, CLASSES = 400, 2, 6
REGRESSION = "squared", "absolute", of.Huber(0.3)
ONE_SCORE = *REGRESSION, "logistic", "hinge"


def bounds_for(learner, norm=1.0, target=1.0):
    return {"row_norm": norm} | ({"target_bound": target} if learner.traits.task == "regression" else {})


def worst_rows(learner, rng, row_norm, target_bound=None):
    """Rows of full length, along few directions. A long run drives the model to one extreme, and the next undoes it."""
    directions = np.vstack([np.eye(WIDTH), [[1, 1], [1, -1]] / np.sqrt(2), np.zeros(WIDTH)])
    directions = np.vstack([directions, -directions])[rng.choice(10, rng.integers(1, 4))]
    runs = np.repeat(np.arange(STEPS), rng.choice([1, 1, 2, 2, 5, 150], STEPS))[:STEPS]
    X = row_norm * directions[rng.integers(len(directions), size=STEPS)][runs]
    if learner.loss is None:
        return X, None
    y = rng.integers(len(learner.classes or [0, 1]), size=STEPS)[runs]
    return X, target_bound * (2.0 * y - 1) if target_bound else y


def shares_used(learner, bounds, X, y):
    """The greatest |current - previous| as a share of its bound, and the share of the range that the losses span."""
    sure = of.Oeuvre.guaranteed(learner, **bounds)
    trace = of.evaluate(learner, X, y, estimator=of.Prequential())
    losses, (low, high) = np.array([trace.current, trace.previous]), sure.loss_range
    assert low <= losses.min() and losses.max() <= high
    changes = np.abs(trace.current - trace.previous) - 1e-12 * high
    return (changes / (sure.stability_constant * sure.stability(trace.step))).max(), np.ptp(losses) / (high - low)


sizes, powers = st.sampled_from([0.03, 0.3, 1.0, 2.5, 20.0]), st.sampled_from([0, 0.3, 0.5, 1])


@st.composite
def learners(draw, kind, loss):
    rate, power, radius, l2, intercept = draw(sizes), draw(powers), draw(sizes), draw(sizes), draw(st.booleans())
    common = {"loss": loss, "learning_rate": rate} | ({"classes": CLASSES} if loss == "softmax" else {})
    if kind == "hedge":
        return of.Hedge(power=power, **common)
    if kind == "entropic":
        signed = draw(st.booleans())
        return of.OMD(mirror="entropic", power=power, radius=radius, signed=signed, fit_intercept=False, **common)
    if kind in ("rda", "penalised"):
        if loss == "squared":  # which only a heavy penalty can bound
            l2, common["learning_rate"] = 13 + l2, min(rate, 0.07)
        common |= {"l2": l2, "fit_intercept": False}
        return of.RDA(l1=draw(st.sampled_from([0, 0.1])), **common) if kind == "rda" else of.OGD(power=power, **common)
    if intercept:
        common["learning_rate"] = draw(st.sampled_from([rate, None, None if kind == "omd" else "by_classes"]))
    common |= {"power": power, "radius": radius, "fit_intercept": intercept}
    learner = of.OMD(**common) if kind == "omd" else of.OGD(l2=draw(st.sampled_from([0, l2])), **common)
    return of.Averaged(learner, start=draw(st.sampled_from([0, 1, 7]))) if kind == "averaged" else learner


# Each kernel compiles for each loss, so OGD tries every loss, and the other kernels the steepest and a flat one.
PAIRS = [(kind, loss) for kind in ("ogd", "omd", "penalised") for loss in (*ONE_SCORE, "softmax")]
PAIRS += [(kind, loss) for kind in ("rda", "entropic", "averaged") for loss in ("squared", "logistic")]
PAIRS += [("averaged", "softmax"), ("hedge", "squared"), ("hedge", None)]


@pytest.mark.parametrize(("kind", "loss"), PAIRS, ids=str)
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(data=st.data(), norm=st.sampled_from([0.2, 1.0, 2.5]), target=sizes, seed=st.integers(0, 2**32))
def test_no_step_breaks_a_derived_bound(kind, loss, data, norm, target, seed):
    learner = data.draw(learners(kind, loss))
    bounds = bounds_for(learner, norm, target)
    assert shares_used(learner, bounds, *worst_rows(learner, np.random.default_rng(seed), **bounds))[0] <= 1


PLAIN = {"fit_intercept": False, "learning_rate": 0.1}
TIGHT = [
    # The learner, and the least shares of the stability bound and of the range that the worst rows must use.
    (of.OGD(radius=1, learning_rate=0.1), 0.75, 0.8),
    *((of.OGD(loss=loss, radius=1, learning_rate=0.1), 0.99, 0.8) for loss in ONE_SCORE[1:]),
    (of.OGD(loss="softmax", classes=2, radius=1, learning_rate=0.1), 0.99, 0.99),
    (of.OGD(loss="softmax", classes=9, radius=9, learning_rate="by_classes"), 0.85, 0.35),
    (of.OGD(loss="logistic", radius=3), 0.75, 0.95),
    (of.OGD(loss="absolute", metric="squared", radius=1, learning_rate=0.1), 0.9, 0.8),
    (of.OGD(loss="hinge", l2=2, **PLAIN), 0.99, 0.99),
    (of.OGD(l2=8, **PLAIN), 0.65, 0.4),
    (of.OMD(loss="hinge", radius=1, learning_rate=0.1), 0.99, 0.9),
    (of.OMD(loss="logistic", mirror="entropic", radius=0.1, **PLAIN), 0.45, 0.65),
    (of.RDA(loss="logistic", l2=2, fit_intercept=False, learning_rate=20), 0.7, 0.45),
    (of.Averaged(of.OGD(radius=1, learning_rate=1, power=0), start=3), 0.55, 0.99),
    (of.Hedge(loss="squared", learning_rate=0.1), 0.25, 0.99),
]


@pytest.mark.parametrize(("learner", "change", "span"), TIGHT, ids=repr)
def test_the_worst_rows_come_close_to_the_bounds(learner, change, span):
    bounds, streams = bounds_for(learner), map(np.random.default_rng, range(40))
    shares = [shares_used(clone(learner), bounds, *worst_rows(learner, rng, **bounds)) for rng in streams]
    most_change, most_span = np.max(shares, axis=0)
    assert change <= most_change <= 1 and span <= most_span


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_hedge_reaches_its_bound_when_a_falling_rate_and_a_new_loss_pull_together(power):
    """One expert has led at every step, and the others are so many that it has only half the weight. Then it loses."""
    rate, steps = 0.1, 300
    lead = rate * steps ** (1 - power) * (power > 0)
    X = np.zeros((steps + 2, 1 + round(np.exp(lead))))
    X[:steps, 1:], X[steps:, 0] = power > 0, 1
    change, _ = shares_used(of.Hedge(learning_rate=rate, power=power), {"feature_range": (0, 1)}, X, None)
    assert 0.99 <= change <= 1


@pytest.mark.parametrize(
    ("learner", "bounds", "missing"),
    [
        (of.OGD(), {"row_norm": 1}, "give it a radius"),
        (of.OGD(loss=lambda score, y: score - y, radius=1), {"row_norm": 1, "target_bound": 1}, "your own loss"),
        (of.OGD(loss="logistic", l2=1), {"row_norm": 1}, "a radius, or fit_intercept=False"),
        (of.OGD(loss="logistic", radius=1), {"feature_range": (0, 1)}, "give row_norm="),
        (of.OGD(loss="logistic", radius=1, fit_intercept=False), {"row_norm": 1}, "give it a learning_rate"),
        (of.OGD(loss="logistic", radius=1), {"row_norm": 1, "target_bound": 1}, "target_bound is for regression"),
        (of.OGD(loss="hinge", metric="error_rate", radius=1), {"row_norm": 1}, "can flip error_rate"),
        (of.OGD(loss="softmax", radius=1), {"row_norm": 1}, "classes="),
        (of.OGD(radius=1), {"row_norm": 1}, "give target_bound="),
        (of.OGD(radius=1e200), {"row_norm": 1, "target_bound": 1}, "could span inf"),
        (of.OGD(l2=1, **PLAIN), {"row_norm": 1, "target_bound": 1}, "twice the square of row_norm"),
        (of.OGD(radius=1), {"row_norm": -1}, "row_norm must be"),
        (of.OMD(loss="hinge"), {"row_norm": 1}, "radius"),
        (of.OMD(loss="hinge", mirror="entropic", radius=1), {"row_norm": 1}, "fit_intercept=False"),
        (of.RDA(loss="hinge"), {"row_norm": 1}, "l2 above 0"),
        (of.RDA(loss="hinge", l2=1, fit_intercept=False), {"row_norm": 1}, "learning_rate"),
        (of.Hedge(), {"feature_range": (0, 1)}, "learning_rate"),
        (of.Hedge(learning_rate=1), {}, "feature_range= or row_norm="),
        (of.Hedge(learning_rate=1), {"feature_range": (1, 0)}, "high end of feature_range"),
        (of.Averaged(of.OGD(loss="hinge")), {"row_norm": 1}, "radius"),
        *(
            (learner, {"row_norm": 1, "target_bound": 1}, "no bound on its scores is known")
            for learner in (of.FTRL(l2=1), of.FTL(), of.MLP(), of.Standardised(of.OGD(radius=1)))
        ),
    ],
)
def test_it_says_what_is_missing(learner, bounds, missing):
    with pytest.raises(ValueError, match=missing):
        of.Oeuvre.guaranteed(learner, **bounds)
