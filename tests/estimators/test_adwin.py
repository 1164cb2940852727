import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref


def shifting(steps, seed=0):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.uniform(0.2, 3, 8), steps // 8) * rng.exponential(size=steps)


@pytest.mark.parametrize("settings", [{}, {"delta": 0.3, "clock": 1}, {"delta": 0.05, "clock": 7}])
def test_equals_river(settings):
    peer = pytest.importorskip("river.drift").ADWIN(**settings)
    losses, expected, changes = shifting(40_000), [], 0
    for loss in losses:
        peer.update(loss)
        expected.append(peer.estimation)
        changes += peer.drift_detected
    ours = of.ADWIN(**settings)
    np.testing.assert_allclose(ours.update_many(losses).estimate, expected, rtol=1e-9)
    assert changes >= 4 and ours.width == peer.width


def test_without_restart_it_equals_the_reference_and_keeps_its_window():
    losses = shifting(2400)
    kept = of.ADWIN(restart=False).update_many(losses).estimate
    np.testing.assert_allclose(kept, ref.adwin(losses, restart=False), rtol=1e-9)
    assert (kept[1:] != losses[1:]).all()
    assert (of.ADWIN().update_many(losses).estimate[1:] == losses[1:]).any()


def test_a_damaged_state_is_refused():
    state = of.ADWIN().update_many(shifting(80)).estimator._get_state()
    state["state"]["count"][0, 0] = 9
    with pytest.raises(ValueError, match="damaged"):
        of.ADWIN()._set_state(state)
