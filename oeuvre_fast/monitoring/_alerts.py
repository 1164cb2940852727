"""`Alert`, and how monitors keep and deliver alerts."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast.estimators._keyed import Key
from oeuvre_fast.monitoring._detector import ALERT_SIZE

_LOGGER = logging.getLogger("oeuvre_fast.monitor")

# Wider than the usual 1.96, since an alert picks both its moment and its steps.
_STANDARD_ERRORS = 3.0


class Alert(NamedTuple):
    """The start of an episode of high loss.

    Attributes:
        step: The step that raised it, from 1. Each key of a `KeyedMonitor` counts its own steps.
        estimate: The mean loss since the likely start of the episode.
        interval: An approximate 95% interval for that loss.
        threshold: What the loss is above: the limit, or the best loss so far with `min_rise` added.
        key: The key, in a `KeyedMonitor`.
    """

    step: int
    estimate: float
    interval: tuple[float, float]
    threshold: float
    key: Key | None = None

    def __str__(self) -> str:
        whose = "" if self.key is None else f" of {self.key!r}"
        return self._described(f"the loss{whose} is above")

    def _described(self, finding: str) -> str:
        return (
            f"step {self.step:,}: {finding} {self.threshold:.4g}, at about {self.estimate:.4g} "
            f"({self.interval[0]:.4g} to {self.interval[1]:.4g})"
        )


def checked_callback(callback: Callable[[Alert], object] | None) -> Callable[[Alert], object] | None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one alert; got {callback!r}")
    return callback


def _as_it_is(alert: Alert) -> Alert:
    return alert


class AlertBook:
    """A monitor's alerts, and how many of them have been delivered."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self.present: Callable[[Alert], Alert] = _as_it_is  # turns one into what the user is given
        self._delivered = 0
        self.has_news = False  # whether an alert may be waiting to be delivered

    def collect(self, log: np.ndarray, key: Key | None = None, highest: float = math.inf) -> None:
        """Take the alerts out of a kernel's log. `highest` is the greatest loss that there can be."""
        for step, mean, error, threshold in log[1 : 1 + ALERT_SIZE * int(log[0])].reshape(-1, ALERT_SIZE).tolist():
            half = _STANDARD_ERRORS * error
            lower = max(mean - half, min(mean, threshold))  # the alert itself rules out anything less
            self.alerts.append(Alert(int(step), mean, (min(lower, highest), min(mean + half, highest)), threshold, key))
        log[0] = 0

    def deliver(self, callback: Callable[[Alert], object] | None) -> None:
        """Log and pass on each new alert once. If the callback raises, the later ones wait for the next call."""
        self.has_news = True
        while self._delivered < len(self.alerts):
            alert = self.present(self.alerts[self._delivered])
            self._delivered += 1
            _LOGGER.warning("%s", alert, extra={"alert": alert})
            if callback is not None:
                callback(alert)
        self.has_news = False

    def get_state(self) -> State:
        rows = [[a.step, a.estimate, *a.interval, a.threshold, a.key] for a in self.alerts]
        return {"rows": rows, "delivered": self._delivered}

    def set_state(self, state: State) -> None:
        self.alerts = [Alert(step, mean, (low, high), *rest) for step, mean, low, high, *rest in state["rows"]]
        self._delivered, self.has_news = state["delivered"], True
