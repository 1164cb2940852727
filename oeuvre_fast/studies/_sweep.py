"""`Sweep`: a stream, learner or estimator for each combination of some settings."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import Component, clone


class Member(NamedTuple):
    made: object
    values: dict[str, object]  # of the swept settings


class Sweep:
    """Stands, in a `Study`, for one stream, learner or estimator for each combination of the listed values.

    Each swept setting becomes a column of the results.

    Args:
        kind: A class; an object, whose other settings are kept; or a function that takes the settings.
        settings: A list, a range or an array is swept. So is another `Sweep`, as of the learner within a wrapper.
            Any other value, such as a tuple, is the same for all.

    Example:
        >>> from oeuvre_fast.studies import LinearRegression
        >>> Sweep(LinearRegression, features=[5, 20], drift="sudden")
        <Sweep of LinearRegression(drift='sudden') over features>
    """

    def __init__(self, kind: Callable[..., object] | Component, /, **settings: object) -> None:
        make = functools.partial(clone, kind) if isinstance(kind, Component) else kind
        if not callable(make):
            raise TypeError(f"Sweep takes a class such as LinearRegression, an object of one, or a function: {kind!r}")
        choices = {key: _choices(key, value, settings) for key, value in settings.items()}
        if not any(options[0].values for options in choices.values()):
            raise ValueError("a Sweep needs a list of values for at least one setting, such as features=[5, 20]")
        self._members = [
            Member(
                make(**{key: choice.made for key, choice in zip(choices, combination, strict=True)}),
                {key: value for choice in combination for key, value in choice.values.items()},
            )
            for combination in itertools.product(*choices.values())
        ]
        self._name = _name(kind, self._members[0].made, settings)

    def __repr__(self) -> str:
        return f"<Sweep of {self._name} over {', '.join(self._members[0].values)}>"


def members_of(sweep: Sweep) -> list[Member]:
    return sweep._members


def name_of(sweep: Sweep) -> str:
    """What all its members share."""
    return sweep._name


def _is_swept(value: object) -> bool:
    return isinstance(value, list | range | np.ndarray)


def _choices(key: str, value: object, settings: dict[str, object]) -> list[Member]:
    """What one argument can be."""
    if isinstance(value, Sweep):
        return [
            Member(made, {f"{key}_{inner}" if inner in settings else inner: one for inner, one in values.items()})
            for made, values in members_of(value)
        ]
    if not _is_swept(value):
        return [Member(value, {})]
    if isinstance(value, np.ndarray) and value.ndim != 1:
        raise ValueError(f"{key} is an array, and so would be swept; to keep it, give an object: Sweep(Table(X, y), …)")
    listed = [one.item() if isinstance(one, np.generic) else one for one in value]  # type: ignore[attr-defined]
    if not listed:
        raise ValueError(f"{key} has no values to sweep")
    return [Member(one, {key: one}) for one in listed]


def _name(kind: object, first: object, settings: dict[str, object]) -> str:
    fixed = ", ".join(
        f"{key}={name_of(value) if isinstance(value, Sweep) else repr(value)}"
        for key, value in settings.items()
        if not _is_swept(value)
    )
    if isinstance(kind, Component):
        return f"{kind!r}, {fixed}" if fixed else repr(kind)
    name = getattr(kind, "__name__", "")
    name = name if name.isidentifier() else type(first).__name__  # a lambda has no name of use
    return f"{name}({fixed})" if fixed else name
