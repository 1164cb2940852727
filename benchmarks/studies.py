"""Studies: time on each stream, and memory as seeds and steps grow tenfold."""

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.memory import kept_memory, peak_memory


def make_study(kind, seeds, steps):
    from oeuvre_fast.studies import Classification, Experts, LinearRegression, Study, Table, Tuned

    stream, learner = {
        "regression": (LinearRegression(), of.OGD()),
        "heavy tails and drift": (LinearRegression(tails=5, drift="gradual"), of.OGD()),
        "Beta experts": (Experts(), of.Hedge()),
        "Bernoulli experts": (Experts(losses="bernoulli"), of.Hedge()),
        "classification": (Classification(), of.OGD(loss="logistic")),
        "table": (Table(*linear_data(1000, 8)), of.OGD()),
    }[kind]
    estimators = [of.Oeuvre(), of.BlendedOeuvre(), Tuned(of.SlidingWindow, size=[100, 1000])]
    return Study(streams=stream, learners=learner, estimators=estimators, seeds=seeds, steps=steps)


class Streams:
    params = ("regression", "heavy tails and drift", "Beta experts", "Bernoulli experts", "classification", "table")
    param_names = ("stream",)

    def setup(self, kind):
        make_study(kind, 1, 100).run()
        self.study = make_study(kind, sized(200, 2), sized(10_000, 100))

    def time_study(self, kind):
        self.study.run(threads=1)


class Memory:
    params = ("usual", "ten times the seeds", "ten times the steps")
    param_names = ("size",)

    def study(self, size):
        seeds = sized(1000, 4) * (10 if "seeds" in size else 1)
        steps = sized(1000, 100) * (10 if "steps" in size else 1)
        make_study("regression", seeds, steps).run(threads=2)

    track_peak_memory = peak_memory(study)
    track_kept_memory = kept_memory(study)
