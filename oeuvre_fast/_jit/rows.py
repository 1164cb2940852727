"""One row, dense or sparse. Learners see both through the same few functions, so each is written once.

A kernel walks either kind eight entries at a time:

    for k in range(0, length(row), WIDTH):
        scatter(weights, row, k, gather(weights, row, k) - step * entries(row, k))
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oeuvre_fast._jit.lanes import LANES, Window, widen
from oeuvre_fast._jit.llvm import I64, Builder, Context, Intrinsic, Kind, Signature, Value, Values
from oeuvre_fast._jit.pointers import emit_part


class SparseRow(NamedTuple):
    """The indices are distinct and within the learner's width."""

    indices: np.ndarray
    values: np.ndarray


Row: TypeAlias = np.ndarray | SparseRow


@intrinsic
def row_at(_: object, rows: Kind, i: Kind) -> Intrinsic:
    """Row i of `DenseRows` or `SparseRows`. Without Numba's runtime, only an intrinsic can return a view."""
    values, sparse = rows[-1].copy(ndim=1), "starts" in rows.fields
    kind = types.BaseTuple.from_types((rows[1], values), SparseRow) if sparse else values

    def build(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        arrays = list(zip(rows, cgutils.unpack_tuple(builder, given[0]), strict=True))
        first = context.make_array(rows[0])(context, builder, arrays[0][1])
        if not sparse:
            width = builder.extract_value(first.shape, 1)
            return emit_part(context, builder, *arrays[0], builder.mul(given[1], width), width)
        start, stop = (builder.load(builder.gep(first.data, [builder.add(given[1], given[1].type(k))])) for k in (0, 1))
        members = [emit_part(context, builder, *array, start, builder.sub(stop, start)) for array in arrays[1:]]
        return context.make_tuple(builder, kind, members)

    return kind(rows, types.intp), build


def is_sparse_kind(row: Kind) -> bool:
    return not isinstance(row, types.Array)


def _member(builder: Builder, kind: Kind, row: Value, position: int) -> tuple[Kind, Value]:
    return (kind[position], builder.extract_value(row, position)) if is_sparse_kind(kind) else (kind, row)


@intrinsic
def is_sparse(_: object, row: Kind) -> Intrinsic:
    return types.boolean(row), lambda context, *_: context.get_constant(types.boolean, is_sparse_kind(row))


@intrinsic
def length(_: object, row: Kind) -> Intrinsic:
    """How many entries the row stores."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        kind, array = _member(builder, row, values[0], 1)
        return context.make_array(kind)(context, builder, array).nitems

    return types.intp(row), build


@intrinsic
def entries(_: object, row: Kind, k: Kind) -> Intrinsic:
    """The row's stored entries from the k-th on, and 0 past the last."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        return widen(builder, Window(context, builder, *_member(builder, row, values[0], 1), values[1]).read())

    return LANES(row, types.intp), build


def _windows(context: Context, builder: Builder, signature: Signature, values: Values) -> tuple[Window, Window]:
    vector, row, k = values[:3]
    indices = _member(builder, signature.args[1], row, 0)
    return Window(context, builder, signature.args[0], vector, k), Window(context, builder, *indices, k)


@intrinsic
def gather(_: object, vector: Kind, row: Kind, k: Kind) -> Intrinsic:
    """What a vector with one value for each feature holds for the features of `entries(row, k)`."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        window, indices = _windows(context, builder, signature, values)
        return window.gather(indices)[0] if is_sparse_kind(row) else window.read()

    return LANES(vector, row, types.intp), build


@intrinsic
def scatter(_: object, vector: Kind, row: Kind, k: Kind, x: Kind) -> Intrinsic:
    """Write where `gather` reads."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        window, indices = _windows(context, builder, signature, values)
        return window.scatter(indices, values[3]) if is_sparse_kind(row) else window.write(values[3])

    return types.void(vector, row, types.intp, LANES), build


@intrinsic
def gather_three(_: object, firsts: Kind, row: Kind, k: Kind) -> Intrinsic:
    """For a sparse row, and a view of a table's first column: `gather` on that column and the next two."""
    kind = types.UniTuple(LANES, 3)

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        window, indices = _windows(context, builder, signature, values)
        return context.make_tuple(builder, kind, window.gather(indices, 3))

    return kind(firsts, row, types.intp), build


@intrinsic
def scatter_three(_: object, firsts: Kind, row: Kind, k: Kind, three: Kind) -> Intrinsic:
    """Write where `gather_three` reads."""

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        window, indices = _windows(context, builder, signature, values)
        window.scatter(indices, *cgutils.unpack_tuple(builder, values[3]))

    return types.void(firsts, row, types.intp, three), build


@intrinsic
def with_entries(_: object, row: Kind, values: Kind) -> Intrinsic:
    """A row with the same features and other values."""
    kind = types.BaseTuple.from_types((row[0], values), SparseRow) if is_sparse_kind(row) else values

    def build(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        if not is_sparse_kind(row):
            return given[1]
        return context.make_tuple(builder, kind, (builder.extract_value(given[0], 0), given[1]))

    return kind(row, values), build


@intrinsic
def leading(_: object, row: Kind, count: Kind) -> Intrinsic:
    """The first `count` entries that the row stores, as an array."""

    def build(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        return emit_part(context, builder, *_member(builder, row, given[0], 1), I64(0), given[1])

    return (row[1] if is_sparse_kind(row) else row)(row, types.intp), build
