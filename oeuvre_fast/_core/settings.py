"""Settings: checking them, keeping them fixed, and comparing them with those of saved work."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar, cast

# Checks on the numbers that constructors and functions take.


def number(
    name: str, value: object, *, above: float | None = None, least: float = 0.0, most: float = math.inf
) -> float:
    """`value` as a finite float that is at least `least` (or over `above`) and at most `most`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and (result >= least if above is None else result > above) and result <= most:
            return result
    bounds = [f"above {above:g}"] if above is not None else [f"at least {least:g}"] * math.isfinite(least)
    bounds += [f"at most {most:g}"] * math.isfinite(most)
    raise ValueError(f"{name} must be a finite number{', ' * bool(bounds)}{' and '.join(bounds)}; got {value!r}")


def positive_or_none(name: str, value: object) -> float | None:
    return None if value is None else number(name, value, above=0)


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, int | numbers.Integral) and not isinstance(value, bool) and least <= int(value) < 2**62:
        return int(value)
    raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")


def flag(name: str, value: object) -> bool:
    if value in (True, False):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}")


# Settings that cannot be half applied: a change is either checked and takes effect, or is refused.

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


# Comparing the settings of saved work with those that it is asked to resume with.


class Difference(NamedTuple):
    path: tuple[Hashable, ...]  # the keys and positions that lead to it
    saved: object
    new: object


def first_difference(saved: object, new: object, path: tuple[Hashable, ...] = ()) -> Difference | None:
    """The first place where two values differ, looking inside dicts and lists.

    Dicts differ as wholes unless they have the same keys in the same order, and so do lists of different lengths.
    """
    if isinstance(saved, list) and isinstance(new, list) and len(saved) == len(new):
        saved, new = dict(enumerate(saved)), dict(enumerate(new))
    if not (isinstance(saved, dict) and isinstance(new, dict)):
        return None if saved == new else Difference(path, saved, new)
    if list(saved) != list(new):
        return Difference(path, saved, new)
    return next(filter(None, (first_difference(saved[key], new[key], (*path, key)) for key in new)), None)
