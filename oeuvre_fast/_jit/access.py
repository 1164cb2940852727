"""Moving lanes to and from arrays. Float32 is widened as it is read."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oeuvre_fast._jit.lanes import LANES, VECTOR, WIDTH, constant, splat

_I64 = ir.IntType(64)
_NUMBERS = ir.VectorType(_I64, WIDTH)([_I64(i) for i in range(WIDTH)])
_ALIGNMENT = ir.IntType(32)(1)


class Window:
    """Builds the IR that reads or writes the eight entries of an array from `start` on.

    Only `read`, `gather` and `scatter` take an array that is not contiguous, and then only a vector of float64.
    """

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, start: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.start, self.contiguous = builder, array.data, start, kind.layout == "C"
        self.stride = _I64(8) if self.contiguous else builder.extract_value(array.strides, 0)
        self.kind = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
        self.left = builder.sub(array.nitems, start)

    @property
    def place(self) -> Any:
        if not self.contiguous:
            raise TypeError("this use of lanes needs a contiguous array")
        return self.builder.bitcast(self.builder.gep(self.data, [self.start]), self.kind.as_pointer())

    def mask(self) -> Any:
        """Which lanes lie within the array."""
        return self.builder.icmp_signed("<", _NUMBERS, splat(self.builder, self.left))

    def read_whole(self) -> Any:
        return self.builder.load(self.place, align=1)

    def write_whole(self, x: Any) -> None:
        self.builder.store(x, self.place, align=1)

    def read(self) -> Any:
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

    def write(self, x: Any) -> None:
        with self._if_whole() as (whole, short):
            with whole:
                self.write_whole(x)
            with short:
                self._masked("store", ir.VoidType(), self.place, self.mask(), written=x)

    def gather(self, indices: "Window") -> Any:
        """The entries that a window of indices names, and 0 past its end."""
        x = VECTOR(ir.Undefined)
        for i, place in enumerate(self._named_by(indices)):
            x = self.builder.insert_element(x, self.builder.load(place), _I64(i))
        return self.builder.select(indices.mask(), x, constant(VECTOR, 0))

    def scatter(self, indices: "Window", x: Any) -> None:
        # Last lane first: the lanes past the end name the last entry again, and its own value must win.
        for i, place in reversed(list(enumerate(self._named_by(indices)))):
            self.builder.store(self.builder.extract_element(x, _I64(i)), place)

    def _named_by(self, indices: "Window") -> list[Any]:
        """Eight addresses, from a window that is not empty. Gather instructions are slower on many processors."""
        builder, last = self.builder, self.builder.sub(indices.left, _I64(1))
        lanes = (builder.select(builder.icmp_signed("<", _I64(i), last), _I64(i), last) for i in range(WIDTH))
        named = (builder.load(builder.gep(indices.data, [builder.add(indices.start, lane)])) for lane in lanes)
        step = builder.ashr(self.stride, _I64(3))
        return [builder.gep(self.data, [builder.mul(builder.sext(index, _I64), step)]) for index in named]

    def _places(self, indices: Any) -> Any:
        builder = self.builder
        addresses = builder.add(
            splat(builder, builder.ptrtoint(self.data, _I64)), builder.mul(indices, splat(builder, self.stride))
        )
        return builder.inttoptr(addresses, ir.VectorType(self.data.type, WIDTH))

    def _if_whole(self) -> Any:
        # Masked access is slow on some processors, so only the last lanes of an array take it.
        return self.builder.if_else(self.builder.icmp_signed(">=", self.left, _I64(WIDTH)), likely=True)

    def _masked(self, action: str, result: Any, place: Any, *rest: Any, written: Any = None) -> Any:
        values = [*([] if written is None else [written]), place, _ALIGNMENT, *rest]
        places = f"v{WIDTH}p0" if isinstance(place.type, ir.VectorType) else "p0"
        name = f"llvm.masked.{action}.v{WIDTH}{self.kind.element.intrinsic_name}.{places}"
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)


def widen(builder: Any, x: Any) -> Any:
    return x if x.type == VECTOR else builder.fpext(x, VECTOR)


def _reader(read: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return widen(builder, read(Window(context, builder, signature.args[0], *values)))

    return intrinsic(lambda _, array, start: (LANES(array, types.intp), build))


def _writer(write: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        write(Window(context, builder, signature.args[0], *values[:2]), values[2])

    return intrinsic(lambda _, array, start, x: (types.void(array, types.intp, LANES), build))


load = _reader(Window.read)  # load(array, start): lanes past the array's end are 0
store = _writer(Window.write)  # store(array, start, x): lanes past the array's end are dropped
load_whole = _reader(Window.read_whole)  # unchecked, for arrays of whole lanes
store_whole = _writer(Window.write_whole)
