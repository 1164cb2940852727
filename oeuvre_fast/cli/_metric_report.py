"""A result's metrics, for people: in all, and by segment, period and version."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.text import Text

from oeuvre_fast._display.tables import Cell, TextTable, printable, shortened, styled
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._terminal import fits
from oeuvre_fast.cli._wording import count, figure, interval_heading, span
from oeuvre_fast.runs._result import Reading, Readings, Result

if TYPE_CHECKING:
    from rich.console import RenderableType

_MOST_SEGMENTS, _MOST_PERIODS, _MOST_VERSIONS = 15, 31, 10
_KEY_WIDTH = 24


def tables(result: Result) -> list["RenderableType"]:
    """Each comes after an empty line."""
    parts: list[RenderableType] = ["", _overall(result)]
    if "comparison" in result:
        parts += ["", Text(printable(_verdict(result)))]
    if versions := result.get("versions"):
        shown = dict(list(versions.items())[-_MOST_VERSIONS:])
        marks = {result["version"]: Text(" (current)", "green")}
        parts += _section(result, "Each version, at its last row", "Version", shown, len(versions), marks)
    if periods := result.get("periods"):
        unit = result["period"] if isinstance(result["period"], str) else "period"
        shown = dict(list(periods.items())[-_MOST_PERIODS:])
        advice = "; --period makes them longer or shorter" * (len(periods) == 1 or len(periods) > _MOST_PERIODS)
        parts += _section(result, f"At the end of each {unit}{advice}", unit.title(), shown, len(periods), {})
    return parts + (_segments(result) if result.get("segments") else [])


def _overall(result: Result) -> TextTable:
    models = result.get("predictions") or {"Value": result["metrics"]}
    headings = [text for name in models for text in (shortened(name, _KEY_WIDTH), interval_heading(result["level"]))]
    rows = [
        [wording.heading(metric), *(cell for readings in models.values() for cell in _value_and_span(readings[metric]))]
        for metric in result["metrics"]
    ]
    return TextTable(["Metric", *headings], rows, right=range(1, len(headings), 2))


def _value_and_span(reading: Reading) -> tuple[str, str]:
    return figure(reading["value"]), f"not defined: {reading['note']}" if "note" in reading else span(reading)


def _verdict(result: Result) -> str:
    gap, (first, second) = result["comparison"], result["predictions"]
    verdict = "Neither is surely better yet" if gap["winner"] is None else f"{gap['winner']!r} is better"
    return (
        f"{verdict}. The {wording.metric(gap['metric'])} of {first!r} less that of {second!r} is {figure(gap['gap'])} "
        f"({interval_heading(result['level'])} {span(gap)})."
    )


def _segments(result: Result) -> list["RenderableType"]:
    segments = result["segments"]
    worse = {key: Text(" *", "red") for key, readings in segments.items() if any(r["worse"] for r in readings.values())}
    # Small segments crowd the top by chance, and must not hide those that are surely worse.
    chosen = set(sorted(segments, key=lambda key: key not in worse)[:_MOST_SEGMENTS])
    shown = {key: readings for key, readings in segments.items() if key in chosen}
    title = f"Segments, worst first by {wording.metric(next(iter(result['metrics'])))}"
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
        name = styled(shortened(key, _KEY_WIDTH)) + remarks.get(key, "")
        rows.append(
            [name, f"{main['rows']:,}", values[0], "not defined" if "note" in main else span(main), *values[1:]]
        )
    first, *others = map(wording.heading, metrics)
    headings = [heading, "Rows", first, interval_heading(level), *others]
    return TextTable(headings, rows, right=[1, 2, *range(4, len(headings))])


def _marked(reading: Reading) -> Text:
    text = figure(reading["value"])
    return Text(f"*{text}", "red") if reading.get("worse") else Text(text)
