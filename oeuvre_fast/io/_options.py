"""The options of the readers: those of the columns, and those of the files."""

import io
from dataclasses import dataclass, field
from typing import Any

from oeuvre_fast.encoding._fields import ColumnOptions

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Options(ColumnOptions):
    _choices = ColumnOptions._choices | {"format": ("csv", "tsv", "jsonl", "parquet", "npy", "svmlight", "arff")}
    _ranges = ColumnOptions._ranges | {"skip_lines": (0, 1 << 39), "seed": (0, (1 << 32) - 1)}

    target: Any = None
    weight: Any = None
    current: Any = None
    previous: Any = None
    by: str | None = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    quoting: bool = True
    skip_lines: int = 0
    skip_bad_rows: bool = False
    shuffle: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("target", "weight", "current", "previous"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0':
                self._refuse("delimiter", "one ASCII character, 'tab' or 'space'")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            self._refuse("encoding", "the name of a text encoding, such as 'latin-1'")

    @property
    def headings(self) -> list[str]:
        """Columns of which a header should have at least one."""
        return [self.current or "current", self.previous or "previous"] if self.target is None else [self.target]


@dataclass
class PredictionOptions(Options):
    """`earlier` has, for each of the `predictions`, the column of the model one update before, or else is empty.

    With no `target`, the `predictions` are scores or losses that need no label. With a file of `labels`, the `target`
    is a column of that file.
    """

    predictions: list[str] = field(default_factory=list)
    earlier: list[str] = field(default_factory=list)
    time: str | None = None
    version: str | None = None
    cluster: str | None = None
    labels: str | None = None
    id: str | None = None
    unlabelled: str | None = None

    @property
    def headings(self) -> list[str]:
        return self.predictions if self.target is None else [self.id or self.target]
