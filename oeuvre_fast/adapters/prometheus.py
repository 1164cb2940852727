"""Estimates, metrics and alerts for Prometheus to scrape."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._inputs.containers import is_a
from oeuvre_fast.adapters._pairing import Adapter, needing
from oeuvre_fast.adapters._scrape import FAMILIES, Scrape
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._online import OnlineModel
from oeuvre_fast.monitoring._keyed import KeyedMonitor

with needing("prometheus", "prometheus-client"):
    from prometheus_client import Metric

__all__ = ["Collector"]

Source: TypeAlias = OnlineModel | Scorecard | Estimator | KeyedMonitor | Adapter


class Collector:
    """Reads its source at each scrape, so feeding costs nothing more. Register it with a `prometheus_client` registry.

    Args:
        source: An `OnlineModel`, a `Scorecard`, an estimator, a monitor or an adapter. For a dict of them, each
            series has its source's name as the label `model`.
        prefix: The start of every metric's name. Collectors in one registry need different ones.
        level: That of the intervals.
        max_segments: How many of a source's segments or keys have series. They are those that came first.

    Example:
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
