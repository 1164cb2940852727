"""Row formats. Learners see dense and sparse rows through the same few functions, so each is written once.

A dense row is a one-dimensional array. A kernel walks either kind eight entries at a time:

    for k in range(0, length(row), WIDTH):
        scatter(weights, row, k, gather(weights, row, k) - step * entries(row, k))
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oeuvre_fast._jit.access import Window, widen
from oeuvre_fast._jit.compose import choose, inline
from oeuvre_fast._jit.lanes import LANES, WIDTH, fma, lanes, total
from oeuvre_fast._jit.pointers import prefetch, view


class SparseRow(NamedTuple):
    """The indices are distinct and within the learner's width."""

    indices: np.ndarray
    values: np.ndarray


class DenseRows(NamedTuple):
    values: np.ndarray


class SparseRows(NamedTuple):
    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@intrinsic
def row_at(_: Any, rows: Any, i: Any) -> Any:
    """Row i. It is an intrinsic because, without Numba's runtime, a function cannot return a view."""
    values = rows[-1].copy(ndim=1)
    sparse = rows.instance_class is SparseRows
    kind = types.BaseTuple.from_types((rows[1], values), SparseRow) if sparse else values

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        arrays = list(zip(rows, cgutils.unpack_tuple(builder, given[0]), strict=True))
        first = context.make_array(rows[0])(context, builder, arrays[0][1])
        if not sparse:
            width = builder.extract_value(first.shape, 1)
            return view(context, builder, *arrays[0], builder.mul(given[1], width), width)
        start, stop = (builder.load(builder.gep(first.data, [builder.add(given[1], given[1].type(k))])) for k in (0, 1))
        members = [view(context, builder, *array, start, builder.sub(stop, start)) for array in arrays[1:]]
        return context.make_tuple(builder, kind, members)

    return kind(rows, types.intp), build


def is_sparse_type(row: Any) -> bool:
    return not isinstance(row, types.Array)


def _member(builder: Any, kind: Any, row: Any, position: int) -> tuple[Any, Any]:
    return (kind[position], builder.extract_value(row, position)) if is_sparse_type(kind) else (kind, row)


@intrinsic
def is_sparse(_: Any, row: Any) -> Any:
    return types.boolean(row), lambda context, *_: context.get_constant(types.boolean, is_sparse_type(row))


@intrinsic
def length(_: Any, row: Any) -> Any:
    """How many entries the row stores."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, array = _member(builder, row, values[0], 1)
        return context.make_array(kind)(context, builder, array).nitems

    return types.intp(row), build


@intrinsic
def entries(_: Any, row: Any, k: Any) -> Any:
    """The row's stored entries from the k-th on, and 0 past the last."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return widen(builder, Window(context, builder, *_member(builder, row, values[0], 1), values[1]).read())

    return LANES(row, types.intp), build


def _windows(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Window, Window]:
    vector, row, k = values[:3]
    indices = _member(builder, signature.args[1], row, 0)
    return Window(context, builder, signature.args[0], vector, k), Window(context, builder, *indices, k)


@intrinsic
def gather(_: Any, vector: Any, row: Any, k: Any) -> Any:
    """What a vector with one value for each feature holds for the features of `entries(row, k)`."""

    def build(*state: Any) -> Any:
        window, indices = _windows(*state)
        return window.gather(indices) if is_sparse_type(row) else window.read()

    return LANES(vector, row, types.intp), build


@intrinsic
def scatter(_: Any, vector: Any, row: Any, k: Any, x: Any) -> Any:
    """Write where `gather` reads."""

    def build(*state: Any) -> None:
        window, indices = _windows(*state)
        return window.scatter(indices, state[-1][3]) if is_sparse_type(row) else window.write(state[-1][3])

    return types.void(vector, row, types.intp, LANES), build


@intrinsic
def with_entries(_: Any, row: Any, values: Any) -> Any:
    """A row with the same features and other values."""
    kind = types.BaseTuple.from_types((row[0], values), SparseRow) if is_sparse_type(row) else values

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if not is_sparse_type(row):
            return given[1]
        return context.make_tuple(builder, kind, (builder.extract_value(given[0], 0), given[1]))

    return kind(row, values), build


@inline
def dot(vector: np.ndarray, row: Any) -> float:
    result = lanes(0.0)
    for k in range(0, length(row), WIDTH):
        result = fma(gather(vector, row, k), entries(row, k), result)
    return total(result)


@inline
def squared_norm(row: Any) -> float:
    result = lanes(0.0)
    for k in range(0, length(row), WIDTH):
        x = entries(row, k)
        result = fma(x, x, result)
    return total(result)


@inline
def add_row(vector: np.ndarray, row: Any, factor: float) -> None:
    """vector += factor * row"""
    for k in range(0, length(row), WIDTH):
        scatter(vector, row, k, fma(factor, entries(row, k), gather(vector, row, k)))


def fetch_ahead(table: np.ndarray, row: Any) -> None:
    """Ask for the memory that a sparse row will need of a table with one line for each feature."""


@choose(fetch_ahead)
def _choose_fetch_ahead(table: Any, row: Any) -> Any:
    def each_feature(table: Any, row: Any) -> None:
        line = table.strides[0] // 8
        for k in range(np.uint64(length(row))):
            prefetch(table, row.indices[k] * line)

    return each_feature if is_sparse_type(row) else lambda table, row: None
