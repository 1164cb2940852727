"""Quicker ways through Numba's compiler.

These override private hooks of Numba's. If a later Numba stops calling one, it only goes the long way again, and a
test in `tests/jit` fails.
"""

import contextlib
import gc
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace

from llvmlite import binding
from numba import types
from numba.core import imputils, ir, lowering, typed_passes, untyped_passes
from numba.core.analysis import must_use_alloca
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, StateDict
from numba.core.compiler_machinery import PassManager, register_pass
from numba.extending import models, register_model

from oeuvre_fast._jit.llvm import Context, Kind

# They serve array expressions, closures and `literally`, which no built-in kernel has.
_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Numba makes a great many objects, and the garbage collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class KernelLibrary(JITCodeLibrary):
    """Optimises a kernel once, when all that it calls has been linked in. Numba does so three times."""

    unrolls = False  # most loops run a few times, and would spend longer in finding their way in

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.loop_unrolling = self.unrolls
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class UnrolledLibrary(KernelLibrary):
    unrolls = True


class InlinedLibrary(KernelLibrary):
    """A function that is only ever inlined, and so needs no machine code of its own.

    Numba would copy its callees into it, and both into its caller, at every level. Here a kernel takes each once.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # with no machine code, it has no place for an environment
    _shared_module: binding.ModuleRef | None

    def finalize(self) -> None:
        # The optimiser's first and slowest step, which would otherwise be taken again for each kernel.
        manager, options = binding.create_new_module_pass_manager(), binding.create_pipeline_tuning_options()
        manager.add_sroa_pass()
        manager.run(self._final_module, binding.create_pass_builder(self._codegen._tm, options))
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "available_externally"
        self._finalized = True

    def _get_module_for_linking(self) -> binding.ModuleRef:
        if self._shared_module is None:
            self._shared_module = module = self._final_module.clone()
            # LLVM takes only the functions that are called already, so callers must come first.
            for callee in reversed(_callees(self, {})):
                is_inlined = isinstance(callee, InlinedLibrary)
                module.link_in(callee._final_module if is_inlined else callee._get_module_for_linking(), preserve=True)
        return self._shared_module


def _callees(library: InlinedLibrary, found: dict[JITCodeLibrary, None]) -> dict[JITCodeLibrary, None]:
    """At any remove, each after all that it calls."""
    for callee in library._linking_libraries:
        if callee not in found and isinstance(callee, InlinedLibrary):
            _callees(callee, found)
        found.setdefault(callee)
    return found


class Whole(types.Type):
    """An array or a tuple as one argument. Numba would pass each number within it, and a learner has hundreds."""

    def __init__(self, content: Kind) -> None:
        self.content = content
        super().__init__(name=f"Whole({content})")

    @property
    def key(self) -> Kind:
        return self.content


register_model(Whole)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, manager[kind.content].get_value_type())
)


class KernelLowering(lowering.Lower):
    """Writes less for LLVM to undo."""

    def lower(self) -> None:
        if isinstance(self.library, InlinedLibrary):  # a true call is faster in Numba's way
            self.fndesc.argtypes = tuple(
                Whole(kind) if isinstance(kind, types.BaseTuple | types.Array) else kind
                for kind in self.fndesc.argtypes
            )
        super().lower()

    def _find_singly_assigned_variable(self) -> None:
        """These need no place in memory. Numba would keep an argument there, and load all of it at each use."""
        super()._find_singly_assigned_variable()
        counts = Counter(line.target.name for block in self.blocks.values() for line in block.find_insts(ir.Assign))
        first = (line.target.name for line in self.blocks[min(self.blocks)].find_insts(ir.Assign))
        self._singly_assigned_vars |= {name for name in first if counts[name] == 1} - must_use_alloca(self.blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLoweringPass(typed_passes.NativeLowering):
    _name, lowering_class = "kernel_lowering", KernelLowering

    def run_pass(self, state: StateDict) -> bool:
        super().run_pass(state)
        if state.cr.fndesc.argtypes != state.args:  # its callers know nothing of `Whole`
            call = imputils.user_function(state.cr.fndesc, [state.library])
            state.targetctx.insert_func_defn([(call, state.cr.cfunc, state.args)])
        return True


class KernelCompiler(Compiler):
    library: type[KernelLibrary] = KernelLibrary

    def __init__(self, typing: object, target: Context, library: JITCodeLibrary | None, *rest: object) -> None:
        own = self.library(target.codegen(), "kernel")
        own.enable_object_caching()
        super().__init__(typing, target, library or own, *rest)

    def define_pipelines(self) -> list[PassManager]:
        (manager,) = super().define_pipelines()
        kept = [(step, text) for step, text in manager.passes if step not in _NEEDLESS_PASSES]
        manager.passes = [
            (KernelLoweringPass if step is typed_passes.NativeLowering else step, text) for step, text in kept
        ]
        return [manager]


class DistinctCompiler(KernelCompiler):
    """For a kernel that writes to no argument that overlaps another. It can then keep its state in registers."""

    def define_pipelines(self) -> list[PassManager]:
        self.state.flags.noalias = True
        return super().define_pipelines()


class UnrolledCompiler(KernelCompiler):
    """For a kernel that loops over the eight lanes of a vector, which only then can stay in a register."""

    library = UnrolledLibrary


class InlinedCompiler(KernelCompiler):
    library = InlinedLibrary
