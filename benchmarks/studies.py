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


class Features:
    params = ("sweep, runs kept", "all-steps intervals", "monitor, recurring drift", "anchors, correlated rows")
    param_names = ("feature",)

    def setup(self, feature):
        from oeuvre_fast import studies

        if not hasattr(studies, "Sweep"):
            raise NotImplementedError("this commit has no Sweep")
        stream, estimator, options = studies.LinearRegression, of.Oeuvre(), {}
        match feature:
            case "sweep, runs kept":
                streams, options = studies.Sweep(stream, features=[5, 20]), {"keep_runs": True}
            case "all-steps intervals":
                streams, options = stream(), {"anytime": True}
            case "monitor, recurring drift":
                streams, estimator = stream(drift="recurring"), of.Monitor()
            case _:
                streams, estimator = stream(correlation=0.5), of.BlendedOeuvre(anchored=True)
        size = {"seeds": sized(100, 2), "steps": sized(10_000, 100)}
        self.study = studies.Study(streams=streams, learners=of.OGD(), estimators=estimator, **size, **options)
        self.time_study(feature)

    def time_study(self, feature):
        self.study.run(threads=1).to_markdown()


class Memory:
    params = ("usual", "ten times the seeds", "ten times the steps")
    param_names = ("size",)

    def study(self, size):
        seeds = sized(1000, 4) * (10 if "seeds" in size else 1)
        steps = sized(1000, 100) * (10 if "steps" in size else 1)
        make_study("regression", seeds, steps).run(threads=2)

    track_peak_memory = peak_memory(study)
    track_kept_memory = kept_memory(study)
