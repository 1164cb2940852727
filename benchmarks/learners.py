"""Every learner in the fused loop: time, memory, and the loss that its defaults reach."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.memory import peak_memory

LEARNERS = {
    "OGD": (lambda: of.OGD(), "squared"),
    "OGD logistic": (lambda: of.OGD(loss="logistic"), "logistic"),
    "OGD on a ball": (lambda: of.OGD(l2=1e-4, radius=2), "squared"),
    "OGD Huber": (lambda: of.OGD(loss=of.Huber()), "squared"),
    "OGD softmax": (lambda: of.OGD(loss="softmax", classes=5), "softmax"),
    "OMD entropic": (lambda: of.OMD(mirror="entropic"), "squared"),
    "FTRL": (lambda: of.FTRL(), "squared"),
    "RDA": (lambda: of.RDA(), "squared"),
    "FTL": (lambda: of.FTL(), "squared"),
    "Averaged": (lambda: of.Averaged(of.OGD()), "squared"),
    "Standardised": (lambda: of.Standardised(of.OGD()), "squared"),
    "MLP": (lambda: of.MLP(), "squared"),
    "Hedge": (lambda: of.Hedge(loss="squared"), "squared"),
}


def _data(rows, width, loss):
    X, y = linear_data(rows, width, loss)
    return X, np.digitize(y, [-1.2, -0.4, 0.4, 1.2]) if loss == "softmax" else y


class Learners:
    params = (tuple(LEARNERS),)
    param_names = ("learner",)

    def setup(self, name):
        self.make, loss = LEARNERS[name]
        self.X, self.y = _data(sized(20_000 if name in ("FTL", "MLP") else 200_000, 300), 32, loss)
        of.evaluate(self.make(), self.X[:100], self.y[:100])

    def time_evaluate(self, name):
        of.evaluate(self.make(), self.X, self.y, every=1000)

    track_peak_memory = peak_memory(time_evaluate)

    def track_mean_loss(self, name):
        return float(of.evaluate(self.make(), self.X[:20_000], self.y[:20_000]).current.mean())

    track_mean_loss.unit = "loss"


class Wide:
    """The learners that have a one-pass kernel, at 256 features. `Learners` has them at 32."""

    params = (("OGD", "OGD logistic", "OGD softmax", "OMD entropic", "FTRL"),)
    param_names = ("learner",)

    def setup(self, name):
        self.make, loss = LEARNERS[name]
        self.X, self.y = _data(sized(40_000, 300), 256, loss)
        of.evaluate(self.make(), self.X[:100], self.y[:100])

    def time_evaluate(self, name):
        of.evaluate(self.make(), self.X, self.y, every=1000)


class DefaultModel:
    """The model and estimator of `oeuvre run`, on features that need scaling."""

    params = ((8, 32, 256), ("squared", "logistic"))
    param_names = ("features", "loss")

    def setup(self, width, loss):
        X, self.y = linear_data(sized(8_000_000 // width, 300), width, loss)
        self.X = X * np.geomspace(0.01, 100, width) + np.arange(width)
        self.time_evaluate(width, loss)

    def time_evaluate(self, width, loss):
        of.evaluate(of.Standardised(of.OGD(loss=loss)), self.X, self.y, estimator=of.BlendedOeuvre(), every=1000)
