"""Signs that a column which is mostly numbers holds identifiers, and not a quantity."""

import re
from collections import Counter
from collections.abc import Iterable

from oeuvre_fast.encoding._cells import Cells, number

_RARE = 0.05  # a smaller share of words among numbers is taken for slips of the hand
_SEVERAL = 5
_LETTER_AND_DIGIT = re.compile(r"[^\W\d_].*\d|\d.*[^\W\d_]", re.DOTALL)
_PREFIXED = re.compile(r"[A-Z]+[0-9]{4,}")  # as a cancelled invoice has, among plain numbers
_ODD = re.compile(r"\n[+-]?(?:0\d|\d{16}|\d*[.,]\d*[1-9]0+\n|\d+[eE]\d)")
_LONG = re.compile(r"-?[0-9]{16,39}")
_PADDED = re.compile(r"0[0-9]{2,}")  # two digits are more often a month or an hour


def are_common(words: Counter[str], numbers: int) -> bool:
    """Whether there are too many `words` beside so many numbers, or too many alike, for them to be slips."""
    is_series = sum(bool(_PREFIXED.fullmatch(word)) for word in words) >= _SEVERAL
    return is_series or words.total() >= max(_SEVERAL, _RARE * (numbers + words.total()))


def look_like_codes(words: Iterable[str]) -> bool:
    """A few words with no digit, such as "unknown", more likely stand for missing numbers."""
    return any(count >= _SEVERAL or _LETTER_AND_DIGIT.search(word[:100]) for count, word in enumerate(words, 1))


def any_odd(texts: Iterable[str]) -> bool:
    """Whether a number is spelt as 007, 3.10 or 1e5 is, or is long. This quickly clears most quantities."""
    return bool(_ODD.search("\n".join(["", *texts, ""])))


def rounded(texts: Iterable[str]) -> str | None:
    """A whole number that a float cannot hold, if there is one."""
    return next((text for text in filter(_LONG.fullmatch, texts) if int(text) != float(text)), None)


def padded(texts: Iterable[str]) -> str | None:
    """A whole number with a leading zero, as a postcode may have, if there is one."""
    return next(filter(_PADDED.fullmatch, texts), None)


def merged(texts: Iterable[str], decimal: str | None, cells: Cells) -> tuple[str, str] | None:
    """Two labels that are one number, as 3.1 and 3.10 are, if there are such."""
    seen: dict[float, str] = {}
    for text in texts:
        if not cells.is_missing(text) and (value := number(text, decimal)) is not None:
            first = seen.setdefault(value, text)
            if first != text and cells.code(first, decimal, "label") != cells.code(text, decimal, "label"):
                return first, text
    return None
