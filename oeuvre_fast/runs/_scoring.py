"""`ScoreRun`: a log's labels and predictions go to scorecards, one for each version of each model."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.estimators._keyed import Keys
from oeuvre_fast.io._reader import PredictionBatch, PredictionReader
from oeuvre_fast.metrics._board import Losses
from oeuvre_fast.metrics._comparison import Comparison
from oeuvre_fast.metrics._definitions import Metric, metric_named
from oeuvre_fast.metrics._outcomes import Outcomes
from oeuvre_fast.metrics._scorecard import Scorecard, joined
from oeuvre_fast.model._history import Table, stride
from oeuvre_fast.runs._alerts import Watch
from oeuvre_fast.runs._choices import MetricChoice, UsageError, usual_metrics
from oeuvre_fast.runs._periods import MOST_PERIODS, UNITS, Periods, Timeline
from oeuvre_fast.runs._result import AlertEntry, Result, alert_entry, by_segment, of_all_rows
from oeuvre_fast.runs._run import Run

MOST_VERSIONS = 32
COUNTED_SEGMENTS = 100  # those whose rows are counted over all versions
_LEAST_ABSENCE = 1000  # rows, before a version may be forgotten
_SILENCE = 20  # a version no longer serves once it has been absent for so many of its usual gaps between rows
_HISTORY_STRIDES = 16  # reading a scorecard costs as much as thousands of rows, so its history is this much coarser

# The loss on each row that two models are compared by, for each metric that has one.
_ROW_LOSSES = {name: name for name in ("log_loss", "brier", "error_rate", "mse", "mae", "mean_score", "mean_loss")}
_ROW_LOSSES |= {"accuracy": "error_rate", "rmse": "mse", "r2": "mse"}


class _TooManyVersionsError(DataError):
    """Every row before it has been scored."""


@dataclass
class Version:
    """A scorecard for each column of predictions. `first` and `last` are the steps of its rows, from 1."""

    cards: list[Scorecard]
    comparison: Comparison | None
    first: int = 0
    last: int = 0
    since: str = ""  # the time of its first row

    @property
    def rows(self) -> int:
        return self.cards[0].steps

    @classmethod
    def joined(cls, parts: Sequence["Version"], is_current: Sequence[bool]) -> "Version":
        """A verdict needs the rows in order, so it has no comparison."""
        cards = [joined(same, is_current) for same in zip(*(part.cards for part in parts), strict=True)]
        start = min(parts, key=lambda part: part.first)
        return cls(cards, None, start.first, max(part.last for part in parts), start.since)

    def serves_at(self, step: int) -> bool:
        return (step - self.last) * self.rows <= _SILENCE * (self.last - self.first + 1)


@dataclass
class Findings:
    """What has been met on the way, in order. Each `changes` entry says where a version started."""

    alerts: list[AlertEntry] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    forgotten: dict[str, int] = field(default_factory=dict)  # versions, and how often
    segment_rows: dict[str, int] = field(default_factory=dict)  # of all versions together


class ScoreRun(Run):
    """`oeuvre score`. `watch` has the settings of a monitor on the first metric, if there is to be one.

    Attributes:
        versions: By name, in the order of their first rows. A log with no versions has one, called "".
        metric: The name of the first metric.
    """

    reader: PredictionReader

    def __init__(
        self,
        reader: PredictionReader,
        choice: MetricChoice,
        period: str | float | None,
        zone: str | None,
        watch: Mapping[str, Any],
        alpha: float,
        level: float,
        shuffle: bool | None,
        is_drawn: bool,
    ) -> None:
        super().__init__(reader, level, shuffle)
        self.names = [model.name for model in reader.predictions]
        usual = usual_metrics(reader)
        new_card = functools.partial(choice.for_log, reader)
        first, *others = (new_card() for _ in self.names)
        self.metric = first.metrics[0]
        metric = metric_named(self.metric)
        watched = self.metric if (among := metric.among(len(reader.label.names))) is metric else among.name
        is_dated = bool(reader.clock and reader.clock.is_dated)
        try:
            self.watch = Watch(watched, watch, bool(reader.column("by")), is_dated) if watch else None
        except ValueError as error:
            raise UsageError(f"the alert flags cannot be used for {self.metric}: {error}") from None
        # Two models are compared by the loss on each row of the first metric that has one, or else of a usual one.
        losses = (_ROW_LOSSES.get(metric_named(name).name) for name in (*first.metrics, *usual))
        self._compared_by = next(map(metric_named, filter(None, losses)), None)
        comparison = Comparison(alpha=alpha) if others and self._compared_by else None
        self._blank = Version([first, *others], comparison)  # each starts as a copy
        self.shards = 0  # how many workers' files the current readings are pooled from
        self.versions: dict[str, Version] = {}
        self.timeline = Timeline(self._periods(period, zone), new_card()) if reader.clock else None
        self.findings, self._keeps_history = Findings(), is_drawn and not self.timeline

    def _periods(self, length: str | float | None, zone: str | None) -> Periods:
        clock = self.reader.clock
        assert clock
        if zone and not clock.is_dated:
            raise UsageError(f"--timezone is for dates, and the column {self.reader.column('time')!r} has {clock.unit}")
        zone = None if zone in ("", "UTC") else zone  # the default, said or not
        if length is None:
            return Periods("day", zone) if clock.is_dated else Periods.within(clock.span)
        if isinstance(length, str) != clock.is_dated:
            wanted = f"one of {', '.join(UNITS)}" if clock.is_dated else "a number"
            raise UsageError(f"the column {self.reader.column('time')!r} has {clock.unit}, so give --period {wanted}")
        return Periods(length, zone)

    def settings(self) -> dict[str, object]:
        card = self._blank.cards[0]
        parts: dict[str, object] = {
            "the scorecard": card,
            "the alert": self.watch.settings if self.watch else [],
            "the comparison": self._blank.comparison,
        }
        periods = self.timeline and self.timeline.periods
        return parts | {"--period": periods and periods.length, "--timezone": periods and periods.zone}

    @property
    def scorecard(self) -> Scorecard:
        return self.current.cards[0]

    @property
    def steps(self) -> int:
        return self.rows

    @property
    def alerts(self) -> list[AlertEntry]:
        return self.findings.alerts

    @property
    def _loss(self) -> Metric:
        assert self._compared_by
        return self._compared_by

    @property
    def current_name(self) -> str:
        """The newest version that still serves. So a rollout shows the new model, and a rollback the old one."""
        return next((name for name, one in reversed(self.versions.items()) if one.serves_at(self.rows)), "")

    @property
    def current(self) -> Version:
        return self.versions.get(self.current_name, self._blank)

    def _take(self, batch: PredictionBatch, every: int | None) -> tuple[Table, DataError | None]:
        if self.timeline:
            batch = self._take_times(batch, self.timeline)
        if batch.version is not None and batch.by is not None:
            self._count_segments(batch.by)
        start, offset, readings, failure = 0, self.rows, [], None
        try:
            for stop in self._stops(offset + len(batch), every):
                self._take_rows(batch, start, stop - offset, offset)
                start, self.history.rows = stop - offset, stop
                if every or self._keeps_history:
                    readings.append(self._reading())
        except _TooManyVersionsError as error:
            self.history.rows, failure = offset + error.row, error
            readings.append(self._reading())
        steps = {name: np.array([one[name] for one in readings]) for name in (readings[0] if readings else ["step"])}
        self.history.add(steps)
        return steps, failure

    def table(self) -> Table:
        """The history or, if none was kept, the last step."""
        return self.history.table() or {name: np.array([value]) for name, value in self._reading().items()}

    def _second_reading(self, name: str) -> tuple[float, float, float]:
        """The second model's metric, with its interval.

        Each model's loss has a memory of its own. Where those put the two in the wrong order, the gap knows best.
        """
        metric, comparison = metric_named(name), self.current.comparison
        (first, *_), (value, lower, upper) = (one[name].reading(self.level) for one in self.current.cards)
        if comparison is not None and metric.name != "r2" and _ROW_LOSSES.get(metric.name) == self._loss.name:
            one, other = metric.scale.to_loss(np.array([first, value]))
            if (one - other) * comparison.gap < 0:
                value = float(
                    metric.scale.of_loss(np.clip(one - comparison.gap, metric.tally.least, metric.tally.most))
                )
                return value, min(value, lower), max(value, upper)
        return value, lower, upper

    def _stops(self, end: int, every: int | None) -> Iterator[int]:
        """The steps at which to read the scorecard, up to `end`."""
        step = self.rows
        while step < end:
            sizes = [every, self._keeps_history and _HISTORY_STRIDES * int(stride(step + 1))]
            yield (step := min([end, *(step - step % size + size for size in sizes if size)]))

    def _reading(self) -> dict[str, float]:
        reading: dict[str, float] = {"step": self.rows}
        for name in (card := self.current.cards[0]).metrics:
            values = card[name].reading(self.level)
            reading |= zip([name, f"{name}_lower", f"{name}_upper"], values, strict=True)
        return reading

    def _take_times(self, batch: PredictionBatch, timeline: Timeline) -> PredictionBatch:
        """Return the batch with its wall times."""
        assert batch.time is not None
        if (row := timeline.note_times(batch.time, self.rows)) is not None:
            warn(
                f"{batch.where(row)}: the time runs backwards. Rows are taken in the order of the log, and the "
                "last ones count as the current ones; if the log is not in the order of time, sort it"
            )
        periods = timeline.periods.keys(times := timeline.periods.wall_times(batch.time))
        size = MOST_PERIODS if len(periods.keys) > MOST_PERIODS else len(batch)  # which bounds the memory
        for rows in (slice(start, start + size) for start in range(0, len(batch), size)):
            _update(timeline.card, batch, 0, rows, periods[rows])
            timeline.prune()
        return replace(batch, time=times)

    def _count_segments(self, by: Coded) -> None:
        totals = self.findings.segment_rows
        segments = Keys(COUNTED_SEGMENTS, list(totals))
        counts = np.bincount(segments.slots_of(by), minlength=len(segments.slots))
        totals |= {str(key): totals.get(str(key), 0) + int(counts[slot]) for key, slot in segments.slots.items()}

    def _by_version(self, batch: PredictionBatch, start: int, stop: int) -> Iterator[tuple[str, slice | np.ndarray]]:
        """Each version's rows. All the rows before a new version's first come before it is started."""
        if batch.version is None:
            if not self.versions:
                self.versions[""] = copy.deepcopy(self._blank)
            yield "", slice(start, stop)
            return
        names, numbers = np.unique([name or "" for name in batch.version.keys], return_inverse=True)
        numbers = numbers[batch.version.indices[start:stop]]
        while len(numbers):
            if (name := str(names[numbers[0]])) not in self.versions:
                self._start(name, batch, start)
            is_new = ~np.isin(names, list(self.versions))[numbers]
            known, numbers = np.split(numbers, [is_new.argmax() or len(numbers)])
            for number in np.flatnonzero(np.bincount(known)):
                yield str(names[number]), start + np.flatnonzero(known == number)
            start += len(known)

    def _start(self, name: str, batch: PredictionBatch, row: int) -> None:
        if len(self.versions) == MOST_VERSIONS:
            self._forget_one(name, row)
        since = self._moment(batch, row)
        if self.versions and len(self.findings.changes) < MOST_VERSIONS:
            when = since and f", at {since}"
            self.findings.changes.append(f"{batch.where(row)}{when}: the version {name!r} is new, and starts afresh")
        self.versions[name] = replace(copy.deepcopy(self._blank), since=since)

    def _forget_one(self, newcomer: str, row: int) -> None:
        """Versions that take turns would each start afresh every time, at great cost and to no use."""
        name, forgotten = min(self.versions, key=lambda name: self.versions[name].last), self.findings.forgotten
        absence = max(one.last for one in self.versions.values()) + 1 - self.versions[name].last
        if absence < _LEAST_ABSENCE or (name in forgotten and newcomer in forgotten):
            raise _TooManyVersionsError(
                f"more than {MOST_VERSIONS} versions serve at a time, which is the limit; "
                "to score each value of this column, give it as --by in place of --version",
                row,
            )
        del self.versions[name]
        forgotten[name] = forgotten.get(name, 0) + 1
        warn(f"there are over {MOST_VERSIONS} versions, so those that have been absent longest are forgotten")

    def _moment(self, batch: PredictionBatch, row: int) -> str:
        return self.timeline.periods.moment(batch.time[row]) if self.timeline and batch.time is not None else ""

    def _take_rows(self, batch: PredictionBatch, start: int, stop: int, offset: int) -> None:
        """The watch takes the rows of all versions together, in the order of the log."""
        losses, end = np.empty((2, 2, len(batch) if self.watch else 0)), stop
        try:
            for name, rows in self._by_version(batch, start, stop):
                if own := self._feed(name, batch, rows, offset):
                    losses[:, :, rows] = own
        except _TooManyVersionsError as error:
            end = error.row
            raise
        finally:
            if self.watch and end > start:
                self._watch_rows(self.watch, batch, slice(start, end), Losses(*losses[:, :, start:end]), offset)

    def _feed(self, name: str, batch: PredictionBatch, rows: slice | np.ndarray, offset: int) -> Losses | None:
        version = self.versions[name]
        places = range(len(batch))[rows] if isinstance(rows, slice) else rows
        wanted, by = (
            metric_named(self.metric).name if self.watch else None,
            None if batch.by is None else batch.by[rows],
        )
        watched = _update(version.cards[0], batch, 0, rows, by, wanted)
        for card in version.cards[1:]:
            _update(card, batch, 1, rows, None)
        if version.comparison is not None:
            losses = [self._losses(version.cards[0], batch.y[rows], one[rows]) for one in batch.predictions]
            weight, cluster = (None if column is None else column[rows] for column in (batch.weight, batch.cluster))
            version.comparison.update_many(*losses, sample_weight=weight, cluster=cluster)
        version.first, version.last = version.first or offset + int(places[0]) + 1, offset + int(places[-1]) + 1
        return watched

    def _watch_rows(self, watch: Watch, batch: PredictionBatch, rows: slice, losses: Losses, offset: int) -> None:
        is_dated = self.timeline and self.timeline.periods.is_dated
        for row, alert in watch.take(
            batch, rows, losses, batch.time[rows] if is_dated and batch.time is not None else None
        ):
            version = batch.version and batch.version.keys[batch.version.indices[row]]
            words = {
                "side": alert.side,
                "where": batch.where(row),
                "time": self._moment(batch, row),
                "version": version,
            }
            place = {"step": offset + row + 1, "segment": None if alert.key is None else str(alert.key)}
            self.alerts.append(alert_entry(alert) | place | {k: v for k, v in words.items() if v})

    def _losses(self, card: Scorecard, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        are_labels = _are_labels(card, predictions)
        return 1.0 * (y != predictions if are_labels else self._loss.term(y, predictions, card.threshold))

    def _ordered_columns(self, batch: PredictionBatch) -> dict[str, np.ndarray]:
        if not self.reader.has_labels:
            return {}
        named = zip([self.reader.label.column, *self.names], [batch.y, *batch.predictions], strict=True)
        return {name: values if values.ndim == 1 else values.max(axis=1) for name, values in named}

    def conclude(self) -> None:
        if self.timeline and self.timeline.periods.zone and self.rows and not self.timeline.has_hours:
            raise UsageError(f"the column {self.reader.column('time')!r} has no time of day, so leave out --timezone")
        super().conclude()

    def join(self, state: State) -> None:
        """Take in a worker's run over another file. Unless the times show otherwise, the two ran side by side."""
        other = copy.copy(self)
        other.history = copy.deepcopy(self.history)
        other.set_state(state)
        if not other.rows:
            return
        runs, rows, (mine, theirs) = [self, other], self.rows + other.rows, (self.timeline, other.timeline)
        is_past = [False, False]
        if mine and theirs:
            is_past = [mine.has_ended_before(theirs), theirs.has_ended_before(mine)]
            mine.join(theirs)
        found: dict[str, list[tuple[Version, bool]]] = {}
        for run, has_ended, follows in zip(runs, is_past, is_past[::-1], strict=True):
            for name, version in run.versions.items():
                # Its steps among the rows of both.
                stretch, offset = 1 if any(is_past) else rows / run.rows, follows * (rows - run.rows)
                first, last = (round(offset + stretch * step) for step in (version.first, version.last))
                found.setdefault(name, []).append((replace(version, first=first, last=last), not has_ended))
        versions = {name: Version.joined(*zip(*parts, strict=True)) for name, parts in found.items()}
        self.versions = dict(sorted(versions.items(), key=lambda item: item[1].first))
        self.shards, self.history.rows = self.shards * (not is_past[0]) + (not is_past[1]), rows
        self._warnings += [text for text in other._warnings if text not in self._warnings]

    def news(self) -> list[str]:
        return self.findings.changes

    def _figures(self) -> Result:
        card, comparison = self.scorecard, self.current.comparison
        result: Result = {"metric": self.metric, "metrics": of_all_rows(card, self.level)}
        result["design_effect"] = card[self.metric].design_effect
        if cluster := self.reader.column("cluster"):
            result["cluster"] = cluster
        if self.reader.labels:
            result["unlabelled"] = {"rows": self.reader.unlabelled, "label": self.reader.labels.default}
        if self.shards:
            result["shards"] = self.shards
        if self.reader.column("version"):
            result["version"] = self.current_name
        if comparison is not None:
            sign = -1 if self._loss.scale.higher_is_better else 1  # a score is shown as such, and not as a loss
            lower, upper = sorted(sign * end for end in comparison.interval(self.level))
            result["comparison"] = {
                "gap": sign * comparison.gap,
                "lower": lower,
                "upper": upper,
                "winner": None if comparison.winner is None else self.names[comparison.winner],
                "metric": self._loss.name,
            }
        return result | {"alerts": self.alerts} if self.watch else result

    def summary(self) -> Result:
        target, level = self.reader.label, self.level
        result: Result = {"target": target.column, "task": target.task, "classes": target.names}
        result["segments"] = by_segment(self.scorecard, level)
        if len(self.names) > 1:
            first, second = (of_all_rows(card, level) for card in self.current.cards)
            for name, reading in second.items():
                reading["value"], reading["lower"], reading["upper"] = self._second_reading(name)
            result["predictions"] = dict(zip(self.names, (first, second), strict=True))
        if self.timeline:
            periods = self.timeline.periods
            result |= {"period": periods.length, "periods": self.timeline.readings(level)}
            if periods.is_dated:
                result["timezone"] = periods.zone or "UTC"
        if self.reader.column("version"):
            result["versions"] = {
                name: {key: one | {"rows": version.rows} for key, one in of_all_rows(version.cards[0], level).items()}
                for name, version in self.versions.items()
            }
        return result

    def get_state(self) -> State:
        timeline = self.timeline and vars(self.timeline) | {"periods": None}
        versions = [[name, dict(vars(version))] for name, version in self.versions.items()]
        return super().get_state() | {
            "versions": versions,
            "timeline": timeline,
            "findings": vars(self.findings),
            "watch": self.watch and self.watch.get_state(),
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.versions = {name: Version(**version) for name, version in state["versions"]}
        self.timeline = self.timeline and Timeline(**state["timeline"] | {"periods": self.timeline.periods})
        self.findings = Findings(**state["findings"])
        if self.watch and "watch" in state:
            self.watch.set_state(state["watch"])
        elif self.watch:
            self.watch.go_on_from(self.scorecard.monitors[0])
            for version in self.versions.values():
                version.cards[0]._board.monitors.clear()


def _are_labels(card: Scorecard, predictions: np.ndarray) -> bool:
    return predictions.ndim == 1 and len(card.classes or ()) > 2


def _update(
    card: Scorecard,
    batch: PredictionBatch,
    model: int,
    rows: slice | np.ndarray,
    by: Coded | None,
    wanted: str | None = None,
) -> Losses | None:
    """The reader has checked the rows already."""
    are_labels = _are_labels(card, batch.predictions[model])
    current = batch.predictions[model][rows].astype(np.intp if are_labels else float, copy=False)
    previous = batch.previous[model][rows].astype(current.dtype, copy=False) if batch.previous else current
    outcomes = Outcomes(batch.y[rows], current, previous, NOTHING if batch.weight is None else batch.weight[rows])
    losses = card._board.take(outcomes, by, None if batch.cluster is None else batch.cluster[rows], wanted)
    card._board.notify()
    return losses
