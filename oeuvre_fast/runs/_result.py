"""A run's result, which is a dict of plain values."""

from typing import Any, TypeAlias, TypedDict

from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.monitoring._monitor import Alert

AlertEntry: TypeAlias = dict[str, Any]


class Reading(TypedDict, total=False):
    """Of one metric. There is a `note` only if it is not defined."""

    value: float
    lower: float
    upper: float
    note: str
    rows: int
    worse: bool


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
    comparison: Gap
    predictions: dict[str, Readings]
    period: str | float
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


def overall(card: Scorecard, level: float) -> Readings:
    """Each metric for all the rows together."""
    return {name: _reading(*card[name].reading(level), card[name].note) for name in card.metrics}


def by_segment(card: Scorecard, level: float, judged: bool = True) -> dict[str, Readings]:
    """Worst first. If they are `judged`, each says whether it is surely worse than the whole."""
    segments: dict[str, Readings] = {}
    for row in card.table(level)[len(card.metrics) :]:
        reading = _reading(row.estimate, row.lower, row.upper, row.note)
        reading |= {"rows": row.rows, "worse": row.worse} if judged else {"rows": row.rows}
        segments.setdefault(str(row.segment), {})[row.metric] = reading
    return segments


def _reading(value: float, lower: float, upper: float, note: str) -> Reading:
    reading: Reading = {"value": value, "lower": lower, "upper": upper}
    return reading | {"note": note} if note else reading
