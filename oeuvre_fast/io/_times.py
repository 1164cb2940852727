"""A log's column of times: dates, Unix times, or plain numbers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oeuvre_fast.encoding._cells import LARGEST_CELL
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._rows import Problem, Rows
from oeuvre_fast.encoding._sample import Sample

_DATES, _NUMBERS = "dates", "plain numbers"
_UNIX = {f"Unix time in {unit}seconds": 1e6 / 1000**k for k, unit in enumerate(["", "milli", "micro", "nano"])}
_MICROSECONDS = _UNIX | {_DATES: 86_400e6}  # in each unit
# A column of numbers is Unix time if it would be from 2001 to 2286. Its rows may then be from 1973 to 5138.
_LIKELY, _POSSIBLE = (1e15, 1e16), (1e14, 1e17)


def time_field(sample: Sample, name: str) -> Field:
    """Whatever is not numbers is read as dates, so that each cell that is no date is a bad row."""
    spec = next(spec for spec in sample.fields({name: "feature"}, features=False) if spec.name == name)
    if spec.kind not in ("number", "date"):
        spec = replace(spec, kind="date", order=sample.options.date_order or "either")
    return replace(spec, role="time")


@dataclass
class Clock:
    """`span` is that of the first rows, in the column's own unit."""

    unit: str
    span: float

    @classmethod
    def fit(cls, spec: Field, first: np.ndarray) -> Self:
        first = first[np.abs(first) <= LARGEST_CELL]
        middle, span = (np.median(first), float(np.ptp(first))) if len(first) else (0.0, 0.0)
        units = (unit for unit, size in _UNIX.items() if _LIKELY[0] <= middle * size < _LIKELY[1])
        return cls(_DATES if spec.kind == "date" else next(units, _NUMBERS), span)

    @property
    def is_dated(self) -> bool:
        return self.unit != _NUMBERS

    def screen(self, rows: Rows, name: str) -> None:
        times = rows.roles["time"]
        rows.refuse(np.isnan(times), Problem("the time is missing", name))
        rows.refuse(np.abs(times) > LARGEST_CELL, Problem(f"the time is beyond the limit of {LARGEST_CELL:g}", name))
        if size := _UNIX.get(self.unit):
            odd = (times < _POSSIBLE[0] / size) | (times >= _POSSIBLE[1] / size)
            rows.refuse(odd, Problem(f"the time is not {self.unit}, as the first rows are", name))

    def read(self, times: np.ndarray) -> np.ndarray:
        """As microseconds since 1970, if it is dated."""
        return np.rint(times * _MICROSECONDS[self.unit]) if self.is_dated else times
