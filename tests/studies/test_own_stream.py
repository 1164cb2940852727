"""Users' own streams, and their other parts in a study."""

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import extend, reference, studies
from oeuvre_fast.studies._storage import _plain


class Line(studies.Stream):
    """y = slope x + noise. It claims that the noise is `claimed`, and breaks at the step `fault`."""

    def __init__(self, claimed=1.0, fault=0):
        super().__init__(probes=[[0.0], [1.0]], state={"claimed": claimed, "fault": fault}, memory=1)
        self.claimed, self.fault = claimed, fault

    @staticmethod
    def start(state, memory):
        memory[0] += np.random.randn()

    @staticmethod
    def draw(state, memory, step, x):
        x[int(step == -state.fault)] += np.random.randn()
        return np.nan if step == state.fault else memory[0] * x[0] + np.random.randn()

    @staticmethod
    def true_loss(state, memory, step, scores):
        return scores[0] ** 2 + (scores[1] - scores[0] - memory[0]) ** 2 + state.claimed**2


class Coin(studies.Stream):
    def __init__(self):
        super().__init__(probes=[[1.0], [1.0]], targets=[0, 1], classes=2)

    @staticmethod
    def draw(state, memory, step, x):
        x[0] = 1.0
        return np.random.rand() < 0.8

    @staticmethod
    def true_loss(state, memory, step, losses):
        return 0.2 * losses[0] + 0.8 * losses[1]


class Last(extend.Estimator):
    def __init__(self):
        super().__init__(state={})

    @staticmethod
    def step(state, memory, current, previous):
        return current, 4.0


def test_a_users_stream_and_estimator_equal_a_numpy_loop_on_any_number_of_threads():
    errors = []
    for seed in range(32):
        normals = np.random.RandomState(seed).randn(601)  # Numba's generator is NumPy's old one
        slope, X = normals[0], normals[1::2, None]
        y = slope * X[:, 0] + normals[2::2]
        np.testing.assert_allclose(np.column_stack(Line().sample(300, seed=seed)), np.column_stack([X, y]), atol=1e-12)
        model = reference.OGD(1)
        reference.loss_pairs(model, X[:-1], y[:-1])
        errors.append((model.predict(X[-1]) - y[-1]) ** 2 - np.sum((model.w - [slope, 0]) ** 2) - 1)
    study = studies.Study(streams=Line(), learners=of.OGD(), estimators=Last(), seeds=32, steps=300, every=300)
    results = study.run(threads=3)
    assert results == study.run(threads=1)
    (row,) = results.over_time.to_pylist()
    assert row["bias"] == pytest.approx(np.mean(errors), rel=1e-9)
    assert row["coverage"] == np.mean(np.abs(errors) < 1.959964 * 2)


def test_the_check_passes_sound_streams():
    extend.check(Line())
    Coin().check(of.MLP(loss="softmax", batch_size=2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"claimed": 0.97}, "must be the mean of the losses"),
        ({"claimed": np.nan}, "true loss must be finite"),
        ({"fault": 9}, "finite target"),
        ({"fault": -9}, "IndexError"),
    ],
)
def test_the_check_finds_faults(settings, message):
    with pytest.raises(extend.ContractError, match=message):
        extend.check(Line(**settings))


def test_an_edit_to_a_users_code_changes_the_settings():
    def stream_class(body):
        space = {"__name__": "mine", "Line": Line}
        exec(f"class Edited(Line):\n @staticmethod\n def start(state, memory): {body}", space)
        return _plain(space["Edited"])

    assert stream_class("memory[0] = 1") == stream_class("memory[0] = 1") != stream_class("memory[0] = 2")


def test_a_stream_that_lacks_a_function_is_refused():
    with pytest.raises(TypeError, match="must define draw"):
        studies.Stream(probes=[[1.0]])
