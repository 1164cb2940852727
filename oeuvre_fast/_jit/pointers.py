"""Raw addresses in kernels: calls through pointers, views of memory, prefetching, and bound arguments."""

import itertools
import struct
from collections.abc import Callable, Iterator
from ctypes import addressof, c_char
from typing import Generic, Self, SupportsInt, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from oeuvre_fast._jit.llvm import (
    I32,
    I64,
    Builder,
    Context,
    Intrinsic,
    Kind,
    Signature,
    Value,
    Values,
    array_at,
    call_llvm,
    emits,
)

NEAR, FAR = 3, 2  # LLVM's names for the first two levels of cache

# In a kernel, signed(0) is a plain int64. A bare 0 has a type of its own, for which a callee would compile twice.
signed = cast(Callable[[SupportsInt], int], np.int64)
boolean = cast(Callable[[bool], bool], np.bool_)
unsigned = cast(Callable[[int], int], np.uint64)  # an index of this type is not checked for being negative


@intrinsic
def call(_: object, address: Kind, args: Kind) -> Intrinsic:
    """Call the kernel at an address that `cache` gave, with a tuple of arguments. It returns an integer.

    One such call for a tile of rows costs nothing measurable, and spares a compile for each mix of parts.
    """

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        convention, kinds = context.call_conv, tuple(args)
        function = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.int64, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, args), build


@emits(types.voidptr(types.int64))
def pointer(builder: Builder, address: Value) -> Value:
    """An address as a pointer, which is how `call` passes a record."""
    return builder.inttoptr(address, cgutils.voidptr_t)


@intrinsic
def floats_at(_: object, address: Kind, size: Kind) -> Intrinsic:
    """A view of `size` float64 values at an address."""
    kind = types.float64[::1]
    return kind(types.int64, types.intp), lambda context, builder, _, values: array_at(
        context, builder, kind, values[0], [values[1]]
    )


@intrinsic
def record_at(_: object, address: Kind, like: Kind) -> Intrinsic:
    """The record at an address, of the same type as those in the array `like`."""
    return like.dtype(types.int64, like), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(like.dtype)
    )


@emits(types.void(types.int64, types.int64, types.int64))
def copy_bytes(builder: Builder, target: Value, source: Value, size: Value) -> None:
    """Copy from one address to another."""
    cgutils.raw_memcpy(builder, *(builder.inttoptr(place, cgutils.voidptr_t) for place in (target, source)), size, 1)


@emits(types.boolean(types.boolean))
def rarely(builder: Builder, condition: Value) -> Value:
    """The condition itself, with a hint that it is seldom true, so that the usual path gets the registers."""
    return call_llvm(builder, "expect.i1", condition.type, [condition, cgutils.false_bit])


def _flat(array: Kind) -> Kind:
    return types.Array(array.dtype, 1, "C", readonly=not array.mutable)


def emit_part(context: Context, builder: Builder, kind: Kind, array: Value, start: Value, size: Value) -> Value:
    data = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return array_at(context, builder, _flat(kind), data, [size])


@intrinsic
def part(_: object, array: Kind, start: Kind, size: Kind) -> Intrinsic:
    """`array[start : start + size]` of a contiguous array taken as flat, unchecked, and quick to compile and run."""
    return _flat(array)(array, types.intp, types.intp), lambda context, builder, _, values: emit_part(
        context, builder, array, *values
    )


def emit_prefetch(builder: Builder, place: Value, locality: int) -> None:
    call_llvm(builder, "prefetch.p0", ir.VoidType(), [place, I32(0), I32(locality), I32(1)])


def _prefetcher(locality: int) -> Callable[[np.ndarray, int], None]:
    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        emit_prefetch(builder, builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), locality)

    return intrinsic(lambda _, array, index: (types.void(array, types.intp), build))


# Each asks for the memory at `array[index]`. It is a hint, safe past the end, and nothing where a processor lacks it.
prefetch = _prefetcher(NEAR)  # into the first-level cache, for what is needed soon
prefetch_far = _prefetcher(FAR)  # into the second, which can have many more requests under way


@intrinsic
def word_at(_: object, data: Kind, start: Kind) -> Intrinsic:
    """Eight bytes of an array as one number, with the first lowest. Unchecked."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        place = builder.gep(context.make_array(data)(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(place, I64.as_pointer()), align=1)

    return types.uint64(data, types.intp), build


# `Bound`: a kernel's arguments laid out in memory once, so that each call passes only their address.
#
# Numba otherwise unpacks every array of a learner at each call, which takes longer than a short batch of rows.

T = TypeVar("T")

_WORD = 8  # bytes


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a third of the time where the array can lend its buffer."""
    flags = array.flags
    if array.size and flags.writeable and flags.c_contiguous and not array.dtype.names:
        return addressof(c_char.from_buffer(array.data))
    return array.ctypes.data


class Bound(int, Generic[T]):
    """The address of `value`: numbers, arrays and None, in tuples. In a kernel, `unbind` gives the value back.

    The numbers are copied. The arrays are not, so a kernel and Python see each other's changes to them.
    """

    value: T
    _words: np.ndarray

    def __new__(cls, value: T) -> Self:
        words = np.frombuffer(b"".join(_packed(value)), np.int64).copy()
        bound = super().__new__(cls, address(words))
        bound.value, bound._words = value, words  # both must outlive the address
        return bound


def _packed(value: object) -> Iterator[bytes]:
    if isinstance(value, tuple):
        for member in value:
            yield from _packed(member)
    elif isinstance(value, np.ndarray):
        yield struct.pack(f"{1 + 2 * value.ndim}q", address(value), *value.shape, *value.strides)
    elif isinstance(value, float):
        yield struct.pack("d", value)
    elif value is not None:
        number = np.asarray(value).tobytes()
        yield number + bytes(-len(number) % _WORD)


class BoundType(types.Type):
    def __init__(self, content: Kind) -> None:
        self.content = content
        super().__init__(name=f"Bound({content})")

    @property
    def key(self) -> Kind:
        return self.content


register_model(BoundType)(lambda manager, kind: models.PrimitiveModel(manager, kind, I64))
typeof_impl.register(Bound)(lambda bound, _: BoundType(typeof(bound.value)))
unbox(BoundType)(lambda kind, address, boxing: NativeValue(boxing.pyapi.long_as_longlong(address)))


@intrinsic
def unbind(_: object, bound: Kind) -> Intrinsic:
    """The value that was bound."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        first = builder.inttoptr(values[0], I64.as_pointer())
        words = (builder.gep(first, [I64(i)]) for i in itertools.count())

        def read(kind: Kind) -> Value:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read(member) for member in kind])
            if isinstance(kind, types.Array):
                data, *sizes = (builder.load(word) for word in itertools.islice(words, 1 + 2 * kind.ndim))
                return array_at(context, builder, kind, data, sizes[: kind.ndim], sizes[kind.ndim :])
            if kind == types.none:
                return context.get_dummy_value()
            stored = context.get_data_type(kind)
            place, *_ = itertools.islice(words, -(-context.get_abi_sizeof(stored) // _WORD))
            return context.unpack_value(builder, kind, builder.bitcast(place, stored.as_pointer()))

        return read(bound.content)

    return bound.content(bound), build
