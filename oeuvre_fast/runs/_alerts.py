"""`Watch`: the alerts of a log of predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast.io._reader import PredictionBatch
from oeuvre_fast.metrics._board import Losses
from oeuvre_fast.metrics._watching import MetricAlert, MetricMonitor


class Watch:
    """`settings` are those of a `MetricMonitor`. `has_segments` and `is_dated` say what the log's batches have."""

    def __init__(self, metric: str, settings: Mapping[str, Any], has_segments: bool, is_dated: bool) -> None:
        self.monitor = MetricMonitor(metric, **settings)
        self.settings = [MetricMonitor(metric, **settings)]  # what a resumed run must share with the saved one

    @property
    def alerting(self) -> int:
        """How many alerts are still in force."""
        return int(self.monitor.alerting)

    def take(
        self, batch: PredictionBatch, rows: slice, losses: Losses, wall_time: np.ndarray | None
    ) -> list[tuple[int, MetricAlert]]:
        """Each alert that these rows of the batch raise, with its row in the batch. An alert's `key` is its segment.

        `losses` are of those rows. So is `wall_time`, if the log is dated: microseconds since 1970 on the local clock.
        """
        before, told = self.monitor.steps, len(self.monitor.alerts)
        self.monitor.take(losses.in_whole, NOTHING if batch.weight is None else batch.weight[rows])
        return [(rows.start + alert.step - before - 1, alert) for alert in self.monitor.alerts[told:]]  # type: ignore

    def get_state(self) -> State:
        return {"monitor": self.monitor}

    def set_state(self, state: State) -> None:
        self.monitor = state["monitor"]

    def go_on_from(self, monitor: MetricMonitor) -> None:
        """Earlier releases kept only this, on the current version's scorecard."""
        self.monitor = monitor
