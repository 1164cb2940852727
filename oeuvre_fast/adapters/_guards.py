"""What keeps an adapter whole: settings that cannot be half applied, and a lock against a second thread."""

import functools
from _thread import RLock
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

Value = TypeVar("Value")


class Setting(Generic[Value]):
    """An attribute that is set once; or, given a `check` that returns the value to keep, at any time.

    It has no `__get__`, so Python reads it straight from the object, as fast as a plain attribute.
    """

    def __init__(self, check: Callable[[Value], Value] | None = None) -> None:
        self.check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, adapter: object, value: Value) -> None:
        if self.check is None and self.name in vars(adapter):
            kind = type(adapter).__name__
            raise AttributeError(f"a {kind}'s {self.name} cannot be changed; make a new {kind} with the one you want")
        vars(adapter)[self.name] = value if self.check is None else self.check(value)

    if TYPE_CHECKING:

        def __get__(self, adapter: object, owner: type) -> Value: ...


class Lock(RLock):  # type: ignore[misc]
    """A lock whose copies and pickles are new locks."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()


class Locking:
    """Has a lock, made at first use: scikit-learn's constructors and older pickles set none."""

    @functools.cached_property
    def _lock(self) -> Lock:
        return vars(self).setdefault("_lock", Lock())  # two threads that race here get the same one
