"""Telling Vowpal Wabbit's lines, `label importance tag|namespace feature:value ...`, from a table cut by bars."""

import re

_NUMBER = rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_LABEL = rb"%s(?:(?:[:,]| +)%s){0,99}" % (_NUMBER, _NUMBER)  # may be several, or have costs or an importance
_WORD = rb"[^\s|,;]++"
_VALUED = rb"\s(?!\d\d?:\d\d(?![\d.]))[^\s|:]++:%s(?![^\s|])" % _NUMBER  # feature:value, but not a time of day
_SIGNS = [
    rb"(?:%s +)?(?:%s)? *\|.*?%s" % (_LABEL, _WORD, _VALUED),
    rb"(?:%s +)?\|%s +[^\s|]" % (_LABEL, _WORD),  # a namespace, then a feature
    rb"%s +%s *\|[^\s|]* +[^\s|]" % (_LABEL, _WORD),  # an importance or a tag, then a feature
    rb"%s +\| +[^\s|]+ +[^\s|][^|]*$" % _LABEL,  # one bare bar, then several features
]
_EXAMPLE = re.compile(b"|".join(_SIGNS))
_CELL = re.compile(rb"\|\s*(?:%s\s*(?:\||$)|$)" % _NUMBER)  # a lone number, or a bar that closes the row
_LABELLED = re.compile(rb"%s(?: +%s)? *\|" % (_LABEL, _WORD))


def is_vowpal_wabbit(lines: list[bytes]) -> bool:
    """Whether the first line is no header, and most lines are examples."""
    return bool(_LABELLED.match(lines[0]) or _is_example(lines[0])) and 2 * sum(map(_is_example, lines)) > len(lines)


def _is_example(line: bytes) -> bool:
    return bool(_EXAMPLE.match(line, 0, 1000)) and not _CELL.search(line)
