"""What the text of a cell means: a number, a category, a date as days since 1970, or nothing."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache, lru_cache, partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oeuvre_fast._inputs.arrow import distinct, floats, integers_as_text, is_text, map_distinct, matches, select
from oeuvre_fast._inputs.values import EXACT_INTEGERS, TRUTHS, spell
from oeuvre_fast.encoding._hashing import TEXT_CODES, UNREADABLE, Rules, hash_column, hash_text

_ABSENT = {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#na", "(null)"}
# These are gaps among numbers or dates, but could be the name of a class.
_GAPS = _ABSENT | {"none", "nil", "missing", "undefined", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_GAPS |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
COMMON_GAPS = ["", "?", "NA", "N/A", "n/a", "null", "NULL", "None"]

_FIRST_TRIED = 16  # cells
_DOUBLE = pa.float64()

LARGEST_CELL = 1e40  # of a feature, a target or a weight, so that a squared loss stays below `limits.LARGEST`

# Which cells are one category:
#   "key"      Those with the same folded text. A number or a boolean as programs write it is that: 1.0 and true are 1.
#   "exact"    The same, where values are typed or declared: letter case counts, and only an empty cell is a gap.
#   "verbatim" As "exact", for labels, which differ even if they are one number.
#   "text"     As "key", by a slower hash. Models saved by earlier releases go on in this way.
#   "label"    As "text", and +1 is 1.
#   "numeral"  As "label", where every label is a number. A word is then a gap, or UNREADABLE.
#   "value"    Any that spell the same float. Runs saved by earlier releases go on in this way.
Match = Literal["key", "exact", "verbatim", "text", "label", "numeral", "value"]
HASHED = "key", "exact"  # by the kernel

_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\u2019", "---.,'", "$€£¥%\ufeff\0")
_WORD = re.compile(r"[b-dghj-msu-xz]|[0-9][af]|[af][0-9]", re.IGNORECASE | re.ASCII)  # in no number, infinity or NaN
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_SPECIAL = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?=[{point}]?\d)(\d*|[1-9]\d{{0,2}}([{group} '])\d{{3}}(\2\d{{3}})*)([{point}]\d*)?([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_PLAIN = {point: rf"^[+-]?([0-9]+[{point}]?[0-9]*|[{point}][0-9]+)([eE][+-]?[0-9]+)?$" for point in ".,"}
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:[.,]0*)?")
_SCIENTIFIC = re.compile(r"-?[0-9][.,][0-9]+e[+-][0-9]{2}")  # as C's %e and NumPy's savetxt write every number
_NO_TIME = re.compile(r"( 00:00:00|(?<=:[0-9]{2}))\.000000$")  # which Arrow writes, and Python does not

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


def tidy(text: str) -> str:
    return " ".join(text.replace("\ufeff", "").replace("\0", "").split())


def fold(text: str) -> str:
    """The form in which names, labels and categories are compared."""
    if text.isascii() and "\0" not in text:
        return " ".join(text.split()).lower()
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def is_gap(text: str) -> bool:
    return fold(text) in _GAPS


def number(text: str, decimal: str | None = None) -> float | None:
    """Read a number as people type it, or return None.

    With no `decimal`, either mark will do, but 1,234 is not read, since it could be either.
    """
    if _WORD.search(text):
        return None
    if decimal is None:
        point, comma = number(text, "."), number(text, ",")
        return comma if point is None else None if comma is not None and "," in text else point
    text = " ".join(text.translate(_SIGNS).split()).strip("'")
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2]).strip()
    if _SPECIAL.fullmatch(text):
        return float(text)
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return float(re.sub("[, ']" if decimal == "." else "[. ']", "", text).replace(",", "."))


def is_number(text: str) -> bool:
    return number(text, ".") is not None or number(text, ",") is not None


def plain_numbers(array: pa.Array, decimal: str = ".") -> np.ndarray:
    return matches(array, _PLAIN[decimal])


def cast(array: pa.Array, kind: pa.DataType = _DOUBLE) -> np.ndarray | None:
    """The column as numbers, if Arrow can read all of it as this type."""
    try:
        if is_text(array) and len(array) > _FIRST_TRIED:
            array[:_FIRST_TRIED].cast(kind)  # Arrow words an error for every cell that it cannot read, which is slow
        return floats(array.cast(kind) if is_text(array) else array)
    except pa.ArrowInvalid:
        return None


class Cells:
    """Turns raw columns into float64, with NaN for whatever is missing. `missing` adds the user's spellings."""

    def __init__(self, missing: Sequence[str], is_legacy: bool = False):
        self._truths, self._is_legacy = {} if is_legacy else TRUTHS, is_legacy
        self._texts = {fold(text) for text in missing}
        self._spellings, self._absent = _GAPS | self._texts, _ABSENT | self._texts
        self._numbers = [value for text in missing if (value := number(text)) is not None]
        self._missing = missing
        self._markers, self.rules = cache(self._find_markers), cache(self._find_rules)
        self._cached_code = lru_cache(1 << 14)(self._code)
        self.has_markers = bool(missing)

    def is_missing(self, text: str) -> bool:
        return fold(text) in self._spellings

    def blank_out(self, values: np.ndarray) -> np.ndarray:
        for marker in self._numbers:
            values[values == marker] = np.nan
        return values

    def numbers(self, array: pa.Array, decimal: str | None, words: bool = False) -> np.ndarray:
        """Text that is no number is UNREADABLE or, with `words`, a category's code."""

        def screened(values: np.ndarray) -> np.ndarray:
            values = self.blank_out(values)
            if words:  # a huge number must not pass for a code
                values[np.abs(values) > LARGEST_CELL] = UNREADABLE
            return values

        values = cast(array) if decimal != "," or array.type != pa.string() else None
        if values is None and self._truths:
            values = cast(array, pa.bool_())
        if values is not None:
            return screened(values)

        array = pc.ascii_trim_whitespace(array)
        plain = plain_numbers(array, decimal or ".")
        values = np.empty(len(array))
        values[plain] = screened(floats(pc.replace_substring(select(array, plain), ",", ".")))
        values[~plain] = map_distinct(select(array, ~plain), lambda text: self.number(text, decimal, words))
        return values

    def number(self, cell: float | str, decimal: str | None, words: bool = False) -> float:
        """`numbers`, for one cell."""
        value = cell if isinstance(cell, float) else math.nan if self.is_missing(cell) else number(cell, decimal)
        if value is None and (truth := self._truths.get(fold(str(cell)))) is not None:
            value = float(truth)
        if value is None:
            return text_code(fold(str(cell))) if words else UNREADABLE
        if value in self._numbers:
            return math.nan
        return UNREADABLE if words and abs(value) > LARGEST_CELL else value

    def codes(
        self, array: pa.Array, decimal: str | None, match: Match = "text", out: np.ndarray | None = None
    ) -> np.ndarray:
        """The `code` of each cell, in `out` or else in a new array. A number has the code of its text."""
        array, out = integers_as_text(array), np.empty(len(array)) if out is None else out
        if not is_text(array):
            floats(array, out)
            if match in (*HASHED, "text"):
                for i in np.flatnonzero(np.abs(out) >= (EXACT_INTEGERS if match in HASHED else math.inf)):
                    out[i] = self.code(f"{out[i]:.0f}", decimal, match)
            for marker in self._markers(match):
                out[out == marker] = np.nan
        elif match not in HASHED:
            out[:] = map_distinct(array, lambda text: self.code(text, decimal, match))
        elif isinstance(array, pa.DictionaryArray):
            texts, indices = distinct(array)
            np.append(self.codes(texts, decimal, match), math.nan).take(indices, out=out)
        else:
            if hash_column(array, self.rules(match), out):
                odd = out == UNREADABLE
                out[odd] = map_distinct(select(array, odd), lambda text: self.code(text, decimal, match))
            if array.null_count:
                out[floats(array.is_null()) == 1] = math.nan
        return out

    def _find_rules(self, match: Match) -> Rules:
        is_exact = match == "exact"
        texts = [*self._truths, *({"", *self._missing} if is_exact else self._absent)]
        special = {hash_text(text.strip(" "), is_exact): self._code(text, None, match) for text in texts}
        special |= dict.fromkeys(self._markers(match), math.nan)
        longest = 1 << 62 if self.has_markers else max(map(len, texts))
        return Rules(np.array([*special]), np.array([*special.values()]), longest, is_exact)

    def code(self, text: str, decimal: str | None, match: Match = "text") -> float:
        """One value for each category: the number that it is, or else a hash of its text."""
        return (self._cached_code if len(text) < 200 else self._code)(text, decimal, match)

    def _code(self, text: str, decimal: str | None, match: Match) -> float:
        code = self._unmarked(text, decimal, match)
        return math.nan if code in self._markers(match) else code

    def _unmarked(self, text: str, decimal: str | None, match: Match) -> float:
        if text.endswith("000000") and not self._is_legacy:
            text = _NO_TIME.sub("", text)
        is_exact = match in ("exact", "verbatim")
        folded = text.strip(" ") if is_exact else fold(text)
        if not folded or (not is_exact and folded in (self._spellings if match == "numeral" else self._absent)):
            return math.nan
        if folded in self._truths and (match != "verbatim" or folded.islower()):
            return float(self._truths[folded])
        value = number(text, decimal)
        if match == "verbatim":
            return (
                value
                if value is not None and abs(value) < EXACT_INTEGERS and spell(value) == folded
                else text_code(folded)
            )
        if match == "numeral" and (value is None or _SPECIAL.fullmatch(folded)):
            return UNREADABLE
        if match == "value" and value is not None:
            return value
        return _text_or_number(
            folded if match in (*HASHED, "text") or value is None else folded.lstrip("+"), value, match
        )

    def _find_markers(self, match: Match) -> list[float]:
        if match == "value":
            return self._numbers
        if match in ("exact", "verbatim"):
            return [self._unmarked(text, None, match) for text in self._missing]
        return [_text_or_number(fold(text), number(text), match) for text in self._missing]


def _text_or_number(folded: str, value: float | None, match: Match) -> float:
    """The code of a text that reads as `value`. That is the value itself only if it tells all that the text does."""
    hashed: Callable[[str], float] = partial(hash_text, keeps_case=match == "exact") if match in HASHED else text_code
    if value is None or not math.isfinite(value):
        return hashed(folded)
    if (whole := _WHOLE.fullmatch(folded)) and int(whole[1]) != value:
        return hashed(whole[1])
    if not (whole or folded.replace(",", ".") == repr(value) or _SCIENTIFIC.fullmatch(folded)):
        return hashed(folded)
    return hashed(f"{value:.0f}") if match in HASHED and abs(value) >= EXACT_INTEGERS else value


def text_code(folded: str) -> float:
    digest = int.from_bytes(hashlib.blake2b(folded.encode(errors="replace"), digest_size=6).digest(), "little")
    return TEXT_CODES * (1 + digest / 2**48)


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
