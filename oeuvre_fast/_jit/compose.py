"""Compose kernels from small parts at compile time.

A part (a learner, a loss, a row format) is a NamedTuple of arrays and settings with ordinary methods. Unlike
closures, function arguments and jitclasses, such parts can be inlined and still hit Numba's disk cache.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from numba import types
from numba.extending import overload

from oeuvre_fast._jit.pipeline import InlineOnly

PACKAGE = __name__.partition(".")[0]

# Fast maths stays off everywhere: it breaks NaN checks, and lets the compiler pick the order of a sum.
OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Without Numba's runtime there is no reference counting, and allocating is a compile error.
NO_RUNTIME = {"_nrt": False}
INLINED = OPTIONS | {"forceinline": True}

Function = TypeVar("Function", bound=Callable[..., Any])


def choose(stub: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate a function that picks the body of `stub` from the Numba types of its arguments."""
    return overload(stub, jit_options=INLINED | NO_RUNTIME | {"pipeline_class": InlineOnly}, strict=False)


def inline(function: Function) -> Function:
    """Let kernels call `function`, at no cost."""
    choose(function)(lambda *args: function)
    return function


def method(name: str, default: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Return `call`, where `call(part, ...)` in a kernel runs the part's method `name`, or else `default`."""

    def call(part: Any, *args: Any) -> Any:
        return getattr(part, name)(*args)

    def own(part: Any) -> Callable[..., Any] | None:
        return getattr(part.instance_class, name, None)

    def is_users(part: Any) -> bool:
        return own(part) is not None and not is_built_in(part.instance_class)

    choose(call)(lambda part, *args: None if is_users(part) else own(part) or default)
    # Users' code may allocate, so it keeps the runtime.
    overload(call, jit_options=INLINED | {"_nrt": True}, strict=False)(
        lambda part, *args: own(part) if is_users(part) else None
    )
    return call


def is_built_in(thing: Any) -> bool:
    """Whether a class or function is this package's own. Set `from_user` on one that wraps a user's code."""
    return thing.__module__.partition(".")[0] == PACKAGE and not getattr(thing, "from_user", False)


def classes_in(numba_type: Any) -> Iterator[type]:
    """The class of each part within a Numba type."""
    if isinstance(numba_type, types.BaseNamedTuple):
        yield numba_type.instance_class
    if isinstance(numba_type, types.BaseTuple):
        for member in numba_type:
            yield from classes_in(member)
