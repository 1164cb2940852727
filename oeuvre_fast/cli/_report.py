"""A run's result, for people."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from oeuvre_fast._display.tables import Cell, TextTable, printable, shortened, styled
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._terminal import fits
from oeuvre_fast.cli._wording import count, figure, interval_heading, span
from oeuvre_fast.runs._result import Reading, Readings, Result

if TYPE_CHECKING:
    from rich.console import RenderableType

_NOTED_EFFECT = 2
_MOST_SEGMENTS, _MOST_PERIODS, _MOST_VERSIONS = 15, 31, 10
_KEY_WIDTH = 24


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


def _first(readings: Readings) -> Reading:
    return next(iter(readings.values()))


def brief(result: Result) -> str:
    """One short line."""
    main = _main(result)
    interval = f" ({span(main)})" if span(main) else ""
    return f"{count(result['rows'], 'row')}: {wording.metric(result['metric'])} {figure(main['value'])}{interval}"


def in_full(result: Result) -> list["RenderableType"]:
    if not result["steps"]:
        return [Text(f"There is no estimate: {count(result['rows'], 'row')} made no whole step.")]
    parts: list[RenderableType] = [headline(result)]
    if "estimates" in result:
        parts += ["", _estimates(result)]
    if "metrics" in result:
        parts += _metric_tables(result)
    if "candidates" in result:
        parts += ["", Text("That is the loss of whichever candidate led at each step. They now stand:"), ""]
        parts.append(_standings(result))
    if notes := notes_on(result):
        parts += ["", *(Text(printable(note)) for note in notes)]
    return parts


def headline(result: Result) -> Text:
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


def notes_on(result: Result) -> list[str]:
    notes, value = [], _main(result)["value"]
    if (constant := result.get("constant")) is not None:
        notes.append(f"The best constant prediction scores {figure(constant)} over all these rows.")
    if result["metric"] == "squared" and "loss" in result and value > 0:
        notes.append(f"In the target's own units, the model's root mean squared error is {figure(math.sqrt(value))}.")
    if (effect := result.get("design_effect", 1)) >= _NOTED_EFFECT:
        worth = f"about {effect:,.0f} are worth one independent row"
        cause = "runs" + (f" or in clusters of {result['cluster']!r}" if "cluster" in result else "")
        notes.append(f"The rows come in {cause}: {worth}. The intervals allow for that.")
    if "metrics" in result and (row := _first(result["metrics"])["overall"].get("from_row")):
        notes.append(f"Overall counts from row {row:,}, since the release that saved the earlier ones kept no totals.")
    if any("at_end" in _first(readings) for readings in result.get("periods", {}).values()):
        notes.append("A period marked † has rows that an earlier release saved, and shows the metrics at its end.")
    if len(result.get("classes", ())) > 2 and {"precision", "recall", "f1"} & {
        name.lower() for name in result.get("metrics", ())
    }:
        notes.append("Precision, recall and F1 are macro averages: each class counts the same.")
    if result.get("shards", 1) > 1:
        notes.append(f"The current figures are pooled from the ends of {count(result['shards'], 'file')}.")
    if (unlabelled := result.get("unlabelled")) and unlabelled["rows"]:
        fate = "left out" if unlabelled["label"] is None else f"taken as {unlabelled['label']!r}"
        notes.append(f"Rows with no label, which were {fate}: {unlabelled['rows']:,}.")
    if "predictions" in result and "comparison" not in result:
        needs = "the rows in order" if "shards" in result else "a loss on each row, which scores do not give"
        notes.append(f"There is no verdict between the models, since that needs {needs}.")
    if message := result.get("stop", {}).get("message"):
        notes.append(f"{message[0].upper()}{message[1:]}.")
    if "alerts" in result:
        alerts = result["alerts"]
        moments = wording.listing(
            [str(alert.get("time", alert["step"])) + wording.segment_of(alert) for alert in alerts], 5
        )
        steps = "" if "period" in result else f"step{'s' * (len(alerts) > 1)} "
        raised = f"{count(len(alerts), 'alert')}, at {steps}{moments}."
        notes.append(raised if alerts else "No alert was raised.")
    if result["status"] == "interrupted":
        notes.append("The run was interrupted, so this is the result so far.")
    return notes


def _metric_tables(result: Result) -> list["RenderableType"]:
    """Each comes after an empty line."""
    parts: list[RenderableType] = [part for table in main_tables(result) for part in ("", table)]
    if "comparison" in result:
        parts += ["", Text(printable(verdict(result)))]
    if versions := result.get("versions"):
        shown = dict(list(versions.items())[-_MOST_VERSIONS:])
        marks = {result["version"]: Text(" (current)", "green")}
        parts += _section(result, "Each version, at its last row", "Version", shown, len(versions), marks)
    if periods := result.get("periods"):
        shown = dict(list(periods.items())[-_MOST_PERIODS:])
        advice = "; --period makes them longer or shorter" * (len(periods) == 1 or len(periods) > _MOST_PERIODS)
        parts += _section(result, periods_title(result) + advice, period_heading(result), shown, len(periods), {})
    return parts + (_segments(result) if result.get("segments") else [])


def period_heading(result: Result) -> str:
    return result["period"].title() if isinstance(result["period"], str) else "Period"


def periods_title(result: Result) -> str:
    zone = f", in {result['timezone']}" if "timezone" in result else ""
    return f"The rows of each {period_heading(result).lower()}{zone}"


def main_tables(result: Result) -> list[TextTable]:
    """The current metrics and the overall ones. Two models would make one table too wide."""

    def table(heading: str, columns: Mapping[str, Readings]) -> TextTable:
        interval = interval_heading(result["level"])
        headings = [text for name in columns for text in (shortened(name, _KEY_WIDTH), interval)]
        rows = [
            [wording.heading(metric), *(cell for one in columns.values() for cell in _value_and_span(one[metric]))]
            for metric in result["metrics"]
        ]
        return TextTable([heading, *headings], rows, right=range(1, len(headings), 2))

    if models := result.get("predictions"):
        return [table("Current", models), table("Overall", {name: overall_of(one) for name, one in models.items()})]
    return [table("Metric", {"Current": result["metrics"], "Overall": overall_of(result["metrics"])})]


def overall_of(readings: Readings) -> Readings:
    return {name: reading["overall"] for name, reading in readings.items()}


def _value_and_span(reading: Reading) -> tuple[str, str]:
    return figure(reading["value"]), f"not defined: {reading['note']}" if "note" in reading else span(reading)


def verdict(result: Result) -> str:
    gap, (first, second) = result["comparison"], result["predictions"]
    verdict = "Neither is surely better yet" if gap["winner"] is None else f"{gap['winner']!r} is better"
    return (
        f"{verdict}. The {wording.metric(gap['metric'])} of {first!r} less that of {second!r} is {figure(gap['gap'])} "
        f"({interval_heading(result['level'])} {span(gap)})."
    )


def is_worse(readings: Readings) -> bool:
    return any(reading["worse"] for reading in readings.values())


def _segments(result: Result) -> list["RenderableType"]:
    segments = result["segments"]
    worse = {key: Text(" *", "red") for key, readings in segments.items() if is_worse(readings)}
    # Small segments crowd the top by chance, and must not hide those that are surely worse.
    chosen = set(sorted(segments, key=lambda key: key not in worse)[:_MOST_SEGMENTS])
    shown = {key: readings for key, readings in segments.items() if key in chosen}
    title = f"Segments now, worst first by {wording.metric(next(iter(result['metrics'])))}"
    parts = _section(result, title, "Segment", shown, len(segments), worse)
    found = f"* Surely worse than all the rows together: {count(len(worse), 'segment')}."
    return [*parts, "", Text(found if worse else "No segment is surely worse than all the rows together.")]


def _section(
    result: Result,
    title: str,
    heading: str,
    shown: dict[str, Readings],
    total: int,
    remarks: Mapping[str, Text],
) -> list["RenderableType"]:
    """A row for each key, with the first metric's interval, and as many of the others as there is room for."""
    metrics = list(result["metrics"])
    while not fits(grid := _grid(heading, shown, metrics, result["level"], remarks)) and len(metrics) > 1:
        metrics.pop()
    left_out = [f"{len(shown)} of {total:,}"] * (total > len(shown))
    left_out += [f"{len(metrics)} of the metrics"] * (len(metrics) < len(result["metrics"]))
    return ["", Text(title + f" ({', and '.join(left_out)}; --json has them all)" * bool(left_out) + ":"), "", grid]


def _grid(
    heading: str, shown: dict[str, Readings], metrics: list[str], level: float, remarks: Mapping[str, Text]
) -> TextTable:
    rows: list[list[Cell]] = []
    for key, readings in shown.items():
        main, values = readings[metrics[0]], [_marked(readings[name]) for name in metrics]
        name = styled(shortened(key, _KEY_WIDTH) + " †" * ("at_end" in main)) + remarks.get(key, "")
        plain = [figure(main["overall"]["value"])] if "overall" in main else []
        interval = "not defined" if "note" in main else span(main)
        rows.append([name, f"{main['rows']:,}", values[0], interval, *plain, *values[1:]])
    first, *others = map(wording.heading, metrics)
    headings = [heading, "Rows", first, interval_heading(level), *["Overall"] * len(plain), *others]
    return TextTable(headings, rows, right=[1, 2, *range(4, len(headings))])


def _marked(reading: Reading) -> Text:
    text = figure(reading["value"])
    return Text(f"*{text}", "red") if reading.get("worse") else Text(text)
