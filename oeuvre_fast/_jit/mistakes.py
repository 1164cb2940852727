"""Compiling a user's function so that a mistake in it gives a short error, with its name, the cause and the line."""

import inspect
import linecache
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from oeuvre_fast._jit.causes import cause_of, in_brief
from oeuvre_fast._jit.llvm import Kind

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
