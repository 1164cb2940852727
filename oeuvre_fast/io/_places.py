"""Where a row came from, and how to say so."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from oeuvre_fast.encoding._errors import BadRowError, Message, option, quote
from oeuvre_fast.encoding._rows import Problem

# A place is a file's index and a line in it, packed in one integer that grows along the input.
_LINE_BITS = 40

Files = list[tuple[str, str]]  # each file's name, and whether it has "line"s or "row"s


def place(file: int, line: Any) -> Any:
    return (file << _LINE_BITS) + line


def file_and_line(place: int) -> tuple[int, int]:
    return divmod(int(place), 1 << _LINE_BITS)


def files_and_lines(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(places, 1 << _LINE_BITS)


def where(files: Files, at: int) -> str:
    file, line = file_and_line(at)
    return f"{files[file][0]}, {files[file][1]} {line}"


def bad_row(files: Files, at: int, problem: Problem, notes: list[str]) -> BadRowError:
    column = f", column {quote(problem.column)}" if problem.column else ""
    message = f"{where(files, at)}{column}: " + problem.cause
    for note in notes:
        message += "; " + note
    if not problem.ends_run:
        remedy = _capitalised(problem.remedy) + ", or skip" if problem.remedy else "Skip"
        message += ". " + remedy + " such rows with " + option("skip_bad_rows") + "."
    file, line = file_and_line(at)
    return BadRowError(message, files[file][0], line, problem.column)


def _capitalised(text: str) -> Message:
    return Message(*(spelt[0].upper() + spelt[1:] for spelt in Message(text).spellings))


@dataclass(frozen=True, eq=False)
class Located:
    """Rows that know where they came from."""

    _places: np.ndarray = field(repr=False)
    _files: Files = field(repr=False)

    @classmethod
    def of(cls, places: np.ndarray, files: Files, values: Mapping[str, Any]) -> Self:
        """With those of the `values` that it has a field for."""
        return cls(places, files, *(values.get(one.name.lstrip("_")) for one in fields(cls)[2:]))

    def __len__(self) -> int:
        return len(self._places)

    def origin(self, row: int) -> tuple[str, int]:
        """The file and line (from 1) of this batch's `row` (from 0). Parquet and .npy count rows as lines."""
        file, line = file_and_line(self._places[row])
        return self._files[file][0], line

    def where(self, row: int) -> str:
        """`origin` in words, such as "a.csv, line 12"."""
        return where(self._files, self._places[row])
