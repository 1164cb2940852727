"""Quicker ways through Numba's compiler, for the library's own kernels.

These override private hooks of Numba's. If a later Numba stops calling one, it only goes the long way again, and a
test in `tests/jit` fails.
"""

from collections import Counter
from types import SimpleNamespace

from llvmlite import binding
from numba.core import ir, lowering, typed_passes, untyped_passes
from numba.core.analysis import must_use_alloca
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass

from oeuvre_fast._jit.llvm import Context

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
    """A function that is only ever inlined. It is neither optimised nor turned into machine code of its own.

    Numba would copy its callees into it, and both into its caller, at every level. Here a kernel takes each once.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # with no machine code, it has no place for an environment
    _shared_module: binding.ModuleRef | None

    def finalize(self) -> None:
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


class KernelLowering(lowering.Lower):
    """Numba keeps an argument in memory, and loads all of it at each use. LLVM is slow to undo that for a learner."""

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        counts = Counter(line.target.name for block in self.blocks.values() for line in block.find_insts(ir.Assign))
        first = (line.target.name for line in self.blocks[min(self.blocks)].find_insts(ir.Assign))
        self._singly_assigned_vars |= {name for name in first if counts[name] == 1} - must_use_alloca(self.blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLoweringPass(typed_passes.NativeLowering):
    _name, lowering_class = "kernel_lowering", KernelLowering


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
