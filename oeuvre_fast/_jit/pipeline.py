"""Quicker ways through Numba's compiler, for the library's own kernels.

These override private hooks of Numba's. If a later Numba stops calling one, it only goes the long way again, and a
test in `tests/jit` fails.
"""

from llvmlite import binding
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager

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
    """A function that is only ever inlined is neither optimised nor turned into machine code of its own."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "available_externally"


class KernelCompiler(Compiler):
    library: type[KernelLibrary] = KernelLibrary

    def __init__(self, typing: object, target: Context, library: JITCodeLibrary | None, *rest: object) -> None:
        own = self.library(target.codegen(), "kernel")
        own.enable_object_caching()
        super().__init__(typing, target, library or own, *rest)

    def define_pipelines(self) -> list[PassManager]:
        (manager,) = super().define_pipelines()
        manager.passes = [entry for entry in manager.passes if entry[0] not in _NEEDLESS_PASSES]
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
