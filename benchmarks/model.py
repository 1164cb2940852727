"""`OnlineModel`: whole tables, single events, and labels that come late."""

import oeuvre_fast as of
from benchmarks.common import census_table, click_table, needs, sized
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.races.events import array_events, census_events, serve, sparse_events


def _text_table(kind):
    import polars as pl

    table = census_table(sized(10_000 if kind == "dicts" else 100_000, 300))
    if kind == "Polars":
        return pl.from_arrow(table)
    return {"pandas": table.to_pandas, "Arrow": lambda: table, "dicts": table.to_pylist}[kind]()


class Tables:
    """Six columns of numbers, eight of text, and a text label."""

    params = ("pandas", "Polars", "Arrow", "dicts")
    param_names = ("container",)

    def setup(self, kind):
        needs("OnlineModel")
        self.table, self.model = _text_table(kind), of.OnlineModel()
        self.model.learn_many(self.table, "y", every=1000)
        self.time_predict_proba(kind)

    def time_learn_many(self, kind):
        of.OnlineModel().learn_many(self.table, "y", every=1000)

    def time_predict_proba(self, kind):
        self.model.predict_proba(self.table)

    track_peak_memory = peak_memory(time_learn_many)
    track_kept_memory = kept_memory(time_learn_many)


class Clicks:
    """Thirteen counts with gaps, and 26 IDs of up to a million values."""

    def setup(self):
        needs("OnlineModel")
        self.table = click_table(sized(100_000, 300), most=sized(1_000_000, 100))
        self.time_learn_many()

    def time_learn_many(self):
        return of.OnlineModel().learn_many(self.table, "label", every=1000)

    def track_mean_loss(self):
        return float(of.OnlineModel().learn_many(self.table, "label").current.mean())

    track_mean_loss.unit = "loss"
    track_peak_memory = peak_memory(time_learn_many)
    track_kept_memory = kept_memory(time_learn_many)


class Quality:
    unit = "loss"

    def setup(self):
        needs("OnlineModel")

    def track_mean_loss(self):
        return float(of.OnlineModel().learn_many(census_table(sized(20_000, 300)), "y").current.mean())


EVENTS, SPARSE_WIDTH = sized(10_000, 50), sized(1 << 20, 1 << 10)


class Events:
    """Each event is predicted and learnt, and then the loss is read."""

    params = ("array", "dict", "dict, with metrics", "sparse")
    param_names = ("event",)

    def setup(self, kind):
        needs("OnlineModel")
        self.settings = {}
        if kind == "sparse":
            self.events, self.settings = sparse_events(EVENTS, SPARSE_WIDTH), {"n_features": SPARSE_WIDTH}
        else:
            self.events = array_events(EVENTS) if kind == "array" else census_events(EVENTS)
        if "metrics" in kind:
            needs("OnlineModel", "metrics")
            self.settings = {"metrics": ["auc", "f1"]}
        self.time_serve(kind)

    def time_serve(self, kind):
        serve(of.OnlineModel(task="binary", **self.settings), self.events)

    track_peak_memory = peak_memory(time_serve)
    track_kept_memory = kept_memory(time_serve)


class LateLabels:
    params = ("100 events later", "never")
    param_names = ("labels",)

    def setup(self, labels):
        needs("OnlineModel.label")
        self.events, self.delay = census_events(EVENTS), EVENTS if labels == "never" else sized(100, 5)
        self.time_serve(labels)

    def time_serve(self, labels):
        model = of.OnlineModel(task="binary", max_waiting=EVENTS // 5)
        for number, (x, _) in enumerate(self.events):
            model.predict_proba_one(x, id=number)
            if (due := number - self.delay) >= 0:
                model.label(due, self.events[due][1])

    track_peak_memory = peak_memory(time_serve)
    track_kept_memory = kept_memory(time_serve)
