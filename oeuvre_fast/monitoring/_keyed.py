"""`KeyedMonitor`: a monitor for each of many models or segments, fed from one array."""

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np

from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import Setting
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING, UserColumn, UserData
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import call, part, pointer
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators._base import CHUNK
from oeuvre_fast.estimators._blend_kernel import COLUMNS
from oeuvre_fast.estimators._keyed import Cells, Key, KeyColumn, Keys, Pages, address_in, key_of, record_in
from oeuvre_fast.estimators._summaries import check_used
from oeuvre_fast.kernels._feed import MAX_COLUMNS, TILE
from oeuvre_fast.monitoring._detector import log_size
from oeuvre_fast.monitoring._monitor import Alert, AlertBook, Monitor, MonitorState, checked_callback

_STATE_SIZE = MonitorState.dtype.itemsize


class Latest(Record):
    """What the kernel gave at a key's last step."""

    columns: Annotated[np.ndarray, float, COLUMNS]


def _run(
    kernel: int,
    states: np.ndarray,
    latest: np.ndarray,
    like: Records[Latest],
    slots: np.ndarray,
    current: np.ndarray,
    previous: np.ndarray,
    log: np.ndarray,
    out: np.ndarray,
) -> int:
    """Give each row to its slot's state, up to and including the first that raises an alert. Return how many."""
    for i in range(len(slots)):
        state, columns = pointer(address_in(states, slots[i], _STATE_SIZE)), record_in(latest, like, slots[i]).columns
        call(kernel, (state, log, part(current, i, 1), part(previous, i, 1), part(log, 0, 0), out))
        for c in range(COLUMNS):
            columns[c] = out[c, 0]
        if log[0]:
            return i + 1
    return len(slots)


@functools.cache
def _runner() -> Callable[..., int]:
    return specialise(
        _run, 0, NO_INTEGERS, NO_INTEGERS, Latest.new(), NO_INTEGERS, NOTHING, NOTHING, NOTHING, np.empty((2, 2))
    )


class KeyedMonitor(Component):
    """One `Monitor` for each key, made when the key first appears. Keys are as a scorecard's segments.

    The arguments are those of `Monitor`, and apply to each key on its own: of 1,000 steady keys, up to 50 may alert
    at the default `alpha`. Divide it by the number of keys to make any false alert unlikely.

    The arrays `steps`, `estimate`, `alerting`, `design_effect` and those of `interval` are in the order of `keys`.
    Each key takes about 4 kB.

    Examples:
        >>> monitors = KeyedMonitor(limit=0.5)
        >>> alerts = monitors.update_many(["north", "south"] * 200, [0.2, 0.9] * 200)
        >>> [alert.key for alert in alerts]
        ['south']
    """

    callback = Setting(checked_callback)
    _migrations = older.KEYED_MONITOR

    def __init__(
        self,
        *,
        limit: float | None = None,
        alpha: float = 0.05,
        min_rise: float = 0.0,
        warmup: int = 0,
        callback: Callable[[Alert], object] | None = None,
    ) -> None:
        new = self._new = Monitor(limit=limit, alpha=alpha, min_rise=min_rise, warmup=warmup, callback=callback)
        self.limit, self.alpha, self.min_rise, self.warmup = new.limit, new.alpha, new.min_rise, new.warmup
        self.callback = callback
        self._engine, self._book = new._engine, AlertBook()
        self._keys = Keys()
        self._states, self._latest = Pages(self._engine.state), Pages(Latest.new(columns=np.nan))
        self._log, self._out = np.zeros(log_size(1)), np.empty((MAX_COLUMNS, TILE))

    def update(self, key: Key, current: float, previous: float | None = None) -> None:
        """Take one step for one key. `update_many` is far quicker."""
        self.update_many([key], [current], None if previous is None else [previous])

    def update_many(self, keys: UserData, current: UserData, previous: UserData = None) -> list[Alert]:
        """Give each row's losses to its key's monitor, in order, and return the alerts that this raises.

        Raises:
            ValueError: At a loss that cannot be used. The rows before it are kept, and the error has `.row`.
        """
        names = KeyColumn("keys", keys)
        a = UserColumn("current", current, names.length)
        p = a if previous is None else UserColumn("previous", previous, names.length)
        warn_if_misaligned(keys, current, previous)
        with self._lock:
            known = len(self._book.alerts)
            for start in range(0, names.length, CHUNK):
                now, now_error = a.checked(start, min(names.length, start + CHUNK))
                before, before_error = p.checked(start, start + len(now))
                self._feed(names.cells(start, start + len(before)), now, before)
                self._book.deliver(self.callback)
                if error := before_error or now_error:
                    raise error
            return self._book.alerts[known:]

    def _feed(self, keys: Cells, current: np.ndarray, previous: np.ndarray) -> None:
        try:
            slots, row = self._keys.slots_of(keys), 0
        finally:  # even after Ctrl-C, every key must have a state
            self._make_room()
        tables = self._engine.address, self._states.addresses, self._latest.addresses, self._latest.new
        while row < len(slots):
            row += _runner()(*tables, slots[row:], current[row:], previous[row:], self._log, self._out)
            if self._log[0]:
                cell = keys.keys[keys.indices[row - 1]] if isinstance(keys, Coded) else keys[row - 1]
                self._book.collect(self._log, key_of(cell))

    def _make_room(self) -> None:
        self._states.grow(len(self._keys.slots))
        self._latest.grow(len(self._keys.slots))

    @property
    def keys(self) -> list[Key]:
        """The keys, in the order of their first rows."""
        return list(self._keys.slots)

    @property
    def alerts(self) -> list[Alert]:
        """Every alert so far, oldest first."""
        return list(self._book.alerts)

    @property
    def alerting(self) -> np.ndarray:
        """Whether each key is in an episode."""
        return self._field("test.alerting").astype(bool)

    @property
    def steps(self) -> np.ndarray:
        """How many steps each key has taken."""
        return self._field("test.steps").astype(np.int64)

    @property
    def estimate(self) -> np.ndarray:
        """Each key's current loss."""
        return self._columns()[0]

    @property
    def design_effect(self) -> np.ndarray:
        """How many of each key's rows are worth one independent row."""
        return np.maximum(1.0, self._field("blend.runs.effect"))

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds on each key's current loss."""
        return self._new._bounds(self._columns(), level, False)

    def _columns(self) -> np.ndarray:
        with self._lock:
            return self._latest.field("columns").T.copy()

    def _field(self, path: str) -> np.ndarray:
        with self._lock:
            return self._states.field(path).copy()

    def _get_state(self) -> State:
        arrays = {"states": self._states.used, "latest": self._latest.field("columns")}
        return arrays | {"keys": self.keys, "alerts": self._book.get_state()}

    def _set_state(self, state: State) -> None:
        self._keys = Keys(keys=state["keys"])
        self._make_room()
        self._states.restore("states", state["states"])
        self._latest.restore("latest", np.ascontiguousarray(state["latest"]).view(Latest.dtype).ravel())
        for states in self._states.used:
            check_used(states["test"])
        self._book.set_state(state["alerts"])
