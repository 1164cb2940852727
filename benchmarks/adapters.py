"""The cost of training other libraries' models through the adapters, and of exporting to Prometheus."""

import oeuvre_fast as of
from benchmarks.common import click_log, linear_data, needs, sized
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.races.adapting import CASES


class Adapter:
    params = (tuple(CASES),)
    param_names = ("case",)

    def setup(self, case):
        self.job = CASES[case]()[0]
        self.job.run()

    def time_train(self, case):
        self.job.run()

    track_peak_memory = peak_memory(time_train)
    track_kept_memory = kept_memory(time_train)


class ScikitLearnEstimator:
    def setup(self):
        self.X, self.y = linear_data(sized(200_000, 300), 32, "logistic")
        self.time_fit()

    def time_fit(self):
        from oeuvre_fast.adapters.sklearn import OnlineClassifier

        OnlineClassifier(random_state=0).fit(self.X, self.y)


class Prometheus:
    def setup(self):
        needs("adapters.prometheus")
        from oeuvre_fast.adapters.prometheus import Collector

        y, chances, keys = click_log(sized(50_000, 300), segments=50)
        card = of.Scorecard(["log_loss", "auc", "f1"])
        card.update_many(y, chances, by=keys)
        self.collector = Collector(card)
        self.time_collect()

    def time_collect(self):
        list(self.collector.collect())
