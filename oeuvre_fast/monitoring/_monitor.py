"""`Monitor`: an `Alert` when the loss is above a limit, or has risen from its best."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import Setting, number, whole_number
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.pointers import part
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._blend_kernel import BlendState
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._design_effect import steady_steps
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._keyed import Key
from oeuvre_fast.estimators._summaries import check_used
from oeuvre_fast.monitoring._detector import ALERT_SIZE, Detector, log_size, watch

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


def alerts_in(log: np.ndarray, key: Key | None = None, highest: float = math.inf) -> list[Alert]:
    """Take the alerts out of a kernel's log. `highest` is the greatest loss that there can be."""
    alerts = []
    for step, mean, error, threshold in log[1 : 1 + ALERT_SIZE * int(log[0])].reshape(-1, ALERT_SIZE).tolist():
        half = _STANDARD_ERRORS * error
        lower = max(mean - half, min(mean, threshold))  # the alert itself rules out anything less
        alerts.append(Alert(int(step), mean, (min(lower, highest), min(mean + half, highest)), threshold, key))
    log[0] = 0
    return alerts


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
        self.alerts += alerts_in(log, key, highest)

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


class MonitorState(Record):
    blend: BlendState
    test: Detector


def _update(
    s: MonitorState, log: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    if len(weight):
        s.test.skipped += weight[0] - 1
    current = part(current, 0, steady_steps(s.blend.runs, len(current)))
    watch(s.test, s.blend.runs, log, current, previous)
    return blend.update(s.blend, log, current, previous, weight, out)


class Monitor(BlendedOeuvre):
    """Raises an alert when the loss is above a limit or, with no limit, when it has risen from its best.

    One episode of high loss gives one alert. Alerts go to `alerts`, to the callback, and as warnings to the logger
    "oeuvre_fast.monitor". The monitor is also an estimator, with the estimate and interval of `BlendedOeuvre`. For a
    model that no longer learns, leave out `previous`.

    Args:
        limit: The highest acceptable loss.
        alpha: A bound on the chance of ever raising a false alert, however long the monitor runs.
        min_rise: With no limit, the share by which the loss may rise without an alert, such as 0.1.
        warmup: How many first steps to ignore, as while a new model comes down to the limit.
        callback: Called with each `Alert`: at once from `update`, and before they return from calls on arrays.

    Examples:
        >>> monitor = Monitor()
        >>> _ = monitor.update_many([0.1, 0.3] * 500 + [0.5, 0.7] * 500)
        >>> [(alert.step, round(alert.estimate, 1)) for alert in monitor.alerts]
        [(1024, 0.6)]
    """

    callback = Setting(checked_callback)
    _given_callback: Callable[[Alert], object] | None
    _buffer_size = 0
    _migrations = older.MONITOR

    def __init__(
        self,
        *,
        limit: float | None = None,
        alpha: float = 0.05,
        min_rise: float = 0.0,
        warmup: int = 0,
        callback: Callable[[Alert], object] | None = None,
    ) -> None:
        self.limit = None if limit is None else number("limit", limit, least=-LARGEST, most=LARGEST)
        self.alpha = number("alpha", alpha, least=1e-15, most=0.5)
        self.min_rise = number("min_rise", min_rise, most=LARGEST)
        self.warmup = whole_number("warmup", warmup, least=0)
        self.callback = callback
        if limit is not None and min_rise:
            raise ValueError("min_rise is for a monitor with no limit; give one or the other")
        self._book = AlertBook()
        test = Detector.new(
            limit=math.nan if self.limit is None else self.limit,
            min_rise=self.min_rise,
            critical_wealth=1 / self.alpha,
            warmup=self.warmup,
        )
        state = MonitorState.new(test=test)
        engine = EstimatorEngine(_update, state, columns=blend.COLUMNS, needs_previous=False)
        self._start_watched(engine, state["blend"])
        self._make_room(1)

    @property
    def alerts(self) -> list[Alert]:
        """Every alert so far, oldest first."""
        return list(map(self._book.present, self._book.alerts))

    @property
    def alerting(self) -> bool:
        """Whether the last alert's episode is still going on."""
        return bool(self._engine.state["test"]["alerting"][0])

    def _make_room(self, steps: int) -> None:
        """For the kernel's log of alerts, which is empty between calls."""
        self._engine.memory = self._log = np.zeros(log_size(steps))
        self._room, self._logged, self._inbox = steps, self._log[:1].data, None  # the old inbox knows the old log

    def _before(self, steps: int, weighted: bool) -> None:
        if steps > self._room:
            self._make_room(max(steps, 2 * self._room))

    def _after(self) -> None:
        if self._logged[0] or self._book.has_news:
            self._book.collect(self._log, highest=self._engine.known_range[1])
            self._book.deliver(self._given_callback)
        if self._has_huge[0] > 0:  # which spares each step a call
            super()._after()

    def _get_state(self) -> State:
        return super()._get_state() | {"memory": NOTHING, "alerts": self._book.get_state()}

    def _set_state(self, state: State) -> None:
        super()._set_state(state | {"memory": self._log})
        check_used(self._engine.state["test"])
        self._book.set_state(state["alerts"])
