"""A result's metrics, for people: in all, and by segment, period and version."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._result import Reading, Readings, Result
from oeuvre_fast.cli._terminal import printable, table
from oeuvre_fast.cli._wording import count, figure, interval_heading, span

if TYPE_CHECKING:
    from rich.console import RenderableType

_MOST_SEGMENTS, _MOST_PERIODS, _MOST_VERSIONS = 15, 31, 10
_MOST_METRICS = 5  # across a table
_KEY_WIDTH = 24


def tables(result: Result) -> list["RenderableType"]:
    """Each comes after an empty line."""
    parts: list[RenderableType] = ["", _overall(result)]
    if "comparison" in result:
        parts += ["", Text(printable(_verdict(result)))]
    if versions := result.get("versions"):
        shown = dict(list(versions.items())[-_MOST_VERSIONS:])
        marks = {result["version"]: Text("current", "green")}
        parts += _section(result, "Each version, at its last row", "Version", shown, len(versions), marks)
    if periods := result.get("periods"):
        unit = result["period"] if isinstance(result["period"], str) else "period"
        shown = dict(list(periods.items())[-_MOST_PERIODS:])
        advice = "; --period makes them longer or shorter" * (len(periods) == 1 or len(periods) > _MOST_PERIODS)
        parts += _section(result, f"At the end of each {unit}{advice}", unit.title(), shown, len(periods), {})
    return parts + (_segments(result) if result.get("segments") else [])


def _overall(result: Result) -> Table:
    models = result.get("predictions") or {"Value": result["metrics"]}
    shown = table("Metric")
    for name in models:
        shown.add_column(_key(name), justify="right")
        shown.add_column(interval_heading(result["level"]), overflow="fold")
    for metric in result["metrics"]:
        cells = (cell for readings in models.values() for cell in _value_and_span(readings[metric]))
        shown.add_row(wording.heading(metric), *cells)
    return shown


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
    worse = {key: names for key, one in segments.items() if (names := [n for n in one if one[n]["worse"]])}
    # Small segments crowd the top by chance, and must not hide those that are surely worse.
    chosen = set(sorted(segments, key=lambda key: key not in worse)[:_MOST_SEGMENTS])
    shown = {key: readings for key, readings in segments.items() if key in chosen}
    title = f"Segments, worst first by {wording.metric(next(iter(result['metrics'])))}"
    parts = _section(result, title, "Segment", shown, len(segments), {}, worse)
    found = f"* Surely worse than all the rows together: {count(len(worse), 'segment')}."
    return [*parts, "", Text(found if worse else "No segment is surely worse than all the rows together.")]


def _section(
    result: Result,
    title: str,
    heading: str,
    shown: dict[str, Readings],
    total: int,
    remarks: Mapping[str, Text],
    worse: Mapping[str, list[str]] | None = None,
) -> list["RenderableType"]:
    """A row for each key, with the first metric's interval. The metrics that are `worse` get a star."""
    first, *others = list(result["metrics"])[:_MOST_METRICS]
    grid = table(heading, ">Rows", f">{wording.heading(first)}", interval_heading(result["level"]))
    for name in others:
        grid.add_column(wording.heading(name), justify="right", overflow="fold")
    for key, readings in shown.items():
        marked = (worse or {}).get(key, [])
        values = [
            Text("*" * (n in marked) + figure(readings[n]["value"]), "red" * (n in marked)) for n in (first, *others)
        ]
        interval = "not defined" if math.isnan(readings[first]["value"]) else span(readings[first])
        name = Text.assemble(
            _key(key), Text(" *", "red") if marked else "", *([" ", remarks[key]] if key in remarks else [])
        )
        grid.add_row(name, f"{readings[first]['rows']:,}", values[0], interval, *values[1:])
    left_out = f" ({len(shown)} of {total:,}; --json has them all)" if total > len(shown) else ""
    return ["", Text(f"{title}{left_out}:"), "", grid]


def _key(key: str) -> Text:
    """A long one keeps both its ends, since either may be what tells it from the others."""
    text, half = printable(key), _KEY_WIDTH // 2
    return Text(text if len(text) <= _KEY_WIDTH else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}")
