"""`--report`: the result of `oeuvre score` as one HTML file, with no script and no link."""

import base64
import html
from collections.abc import Iterator, Mapping
from pathlib import Path

from oeuvre_fast._core.files import replacing
from oeuvre_fast._display.tables import TextTable, as_html, printable
from oeuvre_fast._version import __version__
from oeuvre_fast.cli import _report as report
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._wording import figure, interval_heading, span
from oeuvre_fast.runs._result import Reading, Readings, Result

_MOST_ROWS = 400  # in a table

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 68rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2.2rem } h3 { font-size: 1rem; font-weight: 500 }
section { border-left: 5px solid #2e7d32; background: #f3f8f3; padding: .1rem 1rem }
section.bad { border-color: #c62828; background: #fdf3f3 }
section.neutral { border-color: #777; background: #f5f5f5 }
section p:first-child { font-size: 1.15rem; font-weight: 600 }
div { overflow-x: auto; margin: .6rem 0; white-space: nowrap } .plan { white-space: normal } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px; overflow-wrap: normal }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e2e2e2; vertical-align: top } th { color: #555 }
.keyed { max-height: 45rem; overflow-y: auto }
.keyed th { position: sticky; top: 0; background: #fff }
.keyed tr > :nth-child(2n + 4) { color: #666; font-size: 12px; padding-left: 0; vertical-align: middle }
@media (max-width: 30rem) { body { margin: 0 auto; padding: 0 .5rem } th, td { padding: .2rem .3rem; font-size: 12px } }
@media print { .keyed { max-height: none } }
footer { margin-top: 2rem; color: #666 }
"""


def write(path: Path, title: str, result: Result, plan: list[tuple[str, str]], picture: bytes | None) -> None:
    head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    head += f'<meta name="viewport" content="width=device-width">{_tag("title", title)}<style>{_STYLE}</style>'
    body = "\n".join([_tag("h1", title), *_parts(result, plan, picture), _tag("footer", f"oeuvre-fast {__version__}")])
    with replacing(path) as file:
        file.write(f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'.encode())


def _parts(result: Result, plan: list[tuple[str, str]], picture: bytes | None) -> Iterator[str]:
    yield _verdict(result)
    yield _tag("h2", "Metrics")
    yield _tag(
        "p", "Current is how good the model is at the end of the log. Overall is the plain metric of all its rows."
    )
    if "version" in result:
        yield _tag("p", f"These and the segments are for the rows of version {result['version']!r}.")
    if models := list(result.get("predictions", ())):
        yield _tag("p", f"All that follows these two tables is for {models[0]!r}.")
    yield from map(_table, report.main_tables(result))
    if alerts := result.get("alerts"):
        yield _tag("h2", "Alerts") + _table(_alerts(result, alerts))
    if picture:
        yield _tag("h2", "Over time")
        yield f'<img alt="The metrics over time" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'
    if periods := result.get("periods"):
        latest = dict(list(periods.items())[-_MOST_ROWS:])
        cut = f": the latest {len(latest):,} of {len(periods):,}" * (len(latest) < len(periods))
        yield _by_key(report.periods_title(result) + cut, report.period_heading(result), latest, result)
    if segments := result.get("segments"):
        yield _tag("h2", "Segments")
        starred = dict(sorted(segments.items(), key=lambda item: not report.is_worse(item[1])))
        yield _by_key("Current, worst first. * is surely worse than all the rows.", "Segment", starred, result)
        yield _by_key("Overall", "Segment", _overall(starred), result)
    if versions := result.get("versions"):
        yield _tag("h2", "Versions") + _by_key("Each at its last row", "Version", versions, result)
        yield _by_key("Overall", "Version", _overall(versions), result)
    yield _tag("h2", "What was read")
    yield _table(TextTable([], plan), "plan")
    yield from (_tag("p", f"Warning: {text}") for text in result["warnings"])


def _verdict(result: Result) -> str:
    worse = [key for key, readings in result.get("segments", {}).items() if report.is_worse(readings)]
    lines = [report.headline(result).plain, *([report.verdict(result)] if "comparison" in result else [])]
    if worse:
        lines.append(f"Surely worse than all the rows together: {wording.listing(list(map(repr, worse)), 10)}.")
    lines += report.notes_on(result)
    if "alerts" not in result:
        lines.append("No alerts were asked for; --rise or --limit does that.")
    mood = "bad" if result.get("alerts") else "good" if "alerts" in result and not worse else "neutral"
    return f'<section class="{mood}">{"".join(_tag("p", line) for line in lines)}</section>'


def _overall(keyed: Mapping[str, Readings]) -> dict[str, Readings]:
    return {
        key: {name: one["overall"] | {"rows": one["rows"]} for name, one in row.items()} for key, row in keyed.items()
    }


def _alerts(result: Result, alerts: list[dict]) -> TextTable:
    rows = [
        [
            alert.get("time", f"row {alert['step']:,}"),
            "all the rows" if alert.get("segment") is None else alert["segment"],
            *([alert.get("version", "")] if "version" in result else []),
            f"{alert['side']} {figure(alert['threshold'])}",
            figure(alert["value"]),
            span(alert),
            alert["where"],
        ]
        for alert in alerts
    ]
    when = f"When, in {result['timezone']}" if "timezone" in result else "When"
    headings = [when, "Segment", *["Version"] * ("version" in result), wording.heading(result["metric"])]
    return TextTable([*headings, "At about", interval_heading(0.95), "In the log"], rows)


def _by_key(title: str, heading: str, keyed: Mapping[str, Readings], result: Result) -> str:
    def cells(reading: Reading) -> tuple[str, str]:
        return "*" * reading.get("worse", False) + figure(reading["value"]), span(reading) * ("note" not in reading)

    rows = []
    for key, readings in keyed.items():
        first, values = (
            readings[result["metric"]],
            (cell for name in result["metrics"] for cell in cells(readings[name])),
        )
        rows.append([key + " †" * ("at_end" in first), f"{first['rows']:,}", *values])
    headings = [
        text for name in result["metrics"] for text in (wording.heading(name), interval_heading(result["level"]))
    ]
    table = TextTable([heading, "Rows", *headings], rows, right=[1, *range(2, 2 + len(headings), 2)])
    return _tag("h3", title) + _table(table, "keyed")


def _table(table: TextTable, look: str = "") -> str:
    return f'<div class="{look}">{as_html(table, _MOST_ROWS)}</div>'


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(printable(text))}</{name}>"
