"""`Board`: all that a scorecard keeps, and the one way by which checked rows reach it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import warn
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.locking import Lock
from oeuvre_fast._core.records import restore_array
from oeuvre_fast._inputs.classes import Label
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast.estimators._keyed import OTHERS, Cells, Keys
from oeuvre_fast.metrics._definitions import Metric, metric_named
from oeuvre_fast.metrics._outcomes import Coder, Outcomes
from oeuvre_fast.metrics._tallies import WHOLE, whole, whole_and_segments
from oeuvre_fast.metrics._watching import MetricMonitor

_BUFFER_ROWS = 1024  # that `add` holds back until a read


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
        tallies: By each metric's main name.
    """

    def __init__(
        self, metrics: Sequence[Metric], threshold: float, classes: list[Label] | None, max_segments: int, lock: Lock
    ) -> None:
        self._threshold, self._max_segments, self.lock = threshold, max_segments, lock
        self.coder, self.keys = Coder(metrics, classes), Keys(max_segments)
        self.tallies = {metric.name: metric.tally() for metric in metrics}
        self.monitors: list[MetricMonitor] = []
        self.rows = np.zeros(0, np.int64)  # of each slot
        self._is_weighted = False
        self._waiting: list[tuple[float, UserData, UserData, float]] = []  # rows of `Outcomes`
        self._waiting_keys: list[UserData] = []
        self._warned: set[str] = set()
        self._has_tallied = False  # since the last `notify`
        self._make_room()

    @property
    def steps(self) -> int:
        return int(self.rows[WHOLE]) + len(self._waiting)

    def add(self, y: float, current: UserData, previous: UserData, weight: float, key: UserData = None) -> None:
        """Take one row of `Outcomes`. A kernel call costs far more than this, so rows wait."""
        if self._waiting and (key is None) == bool(self._waiting_keys):
            self.flush()
        if key is not None:
            self._waiting_keys.append(key)
        self._waiting.append((y, current, previous, weight))
        if self.monitors or len(self._waiting) == _BUFFER_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        with Uninterrupted():
            waiting, keys, self._waiting, self._waiting_keys = self._waiting, self._waiting_keys, [], []
            y, current, previous, weight = (np.array(column, np.float64) for column in zip(*waiting, strict=True))
            self.take(Outcomes(y, current, previous, NOTHING if (weight == 1).all() else weight), keys or None)

    def take(self, rows: Outcomes, keys: Cells | None = None, wanted: str | None = None) -> Losses | None:
        """Return the rows' losses for the metric that is `wanted`, if any is."""
        self.flush()
        if not (count := len(rows.y)):
            return None
        slots = None if keys is None else 1 + self.keys.slots_of(keys)
        self._make_room()
        self._is_weighted |= len(rows.weight) > 0
        if self._is_weighted and not len(rows.weight):
            rows = rows._replace(weight=np.ones(count))
        self.rows[WHOLE] += count
        self.rows += 0 if slots is None else np.bincount(slots, minlength=len(self.rows))
        # Rows of weight 0 are counted, and tell nothing.
        weight, telling = rows.weight, np.flatnonzero(rows.weight > 1 / LARGEST) if self._is_weighted else slice(None)
        losses = self._tally(rows.at(telling), None if slots is None else slots[telling])

        def in_order(metric: str) -> Losses:
            pairs = np.full((2, 2, count), np.nan)
            pairs[0][:, telling], pairs[1][:, telling] = losses[metric]
            return Losses(*pairs)

        for monitor in self.monitors:
            monitor.take(in_order(metric_named(monitor.metric).name).in_whole, weight)
        return in_order(wanted) if wanted else None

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

    def _tally(self, rows: Outcomes, slots: np.ndarray | None) -> dict[str, Losses]:
        groups, count, losses = whole(len(rows.y)), len(rows.y), {}
        order = None
        if slots is not None and count:
            groups, order = whole_and_segments(slots)
            rows = rows.at(order)
        y, weight = (np.require(column, np.float64, ["C", "W"]) for column in (rows.y, rows.weight))
        self._has_tallied = True
        for metric in self.coder.metrics:
            pairs = np.empty((2, len(y)))
            pairs[0] = metric.term(y, rows.current, self._threshold)
            is_frozen = rows.previous is rows.current or not metric.tally.takes_previous
            pairs[1] = pairs[0] if is_frozen else metric.term(y, rows.previous, self._threshold)
            self.tallies[metric.name].take(groups, pairs, y, weight)
            own = pairs[:, :count] if order is None else pairs[:, count:][:, np.argsort(order[count:])]
            losses[metric.name] = Losses(pairs[:, :count], own)
        return losses

    def _make_room(self) -> None:
        if (slots := 1 + len(self.keys.slots)) > len(self.rows):
            self.rows = np.append(self.rows, np.zeros(slots - len(self.rows), np.int64))
            for tally in self.tallies.values():
                for table in tally.tables.values():
                    table.grow(slots)

    def get_state(self) -> State:
        self.flush()
        tallies = {
            metric: {name: table.joined() for name, table in tally.tables.items()}
            for metric, tally in self.tallies.items()
        }
        state = {"keys": list(self.keys.slots), "rows": self.rows, "tallies": tallies, "monitors": list(self.monitors)}
        return state | {"keys_are_text": self.keys.are_text, **self.coder.get_state(), "is_weighted": self._is_weighted}

    def set_state(self, state: State) -> None:
        self.keys = Keys(self._max_segments, state["keys"], state.get("keys_are_text", True))
        self._is_weighted, self.monitors = state["is_weighted"], list(state["monitors"])
        self._make_room()
        restore_array("rows", self.rows, state["rows"])
        for metric, tally in self.tallies.items():
            for name, table in tally.tables.items():
                table.restore(name, state["tallies"][metric][name])
        self.coder.set_state(state)
