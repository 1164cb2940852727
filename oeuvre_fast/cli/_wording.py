"""Names and numbers as people read them."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from oeuvre_fast.metrics._definitions import metric_named

_ESTIMATORS = {
    "blended": ("Blended", "follows drift, allows for runs"),
    "oeuvre": ("OEUVRE", "little bias if shuffled, but noisier"),
    "prequential": ("Prequential", "mean of all losses so far; lags"),
    "window": ("Window", "mean of the latest losses"),
    "ema": ("EMA", "exponential moving average"),
    "fading": ("Fading factor", "mean that discounts old losses"),
    "polynomial": ("Polynomial mean", "memory grows with the stream"),
    "adwin": ("ADWIN", "mean since the last change"),
}
_METRICS = {
    "squared": "squared error",
    "absolute": "absolute error",
    "huber": "Huber loss",
    "logistic": "log loss",
    "softmax": "log loss",
    "hinge": "hinge loss",
    "error_rate": "error rate",
}
_MOST_NAMES = 30


def estimator(name: str) -> tuple[str, str]:
    """Its label, and a remark on it."""
    return _ESTIMATORS.get(name, (name, ""))


def metric(name: str) -> str:
    with contextlib.suppress(ValueError):
        return _METRICS.get(name) or metric_named(name).title
    return name


def heading(name: str) -> str:
    """A metric's name at the head of a row or a column."""
    title = metric(name).removesuffix(" ratio").replace("Brier score", "Brier")
    return title[0].upper() + title[1:]


def interval_heading(level: float) -> str:
    return f"{100 * level:g}% interval"


def figure(value: float) -> str:
    """Four significant digits, or all those before the point."""
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e7 else f"{value:#.4g}" if value else "0"


def span(estimate: Mapping[str, Any]) -> str:
    """The interval, if the estimator has one."""
    if "lower" not in estimate:
        return ""
    known = math.isfinite(estimate["upper"] - estimate["lower"])
    return f"{figure(estimate['lower'])} to {figure(estimate['upper'])}" if known else "not known yet"


def segment_of(alert: Mapping[str, Any]) -> str:
    return "" if alert.get("segment") is None else f" in {alert['segment']!r}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
