"""Estimates, metrics and alerts for Prometheus to scrape."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from oeuvre_fast._core.locking import Locks
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.containers import UserData, is_a
from oeuvre_fast.adapters._pairing import Adapter, needing
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.metrics._definitions import METRICS, metric_named
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.metrics._watching import MetricMonitor
from oeuvre_fast.model._online import OnlineModel
from oeuvre_fast.monitoring._keyed import KeyedMonitor
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.stopping._early_stopping import EarlyStopping

Labels: TypeAlias = tuple[tuple[str, str], ...]

_PARTS = {
    "": "The {what}.",
    "_lower": "The lower end of a {{level}} interval for the {what}.",
    "_upper": "The upper end of a {{level}} interval for the {what}.",
}
# Each metric has a name of its own, and segments do not share one with the whole, so that any family can be averaged.
_ESTIMATES = {
    "loss": "current model's expected loss",
    "key_loss": "current loss of a key",
    "served_loss": "recent loss of the predictions whose labels came later",
    **{name: f"current model's {metric.title}" for name, metric in METRICS.items()},
    **{f"segment_{name}": f"current model's {metric.title} in a segment" for name, metric in METRICS.items()},
}
FAMILIES = {name + part: text.format(what=what) for name, what in _ESTIMATES.items() for part, text in _PARTS.items()}
FAMILIES |= {
    "steps_total": "Steps that the estimate has taken.",
    "stopped": "Whether the stopping rule has stopped.",
    "alerts_total": "Alerts raised.",
    "alerting": "Monitors or keys whose last alert is still in force.",
    "rows_total": "Rows that the scorecard has had.",
    "skipped_rows_total": "Rows of the input that could not be used.",
    "segment_rows_total": "Rows that a segment has had.",
    "omitted_segments": "Segments that have no series, as there are too many.",
    "key_steps_total": "Steps that a key has taken.",
    "key_alerts_total": "Alerts raised for a key.",
    "key_alerting": "Whether a key's last alert is still in force.",
    "omitted_keys": "Keys that have no series, as there are too many.",
    "waiting_events": "Events that wait for their labels.",
    "expired_events_total": "Events that were forgotten before their labels came.",
    "late_labels_total": "Labels that came for waiting events.",
}

with needing("prometheus", "prometheus-client"):
    from prometheus_client import Metric

__all__ = ["Collector"]

Source: TypeAlias = OnlineModel | Scorecard | Estimator | KeyedMonitor | Adapter


class Scrape:
    """`series` has each value, by the name of its family and then by its labels."""

    def __init__(self, level: float, max_segments: int) -> None:
        self._level, self._most = level, max_segments
        self.series: dict[str, dict[Labels, float]] = {}

    def add(self, name: str, value: float, labels: Labels = ()) -> None:
        """What is not defined is left out. Counts with the same labels, as of two monitors, add up."""
        if math.isfinite(value):
            family = self.series.setdefault(name, {})
            family[labels] = family.get(labels, 0.0) + float(value)

    def read(self, source: UserData, labels: Labels = ()) -> None:
        if isinstance(source, Mapping):
            for name, one in zip(_texts(source), source.values(), strict=True):
                self.read(one, (("model", name),))
        elif isinstance(source, OnlineModel):
            self._model(source, labels)
        elif isinstance(source, Scorecard):
            self._scorecard(source, labels)
        elif isinstance(source, KeyedMonitor):
            self._keys(source, labels)
        elif isinstance(source, Estimator):
            self._estimator(source, labels)
        elif source is not None:  # an adapter. Those that follow scikit-learn have these only once they are fitted
            for name in "estimator", "scorecard":
                self.read(getattr(source, name if isinstance(source, Adapter) else f"{name}_", None), labels)

    def read_estimators(self, estimators: Mapping[str, Estimator], labels: Labels = ()) -> None:
        for name, estimator in zip(_texts(estimators), estimators.values(), strict=True):
            self._estimator(estimator, (*labels, ("estimator", name)))

    def _add_estimate(self, name: str, values: Iterable[float], labels: Labels) -> None:
        for part, value in zip(_PARTS, values, strict=False):
            self.add(name + part, value, labels)

    def _latest(self, estimator: Estimator) -> tuple[int, list[float]]:
        """Its steps, and its estimate and any bounds at that step."""
        with Locks([estimator]):
            while True:  # `update` takes no lock until its buffer is full
                steps, values = estimator.steps, [estimator.estimate]
                if estimator.traits.has_interval and (not isinstance(estimator, Oeuvre) or estimator.holds):
                    values += estimator.interval(self._level)
                if steps == estimator.steps:
                    return steps, [] if math.isnan(values[0]) else values

    def _estimator(self, estimator: Estimator, labels: Labels) -> None:
        steps, values = self._latest(estimator)
        self._add_estimate(_watched(estimator), values, labels)
        self.add("steps_total", steps, labels)
        if isinstance(estimator, Monitor):
            self._alerts(estimator, labels)
        if isinstance(estimator, EarlyStopping):
            self.add("stopped", estimator.stopped, labels)

    def _alerts(self, monitor: Monitor, labels: Labels) -> None:
        labels = *labels, ("metric", _watched(monitor))
        with Locks([monitor]):
            self.add("alerts_total", len(monitor.alerts), labels)
            self.add("alerting", monitor.alerting, labels)

    def _model(self, model: OnlineModel, labels: Labels) -> None:
        with Locks([model]):
            if isinstance(model.estimator, Mapping):
                self.read_estimators(model.estimator, labels)
            else:
                self._estimator(model.estimator, labels)
            self.read(model.scorecard, labels)
            labelled, values = self._latest(model.served)
            self._add_estimate("served_loss", values, labels)
            self.add("late_labels_total", labelled, labels)
            self.add("waiting_events", model.waiting, labels)
            self.add("expired_events_total", model.expired, labels)

    def _scorecard(self, card: Scorecard, labels: Labels) -> None:
        with Locks([card]):
            keys, table = card.segments, card.table(self._level)
            for monitor in card.monitors:
                self._alerts(monitor, labels)
        shown = dict(zip(keys, _texts(keys[: self._most]), strict=False))
        self.add("omitted_segments", len(keys) - len(shown), labels)
        for row in table:
            if row.segment is None or row.segment in shown:
                part, own = ("", ()) if row.segment is None else ("segment_", (("segment", shown[row.segment]),))
                values = row.estimate, row.lower, row.upper
                self._add_estimate(part + metric_named(row.metric).name, values, labels + own)
                if row.metric == card.metrics[0]:
                    self.add(f"{part}rows_total", row.rows, labels + own)

    def _keys(self, monitors: KeyedMonitor, labels: Labels) -> None:
        with Locks([monitors]):
            keys, steps, alerting = monitors.keys, monitors.steps, monitors.alerting
            columns = monitors.estimate, *monitors.interval(self._level)
            alerts = Counter(alert.key for alert in monitors.alerts)
        self.add("steps_total", steps.sum(), labels)
        self.add("alerts_total", alerts.total(), (*labels, ("metric", "loss")))
        self.add("alerting", alerting.sum(), (*labels, ("metric", "loss")))
        self.add("omitted_keys", max(len(keys) - self._most, 0), labels)
        for slot, text in enumerate(_texts(keys[: self._most])):
            own = *labels, ("key", text)
            self._add_estimate("key_loss", (column[slot] for column in columns), own)
            self.add("key_steps_total", steps[slot], own)
            self.add("key_alerts_total", alerts[keys[slot]], own)
            self.add("key_alerting", alerting[slot], own)


def _watched(estimator: Estimator) -> str:
    return metric_named(estimator.metric).name if isinstance(estimator, MetricMonitor) else "loss"


def _texts(keys: Iterable[object]) -> list[str]:
    """Label values in UTF-8. Keys that look alike, as 1 and "1" do, are told apart in the order in which they came."""
    texts: dict[str, None] = {}
    for key in keys:
        text = str(key).encode(errors="backslashreplace").decode()
        while text in texts:
            text += "'"
        texts[text] = None
    return list(texts)


class Collector:
    """Reads its source at each scrape, so feeding costs nothing more. Register it with a `prometheus_client` registry.

    Args:
        source: An `OnlineModel`, a `Scorecard`, an estimator, a monitor or an adapter. For a dict of them, each
            series has its source's name as the label `model`.
        prefix: The start of every metric's name. Collectors in one registry need different ones.
        level: That of the intervals.
        max_segments: How many of a source's segments or keys have series. They are those that came first.

    Examples:
        >>> from prometheus_client import CollectorRegistry
        >>> card, registry = Scorecard(["mae"]), CollectorRegistry()
        >>> registry.register(Collector({"demand": card}))
        >>> card.update(3.0, 2.5)
        >>> registry.get_sample_value("oeuvre_mae", {"model": "demand"})
        0.5
    """

    def __init__(
        self,
        source: Source | Mapping[str, Source],
        *,
        prefix: str = "oeuvre",
        level: float = 0.95,
        max_segments: int = 100,
    ) -> None:
        if not (isinstance(prefix, str) and re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", prefix)):
            raise ValueError(f"prefix must be a letter and then letters, digits or underscores; got {prefix!r}")
        error_rate(level)
        self._prefix, self._level = prefix, level
        self._max_segments = whole_number("max_segments", max_segments, least=0)
        self._source = (
            {name: _checked(one) for name, one in source.items()} if isinstance(source, Mapping) else _checked(source)
        )

    def describe(self) -> Iterator[Metric]:
        """Every name that it may come to use, so that a registry can refuse a clash before there are any data."""
        return map(self._family, FAMILIES)

    def collect(self) -> Iterator[Metric]:
        scrape = Scrape(self._level, self._max_segments)
        self._read(scrape)
        for name, series in scrape.series.items():
            family = self._family(name)
            for labels, value in series.items():
                family.add_sample(f"{self._prefix}_{name}", dict(labels), value)
            yield family

    def _read(self, scrape: Scrape) -> None:
        scrape.read(self._source)

    def _family(self, name: str) -> Metric:
        kind = "counter" if name.endswith("_total") else "gauge"
        meaning = FAMILIES[name].format(level=f"{100 * self._level:g}%")
        return Metric(f"{self._prefix}_{name.removesuffix('_total')}", meaning, kind)


def _checked(source: Source) -> Source:
    if isinstance(source, Source) or is_a(source, f"{__package__}.sklearn", "OnlineClassifier", "OnlineRegressor"):
        return source
    raise TypeError(
        f"a Collector reads an OnlineModel, a Scorecard, an estimator, a monitor or an adapter; got {source!r}"
    )
