"""Locks against a second thread."""

from _thread import RLock
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oeuvre_fast._core.component import Component


class Lock(RLock):  # type: ignore[misc]
    """A re-entrant lock whose copies and pickles are new locks."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()


class Locks:
    """A block in which no other thread feeds these objects.

    Every thread takes locks in one order, so none waits for ever: a model's or a selection's, then learners', then
    estimators', and within each kind by `id`.
    """

    def __init__(self, components: Iterable["Component"]) -> None:
        self._locks = sorted((one._lock for one in components), key=id)

    def __enter__(self) -> None:
        held = 0
        try:
            for lock in self._locks:
                lock.acquire()
                held += 1
        except BaseException:  # Ctrl-C, while waiting
            for lock in self._locks[:held]:
                lock.release()
            raise

    def __exit__(self, *error: object) -> None:
        for lock in self._locks:
            lock.release()
