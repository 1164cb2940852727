"""What keeps an adapter whole: settings that cannot be half applied, and a lock against a second thread."""

from _thread import RLock
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Setting(Generic[Value]):
    """An attribute that is set once; or, given a `check` that returns the value to keep, at any time.

    The value is kept as `_given_<name>`, which code that runs at every step reads directly. A `__setattr__`, or any
    use of the object's `__dict__`, would slow all its attributes.
    """

    def __init__(self, check: Callable[[Value], Value] | None = None) -> None:
        self.check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.kept_as = name, f"_given_{name}"

    def __get__(self, adapter: object, owner: type) -> Value:
        return self if adapter is None else getattr(adapter, self.kept_as)  # type: ignore[return-value]

    def __set__(self, adapter: object, value: Value) -> None:
        if self.check is None and hasattr(adapter, self.kept_as):
            kind = type(adapter).__name__
            raise AttributeError(f"a {kind}'s {self.name} cannot be changed; make a new {kind} with the one you want")
        setattr(adapter, self.kept_as, value if self.check is None else self.check(value))


class Lock(RLock):  # type: ignore[misc]
    """A lock whose copies and pickles are new locks."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()
