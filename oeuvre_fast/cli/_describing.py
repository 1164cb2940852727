"""What is said of each kind of run: its plan, its alerts and its plot."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli._wording import count, listing, metric, segment_of
from oeuvre_fast.io import Column
from oeuvre_fast.io._models import LABELS, Predicted
from oeuvre_fast.learners._standardised import Standardised
from oeuvre_fast.runs._losses import LogRun, LossRun
from oeuvre_fast.runs._result import AlertEntry, Result
from oeuvre_fast.runs._run import Run
from oeuvre_fast.runs._scoring import ScoreRun
from oeuvre_fast.runs._training import TrainingRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Plan = list[tuple[str, str]]  # headings and text

_MOST_GROUPS = 20


def plan(run: Run) -> Plan:
    """What is about to be done."""
    if isinstance(run, LogRun):
        previous = "the same, as the model is frozen" if run.frozen else run.reader.previous or "none"
        return [("Current", run.reader.current), ("Previous", previous)]
    if isinstance(run, TrainingRun):
        return _training_plan(run)
    assert isinstance(run, ScoreRun)
    return _scoring_plan(run)


def _training_plan(run: TrainingRun) -> Plan:
    is_scaled = any(isinstance(learner, Standardised) for learner in run.learners.values())
    scored = f"; scored by {run.metric}" if run.metric != run.loss else ""
    lines = [
        *_columns(run.columns),
        ("Learner", " against ".join(run.learners) + ", on features standardised as they come" * is_scaled),
        ("Loss", f"{run.loss}, {run.why_loss}{scored}"),
    ]
    by = f", in all and by {column}" if (column := run.reader.column("by")) else ""
    return [*lines, ("Metrics", ", ".join(run.scorecard.metrics) + by)] if run.scorecard else lines


def _columns(found: Sequence[Column]) -> Plan:
    """What the reader made of each column, with those that it treated alike in one line."""
    lines = []
    for heading in "Target", "Weight", "Features", "Ignored":
        groups: dict[str, list[Column]] = {}
        for column in found:
            if heading == (column.kind.title() if column.kind in ("target", "weight", "ignored") else "Features"):
                groups.setdefault(column.description, []).append(column)
        texts = list(map(_group, groups.values()))
        if len(texts) > _MOST_GROUPS:
            texts[_MOST_GROUPS:] = ["and others, which --json lists"]
        lines += [("" if i else heading, text) for i, text in enumerate(texts)]
    return lines


def _group(alike: list[Column]) -> str:
    names = [column.name for column in alike]
    places = [int(match[1]) for name in names if (match := re.fullmatch(r"column (\d{1,9})", name))]
    is_run = len(places) == len(names) > 2 and places[-1] - places[0] == len(places) - 1
    listed = f"columns {places[0]} to {places[-1]}" if is_run else listing(names)
    return f"{count(len(names), 'number')}: {listed}" if alike[0].is_plain else f"{listed} - {alike[0].description}"


def _scoring_plan(run: ScoreRun) -> Plan:
    reader, target, card = run.reader, run.reader.label, run.scorecard

    def describe(model: Predicted) -> str:
        if model.gives_scores:
            of = "positive" if model.number else "negative"
            return f"{model.name} - scores, higher for the {of} class; only their order counts"
        if target.task == "binary" and model.kind != LABELS:
            of = "the positive class," if model.number else "the negative class; the positive one is"
            return f"{model.columns[-1]} - the probability of {of} predicted above {card.threshold:g}"
        return f"{listing(model.columns, 5)} - {model.kind}"

    positive = f", so {target.names[1]!r} is positive" if target.task == "binary" and target.names[1] else ""
    lines = [("Label", f"{target.column} - {target.describe()}{positive}" + "; 0.5 is a draw" * reader.has_draws)]
    if labels := reader.labels:
        others = "are left out" if labels.default is None else f"are {labels.default!r}"
        lines.append(("Labels", f"from {labels.name}, by {reader.column('id')}; rows with none {others}"))
    lines += [("Prediction", describe(model)) for model in reader.predictions]
    if not reader.has_labels:
        heading, better = ("Score", "higher") if run.metric == "mean_score" else ("Loss", "lower")
        lines = [(heading, f"{model.name} - {better} is better") for model in reader.predictions]
    lines += [("Previous", ", ".join(model.name for model in reader.earlier) or "none: the model is taken as frozen")]
    named = {"Weight": "weight", "Segments": "by", "Clusters": "cluster", "Version": "version"}
    lines += [(heading, name) for heading, role in named.items() if (name := reader.column(role))]
    if reader.clock and run.timeline:
        periods = run.timeline.periods
        zone = f" in {periods.zone}; a time with no zone is taken as UTC" if periods.zone else ""
        lines.append(("Time", f"{reader.column('time')} - {reader.clock.unit}, by {periods}{zone}"))
    return [*lines, ("Metrics", ", ".join(card.metrics) + f"; alerts are for {run.metric}" * bool(run.watch))]


def alerts(run: Run, start: int) -> list[str]:
    """A message for each of the run's alerts from this one on."""
    if isinstance(run, LossRun):
        return list(map(str, run.monitor.alerts[start:])) if run.monitor else []
    assert isinstance(run, ScoreRun)
    return [_alert(run.metric, alert) for alert in run.alerts[start:]]


def _alert(name: str, alert: AlertEntry) -> str:
    when = f", at {alert['time']}" if "time" in alert else ""
    whose = (f" of version {alert['version']!r}" if "version" in alert else "") + segment_of(alert)
    value = f"{alert['value']:.4g} ({alert['lower']:.4g} to {alert['upper']:.4g})"
    finding = f"the {metric(name)}{whose} is {alert['side']} {alert['threshold']:.4g}"
    return f"{alert['where']}{when}: {finding}, at about {value}"


def title(run: Run, source: str, result: Result) -> str:
    """`source` names the input."""
    if isinstance(run, ScoreRun):
        return f"{run.names[0]} in {source}"
    return f"{result['target']} in {source}" if "target" in result else source


def draw(run: Run, title: str, result: Result, limit: float | None) -> "Figure":
    if not isinstance(run, ScoreRun):
        # On shuffled rows all the news is at the start. Elsewhere it can come at any time.
        return picture.draw(
            run.history.table(), title, result, limit=limit, log=bool(run.shuffle) and run.steps >= 1000
        )
    later = list(run.versions.values())[1:]
    if run.timeline:
        return picture.draw_periods(run.timeline.periods, title, result, limit, [one.since for one in later])
    return picture.draw_metrics(run.table(), title, result, limit, [one.first for one in later])
