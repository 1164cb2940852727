"""Every estimator alone: time and memory. `accuracy` tracks their errors."""

import oeuvre_fast as of
from benchmarks.common import loss_pairs, needs, noisy_pairs, sized
from benchmarks.memory import peak_memory

ESTIMATORS = {
    "Oeuvre": lambda: of.Oeuvre(),
    "Oeuvre, rate known": lambda: of.Oeuvre(stability="1/sqrt(t)"),
    "Oeuvre, all known": lambda: of.Oeuvre(stability="1/sqrt(t)", stability_constant=50, loss_range=(0, 100)),
    "BlendedOeuvre": lambda: of.BlendedOeuvre(),
    "Prequential": lambda: of.Prequential(),
    "SlidingWindow": lambda: of.SlidingWindow(),
    "EMA": lambda: of.EMA(),
    "PolynomialMean": lambda: of.PolynomialMean(),
    "FadingFactor": lambda: of.FadingFactor(),
    "ADWIN": lambda: of.ADWIN(),
}


class Estimators:
    params = (tuple(ESTIMATORS),)
    param_names = ("estimator",)

    def setup(self, name):
        needs(name.partition(",")[0])
        self.make, self.pairs = ESTIMATORS[name], loss_pairs(sized(500_000, 300))
        self.make().update_many([1.0], [1.0])

    def time_update_many(self, name):
        self.make().update_many(*self.pairs, every=1000)

    track_peak_memory = peak_memory(time_update_many)


class NoisyPairs:
    """Losses that differ by much keep the default rule's blocks short, which is its slowest case."""

    def setup(self):
        self.pairs = noisy_pairs(sized(2_000_000, 300))
        of.Oeuvre().update_many([1.0], [1.0])

    def time_update_many(self):
        of.Oeuvre().update_many(*self.pairs, every=1000)


class FromPython:
    def setup(self):
        self.pairs = list(zip(*(column.tolist() for column in loss_pairs(sized(50_000, 100))), strict=True))

    def time_update(self):
        estimator = of.Oeuvre()
        for current, previous in self.pairs:
            estimator.update(current, previous)

    def time_update_and_read(self):
        estimator = of.Oeuvre()
        for current, previous in self.pairs[:500]:
            estimator.update(current, previous)
            estimator.interval()
