"""Numba still has, and still calls, each private hook that `_jit` overrides. Otherwise it is only slower, silently."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
from numba import config, njit, typeof, types
from numba.core.compiler import DefaultPassBuilder
from numba.core.cpu import CPUContext

from oeuvre_fast import _jit
from oeuvre_fast._jit import cache, pipeline
from oeuvre_fast._jit.compose import inline

MODULES = [importlib.import_module(found.name) for found in pkgutil.iter_modules(_jit.__path__, "oeuvre_fast._jit.")]
SUBCLASSES = [
    cls
    for module in MODULES
    for cls in vars(module).values()
    if isinstance(cls, type) and cls.__module__ == module.__name__
    if any(base.__module__.startswith("numba.") for base in cls.__mro__)
]
# Adding a type is part of Numba's public interface.
HOOKS = [
    pytest.param(cls, name, id=f"{cls.__name__}.{name}")
    for cls in SUBCLASSES
    if not issubclass(cls, types.Type)
    for name, member in vars(cls).items()
    if inspect.isfunction(member)
]
SIGNATURE = (typeof(np.zeros(1)),) * 2


def new_kernel():
    """A kernel and a callee that this process has not compiled, which pass for the library's own."""

    @inline
    def twice(x):
        return 2 * x[0]

    def kernel(source, target):
        target[0] = callee(source)  # noqa: F821
        return 0

    # A closure's contents would be part of the cache's key.
    return type(kernel)(kernel.__code__, {"callee": twice, "__name__": cache.__name__})


def build(distinct=True):
    """As a new process would: from the disk, or else by compiling."""
    compiler = pipeline.DistinctCompiler if distinct else pipeline.KernelCompiler
    result = cache._compile.__wrapped__(new_kernel(), SIGNATURE, True, compiler)
    target = np.zeros(1)
    result.entry_point(np.array([21.0]), target)
    assert target[0] == 42
    return result


def record_calls(monkeypatch, cls, name):
    calls, original = [], getattr(cls, name)

    def recording(*args, **options):
        calls.append(args)
        return original(*args, **options)

    monkeypatch.setattr(cls, name, recording)
    return calls


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))


def test_the_hooks_are_found():
    assert {"KernelLibrary._optimize_functions", "QuickCache.load_overload"} <= {hook.id for hook in HOOKS}


@pytest.mark.parametrize(("cls", "name"), HOOKS)
def test_numba_has_the_hook_and_calls_it(monkeypatch, cls, name):
    base = next(base for base in cls.__mro__ if base.__module__.startswith("numba."))
    assert hasattr(base, name)
    calls = record_calls(monkeypatch, cls, name)
    build()  # which compiles and saves
    build()  # which loads
    assert calls


def test_a_load_from_disk_neither_compiles_nor_registers_numbas_library(monkeypatch):
    notices = []
    with cache.on_compile(lambda: notices.append("first")):
        build()
    loads = record_calls(monkeypatch, cache.QuickCache, "load_overload")
    refreshes = record_calls(monkeypatch, CPUContext, "refresh")
    with cache.on_compile(lambda: notices.append("second")):
        build()
    assert (notices, len(loads), refreshes) == (["first"], 1, [])


def test_the_passes_that_are_left_out_are_ones_that_numba_would_run(monkeypatch):
    managers, define = [], DefaultPassBuilder.define_nopython_pipeline
    monkeypatch.setattr(
        DefaultPassBuilder, "define_nopython_pipeline", lambda *args: managers.append(define(*args)) or managers[-1]
    )
    njit("int64()")(lambda: 0)
    assert set(pipeline._NEEDLESS_PASSES) <= {step for step, _ in managers[0].passes}


def test_an_inlined_function_has_no_wrapper_and_takes_an_array_whole(monkeypatch):
    finished = record_calls(monkeypatch, pipeline.InlinedLibrary, "finalize")
    build()
    (function,) = (one for one in finished[0][0]._final_module.functions if not one.is_declaration)
    assert sum(argument.name.startswith("arg.") for argument in function.arguments) == 1


@pytest.mark.parametrize("distinct", [False, True])
def test_llvm_is_told_when_arguments_do_not_overlap(distinct):
    result = build(distinct)
    arguments = result.library.get_function(result.fndesc.llvm_func_name).arguments
    attributes = [list(argument.attributes) for argument in arguments if argument.name.startswith("arg.target")]
    assert attributes
    assert any(b"noalias" in listed for listed in attributes) == distinct
