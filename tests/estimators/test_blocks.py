"""The default rule where it moves between single steps and groups of eight, and where surprises cut its blocks."""

from itertools import pairwise
from statistics import NormalDist

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

STEPS = 12_000  # a block reaches its full length only after 8,192 steps

# The difference between the two losses at each step, as a share of their spread.
SHARES = {
    "noisy": lambda t: 0.15,
    "blocks of about one group": lambda t: 0.05,
    "quiet": lambda t: 1e-4,
    "quiet, then noisy": lambda t: np.where(t < 9003, 1e-4, 0.15),
    "noisy, then still": lambda t: np.where(t < 2500, 0.15, 0),
    "switching": lambda t: np.where(t // 1777 % 2, 0.15, 1e-3),
    "lone jolts": lambda t: np.where(np.random.default_rng(1).random(len(t)) < 0.005, 0.5, 1e-3),
}


@pytest.fixture(params=SHARES)
def pairs(request):
    rng = np.random.default_rng(2)
    current = rng.normal(size=STEPS) ** 2
    return current, current + SHARES[request.param](np.arange(STEPS)) * current.std() * rng.normal(size=STEPS)


def results(trace):
    return np.array([trace.estimate, *trace.interval(), *trace.interval(anytime=True)])


def test_equals_the_reference(pairs):
    trace, expected = of.Oeuvre().update_many(*pairs), ref.oeuvre(*pairs)
    np.testing.assert_allclose(trace.estimate, expected.estimate, rtol=1e-9, atol=1e-12)
    half_width = NormalDist().inv_cdf(0.975) * np.sqrt((2 * expected.predicted + expected.realised) / 3)
    np.testing.assert_allclose(trace.interval()[1] - trace.estimate, half_width, rtol=1e-9)


@pytest.mark.parametrize("sizes", [[1], [16], [1, 2, 3, 7, 8, 9, 255, 257]], ids=str)
def test_cutting_and_saving_change_no_bit(pairs, sizes, tmp_path):
    current, previous = (column[: 1200 if sizes == [1] else STEPS] for column in pairs)
    expected, estimator, pieces = results(of.Oeuvre().update_many(current, previous)), of.Oeuvre(), []
    cuts = np.random.default_rng(0).choice(sizes, len(current)).cumsum()
    cuts = [0, *cuts[cuts < len(current)], len(current)]
    for k, (start, stop) in enumerate(pairwise(cuts)):
        pieces.append(results(estimator.update_many(current[start:stop], previous[start:stop])))
        if k % (len(cuts) // 20) == 0:
            of.save(estimator, tmp_path / "saved")
            estimator = of.load(tmp_path / "saved")
    np.testing.assert_array_equal(np.hstack(pieces), expected)


def test_single_updates_equal_one_call(pairs):
    expected, estimator = of.Oeuvre().update_many(*pairs), of.Oeuvre()
    for i, (current, previous) in enumerate(np.transpose(pairs).tolist()):
        estimator.update(current, previous)
        if i % 101 == 0:
            assert estimator.estimate == expected.estimate[i]
    assert estimator.interval() == tuple(bound[-1] for bound in expected.interval())
