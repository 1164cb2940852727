"""Settings that are fixed once their object is made, since its kernel was built from them."""

import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., object])


class _Setting:
    """Guards the attribute that keeps one argument of a constructor. `__setattr__` would slow every other one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, owner: "FixedSettings | None", cls: type) -> object:
        try:
            return vars(owner)[self._name]
        except (TypeError, KeyError):
            raise AttributeError(f"{cls.__name__} has no attribute {self._name!r}", name=self._name) from None

    def __set__(self, owner: "FixedSettings", value: object) -> None:
        if owner._is_made:
            kind = type(owner).__name__
            raise AttributeError(
                f"the settings of {kind} are fixed once it is made; for another {self._name}, make a new one"
            )
        vars(owner)[self._name] = value


class FixedSettings:
    """Refuses to assign to an attribute named as an argument of the constructor, once that has returned.

    A class whose setting can change defines a property of that name.
    """

    _is_made = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls):
            for name in list(inspect.signature(cls.__init__).parameters)[1:]:
                if not any(name in vars(base) for base in cls.__mro__):
                    setattr(cls, name, _Setting(name))
            cls.__init__ = with_settings_open(cls.__init__)  # type: ignore[method-assign]


def with_settings_open(method: Method) -> Method:
    """Let `method` assign to settings. They are fixed when the outermost such call returns."""

    @functools.wraps(method)
    def opened(self: FixedSettings, *args: object, **options: object) -> object:
        if not vars(self).get("_is_made", True):
            return method(self, *args, **options)
        self._is_made = False
        try:
            return method(self, *args, **options)
        finally:
            self._is_made = True

    return cast(Method, opened)
