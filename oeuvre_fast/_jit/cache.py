"""Compile a kernel for the parts at hand, and keep it on disk until a source that it stands on changes."""

import contextlib
import functools
import hashlib
import io
import os
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import numpy as np
from llvmlite.binding import ffi
from numba import njit, typeof, types
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock

from oeuvre_fast._jit.compose import NO_RUNTIME, OPTIONS, PACKAGE, Function, classes_in, is_built_in
from oeuvre_fast._jit.llvm import Context, Kind
from oeuvre_fast._jit.mistakes import CompileError
from oeuvre_fast._jit.pipeline import DistinctCompiler, KernelCompiler, UnrolledCompiler, collector_paused
from oeuvre_fast._jit.pointers import Bound
from oeuvre_fast._naming import defined_in

_SIGNATURES: dict[object, tuple[Kind, ...]] = {}
_LAYOUT_FLAGS = 0x1 | 0x2 | 0x400  # C order, Fortran order, writable

# A fork waits for any compile, or the child would have a compiler that is locked and half way through its work.
# The last to be registered is taken first, which is the order in which Numba takes them.
if hasattr(os, "register_at_fork"):
    for _lock in ffi.lib._lock._lock, global_compiler_lock._lock:
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Compiled(NamedTuple):
    """A kernel, compiled for some kinds of argument. Neither way of calling it checks them."""

    run: Function  # from Python; it releases the GIL
    address: int  # from another kernel, through `pointers.call`


class PointerTo(NamedTuple):
    """Stands for a pointer to values of this type, among the examples that a kernel is compiled for."""

    dtype: np.dtype


def compiled(function: Function, *examples: object) -> Compiled:
    """Compile `function` for arguments like these. It cannot allocate. The look-up is slow, so keep the result."""
    result = _result(function, examples, True, KernelCompiler)
    return Compiled(result.entry_point, _address(result))


def specialise(function: Function, *examples: object, unroll: bool = False) -> Function:
    """Like `compiled`, for a kernel that only Python calls. Set `unroll` if it loops over a vector's lanes."""
    return _result(function, examples, True, UnrolledCompiler if unroll else KernelCompiler).entry_point


def address_of(function: Callable[..., int], *examples: object, distinct: bool = False) -> int:
    """Like `compiled`, for a kernel that only other kernels call. Set `distinct` if no two arguments overlap."""
    return _address(_result(function, examples, False, DistinctCompiler if distinct else KernelCompiler))


def _result(function: Function, examples: tuple[object, ...], from_python: bool, pipeline: type) -> CompileResult:
    # One thread at a time, or two would compile the same kernel, and only one result would be kept alive.
    with global_compiler_lock._lock:
        return _compile(function, _signature(examples), from_python, pipeline)


def _address(result: CompileResult) -> int:
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _signature(examples: tuple[object, ...]) -> tuple[Kind, ...]:
    # Numba takes about a millisecond to type a learner's parts, which is as long as 50,000 rows take.
    key = _shape_of(examples)
    if key not in _SIGNATURES:
        _SIGNATURES[key] = tuple(map(_kind_of, examples))
    return _SIGNATURES[key]


def _kind_of(example: object) -> Kind:
    return types.CPointer(typeof(example.dtype.type())) if isinstance(example, PointerTo) else typeof(example)


