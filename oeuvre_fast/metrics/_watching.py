"""`MetricMonitor`: a `Monitor` of one of a scorecard's metrics, which speaks in that metric's terms."""

from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._core.settings import number
from oeuvre_fast.metrics._definitions import metric_named
from oeuvre_fast.monitoring._monitor import Alert, Monitor

_MOST_ZEROS = 1000  # first rows that a limit on a mean score passes over


class MetricAlert(Alert):
    """Its numbers are values of the `metric`, and `side` says whether that is "above" or "below" the threshold."""

    metric: str
    side: str

    def __str__(self) -> str:
        whose = "" if self.key is None else f" of {self.key!r}"
        return self._described(f"the {metric_named(self.metric).title}{whose} is {self.side}")


class MetricMonitor(Monitor):
    """Its scorecard feeds it. It tests the metric's loss or, if that must not fall, its negative."""

    def __init__(
        self,
        metric: str,
        *,
        limit: float | None = None,
        alpha: float = 0.05,
        min_rise: float = 0.0,
        warmup: int = 0,
        callback: Callable[[Alert], object] | None = None,
    ) -> None:
        super().__init__(limit=limit, alpha=alpha, min_rise=min_rise, warmup=warmup, callback=callback)
        self.metric, self._book.present = metric, self._as_metric
        self.suit(2)

    def suit(self, classes: int) -> None:
        """Take the metric as it is among so many classes."""
        self._metric, limit = metric_named(self.metric).among(classes), self.limit
        name, test = self._metric.name, self._engine.state["test"]
        if name == "calibration" and limit in (None, 1):
            raise ValueError("calibration can go wrong either way: give a limit above 1, such as 1.2, or one below 1")
        self._range = self._metric.tally.least, self._metric.tally.most  # of the loss
        self._sign = -1.0 if name == "calibration" and limit and limit > 1 else 1.0
        if limit is not None:
            least, most = sorted(self._value_of(np.array(self._range) * self._sign))
            test["limit"] = self._sign * self._metric.scale.to_loss(
                np.array(number("limit", limit, least=least, most=most))
            )
        if name == "rmse":
            test["min_rise"] = (1 + self.min_rise) ** 2 - 1

    def take(self, pairs: np.ndarray, weight: np.ndarray) -> None:
        """Take the metric's two losses for each row. A row that does not count has a weight of 0, so steps are rows."""
        counts = ~np.isnan(pairs[0])
        if self._range[0] < 0 and self.limit is not None and not self._engine.state["test"]["steps"][0]:
            # A score such as a click is mostly 0. Until another value has come, the bets would take 0 for the best.
            is_late = self.steps + np.arange(len(counts)) >= _MOST_ZEROS
            counts &= np.logical_or.accumulate(counts & (is_late | (pairs[0] != 0)))
        current, previous = self._sign * np.where(counts, pairs, 0.0)
        is_even = not len(weight) and counts.all() and not self._engine.skips["steps"][0]
        weights = None if is_even else counts * (weight if len(weight) else 1.0)
        self.update_many(current, previous, every=1 << 40, sample_weight=weights)

    def _after(self) -> None:
        """Alerts wait for `deliver`, so that a callback finds the whole scorecard up to date."""
        self._book.collect(self._log)

    def deliver(self) -> None:
        self._book.deliver(self.callback)

    def _value_of(self, tested: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self._metric.scale.of_loss(np.clip(self._sign * tested, *self._range) + 0.0)

    @property
    def estimate(self) -> float:
        return float(self._value_of(np.array(super().estimate)))

    def _bounds(
        self, columns: np.ndarray, level: float, anytime: bool, known_range: Range = UNBOUNDED
    ) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.sort(self._value_of(np.array(super()._bounds(columns, level, anytime))), axis=0)
        return lower, upper

    def _as_metric(self, alert: Alert) -> Alert:
        value, threshold, *ends = self._value_of(np.array([alert.estimate, alert.threshold, *alert.interval])).tolist()
        threshold = threshold if self.limit is None else self.limit
        if self._sign * alert.estimate > self._range[1]:
            # The losses of a metric such as AUC are right to first order. This far out, they only show the side.
            ends = [value, threshold]
        shown = MetricAlert(alert.step, value, (min(ends), max(ends)), threshold, alert.key)
        shown.metric = self.metric if metric_named(self.metric) is self._metric else self._metric.name
        shown.side = "below" if self._metric.scale.higher_is_better and self._sign > 0 else "above"
        return shown
