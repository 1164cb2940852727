"""A run's result, which is a dict, and its JSON."""

import json
import math
from typing import Any, TypeAlias, TypedDict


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
    alerts: list[dict[str, Any]]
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


def as_json(result: Result) -> str:
    return json.dumps(_finite(result), allow_nan=False)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
