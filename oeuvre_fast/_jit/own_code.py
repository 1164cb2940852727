"""Compiling functions that users write. None of this reaches the disk cache."""

from types import FunctionType

import numpy as np
from numba import from_dtype, njit, typeof, types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from oeuvre_fast._jit.compose import INLINED, Function, Kind, is_number

# The kinds of argument that users' functions take.
FLOAT, INTEGER, VECTOR = types.float64, types.int64, types.float64[::1]


def record_kind(dtype: np.dtype) -> Kind:
    return from_dtype(dtype)


def is_vector(kind: Kind) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 1


def is_pair_of_numbers(kind: Kind) -> bool:
    return isinstance(kind, types.BaseTuple) and len(kind) == 2 and all(map(is_number, kind))


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def compile_own(function: object, *kinds: Kind, boundscheck: bool | None = None) -> tuple[Function, Kind]:
    """Compile a user's function for these kinds of argument. Return what kernels call, and the kind of its result."""
    source = getattr(function, "py_func", function)  # it may be decorated with njit already
    if not isinstance(source, FunctionType):
        raise TypeError(f"{function!r} cannot be compiled: write a plain function, with def or lambda")
    dispatcher = njit(source, _nrt=True, boundscheck=boundscheck, **INLINED)
    try:
        dispatcher.get_call_template(kinds, {})
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise TypeError(
            f"{source.__qualname__} cannot be compiled by Numba for ({', '.join(map(str, kinds))}). It may use "
            f"numbers, math, NumPy and functions decorated with numba.njit. Numba says:\n{error}"
        ) from None
    return dispatcher, dispatcher.nopython_signatures[0].return_type


def number_function(function: object, *kinds: Kind, boundscheck: bool | None = None) -> Function:
    """The same, for a function that must return a number."""
    compiled, result = compile_own(function, *kinds, boundscheck=boundscheck)
    if not is_number(result):
        raise TypeError(f"{name_of(function)} must return a number on every path, but it returns {result}")
    return compiled


def with_bounds_checked(function: object, *examples: object) -> Function:
    """A user's function, for Python to call on arguments like these, with every index checked."""
    kinds = tuple(map(typeof, examples))
    return compile_own(function, *kinds, boundscheck=True)[0].compile(kinds)  # type: ignore[attr-defined]
