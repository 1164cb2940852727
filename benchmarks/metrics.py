"""`Scorecard` and `compare`: their cost, and how much they can tell from a log."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import click_log, needs, sized
from benchmarks.memory import kept_memory, peak_memory

ROWS, ROWS_FROM_PYTHON = sized(500_000, 300), sized(10_000, 50)
METRICS = ["log_loss", "auc", "f1"]


class Metric:
    """One metric for each way of estimating: a mean, a ranking, a proportion and a ratio."""

    params = ("log_loss", "auc", "f1", "r2")
    param_names = ("metric",)

    def setup(self, metric):
        needs("Scorecard")
        self.y, self.chances, _ = click_log(ROWS)
        self.time_update_many(metric)

    def time_update_many(self, metric):
        self.card = of.Scorecard([metric])
        self.card.update_many(self.y, self.chances)

    def track_interval_width(self, metric):
        lower, upper = self.card[metric].interval()
        return 100 * (upper - lower)

    track_interval_width.unit = "points"


class Segments:
    params = (10, sized(1000, 20))
    param_names = ("segments",)

    def setup(self, segments):
        needs("Scorecard")
        self.y, self.chances, self.keys = click_log(ROWS, segments)
        self.time_update_many_and_table(segments)

    def time_update_many_and_table(self, segments):
        card = of.Scorecard(METRICS)
        card.update_many(self.y, self.chances, by=self.keys)
        card.table()

    track_peak_memory = peak_memory(time_update_many_and_table)
    track_kept_memory = kept_memory(time_update_many_and_table)


class RowByRow:
    def setup(self):
        needs("Scorecard")
        self.rows = list(zip(*(column.tolist() for column in click_log(ROWS_FROM_PYTHON)[:2]), strict=True))
        self.time_update()

    def time_update(self):
        card = of.Scorecard(METRICS)
        for y, chance in self.rows:
            card.update(y, chance)
        card.table()


def _losses(rows, seed=0):
    """Of two models, of which the first is better by a tenth."""
    return np.random.default_rng(seed).exponential([[1.0], [1.1]], size=(2, rows))


class Compare:
    def setup(self):
        needs("compare")
        self.losses = _losses(2 * ROWS)
        self.pairs = self.losses[:, :ROWS_FROM_PYTHON].T.tolist()
        self.time_compare()
        self.time_update()

    def time_compare(self):
        of.compare(*self.losses).interval()

    track_peak_memory = peak_memory(time_compare)

    def time_update(self):
        comparison = of.Comparison()
        for a, b in self.pairs:
            comparison.update(a, b)
        comparison.interval()

    def track_share_without_the_right_winner(self):
        return float(np.mean([of.compare(*_losses(3000, seed)).winner != 0 for seed in range(sized(200, 2))]))

    track_share_without_the_right_winner.unit = "share"
