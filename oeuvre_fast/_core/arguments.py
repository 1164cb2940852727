"""Checks on the numbers that constructors and functions take."""

import math
import numbers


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
