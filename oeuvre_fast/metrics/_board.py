"""`Board`: all that a scorecard keeps, and the one way by which checked rows reach it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.ahead import side_by_side
from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import warn
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.locking import Lock
from oeuvre_fast._core.records import restore_array
from oeuvre_fast._inputs.classes import Label
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast.estimators._keyed import OTHERS, Cells, Key, Keys
from oeuvre_fast.metrics._clusters import random_groups
from oeuvre_fast.metrics._definitions import RANKS, Metric, metric_named
from oeuvre_fast.metrics._linearised import WHOLE
from oeuvre_fast.metrics._outcomes import Coder, Outcomes
from oeuvre_fast.metrics._tallies import Macros
from oeuvre_fast.metrics._tally import Grouped, Means
from oeuvre_fast.metrics._totals import Shards
from oeuvre_fast.metrics._watching import MetricMonitor

_BUFFER_ROWS = 1024  # that `add` holds back until a read
_ROWS_FOR_THREADS = 16_384  # on fewer, starting them costs more than it saves


class Losses(NamedTuple):
    """One metric as a mean: each row's loss under the current and the previous model, or NaN if it does not count.

    Both have two rows. They differ for a metric such as AUC, where a row's loss depends on the rows beside it.
    """

    in_whole: np.ndarray
    in_segment: np.ndarray


class Board:
    """To feed it, check rows with its `coder`, `take` or `add` them, and then `notify`. To read it, first `flush`.

    Hold its `lock` all the while.

    Attributes:
        keys: The segments. Each one's slot in `rows` and in the tallies is one more than it has here.
        metrics, tallies: By the main name of each metric that was asked for. The number of classes may make it another.
        uncounted: Each slot's rows from a release that kept no totals. They came before all its others.
    """

    def __init__(
        self, metrics: Sequence[Metric], threshold: float, classes: list[Label] | None, max_segments: int, lock: Lock
    ) -> None:
        self._threshold, self._max_segments, self.lock = threshold, max_segments, lock
        self.coder, self.keys = Coder(metrics, classes), Keys(max_segments)
        self.metrics, self._classes = {metric.name: metric for metric in metrics}, 2
        self.tallies = {metric.name: metric.tally(self._classes) for metric in metrics}
        self.monitors: list[MetricMonitor] = []
        self.rows, self.uncounted = np.zeros((2, 0), np.int64)  # of each slot
        self._has_clusters = False
        self._is_weighted = False
        self._waiting: list[tuple[float, UserData, UserData, float, float]] = []  # rows of `Outcomes`, and a cluster
        self._waiting_keys: list[UserData] = []
        self._warned: set[str] = set()
        self._has_tallied = False  # since the last `notify`
        self._make_room()
        self._suit(len(classes or ()))

    def _suit(self, classes: int) -> None:
        """Call this before the first rows of more than two classes are tallied."""
        if classes <= self._classes:
            return
        self._classes = classes
        for asked in self.coder.metrics:
            if issubclass((metric := asked.among(classes)).tally, Macros):
                self.metrics[asked.name], self.tallies[asked.name] = metric, metric.tally(classes)
                self.tallies[asked.name].grow(len(self.rows))
        for monitor in self.monitors:
            monitor.suit(classes)

    def watch(self, monitor: MetricMonitor) -> None:
        self.flush()
        monitor.suit(self._classes)
        self.monitors.append(monitor)

    @property
    def steps(self) -> int:
        return int(self.rows[WHOLE]) + len(self._waiting)

    def add(
        self,
        y: float,
        current: UserData,
        previous: UserData,
        weight: float,
        key: UserData = None,
        cluster: float = np.nan,
    ) -> None:
        """Take one row of `Outcomes`. A kernel call costs far more than this, so rows wait."""
        if self._waiting and (key is None) == bool(self._waiting_keys):
            self.flush()
        if key is not None:
            self._waiting_keys.append(key)
        self._waiting.append((y, current, previous, weight, cluster))
        if self.monitors or len(self._waiting) == _BUFFER_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        with Uninterrupted():
            waiting, keys, self._waiting, self._waiting_keys = self._waiting, self._waiting_keys, [], []
            y, current, previous, weight, codes = (
                np.array(column, np.float64) for column in zip(*waiting, strict=True)
            )
            rows = Outcomes(y, current, previous, NOTHING if (weight == 1).all() else weight)
            self.take(rows, keys or None, None if np.isnan(codes).all() else codes)

    def take(
        self, rows: Outcomes, keys: Cells | None = None, clusters: np.ndarray | None = None, wanted: str | None = None
    ) -> Losses | None:
        """Return the rows' losses for the metric that is `wanted`, if any is. `clusters` are codes, as floats."""
        self.flush()
        if not (count := len(rows.y)):
            return None
        slots = None if keys is None else 1 + self.keys.slots_of(keys)
        self._make_room()
        self._is_weighted |= len(rows.weight) > 0
        if self._is_weighted and not len(rows.weight):
            rows = rows._replace(weight=np.ones(count))
        self._has_clusters |= clusters is not None
        if self._has_clusters:
            clusters = random_groups(np.full(count, np.nan) if clusters is None else clusters, self.steps)
        self.rows[WHOLE] += count
        self.rows += 0 if slots is None else np.bincount(slots, minlength=len(self.rows))
        # Rows of weight 0 are counted, and tell nothing.
        weight, telling = rows.weight, np.flatnonzero(rows.weight > 1 / LARGEST) if self._is_weighted else slice(None)
        read = {metric_named(monitor.metric).name for monitor in self.monitors} | {wanted}
        slots, clusters = (None if column is None else column[telling] for column in (slots, clusters))
        losses = self._tally(rows.at(telling), slots, clusters, read)

        def of_every_row(metric: str) -> Losses:
            pairs = np.full((2, 2, count), np.nan)
            if metric in losses:
                pairs[0][:, telling], pairs[1][:, telling] = losses[metric]
            return Losses(*pairs.clip(-LARGEST, LARGEST))

        for monitor in self.monitors:
            monitor.take(of_every_row(metric_named(monitor.metric).name).in_whole, weight)
        return of_every_row(wanted) if wanted else None

    def notify(self) -> None:
        """Call this once all else is up to date, since a callback or a warning may raise."""
        for monitor in self.monitors:
            monitor.deliver()
        if self._has_tallied:
            self._has_tallied = False
            for tally in self.tallies.values():
                tally.warn_of_huge_losses()
        if self.keys.is_full:
            cause = f"there are over {self._max_segments:,} segments"
            self.warn_once(OTHERS, f"{cause}, so later keys are counted together as {OTHERS!r}")

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)

    def _tally(
        self, rows: Outcomes, slots: np.ndarray | None, clusters: np.ndarray | None, read: set[str | None]
    ) -> dict[str, Losses]:
        """Return the losses of the metrics that will be `read`."""
        if not len(rows.y):
            return {}
        if self._classes == 2:
            self._suit(rows.current.shape[1] if rows.current.ndim == 2 else len(self.coder.known))
        together, losses, self._has_tallied = Grouped.whole(rows.y, rows.weight, clusters), {}, True
        segments = None if slots is None else together.by_segment(slots)

        def take(name: str) -> None:
            metric, tally, pairs = self.metrics[name], self.tallies[name], np.empty((2, len(rows.y)))
            is_frozen = rows.previous is rows.current or not tally.takes_previous
            pairs[0] = metric.term(together.y, rows.current, self._threshold)
            pairs[1] = pairs[0] if is_frozen else metric.term(together.y, rows.previous, self._threshold)
            own = pairs
            if segments:
                grouped, order = segments
                tally.take(grouped, own := pairs.take(order, axis=1, mode="clip"))
                if name in read:
                    own[:, order] = own.copy()
            tally.take(together, pairs)
            if name in read:
                losses[name] = Losses(pairs, own)

        names = sorted(self.metrics, key=lambda name: self.metrics[name].predictions != RANKS)  # the slowest first
        if len(rows.y) >= _ROWS_FOR_THREADS:
            side_by_side(take, names)
        else:
            for name in names:
                take(name)
        return losses

    def _make_room(self) -> None:
        if more := 1 + len(self.keys.slots) - len(self.rows):
            self.rows, self.uncounted = np.pad([self.rows, self.uncounted], [(0, 0), (0, more)])
            for tally in self.tallies.values():
                tally.grow(len(self.rows))

    def join(self, parts: Sequence["Board"], is_current: Sequence[bool], keys: Sequence[Key] | None = None) -> None:
        """Give a new one the rows of these, which are flushed. With `keys`, it has only those of their segments."""
        self.coder.set_state(_joint_classes([part.coder.get_state() for part in parts]))
        self._suit(max(part._classes for part in parts))
        self.keys = Keys(self._max_segments, are_text=any(part.keys.are_text for part in parts))
        slots, targets, wanted = [], [], None if keys is None else set(keys)
        for part in parts:
            kept = {key: 1 + slot for key, slot in part.keys.slots.items() if wanted is None or key in wanted}
            slots.append(np.array([WHOLE, *kept.values()]))
            targets += [WHOLE, *(1 + self.keys.slots_of(list(kept)))]
        shards = Shards(slots, np.array(targets), np.repeat(is_current, list(map(len, slots))))
        self._make_room()
        counts = [np.column_stack([part.rows, part.uncounted])[own] for part, own in zip(parts, slots, strict=True)]
        self.rows, self.uncounted = shards.sum(np.concatenate(counts)).T.copy()
        self._is_weighted = any(part._is_weighted for part in parts)
        self._has_clusters = any(part._has_clusters for part in parts)
        for name, tally in self.tallies.items():
            tally.join([part._tally_among(name, self._classes) for part in parts], shards)

    def _tally_among(self, name: str, classes: int) -> Means:
        """Its own, or a blank one if it has yet to learn that there are so many classes."""
        own, kind = self.tallies[name], self.metrics[name].among(classes).tally
        if classes == self._classes or not issubclass(kind, Macros):
            return own
        if own.blends.field("state.steps", WHOLE)[0]:
            raise ValueError(f"the scorecards have {self._classes} and {classes} classes; give each the same classes=")
        (blank := kind(classes)).grow(len(self.rows))
        return blank

    def get_state(self) -> State:
        self.flush()
        tallies = {metric: tally.get_state() for metric, tally in self.tallies.items()}
        state = {"keys": list(self.keys.slots), "rows": self.rows, "tallies": tallies, "monitors": list(self.monitors)}
        state |= {"uncounted": self.uncounted, "keys_are_text": self.keys.are_text, "is_weighted": self._is_weighted}
        return state | {"classes": self._classes} | self.coder.get_state()

    def set_state(self, state: State) -> None:
        self.keys = Keys(self._max_segments, state["keys"], state.get("keys_are_text", True))
        self._is_weighted, self.monitors = state["is_weighted"], list(state["monitors"])
        self._has_clusters = any("clusters" in tables for tables in state["tallies"].values())
        self._make_room()
        self._suit(state.get("classes", 2))
        restore_array("rows", self.rows, state["rows"])
        restore_array("uncounted", self.uncounted, state["uncounted"])
        for metric, tally in self.tallies.items():
            tally.set_state(state["tallies"][metric])
        self.coder.set_state(state)


def _joint_classes(states: Sequence[State]) -> State:
    """Of coders. A shard may not have met every label, but must give each that it has met the same number."""
    states = [state for state in states if state["labels"]] or states
    labels = states[0]["labels"]
    for other in (state["labels"] for state in states):
        pairs = list(zip(labels, other, strict=False))
        joint = [theirs if mine is None else mine for mine, theirs in pairs]
        known = [label for label in joint if label is not None]
        clash = any(None not in pair and pair[0] != pair[1] for pair in pairs) or len(set(known)) < len(known)
        if clash or len(labels) != len(other):
            raise ValueError(f"the scorecards have the classes {labels} and {other}; give each the same classes=")
        labels = joint
    return states[0] | {"labels": labels}
