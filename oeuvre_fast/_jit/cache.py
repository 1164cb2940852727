"""Compile a kernel for the parts at hand, and keep it on disk until a source that it stands on changes."""

import contextlib
import functools
import gc
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit, typeof

from oeuvre_fast._jit.compose import NO_RUNTIME, OPTIONS, PACKAGE, classes_in, is_built_in

_SIGNATURES: dict[Any, tuple[Any, ...]] = {}
_LAYOUT_FLAGS = 0x1 | 0x2 | 0x400  # C order, Fortran order, writable
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rf"^(?:from|import) {PACKAGE}((?:\.\w+)*)".encode(), re.MULTILINE)


def specialise(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """Compile `function` for arguments of these types. It releases the GIL, and cannot allocate.

    The look-up takes some microseconds, so keep the result. The result does not check its arguments' types.
    """
    return _compile(function, _signature(args), True).entry_point


def address_of(function: Callable[..., int], *args: Any) -> int:
    """Compile `function` for arguments of these types, and return the address that `pointers.call` takes."""
    compiled = _compile(function, _signature(args), False)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _signature(args: tuple[Any, ...]) -> tuple[Any, ...]:
    # Numba takes about a millisecond to type a learner's parts, which is as long as 50,000 rows take.
    key = _shape_of(args)
    if key not in _SIGNATURES:
        _SIGNATURES[key] = tuple(map(typeof, args))
    return _SIGNATURES[key]


def _shape_of(value: Any) -> Any:
    """All that the Numba type of a value depends on."""
    if isinstance(value, tuple):
        return type(value), *map(_shape_of, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _LAYOUT_FLAGS
    return type(value) if isinstance(value, int | float) else typeof(value)


@functools.cache
def _compile(function: FunctionType, signature: tuple[Any, ...], from_python: bool) -> Any:
    parts: list[Any] = [function, *(cls for member in signature for cls in classes_in(member))]
    # A user's class in the cache's index would break later processes that lack it.
    keep = all(map(is_built_in, parts))
    options = OPTIONS | {"nogil": from_python, "no_cpython_wrapper": not from_python, "no_cfunc_wrapper": True}
    options |= NO_RUNTIME if is_built_in(function) else {"_nrt": True}

    clone = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    stem = f"{function.__name__}_{_digest(str((signature, from_python, [p.__module__ for p in parts])).encode())}"
    # Numba watches only the function's own file, so the name carries a digest of all the others.
    clone.__qualname__ = f"{stem}_{_sources_digest(frozenset(p.__module__ for p in parts)) if keep else ''}"
    try:
        dispatcher = njit(clone, cache=keep, **options)
    except RuntimeError:  # there is no writable cache folder
        dispatcher = njit(clone, **options)
    with _collector_paused():
        dispatcher.compile(signature)
    if dispatcher.stats.cache_path and dispatcher.stats.cache_misses:
        _prune(Path(dispatcher.stats.cache_path), stem, clone.__qualname__)
    return dispatcher.overloads[signature]


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes a great many objects, and the garbage collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@functools.cache
def _sources_digest(modules: frozenset[str]) -> str:
    """A digest of these modules, and of all in the package that they import at their top, at any remove."""
    waiting = [name.removeprefix(PACKAGE) for name in (*modules, __name__)]
    followed: set[str] = set()
    found: set[str] = set()
    while waiting:
        if (name := waiting.pop()) not in followed:
            followed.add(name)
            # A package stands for all its modules, since `from package import module` does not show which.
            members = {name} if name in _SOURCES else {other for other in _SOURCES if other.startswith(f"{name}.")}
            waiting += [dotted.decode() for member in members - found for dotted in _IMPORT.findall(_SOURCES[member])]
            found |= members
    return _digest(b"\0".join(_SOURCES[name] for name in sorted(found)))


def _prune(folder: Path, stem: str, current: str) -> None:
    """Delete this kernel's files from earlier versions of the sources."""
    for path in folder.glob(f"*.{stem}_*.nb[ic]"):
        if current not in path.name:
            with contextlib.suppress(OSError):
                path.unlink()


# Read at import, so that a file edited while a process runs is not taken for the code that the process holds.
_SOURCES = {"." + ".".join(path.parts[len(_ROOT.parts) :])[:-3]: path.read_bytes() for path in _ROOT.rglob("*.py")}
