"""Settings that cannot be half applied: a change is either checked and takes effect, or is refused."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, TypeVar, cast

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., object])


class Setting(Generic[Value]):
    """An attribute that is set as its object is made; or, given a `check` that returns the value to keep, at any time.

    The value is kept as `_given_<name>`, which code that runs at every step reads directly. A `__setattr__`, or any
    use of the object's `__dict__`, would slow all its attributes.
    """

    def __init__(self, check: Callable[[Value], Value] | None = None) -> None:
        self.check = check

    def __set_name__(self, cls: type, name: str) -> None:
        self.name, self.kept_as = name, f"_given_{name}"

    def __get__(self, owner: object, cls: type) -> Value:
        try:
            return self if owner is None else getattr(owner, self.kept_as)  # type: ignore[return-value]
        except AttributeError:
            raise AttributeError(f"{cls.__name__} has no attribute {self.name!r}", name=self.name) from None

    def __set__(self, owner: object, value: Value) -> None:
        is_fixed = owner._is_made if isinstance(owner, FixedSettings) else hasattr(owner, self.kept_as)
        if is_fixed and self.check is None:
            kind = type(owner).__name__
            raise AttributeError(f"{kind}.{self.name} cannot be changed; make a new {kind} with the one you want")
        setattr(owner, self.kept_as, value if self.check is None else self.check(value))


class FixedSettings:
    """Makes a `Setting` of each argument of the constructor, unless the class has something of that name."""

    _is_made: bool | None = None  # False while a method that may assign to settings runs

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls):
            for name in list(inspect.signature(cls.__init__).parameters)[1:]:
                if not hasattr(cls, name):
                    setattr(cls, name, setting := Setting[object]())
                    setting.__set_name__(cls, name)
            cls.__init__ = with_settings_open(cls.__init__)  # type: ignore[method-assign]


def with_settings_open(method: Method) -> Method:
    """Let a method of `FixedSettings` assign to them. They are fixed when the outermost such call returns."""

    @functools.wraps(method)
    def opened(self: FixedSettings, /, *args: object, **options: object) -> object:
        was_open, self._is_made = self._is_made is False, False
        try:
            return method(self, *args, **options)
        finally:
            self._is_made = not was_open

    return cast(Method, opened)
