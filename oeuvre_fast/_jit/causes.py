"""The cause of a failure to compile, in a sentence, from Numba's report of up to hundreds of lines.

Numba nests its errors as text, so they are read as text. `tests/extend/test_mistakes.py` fails if its wording changes.
"""

import difflib
import re
from collections.abc import Sequence

from numba.core.errors import NumbaError, UnsupportedBytecodeError

_LONGEST = 240  # characters of Numba's own words that are passed on
_PREAMBLE = re.compile(r"Failed in \w+ mode|During:|- Resolution failure")
_ONLY_ARRAYS = "make that a tuple or a NumPy array"

# A pattern in the report, and what it means. The earliest match in the report is the one at the user's own line.
_MEANINGS = {
    r"NameError: (.*)": r"\1",
    r"Untyped global name '(\w+)':.*<class 'function'>": (
        r"it calls \1, a plain Python function; if that is yours, decorate it with numba.njit"
    ),
    r"Untyped global name '(\w+)':.*<class '(list|dict|set)'>": rf"it uses \1, a Python \2; {_ONLY_ARRAYS}",
    r"use of a reflected (\w+).* assigned to variable '(\w+)'": rf"it uses \2, a Python \1; {_ONLY_ARRAYS}",
    r"Untyped global name '(\w+)':.*<class '(?:\w+\.|<locals>\.)*(\w+)'>": r"Numba cannot take \1, of type \2",
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": r"Numba does not support \2.\1",
    r"Unknown attribute '(predict)' of": "it cannot call self.predict; write extend.predict(self, row)",
    r"Unknown attribute '(value|slope)' of": r"it cannot call loss.\1; write extend.\1(loss, score, y)",
    r"No definition for lowering \w+\(.*\)\.(\w+) = ": (
        r"it assigns to the field \1, which is fixed; keep what changes in an array, and write self.\1[:] = ..."
    ),
    r">>> setitem\(read-only": "it writes to a read-only array, such as the row",
    r">>> getitem\((?:float|int)\d+,": "it indexes a number",
    r"arguments must all have the same dtype": "@ and np.dot cannot mix float64 and float32; use extend.dot",
    r">>> (?!_)(.*)": r"Numba cannot call \1",
    r"Cannot unify (.*) for '(\w+)": r"the variable \2 has two types, \1",
    r"imprecise type: (list|dict)": r"it makes an empty \1, and Numba cannot tell what that will hold",
    r"unsupported opcode \(IMPORT_NAME\)": "it has an import; move that to the top of the file",
}
_NO_FIELD = r"(?:Unknown attribute|Field|^KeyError:) '(\w+)'(?: of type ([\w -]+))?"


def cause_of(error: Exception, fields: Sequence[str]) -> str:
    """`fields` are those of the function's arguments."""
    is_numbas = isinstance(error, NumbaError | UnsupportedBytecodeError)
    report = in_brief(str(error) if is_numbas else f"{type(error).__name__}: {error}")
    matches = [match for pattern in [*_MEANINGS, _NO_FIELD] if (match := re.search(pattern, report))]
    if not matches:
        first = next((line for line in report.splitlines() if line.strip() and not _PREAMBLE.match(line)), report)
        return f"Numba {'says:' if is_numbas else 'failed at this line, with'} {first.strip(' :'):.{_LONGEST}}"
    found = min(matches, key=re.Match.start)
    if found.re.pattern != _NO_FIELD:
        return found.expand(_MEANINGS[found.re.pattern])[:_LONGEST]
    name, owner = found.groups()
    if nearest := difflib.get_close_matches(name, fields, 1):
        return f"there is no field {name!r}; did you mean {nearest[0]!r}?"
    if owner in (None, "Record"):
        return f"the state has no field {name!r}; name it in state="
    return f"{owner.strip()} has no field {name!r}, nor such a method that compiled code can call"


def in_brief(text: str) -> str:
    """Without colours, and with short names for kinds."""
    text = re.sub(r"\x1b\[[\d;]*m|<iv=[^>]*>", "", text)
    text = re.sub(r"array\((\w+), (\d)d, \w\)", r"\2-D \1 array", text)
    text = re.sub(r"Literal\[(\w+)\]\([^()]*\)", r"\1", text)
    return text.replace("unicode_type", "str").replace("readonly", "read-only")
