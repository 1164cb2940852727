"""Moving lanes to and from arrays. Float32 is widened as it is read."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oeuvre_fast._jit.lanes import LANES, Lanes
from oeuvre_fast._jit.llvm import (
    I32,
    I64,
    INTEGERS,
    VECTOR,
    WIDTH,
    Builder,
    Context,
    Kind,
    Signature,
    Value,
    Values,
    call_llvm,
    constant,
    splat,
)

_NUMBERS = INTEGERS([I64(i) for i in range(WIDTH)])
_ALIGNMENT = I32(1)


class Window:
    """Builds the IR that reads or writes the eight entries of an array from `start` on.

    Only `read`, `gather` and `scatter` take an array that is not contiguous, and then only a vector of float64.
    """

    def __init__(self, context: Context, builder: Builder, kind: Kind, value: Value, start: Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.start, self.contiguous = builder, array.data, start, kind.layout == "C"
        self.stride = I64(8) if self.contiguous else builder.extract_value(array.strides, 0)
        self.kind = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
        self.left = builder.sub(array.nitems, start)

    @property
    def place(self) -> Value:
        if not self.contiguous:
            raise TypeError("this use of lanes needs a contiguous array")
        return self.builder.bitcast(self.builder.gep(self.data, [self.start]), self.kind.as_pointer())

    def mask(self) -> Value:
        """Which lanes lie within the array."""
        return self.builder.icmp_signed("<", _NUMBERS, splat(self.builder, self.left))

    def read_whole(self) -> Value:
        return self.builder.load(self.place, align=1)

    def write_whole(self, x: Value) -> None:
        self.builder.store(x, self.place, align=1)

    def read(self) -> Value:
        builder = self.builder
        if not self.contiguous:
            places = self._places(builder.add(splat(builder, self.start), _NUMBERS))
            return self._masked("gather", VECTOR, places, self.mask(), constant(VECTOR, 0))
        with self._if_whole() as (whole, short):
            with whole:
                first = self.read_whole(), builder.block
            with short:
                second = self._masked("load", self.kind, self.place, self.mask(), constant(self.kind, 0)), builder.block
        result = builder.phi(self.kind)
        result.add_incoming(*first)
        result.add_incoming(*second)
        return result

    def write(self, x: Value) -> None:
        with self._if_whole() as (whole, short):
            with whole:
                self.write_whole(x)
            with short:
                self._masked("store", ir.VoidType(), self.place, self.mask(), written=x)

    def gather(self, indices: "Window", fields: int = 1) -> list[Value]:
        """The entries that a window of indices names, and 0 past its end; and then the `fields` - 1 after each."""
        builder, places, found = self.builder, self._named_by(indices), []
        for field in range(fields):
            x = VECTOR(ir.Undefined)
            for i, place in enumerate(places):
                x = builder.insert_element(x, builder.load(builder.gep(place, [I64(field)])), I64(i))
            found.append(builder.select(indices.mask(), x, constant(VECTOR, 0)))
        return found

    def scatter(self, indices: "Window", *fields: Value) -> None:
        # Last lane first: the lanes past the end name the last entry again, and its own value must win.
        builder = self.builder
        for i, place in reversed(list(enumerate(self._named_by(indices)))):
            for field, x in enumerate(fields):
                builder.store(builder.extract_element(x, I64(i)), builder.gep(place, [I64(field)]))

    def _named_by(self, indices: "Window") -> list[Value]:
        """Eight addresses, from a window that is not empty. Gather instructions are slower on many processors."""
        builder, last, ways = self.builder, self.builder.sub(indices.left, I64(1)), []
        with indices._if_whole() as branches:
            for branch, is_whole in zip(branches, (True, False), strict=True):
                with branch:
                    lanes = [I64(i) for i in range(WIDTH)]
                    if not is_whole:
                        lanes = [builder.select(builder.icmp_signed("<", lane, last), lane, last) for lane in lanes]
                    named = [builder.load(builder.gep(indices.data, [builder.add(indices.start, i)])) for i in lanes]
                    ways.append((named, builder.block))
        phis = [builder.phi(ways[0][0][0].type) for _ in range(WIDTH)]
        for named, block in ways:
            for phi, index in zip(phis, named, strict=True):
                phi.add_incoming(index, block)
        step = builder.ashr(self.stride, I64(3))
        return [builder.gep(self.data, [builder.mul(builder.sext(index, I64), step)]) for index in phis]

    def _places(self, indices: Value) -> Value:
        builder = self.builder
        addresses = builder.add(
            splat(builder, builder.ptrtoint(self.data, I64)), builder.mul(indices, splat(builder, self.stride))
        )
        return builder.inttoptr(addresses, ir.VectorType(self.data.type, WIDTH))

    def _if_whole(self) -> AbstractContextManager[Values]:
        # Masked access is slow on some processors, so only the last lanes of an array take it.
        return self.builder.if_else(self.builder.icmp_signed(">=", self.left, I64(WIDTH)), likely=True)

    def _masked(self, action: str, result: ir.Type, place: Value, *rest: Value, written: Value = None) -> Value:
        values = [*([] if written is None else [written]), place, _ALIGNMENT, *rest]
        places = f"v{WIDTH}p0" if isinstance(place.type, ir.VectorType) else "p0"
        name = f"masked.{action}.v{WIDTH}{self.kind.element.intrinsic_name}.{places}"
        return call_llvm(self.builder, name, result, values)


def widen(builder: Builder, x: Value) -> Value:
    return x if x.type == VECTOR else builder.fpext(x, VECTOR)


def _reader(read: Callable[[Window], Value]) -> Callable[[np.ndarray, int], Lanes]:
    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        return widen(builder, read(Window(context, builder, signature.args[0], *values)))

    return intrinsic(lambda _, array, start: (LANES(array, types.intp), build))


def _writer(write: Callable[[Window, Value], None]) -> Callable[[np.ndarray, int, Lanes], None]:
    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        write(Window(context, builder, signature.args[0], *values[:2]), values[2])

    return intrinsic(lambda _, array, start, x: (types.void(array, types.intp, LANES), build))


load = _reader(Window.read)  # load(array, start): lanes past the array's end are 0
store = _writer(Window.write)  # store(array, start, x): lanes past the array's end are dropped
load_whole = _reader(Window.read_whole)  # unchecked, for arrays of whole lanes
store_whole = _writer(Window.write_whole)
