"""Saving and loading each kind of object that can grow large."""

from functools import partial
from pathlib import Path

import numpy as np

import oeuvre_fast as of
from benchmarks.common import click_log, needs, sized
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.races.events import census_events


def _default_model(features):
    learner, estimator = of.Standardised(of.OGD()), of.BlendedOeuvre()
    of.evaluate(learner, np.eye(2, features), [0.0, 1.0], estimator=estimator)
    return learner, estimator


def _waiting_model():
    needs("OnlineModel.label")
    model = of.OnlineModel(task="binary")
    for number, (x, y) in enumerate(census_events(sized(5000, 20))):
        model.predict_proba_one(x, id=number)
        if number % 2:
            model.label(number, y)
    return model


def _scorecard():
    needs("Scorecard")
    y, chances, keys = click_log(sized(50_000, 100), sized(1000, 5))
    card = of.Scorecard(["log_loss", "auc", "f1"])
    card.update_many(y, chances, by=keys)
    return card


def _keyed_monitor():
    _, losses, keys = click_log(sized(100_000, 100), sized(10_000, 5))
    monitor = of.KeyedMonitor()
    monitor.update_many(keys, losses)
    return monitor


OBJECTS = {
    "32 features": partial(_default_model, 32),
    "2**17 features": partial(_default_model, sized(1 << 17, 64)),
    "OnlineModel with waiting events": _waiting_model,
    "Scorecard with segments": _scorecard,
    "KeyedMonitor": _keyed_monitor,
}


class Checkpoint:
    params = (tuple(OBJECTS),)
    param_names = ("object",)

    def setup(self, name):
        self.saved = OBJECTS[name]()
        self.round_trip(name)

    def time_save(self, name):
        of.save(self.saved, "saved.ckpt")

    def time_load(self, name):
        of.load("saved.ckpt")

    def round_trip(self, name):
        self.time_save(name)
        self.time_load(name)

    track_peak_memory = peak_memory(round_trip)
    track_kept_memory = kept_memory(round_trip)

    def track_file_size(self, name):
        return Path("saved.ckpt").stat().st_size / 1000

    track_file_size.unit = "kB"
