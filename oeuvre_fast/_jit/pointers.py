"""Raw addresses in kernels: calls through pointers, views of memory, and prefetching."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32 = ir.IntType(32)

# In a kernel, signed(0) is a plain int64. A bare 0 has a type of its own, for which a callee would compile twice.
signed: Any = np.int64
boolean: Any = np.bool_


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Call the kernel that `cache.address_of` gave, with a tuple of arguments. It returns an integer.

    One such call for a tile of rows costs nothing measurable, and spares a compile for each mix of parts.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(args)
        function = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.int64, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, args), build


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An address as a pointer, which is how `call` passes a record."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), build


@intrinsic
def floats_at(_: Any, address: Any, size: Any) -> Any:
    """A view of `size` float64 values at an address."""
    kind = types.float64[::1]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, eight = context.make_array(kind)(context, builder), context.get_constant(types.intp, 8)
        data = builder.inttoptr(values[0], result.data.type)
        context.populate_array(result, data=data, shape=[values[1]], strides=[eight], itemsize=eight, meminfo=None)
        return result._getvalue()

    return kind(types.int64, types.intp), build


def _flat(array: Any) -> Any:
    return types.Array(array.dtype, 1, "C", readonly=not array.mutable)


def view(context: Any, builder: Any, kind: Any, array: Any, start: Any, size: Any) -> Any:
    """IR for `part`."""
    whole, result = context.make_array(kind)(context, builder, array), context.make_array(_flat(kind))(context, builder)
    step = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
    data = builder.gep(whole.data, [start])
    context.populate_array(result, data=data, shape=[size], strides=[step], itemsize=step, meminfo=None)
    return result._getvalue()


@intrinsic
def part(_: Any, array: Any, start: Any, size: Any) -> Any:
    """`array[start : start + size]` of a contiguous array taken as flat, unchecked, and quick to compile and run."""
    return _flat(array)(array, types.intp, types.intp), lambda context, builder, _, values: view(
        context, builder, array, *values
    )


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the memory at `array[index]`. It is a hint, safe past the end, and nothing where a CPU lacks it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        builder.call(hint, [place, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), build
