"""What learners, losses and estimators share: settings, state, and checks on arguments."""

import functools
import inspect
import math
import numbers
from typing import Any

import numpy as np


class Component:
    """An object that its settings and its state describe in full, which is how it is pickled and saved.

    The settings are the constructor's arguments, each kept in an attribute of the same name.
    """

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _defaults(type(self))}  # type: ignore[arg-type]

    def _get_state(self) -> dict[str, Any]:
        """All that the object has learnt: plain values and arrays, in dicts and lists. Arrays are not copied."""
        return {}

    def _set_state(self, state: dict[str, Any]) -> None:
        """Take a copy of a state, on a new object with the same settings. ValueError if it does not fit."""

    def _fresh(self) -> Any:
        """A new object with the same settings."""
        return type(self)(**self._settings())

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self._settings(), "state": self._get_state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["settings"])
        self._set_state(saved["state"])

    def __repr__(self) -> str:
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        changed = (f"{k}={v!r}" for k, v in self._settings().items() if repr(v) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def state_of(*floats: str, **others: Any) -> np.dtype:
    """The record type of a kernel's state: float64 fields by name, and other fields with their types."""
    return np.dtype([*((name, np.float64) for name in floats), *others.items()], align=True)


def number(name: str, value: Any, *, above: float | None = None, least: float = 0.0, most: float = math.inf) -> float:
    """`value` as a finite float that is at least `least` (or over `above`) and at most `most`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and (result >= least if above is None else result > above) and result <= most:
            return result
    bounds = [f"above {above:g}"] if above is not None else [f"at least {least:g}"] * math.isfinite(least)
    bounds += [f"at most {most:g}"] * math.isfinite(most)
    raise ValueError(f"{name} must be a finite number{', ' * bool(bounds)}{' and '.join(bounds)}; got {value!r}")


def positive_or_none(name: str, value: Any) -> float | None:
    return None if value is None else number(name, value, above=0)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and least <= int(value) < 2**62:
        return int(value)
    raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")


def copy_into(name: str, target: Any, source: Any) -> None:
    """Restore a saved array, having checked that it fits: a kernel would not."""
    if getattr(source, "shape", None) != target.shape or source.dtype != target.dtype:
        raise ValueError(f"the saved state does not fit these settings: {name} has another shape or type")
    target[...] = source
