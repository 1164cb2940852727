"""The words and small helpers for writing LLVM's intermediate representation (IR) from Numba."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature as NumbaSignature
from numba.extending import intrinsic

Builder: TypeAlias = ir.IRBuilder
Context: TypeAlias = BaseContext
Kind: TypeAlias = types.Type  # a Numba type, which is all that is known of a value at compile time
Signature: TypeAlias = NumbaSignature
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]

# An intrinsic is a function that takes its arguments' kinds, and returns its signature and a function that writes IR.
Emitter: TypeAlias = Callable[[Context, Builder, Signature, Values], Value]
Intrinsic: TypeAlias = tuple[Signature, Emitter]

WIDTH = 8  # values in a vector
I32, I64 = ir.IntType(32), ir.IntType(64)
VECTOR, INTEGERS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(I64, WIDTH)


def emits(signature: Signature) -> Callable[[Callable[..., Value]], Any]:
    """Make an intrinsic of `emit(builder, *values)`. Its arguments are cast to this signature's kinds."""

    def define(emit: Callable[..., Value]) -> object:
        @functools.wraps(emit)  # Numba reads the names of the arguments
        def typer(*_: object) -> Intrinsic:
            return signature, lambda context, builder, _, values: emit(builder, *values)

        return intrinsic(typer)

    return define


def splat(builder: Builder, value: Value) -> Value:
    """A vector with `value` in every lane."""
    kind = ir.VectorType(value.type, WIDTH)
    one = builder.insert_element(kind(ir.Undefined), value, I32(0))
    return shuffle(builder, one, one, [0] * WIDTH)


def shuffle(builder: Builder, a: Value, b: Value, order: Sequence[int]) -> Value:
    """These lanes of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(list(order)))


def constant(like: Value | ir.Type, value: float) -> Value:
    """`value` in the type of `like`, be that a vector or not."""
    kind = getattr(like, "type", like)
    return kind([kind.element(value)] * WIDTH) if isinstance(kind, ir.VectorType) else kind(value)


def call_llvm(builder: Builder, name: str, result: ir.Type, values: Values) -> Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def maths(builder: Builder, name: str, *values: Value) -> Value:
    """A call to one of LLVM's element-wise functions, such as sqrt."""
    kind = values[0].type
    return call_llvm(builder, f"{name}.{'v8f64' if kind == VECTOR else 'f64'}", kind, values)


def array_at(context: Context, builder: Builder, kind: Kind, data: Value, shape: Values, strides: Values = ()) -> Value:
    """An array over memory that something else owns. A contiguous vector needs no `strides`."""
    result, size = (
        context.make_array(kind)(context, builder),
        I64(context.get_abi_sizeof(context.get_data_type(kind.dtype))),
    )
    data = builder.inttoptr(data, result.data.type) if data.type == I64 else data
    strides = list(strides) or [size] * len(shape)
    context.populate_array(result, data=data, shape=list(shape), strides=strides, itemsize=size, meminfo=None)
    return result._getvalue()
