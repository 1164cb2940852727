"""`Panel`: alerts for a log's whole and for each of its segments, which allow for daily and weekly cycles."""

import functools
from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import restore_array
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators._keyed import Cells, Keys, Pages
from oeuvre_fast.estimators._summaries import check_used
from oeuvre_fast.monitoring._detector import log_size
from oeuvre_fast.monitoring._monitor import Alert, alerts_in
from oeuvre_fast.monitoring._streams import Shared, Stream, watch_rows


@functools.cache
def _kernel() -> Callable[..., int]:
    table = np.empty((2, 2))
    return specialise(
        watch_rows, Shared.new(), NO_INTEGERS, Stream.new(), NO_INTEGERS, table, NOTHING, NOTHING, table, 0
    )


class Panel:
    """`settings` are the first fields of `Shared`. The whole has the slot 0, and each key one more than in `Keys`."""

    def __init__(self, max_segments: int, **settings: float) -> None:
        self._max_segments, self._keys = max_segments, Keys(max_segments)
        self._shared, self._streams = Shared.new(**settings), Pages(Stream.new())
        self._streams.grow(1)
        self._streams.at(0)["is_whole"] = True

    @property
    def alerting(self) -> np.ndarray:
        """Whether each slot is in an episode."""
        return self._streams.field("alerting")

    def take(
        self, losses: np.ndarray, keys: Cells | None, weights: np.ndarray, hours: np.ndarray
    ) -> list[tuple[int, Alert]]:
        """Each alert, with its row. `losses` has each row's in the whole and in its segment, or NaN if it has none.

        `weights` and `hours`, which are since 1970, may be empty.
        """
        slots = NO_INTEGERS if keys is None else 1 + self._keys.slots_of(keys)
        self._streams.grow(1 + len(self._keys.slots))
        columns = [np.require(column, np.float64, ["C", "W"]) for column in (losses, weights, hours)]
        if any(len(column) not in (0, losses.shape[1]) for column in (slots, weights, hours)):
            raise ValueError("the columns differ in length")
        found: list[tuple[int, Alert]] = []
        row, log = 0, np.zeros((2, log_size(1)))
        while row < losses.shape[1]:
            row = _kernel()(self._shared, self._streams.addresses, self._streams.new, slots, *columns, log, row)
            key = list(self._keys.slots)[slots[row - 1] - 1] if log[1, 0] else None
            found += [(row - 1, alert) for alert in (*alerts_in(log[0]), *alerts_in(log[1], key))]
        return found

    def get_state(self) -> State:
        keys = {"keys": list(self._keys.slots), "keys_are_text": self._keys.are_text}
        return keys | {"shared": self._shared, "streams": self._streams.used}

    def set_state(self, state: State) -> None:
        self._keys = Keys(self._max_segments, state["keys"], state["keys_are_text"])
        restore_array("shared", self._shared, state["shared"])
        self._streams.grow(1 + len(self._keys.slots))
        self._streams.restore("streams", state["streams"])
        for streams in self._streams.used:
            check_used(streams)
