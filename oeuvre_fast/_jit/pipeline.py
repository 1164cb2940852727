"""A quicker way through Numba's compiler for functions that are only ever inlined.

Numba optimises each function and generates its machine code, and then does both again in every caller. Here both
wait for the outermost kernel, which takes a third off a first compile. Should a later Numba stop calling these
hooks, it only goes the long way again.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "available_externally"  # a body to inline, with no machine code of its own


class InlineOnly(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, library or _Unoptimised(target.codegen(), "inlined"), *rest)
