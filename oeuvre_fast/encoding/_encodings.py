"""`Encoding`: what each column becomes, as its first rows settle it."""

from dataclasses import dataclass

import numpy as np

from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._kernel import NONE
from oeuvre_fast.encoding._options import ColumnOptions
from oeuvre_fast.encoding._rows import Rows
from oeuvre_fast.encoding._slots import NO_CATEGORY

FEW_ROWS = 200
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}

# These are for the fixed layout.
_FEWEST_SLOTS, _MOST_SLOTS, _MIXED_SLOTS = 16, 256, 8
_SPARE_SLOTS = 512  # in all, for categories that are yet to come. Each adds about 4 ns to every event

_ID_ROWS = 2_000  # in which whole numbers are judged


@dataclass
class Encoding:
    """The features of one column: its value, a sine and a cosine for each cycle, a flag for its gaps, and its slots."""

    name: str
    kind: str
    cycles: list[str]
    flag: bool
    slots: int  # or NONE, if it draws on the pool
    seen: int  # categories in the sample
    is_like_ids: bool = False  # it holds whole numbers that repeat as IDs do
    has_gaps: bool = True  # in the sample, if it has a flag

    @property
    def values(self) -> int:
        return (self.kind != "category") + 2 * len(self.cycles)

    def describe(self) -> str:
        seen = f"{self.seen:,} categor{'y' if self.seen == 1 else 'ies'}"
        is_pooled = self.slots == NONE
        parts = {
            "number": ["a number"],
            "category": [f"{seen} at first, with a slot for each" if is_pooled else f"{seen} in {self.slots:,} slots"],
            "date": ["a date, as a trend"],
            "time": ["a time of day"],
            "mixed": ["a number, or a category" if is_pooled else f"a number, or {self.slots} slots for categories"],
        }[self.kind]
        parts += [f"cycles of a {', '.join(self.cycles)}"] if self.cycles else []
        parts += ["gaps filled with the mean, and flagged"] if self.flag and self.has_gaps else []
        return "; ".join(parts)


def choose_encodings(
    fields: list[Field], sample: Rows, complete: bool, options: ColumnOptions, is_indexed: bool, is_short: bool = False
) -> list[Encoding]:
    """A sample that `is_short` cannot show what is to come. Features that stay 0 change no result, so it gets room."""
    gaps = np.isnan(sample.features).any(axis=0) if sample.gaps else np.zeros(len(fields), bool)
    like_ids = _like_ids(sample.features[:_ID_ROWS])
    slotted = sum(spec.kind in ("category", "mixed") for spec in fields)
    room = min(max(_SPARE_SLOTS // max(slotted, 1), _FEWEST_SLOTS), _MOST_SLOTS) if is_short else 0
    encodings = []
    for j, spec in enumerate(fields):
        values, has_gaps = sample.features[:, j], bool(gaps[j]) or spec.kind == "mixed"
        one = Encoding(spec.name, spec.kind, _cycles(spec.kind, values, is_short), False, 0, 0, has_gaps=has_gaps)
        one.flag = bool(one.values) and (has_gaps or is_short or is_indexed)
        one.is_like_ids = spec.kind == "number" and bool(like_ids[j]) and spec.name not in options.numeric
        if spec.kind == "category":
            one.seen, one.slots = _categories(values, complete)
        if spec.kind in ("category", "mixed"):
            one.slots = options.category_slots or (NONE if is_indexed else room or one.slots or _MIXED_SLOTS)
        encodings.append(one)
    return encodings


def _cycles(kind: str, values: np.ndarray, is_short: bool) -> list[str]:
    if kind == "date":
        return list(PERIODS) if is_short or np.any(values % 1 > 0) else ["year", "week"]
    return ["day"] if kind == "time" else []


def _categories(codes: np.ndarray, complete: bool) -> tuple[int, int]:
    """How many there are, and the slots that they call for."""
    codes = np.where(np.isnan(codes), NO_CATEGORY, codes)
    counts = np.unique(codes, return_counts=True)[1]
    # Categories seen once foretell others. So does a sample that is short, or sorted by this column.
    spare = 2 + len(counts) // 8 + 2 * int(np.sum(counts == 1))
    if len(codes) < FEW_ROWS or np.count_nonzero(codes[1:] != codes[:-1]) < 2 * len(counts):
        spare = max(spare, _FEWEST_SLOTS)
    return len(counts), min(max(len(counts) + (0 if complete else spare), 1), _MOST_SLOTS)


def _like_ids(cells: np.ndarray) -> np.ndarray:
    """Which columns have whole numbers that repeat, and are too many or too scattered to be a small count."""
    found = np.zeros(cells.shape[1], bool)
    if len(cells) >= FEW_ROWS:
        whole = np.flatnonzero(~np.any(np.floor(cells) < cells, axis=0))
        steps = np.diff(np.sort(cells[:, whole], axis=0), axis=0)
        kinds, span = np.sum(steps > 0, axis=0) + 1, np.nansum(steps, axis=0)
        found[whole] = (kinds >= 10) & (kinds < 0.9 * len(cells)) & (span > np.minimum(5 * kinds, 300))
    return found