def _shape_of(value: object) -> object:
    """All that the kind of a value depends on."""
    if isinstance(value, tuple):
        return type(value), *map(_shape_of, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _LAYOUT_FLAGS
    if isinstance(value, Bound):
        return Bound, _shape_of(value.value)
    return type(value) if isinstance(value, int | float) else typeof(value)


@functools.cache
def _compile(
    function: FunctionType, signature: tuple[Kind, ...], from_python: bool, pipeline: type[KernelCompiler]
) -> CompileResult:
    parts = [function, *(cls for member in signature for cls in classes_in(member))]
    modules = list(map(defined_in, parts))
    # A user's class in the cache's index would break later processes that lack it.
    keep = all(map(is_built_in, parts))
    options = OPTIONS | {"nogil": from_python, "no_cpython_wrapper": not from_python, "no_cfunc_wrapper": True}
    options |= NO_RUNTIME if is_built_in(function) else {"_nrt": True}
    if keep:
        options |= {"pipeline_class": pipeline}

    clone = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    stem = f"{function.__name__}_{digest(str((signature, from_python, pipeline, modules)).encode())}"
    sources = _sources_digest(frozenset(modules)) if keep else ""
    clone.__qualname__ = f"{stem}_{sources}"
    dispatcher = njit(clone, **options)
    if sources:
        # There may be no writable cache folder, or the package may be in an archive that Numba cannot read.
        with contextlib.suppress(RuntimeError, ValueError, OSError):
            dispatcher._cache = QuickCache(clone)
    try:
        with collector_paused():
            dispatcher.compile(signature)
    except CompileError as error:
        raise error.with_traceback(None) from None  # the frames down to the user's function are Numba's own
    if dispatcher.stats.cache_path and dispatcher.stats.cache_misses:
        _prune(Path(dispatcher.stats.cache_path), stem, clone.__qualname__)
    return dispatcher.overloads[signature]


@functools.cache
def _sources_digest(modules: frozenset[str]) -> str:
    return _SOURCES.digest([*modules, __name__])


def _prune(folder: Path, stem: str, current: str) -> None:
    """Delete this kernel's files from earlier versions of the sources."""
    for path in folder.glob(f"*.{stem}_*.nb[ic]"):
        if current not in path.name:
            with contextlib.suppress(OSError):
                path.unlink()


def on_compile(notice: Callable[[], None]) -> contextlib.AbstractContextManager[object]:
    """A block in which `notice` is called at the first compile, if there is one. Loading from disk is no compile."""
    once = functools.cache(notice)

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


# A digest of the source files that a kernel stands on.
#
# Numba watches only the file of the function that it caches, and would serve stale code after a callee changed.

# Parsing would take a tenth of a warm start. At worst this finds an import in a string, and costs a needless compile.
_IMPORT = re.compile(rb"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_NAME = re.compile(rb"(?:^|[,(])[\s\\]*([\w.]+)")
_COMMENT = re.compile(rb"#.*")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


class Sources:
    """A package's files as they are now, so that one edited later is not taken for the code that this process holds."""

    def __init__(self, root: Traversable) -> None:
        self._texts: dict[str, bytes] = {}
        self._packages: set[str] = set()
        self._read(root, root.name)
        self._imports = functools.cache(lambda module: set(self._find_imports(module)) & self._texts.keys())

    def _read(self, folder: Traversable, package: str) -> None:
        """The folder may be in a zip file."""
        for path in folder.iterdir():
            if path.name == "__init__.py":
                self._texts[package] = path.read_bytes()
                self._packages.add(package)
            elif path.name.endswith(".py"):
                self._texts[f"{package}.{path.name.removesuffix('.py')}"] = path.read_bytes()
            elif path.name.isidentifier() and path.name != "__pycache__" and path.is_dir():
                self._read(path, f"{package}.{path.name}")

    def digest(self, modules: Collection[str]) -> str:
        """It is empty if the package was shipped as bytecode alone."""
        if not all(name in self._texts for name in modules):
            return ""
        return digest(b"\0".join(self._texts[name] for name in sorted(self.beneath(modules))))

    def beneath(self, modules: Iterable[str]) -> set[str]:
        """These modules, and all in the package that they import, at any remove."""
        found, waiting = set(), set(modules)
        while waiting:
            found.add(module := waiting.pop())
            waiting |= self._imports(module) - found
        return found

    def _find_imports(self, module: str) -> Iterator[str]:
        for source, listed in _IMPORT.findall(_COMMENT.sub(b"", self._texts[module])):
            names = [name.decode() for name in _NAME.findall(listed)]
            if not source:
                yield from names
                continue
            origin = self._resolve(source.decode(), module)
            # From a package, a name is either one of its modules, or something that its __init__ has.
            for name in names or ["*"]:
                yield f"{origin}.{name}" if f"{origin}.{name}" in self._texts else origin

    def _resolve(self, source: str, module: str) -> str:
        """The absolute name of what `module` imports from."""
        tail = source.lstrip(".")
        if not (dots := len(source) - len(tail)):
            return source
        parts = module.split(".")
        return ".".join([*parts[: len(parts) - dots + (module in self._packages)], *filter(None, [tail])])


_SOURCES = Sources(resources.files(PACKAGE))


# Numba's disk cache, made safe: a file that is damaged, or cannot be read or written, only costs a compile.

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class QuickCache(FunctionCache):
    """Numba imports and registers its whole library before it looks in its cache. Only a compile needs that."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: tuple[Kind, ...], context: Context) -> CompileResult | None:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _guard_against_spurious_io_errors(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.suppress(OSError)  # such as a full disk


class CheckedFiles(IndexDataCacheFile):
    """Each file ends in a checksum, which pickle ignores. Damaged object code would unpickle, and crash when run.

    A file that fails its checksum counts as absent, so the next save replaces it.
    """

    def save(self, key: Hashable, data: object) -> None:
        # A new index hands out old file names again, and an old file may hold code for another processor.
        super().save(key, (str(key), data))

    def load(self, key: Hashable) -> object:
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == str(key) else None

    def _load_index(self) -> dict[Hashable, str]:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> object:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + _checksum(path, content.getvalue()))


def _checksum(path: str, content: bytes) -> bytes:
    return hashlib.sha256(Path(path).name.encode() + content).digest()


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-_CHECKSUM_SIZE:] == _checksum(path, content[:-_CHECKSUM_SIZE])
