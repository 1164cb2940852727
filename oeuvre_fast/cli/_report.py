"""A run's result, which is a dict, as JSON or for people."""

import json
import math
from typing import TYPE_CHECKING, Any, TypedDict

from rich.table import Table
from rich.text import Text

from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._terminal import printable
from oeuvre_fast.cli._wording import count, figure, span
from oeuvre_fast.monitoring._alerts import Alert

if TYPE_CHECKING:
    from rich.console import RenderableType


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
    warnings: list[str]
    alerts: list[dict[str, float]]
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


def alert_entry(alert: Alert) -> dict[str, float]:
    lower, upper = alert.interval
    return {"step": alert.step, "value": alert.estimate, "lower": lower, "upper": upper, "threshold": alert.threshold}


def plan(lines: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for heading, text in lines:
        grid.add_row(heading, Text(printable(text)))
    return grid


def table(*headings: str) -> Table:
    """Columns under these headings. One that starts with > is set to the right."""
    made = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for heading in headings:
        made.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    return made


def brief(result: Result) -> str:
    """One short line."""
    main = result["estimates"][result["recommended"]]
    interval = f" ({span(main)})" if span(main) else ""
    return f"{count(result['rows'], 'row')}: {wording.metric(result['metric'])} {figure(main['value'])}{interval}"


def in_full(result: Result) -> list["RenderableType"]:
    if not result["steps"]:
        return [Text(f"There is no estimate: {count(result['rows'], 'row')} made no whole step.")]
    parts: list[RenderableType] = [_headline(result), "", _estimates(result)]
    if "candidates" in result:
        parts += ["", Text("That is the loss of whichever candidate led at each step. They now stand:"), ""]
        parts.append(_standings(result))
    if notes := _notes(result):
        parts += ["", *(Text(printable(note)) for note in notes)]
    return parts


def _headline(result: Result) -> Text:
    main = result["estimates"][result["recommended"]]
    interval = f" ({_interval_heading(result)} {span(main)})" if span(main) else ""
    skipped = f" ({result['skipped']:,} skipped)" if result["skipped"] else ""
    return Text.assemble(
        (f"{'Current' if interval else 'Recent'} {wording.metric(result['metric'])}: {figure(main['value'])}", "bold"),
        f"{interval} after {count(result['rows'], 'row')}{skipped}",
    )


def _estimates(result: Result) -> Table:
    has_intervals = any(map(span, result["estimates"].values()))
    shown = table("Estimator", ">Loss", _interval_heading(result) if has_intervals else "", "")
    for name, estimate in result["estimates"].items():
        label, remark = wording.estimator(name)
        chosen = name == result["recommended"]
        note = Text(f"read this: {remark}", "green") if chosen else Text(remark, "dim")
        shown.add_row(label, figure(estimate["value"]), span(estimate), note, style="bold" if chosen else "")
    return shown


def _standings(result: Result) -> Table:
    shown = table("Candidate", ">Loss", ">Behind by", _interval_heading(result), "")
    for row in result["candidates"]:
        name, status = Text(printable(row["name"])), row["status"]
        if status == "leader":
            shown.add_row(name, figure(row["loss"]), "", "", Text(status, "green"), style="bold")
        else:
            doubt = span({"lower": row["gap_lower"], "upper": row["gap_upper"]}) if math.isfinite(row["gap"]) else ""
            note = "" if status == "running" else f"{status} after {count(row['steps'], 'step')}"
            shown.add_row(name, figure(row["loss"]), figure(row["gap"]), doubt, Text(note, "dim"))
    return shown


def _interval_heading(result: Result) -> str:
    return f"{100 * result['level']:g}% interval"


def _notes(result: Result) -> list[str]:
    notes, value = [], result["estimates"][result["recommended"]]["value"]
    if (constant := result.get("constant")) is not None:
        notes.append(f"The best constant prediction scores {figure(constant)} over all these rows.")
    if result["metric"] == "squared" and value > 0:
        notes.append(f"In the target's own units, the model's root mean squared error is {figure(math.sqrt(value))}.")
    if message := result.get("stop", {}).get("message"):
        notes.append(f"{message[0].upper()}{message[1:]}.")
    if "alerts" in result:
        alerts = result["alerts"]
        steps = wording.listing([str(alert["step"]) for alert in alerts], 5)
        raised = f"{count(len(alerts), 'alert')}, at step{'s' * (len(alerts) > 1)} {steps}."
        notes.append(raised if alerts else "No alert was raised.")
    if result["status"] == "interrupted":
        notes.append("The run was interrupted, so this is the result so far.")
    return notes
