"""Compiling functions that users write. None of this reaches the disk cache."""

import dis
from itertools import pairwise

import numpy as np
from numba import from_dtype, typeof, types

from oeuvre_fast._jit.compose import INLINED, Function, Kind, compile_method, is_number
from oeuvre_fast._jit.mistakes import compile_users, wrong_result

# The kinds of argument that users' functions take.
FLOAT, INTEGER, VECTOR = types.float64, types.int64, types.float64[::1]


def record_kind(dtype: np.dtype) -> Kind:
    return from_dtype(dtype)


def is_vector(kind: Kind) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 1


def can_be(kind: Kind, part: type | None) -> bool:
    """Whether it is a part of this class, or for None a number, on the paths on which it is anything."""
    kind = kind.type if isinstance(kind, types.Optional) else kind
    return is_number(kind) if part is None else getattr(kind, "instance_class", None) is part


def is_pair_of_numbers(kind: Kind) -> bool:
    return isinstance(kind, types.BaseTuple) and len(kind) == 2 and all(map(is_number, kind))


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def assigns_to_argument(function: Function, position: int) -> bool:
    """Whether it gives this argument's name a new value, other than in place, as by `+=`."""
    code = getattr(function, "py_func", function).__code__
    names = code.co_varnames[position : position + 1]
    return any(
        step.opname == "STORE_FAST" and step.argval in names and not last.argrepr.endswith("=")
        for last, step in pairwise(dis.get_instructions(code))
    )


def compile_own(function: object, *, boundscheck: bool | None = None, **arguments: Kind) -> tuple[Function, Kind]:
    """Compile a user's function for these kinds of argument. Return what kernels call, and the kind of its result."""
    return compile_users(function, arguments, INLINED | {"boundscheck": boundscheck, "no_cfunc_wrapper": True})


def number_function(function: object, *, boundscheck: bool | None = None, **arguments: Kind) -> Function:
    """The same, for a function that must return a number."""
    compiled, result = compile_own(function, boundscheck=boundscheck, **arguments)
    if not is_number(result):
        raise wrong_result(function, "a number on every path", result)
    return compiled


def result_of(method: Function, **examples: object) -> Kind:
    """The kind that a kernel's method returns for arguments like these. The loop will not compile it again."""
    return compile_method(method, tuple(examples), *map(typeof, examples.values()))[1]


def with_bounds_checked(function: object, **examples: object) -> Function:
    """A user's function, for Python to call on arguments like these, with every index checked."""
    kinds = {name: typeof(example) for name, example in examples.items()}
    return compile_own(function, boundscheck=True, **kinds)[0].compile(tuple(kinds.values()))  # type: ignore[attr-defined]
