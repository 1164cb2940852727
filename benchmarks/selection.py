"""The cost of `select`, and how good its choice is."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.reports.selection import CASES, measure

FIELDS = {
    "64 step sizes": lambda: [of.OGD(learning_rate=rate) for rate in np.geomspace(1e-4, 0.03, 64)],
    "mixed kinds": lambda: [of.OGD(), of.OGD(l2=0.1), of.FTRL(), of.RDA()],
}


class Select:
    params = (list(FIELDS), (False, True))
    param_names = ("candidates", "drop")

    def setup(self, candidates, drop):
        self.X, self.y = linear_data(sized(200_000, 300), 32)
        of.select(FIELDS[candidates](), self.X[:10], self.y[:10])

    def time_select(self, candidates, drop):
        of.select(FIELDS[candidates](), self.X, self.y, drop=drop, every=1000)

    track_peak_memory = peak_memory(time_select)
    track_kept_memory = kept_memory(time_select)


class Choice:
    params = ("constant steps", "target wanders")
    param_names = ("case",)

    def track_excess_loss_over_best_windows(self, case):
        return float(measure(CASES[case], sized(5, 1))[0])
