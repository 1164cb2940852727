"""The cost of a stopping rule in the fused loop, and the rows that it uses."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import linear_data, sized

ROWS = sized(500_000, 500)


class Overhead:
    def setup(self):
        self.X, self.y = linear_data(ROWS, 8)
        self.time_with_a_rule_that_never_stops()

    def time_with_a_rule_that_never_stops(self):
        of.evaluate(of.OGD(), self.X, self.y, every=1000, stop=of.EarlyStopping(target=0, tolerance=1e-9))


class RowsUsed:
    params = ("target", "tolerance")
    param_names = ("rule",)

    def track_median_rows(self, rule):
        settings, rows = {"target": 1.1} if rule == "target" else {"tolerance": 0.05}, []
        for seed in range(sized(30, 2)):
            X, y = linear_data(ROWS // 10, 8, seed=seed)
            rows.append(len(of.evaluate(of.OGD(), X, y, stop=of.EarlyStopping(**settings))))
        return float(np.median(rows))

    track_median_rows.unit = "rows"
