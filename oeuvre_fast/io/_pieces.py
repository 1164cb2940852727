"""`Piece`: a part of a file that is yet to be parsed."""

import bisect
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from oeuvre_fast.encoding._arrow import line_ends
from oeuvre_fast.encoding._blocks import Block, Hints
from oeuvre_fast.io._text import CUT_OFF


@dataclass
class Piece:
    """Lines `first` to `last` of a file, not yet parsed: a resumed run passes over most pieces."""

    first: int
    last: int
    data: bytes
    parse: Callable[[Hints], Block]
    notes: list[tuple[int, str]] = field(default_factory=list)  # warnings, by line
    text: bool = True
    repeats: Sequence[int] = ()  # if not text, the lines at each of which `data` counts once more in the checksum
    file: int = 0
    crc: int = 0  # of all the input before this piece
    unsettled: bool = False  # it ends the file, and may read otherwise once the file has grown

    def __post_init__(self) -> None:
        self.unsettled |= (self.last, CUT_OFF) in self.notes

    def fingerprint(self, line: int) -> int:
        """A checksum of the input up to the end of `line`, however it was cut into pieces."""
        if not self.text:
            return zlib.crc32(self.data * bisect.bisect(self.repeats, line), self.crc)
        return zlib.crc32(
            self.data if line >= self.last else self.data[: line_ends(self.data)[line - self.first]], self.crc
        )
