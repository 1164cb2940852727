"""`Waiting`: the events that have been served, and whose labels are yet to come."""

from array import array
from collections import OrderedDict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.component import State

Id: TypeAlias = str | int | bytes | tuple[str | int | bytes, ...]


class IdError(ValueError, KeyError):
    """An id is already waiting for its label, or is not waiting for one."""

    __str__ = ValueError.__str__  # KeyError's would put the message in quotes


class Waiting:
    """It holds at most `most` events. To make room, the oldest expires."""

    def __init__(self, most: int) -> None:
        self.most, self.expired = most, 0
        self._events: OrderedDict[Id, array[float]] = OrderedDict()  # the count of its scores, those, and its cells

    def __len__(self) -> int:
        return len(self._events)

    def checked(self, id: object) -> Id:
        """An id that is not in use."""
        id = _plain(id)
        if id in self._events:
            raise IdError(f"the id {id!r} is already waiting for its label")
        return id

    def add(self, id: Id, scores: Sequence[float], cells: Sequence[float]) -> None:
        self._events[id] = array("d", [len(scores), *scores, *cells])
        if len(self._events) > self.most:
            self._events.popitem(last=False)
            self.expired += 1

    def find(self, id: Id) -> tuple[list[float], list[float]]:
        """The scores that were served, and the event's cells."""
        if (event := self._events.get(_plain(id))) is None:
            gone = f", or it is among the {self.expired:,} that expired (see max_waiting)" if self.expired else ""
            raise IdError(
                f"the id {id!r} is not waiting: no prediction was made with it, or it has had its label{gone}"
            )
        values, end = event.tolist(), 1 + int(event[0])
        return values[1:end], values[end:]

    def remove(self, id: Id) -> None:
        del self._events[id]

    def get_state(self) -> State:
        sizes, values = np.fromiter(map(len, self._events.values()), np.int64), b"".join(self._events.values())
        return {"ids": list(self._events), "sizes": sizes, "values": np.frombuffer(values), "expired": self.expired}

    def set_state(self, state: State) -> None:
        events = np.split(state["values"], np.cumsum(state["sizes"]))[:-1]
        self._events = OrderedDict(zip(state["ids"], (array("d", event.tobytes()) for event in events), strict=True))
        self.expired = state["expired"]


def _plain(id: object) -> Id:
    """As a checkpoint can hold it."""
    if type(id) is str or type(id) is int or type(id) is bytes:
        return id
    if isinstance(id, tuple):
        return tuple(map(_plain, id))  # type: ignore[arg-type]
    if isinstance(id, np.integer | np.str_):
        return id.item()
    raise TypeError(f"an id must be text, a whole number, bytes or a tuple of those, such as str(id); got {id!r}")
