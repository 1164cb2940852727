"""Compiling a user's function so that a mistake in it gives a short error, with its name, the cause and the line."""

import difflib
import inspect
import linecache
import os
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from oeuvre_fast._jit.llvm import Kind
from oeuvre_fast._jit.pipeline import collector_paused

_LIBRARIES = Path(numba.__file__).resolve().parent, Path(__file__).resolve().parent.parent
_PLACE = re.compile(r'^ *File "(.+)", line (\d+):', re.MULTILINE)


class CompileError(TypeError):
    """A mistake in a user's function. Numba passes it on unchanged, through whatever else it was compiling."""


def compile_users(function: object, arguments: Mapping[str, Kind], options: Mapping[str, object]) -> tuple[Any, Kind]:
    """Return the function's dispatcher, and the kind of its result. It may allocate."""
    source = _source(function)
    if not isinstance(source, FunctionType):
        raise CompileError(f"{function!r} cannot be compiled: write a plain function, with def or lambda")
    _check_arguments(source, list(arguments))
    dispatcher = numba.njit(source, _nrt=True, **options)
    try:
        with collector_paused():
            dispatcher.get_call_template(tuple(arguments.values()), {})
    except CompileError as error:  # in another of the user's functions, which this one calls
        raise error.with_traceback(None) from None
    except Exception as error:  # for some mistakes Numba raises a bare KeyError, or the like
        fields = [field for kind in arguments.values() for field in getattr(kind, "fields", ())]
        raise mistake(source, f"cannot be compiled: {cause_of(error, fields)}", _users_line(error)) from None
    return dispatcher, dispatcher.nopython_signatures[0].return_type


def mistake(function: object, fault: str, place: tuple[str, int] | None = None) -> CompileError:
    return CompileError(describe(function, fault, place))


def describe(function: object, fault: str, place: tuple[str, int] | None = None) -> str:
    """The function's name and its fault. Then the line, by default its first, as a traceback would show it."""
    source = _source(function)
    file, line = place or (source.__code__.co_filename, source.__code__.co_firstlineno)
    while (text := linecache.getline(file, line, source.__globals__).strip()).startswith("@"):
        line += 1
    name = source.__qualname__.rpartition("<locals>.")[2]
    return f'{name} {fault}\n  File "{file}", line {line}\n    {text}'.rstrip()


def wrong_result(function: object, wanted: str, result: Kind) -> CompileError:
    found = {numba.types.NoneType: "nothing", numba.types.Optional: "nothing on some path"}.get(type(result))
    return mistake(function, f"must return {wanted}, but it returns {found or in_brief(str(result))}")


def _source(function: object) -> Any:
    return getattr(function, "py_func", function)  # it may be decorated with njit already


def _check_arguments(function: FunctionType, names: list[str]) -> None:
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*names)
    except TypeError:
        taken = list(signature.parameters)
        hint = "; make it a staticmethod, with no self" if taken[:1] == ["self"] and names[0] != "self" else ""
        raise mistake(function, f"must take ({', '.join(names)}), but it takes ({', '.join(taken)}){hint}") from None


def _users_line(error: Exception) -> tuple[str, int] | None:
    """The innermost line of the user's that Numba was working on."""
    for file, line in _lines(error):
        if not any(map(Path(file).resolve().is_relative_to, _LIBRARIES)):
            return os.path.abspath(file) if os.path.exists(file) else file, line
    return None


def _lines(error: Exception) -> Iterator[tuple[str, int]]:
    """Those that the report names; and then, as a bare error names none, those of the statements in Numba's frames."""
    for file, line in _PLACE.findall(in_brief(str(error))):
        yield file, int(line)
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for name in "constraint", "inst":
            if place := getattr(frame.f_locals.get(name), "loc", None):
                yield place.filename, place.line


# The cause of a failure to compile, in a sentence, from Numba's report of up to hundreds of lines.
#
# Numba nests its errors as text, so they are read so. `tests/extend/test_mistakes.py` fails if it rewords them.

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
