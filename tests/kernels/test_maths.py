import numpy as np
import pytest
from scipy.special import expit

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.lanes import load, store
from oeuvre_fast.kernels._maths import exp, logistic_slope, softplus


def apply_all(x, out):
    for k in range(0, len(x), 8):
        store(out[0], k, exp(load(x, k)))
        store(out[1], k, softplus(load(x, k)))
        store(out[2], k, logistic_slope(load(x, k), 1.0))
    for i in range(len(x)):
        out[3, i], out[4, i] = logistic_slope(x[i], 1.0), logistic_slope(x[i], -1.0)


def results(x):
    out = np.empty((5, len(x)))
    specialise(apply_all, x, out)(x, out)
    return out


def test_agrees_with_the_c_library():
    x = np.concatenate([np.linspace(-699, 699, 20_001), np.linspace(-17, 17, 200_002), [0, 1e-300, 16, -16]])
    expected = np.exp(x), np.logaddexp(0, x), -expit(-x), -expit(-x), expit(x)
    np.testing.assert_allclose(results(x), expected, rtol=3e-15)


def test_extremes_stay_finite_and_nan_comes_through():
    out = results(np.array([1e300, -1e300, np.nan]))
    assert np.isfinite(out[:, :2]).all()
    assert out[1, :2] == pytest.approx([1e300, 0])
    assert np.isnan(out[:, 2]).all()
