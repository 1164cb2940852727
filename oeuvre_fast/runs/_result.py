"""A run's result, which is a dict of plain values."""

import math
from typing import Any, TypeAlias, TypedDict

from oeuvre_fast.metrics._readings import Gauge, Score
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.monitoring._monitor import Alert

AlertEntry: TypeAlias = dict[str, Any]


class Reading(TypedDict, total=False):
    """Of one metric. There is a `note` only if it is not defined, and a `from_row` only if that is not the first."""

    value: float
    lower: float
    upper: float
    note: str
    rows: int
    worse: bool
    overall: "Reading"
    from_row: int
    at_end: bool  # for a period with rows that a release with no totals saved, this is its last current reading


Readings: TypeAlias = dict[str, Reading]


class Gap(TypedDict):
    gap: float
    lower: float
    upper: float
    winner: str | None
    metric: str


class Result(TypedDict, total=False):
    """What `--json` prints."""

    status: str
    rows: int
    skipped: int
    steps: int
    metric: str
    level: float
    recommended: str
    estimates: dict[str, dict[str, float]]
    design_effect: float
    warnings: list[str]
    alerts: list[AlertEntry]
    stop: dict[str, str | None]
    # Only from `oeuvre run`.
    target: str
    task: str
    classes: list[str | None]
    learner: str
    loss: str
    constant: float | None
    columns: list[dict[str, str]]
    candidates: list[dict[str, Any]]  # the fields of each `Standing`
    # From `oeuvre score` and `oeuvre run --metrics`.
    metrics: Readings
    segments: dict[str, Readings]
    # Only from `oeuvre score`.
    cluster: str
    unlabelled: dict[str, Any]  # their "rows", and the "label" that they took, if any
    shards: int
    comparison: Gap
    predictions: dict[str, Readings]
    period: str | float
    timezone: str
    periods: dict[str, Readings]
    version: str
    versions: dict[str, Readings]
    # Only from `oeuvre demo`.
    truth: float
    streams: int
    accuracy: dict[str, dict[str, float]]


def alert_entry(alert: Alert) -> AlertEntry:
    lower, upper = alert.interval
    return {"step": alert.step, "value": alert.estimate, "lower": lower, "upper": upper, "threshold": alert.threshold}


def of_all_rows(card: Scorecard, level: float) -> Readings:
    def read(gauge: Gauge) -> Reading:
        value, lower, upper = gauge.reading(level)
        return _reading(value, lower, upper, gauge.note if math.isnan(value) else "")

    return {name: read(card[name]) | {"overall": read(card[name].overall) | _start(card)} for name in card.metrics}


def by_segment(card: Scorecard, level: float) -> dict[str, Readings]:
    """Worst first."""
    segments: dict[str, Readings] = {}
    if not card.segments:
        return segments
    plain, start = {row[:2]: row for row in card.table(level, overall=True)}, _start(card)
    for row in card.table(level)[len(card.metrics) :]:
        more: Reading = {"overall": as_reading(plain[row[:2]]) | start, "rows": row.rows, "worse": row.worse}
        segments.setdefault(str(row.segment), {})[row.metric] = as_reading(row) | more
    return segments


def _start(card: Scorecard) -> Reading:
    return {"from_row": row} if (row := card[card.metrics[0]].overall.first_row) > 1 else {}


def as_reading(row: Score) -> Reading:
    return _reading(row.estimate, row.lower, row.upper, row.note)


def _reading(value: float, lower: float, upper: float, note: str) -> Reading:
    reading: Reading = {"value": value, "lower": lower, "upper": upper}
    return reading | {"note": note} if note else reading
