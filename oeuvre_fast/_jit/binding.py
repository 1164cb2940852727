"""`Bound`: a kernel's arguments laid out in memory once, so that each call passes only their address.

Numba otherwise unpacks every array of a learner at each call, which takes longer than a short batch of rows.
"""

import itertools
import struct
from collections.abc import Iterator
from ctypes import addressof, c_char
from typing import Generic, Self, TypeVar

import numpy as np
from numba import typeof, types
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from oeuvre_fast._jit.llvm import I64, Builder, Context, Intrinsic, Kind, Signature, Value, Values, array_at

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
