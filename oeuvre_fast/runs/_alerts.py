"""`Watch`: the alerts of a log of predictions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast.io._reader import PredictionBatch
from oeuvre_fast.metrics._board import Losses
from oeuvre_fast.metrics._definitions import metric_named
from oeuvre_fast.metrics._watching import MetricAlert, MetricMonitor
from oeuvre_fast.monitoring._monitor import Alert
from oeuvre_fast.monitoring._panel import Panel
from oeuvre_fast.monitoring._usual import WEEK

_MOST_SEGMENTS = 10_000  # as on a scorecard
_HOUR = 3.6e9  # microseconds


class Watch:
    """`settings` are those of a `MetricMonitor`. `has_segments` and `is_dated` say what the log's batches have.

    A `Panel` watches the segments. It watches the whole too where a cycle or the segments' mix could pass for a rise,
    and otherwise a monitor does. The whole has half of `alpha` if there are segments.
    """

    def __init__(self, metric: str, settings: Mapping[str, Any], has_segments: bool, is_dated: bool) -> None:
        self._terms = terms = MetricMonitor(metric, **settings)
        self.settings = [terms]  # what a resumed run must share with the saved one
        self._has_cycles, alpha = is_dated and terms.limit is None, terms.alpha / (1 + has_segments)
        self._panel: Panel | None = None
        self._monitor: MetricMonitor | None = None
        self._first_hour = math.nan  # after a checkpoint of an earlier release
        if has_segments or self._has_cycles:
            test, named = terms._engine.state["test"][0], metric_named(metric)
            self._panel = Panel(
                _MOST_SEGMENTS,
                limit=test["limit"],
                min_rise=test["min_rise"],
                alpha=alpha,
                warmup=terms.warmup,
                is_squared=named.name in ("mse", "rmse", "r2"),
                is_signed=named.tally.least < 0,
            )
        if self._panel is None or terms.limit is not None:
            self._monitor = MetricMonitor(metric, **{**settings, "alpha": max(alpha, 1e-15)})

    @property
    def alerting(self) -> int:
        """How many alerts are still in force."""
        whole, *segments = self._panel.alerting.tolist() if self._panel else [False]
        return (self._monitor.alerting if self._monitor else whole) + sum(segments)

    def take(
        self, batch: PredictionBatch, rows: slice, losses: Losses, wall_time: np.ndarray | None
    ) -> list[tuple[int, MetricAlert]]:
        """Each alert that these rows of the batch raise, with its row in the batch. An alert's `key` is its segment.

        `losses` are of those rows. So is `wall_time`, if the log is dated: microseconds since 1970 on the local clock.
        """
        weights = NOTHING if batch.weight is None else batch.weight[rows]
        hours = wall_time / _HOUR if self._has_cycles and wall_time is not None else NOTHING
        found, monitored = self._monitor_rows(losses.in_whole, weights, hours)
        if self._panel:
            tested = self._terms._sign * np.array([losses.in_whole[0], losses.in_segment[0]])
            for row, alert in self._panel.take(tested, None if batch.by is None else batch.by[rows], weights, hours):
                if alert.key is not None or row >= monitored:
                    found.append((row, self._terms._as_metric(alert)))
        return [(rows.start + row, alert) for row, alert in sorted(found, key=lambda pair: pair[0])]  # type: ignore[misc]

    def _monitor_rows(
        self, pairs: np.ndarray, weights: np.ndarray, hours: np.ndarray
    ) -> tuple[list[tuple[int, Alert]], int]:
        """The monitor's alerts, and how many of the rows it took.

        Only one from an earlier release is given hours. It knows no cycles, so it serves until the panel has a week.
        """
        if not (monitor := self._monitor):
            return [], 0
        count = pairs.shape[1]
        if len(hours):
            self._first_hour = float(hours[0]) if math.isnan(self._first_hour) else self._first_hour
            if len(later := np.flatnonzero(hours >= self._first_hour + WEEK)):
                self._monitor, count = None, int(later[0])
        before, told = monitor.steps, len(monitor.alerts)
        monitor.take(pairs[:, :count], weights[:count])
        return [(alert.step - before - 1, alert) for alert in monitor.alerts[told:]], count

    def get_state(self) -> State:
        panel = self._panel and self._panel.get_state()
        return {"monitor": self._monitor, "first_hour": self._first_hour, "panel": panel}

    def set_state(self, state: State) -> None:
        self._monitor, self._first_hour = state["monitor"], state["first_hour"]
        if self._panel:
            self._panel.set_state(state["panel"])

    def go_on_from(self, monitor: MetricMonitor) -> None:
        """Earlier releases kept only this, on the current version's scorecard. It goes on watching the whole."""
        self._monitor = monitor
