import subprocess
import sys

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.adapters import Tracked


class Model:
    def __init__(self):
        self.w, self.broken = np.zeros(3), None

    def learn(self, x, y):
        if self.broken == "learn":
            raise KeyError("learn")
        self.w -= 0.02 * (self.w @ x - y) * x

    def score(self, x, y):
        if self.broken == "score":
            raise KeyError("score")
        return (self.w @ x - y) ** 2


def samples(count=300):
    rng = np.random.default_rng(0)
    return [(x, x.sum() + rng.normal()) for x in rng.normal(size=(count, 3))]


def test_pairs_equal_deepcopy_even_if_the_caller_reuses_its_buffer(log, by_deepcopy):
    model, plain, buffer = Model(), Model(), np.empty(3)
    tracked = Tracked(model.learn, model.score, estimator=log)
    for x, y in samples():
        buffer[:] = x
        tracked.update(buffer, y)
    np.testing.assert_array_equal(log.pairs, by_deepcopy(plain, samples(), Model.learn, Model.score))
    tracked.flush()
    tracked.flush()
    np.testing.assert_array_equal(model.w, plain.w)


@pytest.mark.parametrize("where", ["learn", "score"])
def test_the_models_error_comes_through_and_the_estimator_is_as_it_was(where):
    model = Model()
    tracked = Tracked(model.learn, model.score)
    for sample in samples(50):
        tracked.update(*sample)
    before, model.broken = (tracked.estimate, tracked.interval(), tracked.estimator.steps), where
    with pytest.raises(KeyError, match=where):
        tracked.update(*sample)
    assert (tracked.estimate, tracked.interval(), tracked.estimator.steps) == before
    model.broken = None
    tracked.update(*sample)
    assert tracked.estimator.steps == 51


@pytest.mark.parametrize(("y", "weight", "words"), [(np.nan, None, "loss is NaN"), (1.0, -1, "weight is -1")])
def test_a_bad_sample_never_reaches_the_model(log, by_deepcopy, y, weight, words):
    model = Model()
    tracked = Tracked(model.learn, model.score, estimator=log)
    for i, sample in enumerate(samples(20)):
        if i == 7:
            with pytest.raises(ValueError, match=f"row 7: .*{words}"):
                tracked.update(np.ones(3), y, weight=weight)
        tracked.update(*sample)
    np.testing.assert_array_equal(log.pairs, by_deepcopy(Model(), samples(20), Model.learn, Model.score))


def test_a_monitor_and_a_stopping_rule_work_through_it():
    models, rule, monitor = [Model(), Model()], of.EarlyStopping(target=1.5), of.Monitor()
    stopping, watching = (Tracked(m.learn, m.score, estimator=e) for m, e in zip(models, (rule, monitor), strict=True))
    for i, (x, y) in enumerate(samples(3000)):
        stopping.update(x, y)
        watching.update(x, y + 3 * (-1) ** i * (i >= 2000))
    assert rule.reason == "target" and 100 < rule.steps < 3000
    assert [2000 < alert.step < 2100 for alert in monitor.alerts] == [True]


def test_a_missing_library_is_named_and_none_is_loaded_unasked():
    code = (
        "import sys, oeuvre_fast.adapters; assert not {'river', 'sklearn', 'torch'} & set(sys.modules);"
        "sys.modules['river'] = None; import oeuvre_fast.adapters.river"
    )
    assert "pip install river" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
