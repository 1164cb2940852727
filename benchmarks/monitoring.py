"""The cost of monitoring, and how soon it finds a rise."""

import logging

import numpy as np

import oeuvre_fast as of
from benchmarks.common import loss_pairs, sized
from benchmarks.memory import kept_memory, peak_memory

STEPS = sized(1_000_000, 500)
logging.getLogger("oeuvre_fast.monitor").setLevel(logging.ERROR)


class Monitor:
    params = ("rise", "limit")
    param_names = ("watching",)

    def setup(self, watching):
        self.limit = 2.0 if watching == "limit" else None
        self.current, self.previous = loss_pairs(STEPS)
        self.pairs = np.c_[self.current, self.previous][: STEPS // 100].tolist()
        of.Monitor().update(1.0, 1.0)

    def time_update_many(self, watching):
        of.Monitor(limit=self.limit).update_many(self.current, self.previous, every=1000)

    def time_update(self, watching):
        monitor = of.Monitor(limit=self.limit)
        for current, previous in self.pairs:
            monitor.update(current, previous)


class KeyedMonitor:
    params = (10, 10_000)
    param_names = ("keys",)

    def setup(self, keys):
        rng = np.random.default_rng(0)
        self.keys, self.losses = rng.integers(keys, size=STEPS), rng.normal(size=STEPS) ** 2
        of.KeyedMonitor().update(0, 1.0)

    def time_update_many(self, keys):
        of.KeyedMonitor().update_many(self.keys, self.losses)

    track_peak_memory = peak_memory(time_update_many)
    track_kept_memory = kept_memory(time_update_many)


class Delay:
    params = (sized([1000, 100_000], [100]), [1.3, 2.0])
    param_names = ("step", "factor")

    def track_median_delay(self, step, factor):
        wait, delays = sized(10_000, 100), []
        for seed in range(sized(50, 2)):
            losses = np.random.default_rng(seed).normal(size=step + wait) ** 2
            losses[step:] *= factor
            monitor = of.Monitor()
            monitor.update_many(losses, every=wait)
            delays.append(next((alert.step - step for alert in monitor.alerts if alert.step > step), wait))
        return float(np.median(delays))

    track_median_delay.unit = "steps"
