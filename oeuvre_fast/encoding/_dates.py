"""Dates and times of day, as days since 1970."""

import math
import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.arrow import floats, map_distinct, matches, select
from oeuvre_fast.encoding._cells import Cells, fold
from oeuvre_fast.encoding._hashing import UNREADABLE

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: month for month, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_DAY = 86_400_000_000  # in microseconds
_EPOCH = date(1970, 1, 1).toordinal()

_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_TIME = re.compile(r"(?=.*:|\d\d\.\d\d\.\d\d$)" + _CLOCK)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{4}|\d\d?|[a-z]{3,9})(?P<mark>[-/. ])(?P<b>\d\d?|[a-z]{3,9}),?(?P=mark)(?P<c>\d{4}|\d\d?)"
    rf"(?:(?:t|,? ){_CLOCK})?"
)
_ISO_DAY, _ISO_CLOCK = r"^[12]\d{3}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO = {rf"{_ISO_DAY}({_ISO_CLOCK})?$": None, rf"{_ISO_DAY}{_ISO_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$": "UTC"}  # with its zone


def days(text: str, order: str) -> float | None:
    """Read a date, or return None. `order` settles only dates that need it, such as 01/02/2024."""
    if order == "either":
        readings = {days(text, "dmy"), days(text, "mdy")} - {None}
        return readings.pop() if len(readings) == 1 else None
    match = _DATE.fullmatch(fold(text))
    if not match:
        return None
    a, b, c = match["a"], match["b"], match["c"]
    if a.isalpha():
        order = "mdy"
    elif len(a) == 4:
        order = "ymd"
    elif b.isalpha() and (order != "ymd" or len(c) == 4):
        order = "dmy"
    year, month, day = ((a, b, c)[order.index(part)] for part in "ymd")
    if len(year) == 1 or (len(year) == 2 and match["mark"] in ". " and len(month) < 2):  # 1.2.10 is a version
        return None
    try:
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        whole = date(century + int(year), _MONTH.get(month) or int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
    clock = _microseconds(match) if match["hour"] else 0
    return None if clock is None else float(whole * _DAY + clock) / _DAY


def time_of_day(text: str) -> float | None:
    match = _TIME.fullmatch(fold(text))
    clock = _microseconds(match) if match else None
    return None if clock is None else clock / _DAY


def _microseconds(match: re.Match[str]) -> int | None:
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if hour > 24 or minute > 59 or second > 60:
        return None
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    zone = (60 * int(match["zone_hour"] or 0) + int(match["zone_minute"] or 0)) * (-1 if match["sign"] == "-" else 1)
    return ((60 * hour + minute - zone) * 60 + second) * 10**6 + int((match["fraction"] or "").ljust(6, "0")[:6])


def find_order(arrays: Iterable[pa.Array]) -> str | None:
    """Whether the day or the month comes first: "either" if no date depends on it, None if the dates do not show it."""
    found: str | None = "either"
    for array in arrays:
        texts = array.cast(pa.string()).unique().drop_null()
        for text in select(texts, ~matches(texts, r"^\s*\d{4}")).to_pylist():
            day_first, month_first = days(text, "dmy"), days(text, "mdy")
            if day_first != month_first:
                if day_first is None or month_first is None:
                    return "mdy" if day_first is None else "dmy"
                found = "dmy" if found and "." in text[:3] else None  # dates with dots put the day first everywhere
    return found


def read_dates(array: pa.Array, order: str | None, cells: Cells) -> np.ndarray:
    """A column of dates or, with no `order`, of times of day."""
    array = array.cast(pa.string())
    for pattern, zone in _ISO.items() if order and not cells.has_markers else ():
        if matches(array, pattern).sum() == len(array) - array.null_count:
            try:
                return floats(array.cast(pa.timestamp("us", zone)).cast(pa.int64())) / _DAY
            except pa.ArrowInvalid:
                break  # such as 30 February, which is found below
    return map_distinct(array, lambda text: read_date(text, order, cells))


def read_date(text: str, order: str | None, cells: Cells) -> float:
    if cells.is_missing(text):
        return math.nan
    value = days(text, order) if order else time_of_day(text)
    return UNREADABLE if value is None else value
