"""Compose kernels from small parts at compile time.

A part (a learner, a loss, a row format) is a NamedTuple of arrays and settings with ordinary methods. Unlike
closures, function arguments and jitclasses, such parts can be inlined and still hit Numba's disk cache.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import from_dtype, typeof, types
from numba.extending import overload, register_jitable

from oeuvre_fast._jit.lanes import LANES
from oeuvre_fast._jit.llvm import Kind as Kind
from oeuvre_fast._jit.mistakes import compile_users, wrong_result
from oeuvre_fast._jit.pipeline import InlinedCompiler
from oeuvre_fast._jit.pointers import BoundType

PACKAGE = __name__.partition(".")[0]

# Fast maths stays off everywhere: it breaks NaN checks, and lets the compiler pick the order of a sum.
OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Without Numba's runtime there is no reference counting, and allocating is a compile error.
NO_RUNTIME = {"_nrt": False}
INLINED = OPTIONS | {"forceinline": True}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # for what only kernels call

Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)


def choose(stub: Function) -> Callable[[F], F]:
    """Decorate a function that picks the body of `stub` from the kinds of its arguments."""
    options = INLINED | NO_RUNTIME | _NO_WRAPPERS | {"pipeline_class": InlinedCompiler}
    return overload(stub, jit_options=options, strict=False)


def inline(function: F) -> F:
    """Let kernels call `function`, at no cost."""
    choose(function)(lambda *args: function)
    return function


def outline(function: F) -> F:
    """Like `inline`, for a function so long that a copy at each use would only slow the compile."""
    return register_jitable(**OPTIONS, **NO_RUNTIME, **_NO_WRAPPERS)(function)


def method(stub: F) -> F:
    """Numba cannot call `part.name(...)`, so a kernel calls `name(part, ...)`. `stub` gives the name and the types."""
    return cast(F, _dispatcher(stub, None))


def optional_method(default: F) -> F:
    """Like `method`, but a part that lacks the method runs `default`."""
    return cast(F, _dispatcher(default, default))


def _dispatcher(stub: Function, default: Function | None) -> Function:
    name, names = stub.__name__.lstrip("_"), ("self", *list(inspect.signature(stub).parameters)[1:])

    def call(part: object, *args: object) -> object:
        return getattr(part, name)(*args)

    def own(part: Kind) -> Function | None:
        return getattr(class_of(part), name, None) if isinstance(part, types.BaseNamedTuple) else None

    def is_users(part: Kind) -> bool:
        return own(part) is not None and not is_built_in(class_of(part))

    def users_method(part: Kind, *args: Kind) -> Function | None:
        if not is_users(part) or len(args) != len(names) - 1:
            return None
        function = getattr(class_of(part), name)
        if is_built_in(function):  # it wraps a function of the user's, which has been compiled already
            return function
        compiled, _ = compile_method(function, names, part, *map(types.unliteral, args))
        return lambda part, *args: compiled(part, *args)

    choose(call)(lambda part, *args: None if is_users(part) else own(part) or default)
    # Users' code may allocate, so it keeps the runtime.
    overload(call, jit_options=INLINED | _NO_WRAPPERS | {"_nrt": True}, strict=False)(users_method)
    call.__name__ = call.__qualname__ = name
    call.__doc__ = stub.__doc__
    return call


@functools.cache
def compile_method(function: Function, names: tuple[str, ...], *kinds: Kind) -> tuple[Function, Kind]:
    """Compile a user's method on its own, so that a mistake in it is not reported as one in the loop that calls it."""
    return compile_users(function, dict(zip(names, kinds, strict=True)), INLINED | _NO_WRAPPERS)


def is_built_in(thing: object) -> bool:
    """Whether a class or function is this package's own. Set `from_user` on one that wraps a user's code."""
    return thing.__module__.partition(".")[0] == PACKAGE and not getattr(thing, "from_user", False)


# What a function under `choose` may ask of a kind.


def class_of(part: Kind) -> type:
    return part.instance_class


def field_of(part: Kind, name: str) -> Kind:
    return part[part.fields.index(name)]


def is_number(kind: Kind) -> bool:
    return isinstance(kind, types.Float | types.Integer | types.Boolean)


def is_lanes(kind: Kind) -> bool:
    return kind == LANES


def is_none(kind: Kind) -> bool:
    return kind == types.none


def classes_in(kind: Kind) -> Iterator[type]:
    """The class of each part within a kind."""
    if isinstance(kind, types.BaseNamedTuple):
        yield kind.instance_class
    members = [kind.content] if isinstance(kind, BoundType) else kind if isinstance(kind, types.BaseTuple) else ()
    for member in members:
        yield from classes_in(member)


# Compiling functions that users write. None of this reaches the disk cache.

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
