"""A run's result, for people."""

import math
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from oeuvre_fast._display.tables import Cell, TextTable, printable, styled
from oeuvre_fast.cli import _metric_report as metric_report
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._wording import count, figure, interval_heading, span
from oeuvre_fast.runs._result import Reading, Result

if TYPE_CHECKING:
    from rich.console import RenderableType

_NOTED_EFFECT = 2


def plan(lines: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for heading, text in lines:
        grid.add_row(heading, Text(printable(text)))
    return grid


def _main(result: Result) -> Reading | dict[str, float]:
    """The one number to read."""
    return result["estimates"][result["recommended"]] if "estimates" in result else result["metrics"][result["metric"]]


def brief(result: Result) -> str:
    """One short line."""
    main = _main(result)
    interval = f" ({span(main)})" if span(main) else ""
    return f"{count(result['rows'], 'row')}: {wording.metric(result['metric'])} {figure(main['value'])}{interval}"


def in_full(result: Result) -> list["RenderableType"]:
    if not result["steps"]:
        return [Text(f"There is no estimate: {count(result['rows'], 'row')} made no whole step.")]
    parts: list[RenderableType] = [_headline(result)]
    if "estimates" in result:
        parts += ["", _estimates(result)]
    if "metrics" in result:
        parts += metric_report.tables(result)
    if "candidates" in result:
        parts += ["", Text("That is the loss of whichever candidate led at each step. They now stand:"), ""]
        parts.append(_standings(result))
    if notes := _notes(result):
        parts += ["", *(Text(printable(note)) for note in notes)]
    return parts


def _headline(result: Result) -> Text:
    main = _main(result)
    interval = f" ({interval_heading(result['level'])} {span(main)})" if span(main) else ""
    skipped = f" ({result['skipped']:,} skipped)" if result["skipped"] else ""
    version = f" of version {result['version']!r}" if "version" in result else ""
    what = f"{'Current' if interval else 'Recent'} {wording.metric(result['metric'])}{version}"
    value, interval = ("not defined", "") if "note" in main else (figure(main["value"]), interval)
    return Text.assemble((f"{what}: {value}", "bold"), f"{interval} after {count(result['rows'], 'row')}{skipped}")


def _estimates(result: Result) -> TextTable:
    rows: list[list[Cell]] = []
    for name, estimate in result["estimates"].items():
        label, remark = wording.estimator(name)
        cells = label, figure(estimate["value"]), span(estimate)
        if not estimate.get("holds", True):
            rows.append([label, "", "", styled("does not hold: the rows are ordered or drift", "yellow")])
        elif name == result["recommended"]:
            rows.append([*(styled(cell, "bold") for cell in cells), styled(f"read this: {remark}", "bold green")])
        else:
            rows.append([*cells, styled(remark, "dim")])
    interval = interval_heading(result["level"]) if any(map(span, result["estimates"].values())) else ""
    return TextTable(["Estimator", "Loss", interval, ""], rows, right=[1])


def _standings(result: Result) -> TextTable:
    rows: list[list[Cell]] = []
    for row in result["candidates"]:
        name, loss, status = row["name"], figure(row["loss"]), row["status"]
        if status == "leader":
            rows.append([styled(name, "bold"), styled(loss, "bold"), "", "", styled(status, "bold green")])
        else:
            doubt = span({"lower": row["gap_lower"], "upper": row["gap_upper"]}) if math.isfinite(row["gap"]) else ""
            note = "" if status == "running" else f"{status} after {count(row['steps'], 'step')}"
            rows.append([name, loss, figure(row["gap"]), doubt, styled(note, "dim")])
    return TextTable(["Candidate", "Loss", "Behind by", interval_heading(result["level"]), ""], rows, right=[1, 2])


def _notes(result: Result) -> list[str]:
    notes, value = [], _main(result)["value"]
    if (constant := result.get("constant")) is not None:
        notes.append(f"The best constant prediction scores {figure(constant)} over all these rows.")
    if result["metric"] == "squared" and "loss" in result and value > 0:
        notes.append(f"In the target's own units, the model's root mean squared error is {figure(math.sqrt(value))}.")
    if (effect := result.get("design_effect", 1)) >= _NOTED_EFFECT:
        notes.append(
            f"The rows come in runs: about {effect:,.0f} are worth one independent row. The intervals allow for that."
        )
    if message := result.get("stop", {}).get("message"):
        notes.append(f"{message[0].upper()}{message[1:]}.")
    if "alerts" in result:
        alerts = result["alerts"]
        moments = wording.listing([str(alert.get("time", alert["step"])) for alert in alerts], 5)
        steps = "" if "period" in result else f"step{'s' * (len(alerts) > 1)} "
        raised = f"{count(len(alerts), 'alert')}, at {steps}{moments}."
        notes.append(raised if alerts else "No alert was raised.")
    if result["status"] == "interrupted":
        notes.append("The run was interrupted, so this is the result so far.")
    return notes
