"""Threads that share an object wait their turn. These run in a process of their own, so that a crash fails a test."""

import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oeuvre_fast as of

rng = np.random.default_rng(0)
X, LOSS = rng.normal(size=(50_000, 4)), rng.exponential(size=50_000)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def two_writers():
    """Each call is whole, and all are alike, so the result is that of one thread."""
    feeders = [
        (of.BlendedOeuvre, lambda one: one.update_many(LOSS, LOSS)),
        (of.ADWIN, lambda one: one.update_many(LOSS)),
        (of.Monitor, lambda one: [one.update(1.0) for _ in range(300)]),
        (of.Oeuvre, lambda one: [one.update(1.0, 1.5) for _ in range(10_000)]),
        (of.KeyedMonitor, lambda one: one.update_many(np.arange(5000) % 7, LOSS[:5000])),
        (of.OGD, lambda one: of.evaluate(one, X, LOSS)),
        (of.Oeuvre, lambda one: of.evaluate(of.OGD(), X, LOSS, estimator=one)),
        (lambda: of.Selection([of.OGD(), of.OGD(l2=1)]), lambda one: one.update_many(X, LOSS)),
    ]
    for make, feed in feeders:
        shared, alone = make(), make()
        together(*[lambda: [feed(shared) for _ in range(4)]] * 2)  # noqa: B023
        for _ in range(8):
            feed(alone)
        for name in "steps", "estimate", "coef_":
            np.testing.assert_array_equal(getattr(shared, name, 0), getattr(alone, name, 0))


def a_reader():
    estimator, learner, done = of.Prequential(), of.OGD(), threading.Event()
    of.evaluate(learner, X[:10], LOSS[:10])

    def write():
        for i in range(100_000):
            estimator.update(float(i))
            if i % 5000 == 0:
                of.evaluate(learner, X, LOSS)
        done.set()

    def read():
        while not done.is_set():
            copy = pickle.loads(pickle.dumps(estimator))
            assert not copy.steps or copy.estimate == (copy.steps - 1) / 2
            assert not estimator.estimate > 50_000 and np.isfinite(learner.predict(X[:2])).all()

    together(write, read)
    assert (estimator.steps, estimator.estimate) == (100_000, 49_999.5)


@pytest.mark.parametrize("job", ["two_writers", "a_reader"])
def test_sharing(job):
    done = subprocess.run([sys.executable, __file__, job], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-2000:]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.setswitchinterval(1e-5)
    globals()[sys.argv[1]]()
