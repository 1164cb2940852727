"""A table that is stored by columns gives, to the last bit, what the same rows give as a C array."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oeuvre_fast as of
from oeuvre_fast._inputs.features import COPIED_VALUES, MOST_ROWS
from oeuvre_fast._inputs.transposing import tile_rows

MIXED = "float64", "float32", "int64", "bool", "int8", "uint16", "int32", "uint64"


def table(rows, width, dtypes=("float64",)):
    """Named columns, and a target."""
    rng, columns = np.random.default_rng(4), {}
    for j in range(width):
        values, dtype = rng.normal(size=rows), np.dtype(dtypes[j % len(dtypes)])
        values = {"f": values, "b": values > 0, "i": 3 * values, "u": abs(3 * values)}[dtype.kind]
        columns[f"x{j}"] = values.astype(dtype)
    return columns, columns["x0"] + rng.normal(size=rows)


def c_array(columns):
    return np.ascontiguousarray(np.column_stack(list(columns.values())), np.float64)


def in_pieces(values, j):
    """Each column is cut in other places, and has a piece of no rows and a piece of one."""
    cut = len(values) // (2 + j % 3)
    ends = np.minimum([0, cut, cut, cut + 1, len(values) * 4 // 5 + 1, len(values)], len(values))
    return pa.chunked_array([values[start:stop] for start, stop in pairwise(np.sort(ends))])


def padded(columns):
    """With three rows before and after, which must not be read."""
    return {name: np.pad(v, 3, constant_values=np.nan if v.dtype.kind == "f" else 1) for name, v in columns.items()}


def arrow_in_pieces(columns):
    return pa.table({name: in_pieces(values, j) for j, (name, values) in enumerate(columns.items())})


def arrow_sliced(columns):
    return arrow_in_pieces(padded(columns)).slice(3, len(columns["x0"]))


def pandas_strided(columns):
    return pd.DataFrame({name: np.repeat(values, 2) for name, values in columns.items()}, copy=False).iloc[::2]


def pandas_reversed(columns):
    return pd.DataFrame({name: values[::-1].copy() for name, values in columns.items()}, copy=False).iloc[::-1]


CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas, a block for each column": lambda columns: pd.DataFrame(columns, copy=False),
    "pandas, strided": pandas_strided,
    "pandas, reversed": pandas_reversed,
    "Polars": pl.DataFrame,
    "Polars, sliced pieces": lambda columns: pl.from_arrow(arrow_sliced(columns), rechunk=False),
    "Arrow": pa.table,
    "Arrow, pieces": arrow_in_pieces,
    "Arrow, sliced pieces": arrow_sliced,
    "Arrow, a sliced batch": lambda columns: pa.record_batch(padded(columns)).slice(3, len(columns["x0"])),
    "Fortran": lambda columns: np.asfortranarray(c_array(columns)),
    "Fortran, inner rows": lambda columns: np.asfortranarray(c_array(padded(columns)))[3:-3],
    "Fortran, every other column": lambda columns: np.asfortranarray(c_array(columns).repeat(2, 1))[:, ::2],
    "Fortran, every other row": lambda columns: np.asfortranarray(c_array(columns).repeat(2, 0))[::2],
    "Fortran, reversed columns": lambda columns: np.asfortranarray(c_array(columns)[:, ::-1])[:, ::-1],
}
ONE_OF_EACH = "pandas", "Polars", "Arrow, sliced pieces", "Fortran"


def default_model():
    return of.Standardised(of.OGD())


def outcome(learner, trace):
    return np.concatenate([trace.current, trace.previous, trace.estimate, learner.coef_, [learner.intercept_]])


def assert_same(X, rows, y, make=of.OGD, **options):
    ours, plain = make(), make()
    expected = outcome(plain, of.evaluate(plain, rows, y, **options))
    np.testing.assert_array_equal(outcome(ours, of.evaluate(ours, X, y, **options)), expected)
    np.testing.assert_array_equal(ours.predict(X), plain.predict(rows))


@pytest.mark.parametrize("dtypes", [("float64",), MIXED], ids=["float64", "mixed"])
@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_layout_equals_a_c_array(kind, dtypes):
    columns, y = table(9001, 19, dtypes)
    X, weights = CONTAINERS[kind](columns), np.random.default_rng(0).choice([0.0, 0.5, 2.0], len(y))
    assert_same(X, c_array(columns), y)
    assert_same(X, c_array(columns), y, default_model, sample_weight=weights)


@pytest.mark.parametrize("dtype", MIXED[1:])
def test_a_fortran_array_of_any_type_equals_a_c_array(dtype):
    columns, y = table(9001, 19, [dtype])
    assert_same(np.asfortranarray(c_array(columns), dtype), c_array(columns), y)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 64, 300])
@pytest.mark.parametrize("kind", ["Arrow", "Fortran"])
def test_lengths_around_the_edges_of_a_tile(kind, width):
    tile = tile_rows(width)
    columns, y = table(max(2 * tile + 2, 140_000 // width), width)
    X, rows = CONTAINERS[kind](columns), c_array(columns)
    for length in 1, 2, 8, 9, tile - 1, tile, tile + 1, 2 * tile - 2, 2 * tile - 1, 2 * tile, 2 * tile + 1, len(y):
        assert_same(X[:length], rows[:length], y[:length])


@pytest.mark.parametrize("kind", ONE_OF_EACH)
@pytest.mark.parametrize(
    ("edge", "width", "dtypes"),
    [(MOST_ROWS, 2, ("float64", "int32")), (COPIED_VALUES // 32, 32, ("float32", "bool"))],
    ids=["viewed", "copied"],
)
def test_lengths_around_the_edges_of_a_chunk(kind, edge, width, dtypes):
    columns, y = table(2 * edge + 5, width, dtypes)
    X, rows = CONTAINERS[kind](columns), c_array(columns)
    for length in edge, edge + 1, len(y):
        assert_same(X[:length], rows[:length], y[:length], every=97)


@pytest.mark.parametrize("size", [16, 1500])
def test_a_stream_may_change_container_at_every_call(size):
    columns, y = table(size * len(CONTAINERS), 11, MIXED)
    whole, learner, estimator, estimates = default_model(), default_model(), of.BlendedOeuvre(), []
    expected = of.evaluate(whole, c_array(columns), y)
    for k, convert in enumerate(CONTAINERS.values()):
        rows = slice(k * size, (k + 1) * size)
        estimates.append(of.evaluate(learner, convert(columns)[rows], y[rows], estimator=estimator).estimate)
    np.testing.assert_array_equal(np.concatenate(estimates), expected.estimate)
    np.testing.assert_array_equal(learner.coef_, whole.coef_)


def assert_refused_alike(X, rows, y, bad, column, make):
    """The error names the cell, and the learner and estimator go on as they do after the same fault in a C array."""
    outcomes = []
    for features in X, rows:
        learner, estimator = make(), of.Oeuvre()
        name = column if isinstance(features, np.ndarray) else f"'x{column}'"
        with pytest.raises(ValueError, match=f"row {bad}: feature {name} is") as caught:
            of.evaluate(learner, features, y, estimator=estimator)
        assert caught.value.row == learner.steps == estimator.steps == bad
        before = outcome(learner, caught.value.trace)
        outcomes.append([*before, *outcome(learner, of.evaluate(learner, rows[:50], y[:50], estimator=estimator))])
    np.testing.assert_array_equal(*outcomes)


@pytest.mark.parametrize("make", [of.OGD, default_model])
@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_late_bad_value_is_named(kind, make):
    edge = 8 * (tile_rows(19) - 1)  # each tile starts with the last row of the one before
    faults = [
        (edge, 0, np.nan),
        (edge + 1, 9, np.inf),
        (edge + 2, 17, -np.inf),
        (29_999, 16, np.nan),
        (28_000, 8, 1e200),
    ]
    for bad, column, value in faults:
        columns, y = table(30_000, 19, MIXED)
        columns[f"x{column}"][bad] = value
        assert_refused_alike(CONTAINERS[kind](columns), c_array(columns), y, bad, column, make)


@pytest.mark.parametrize("column", [0, 2, 3], ids=MIXED.__getitem__)
@pytest.mark.parametrize(
    "convert",
    [lambda X: X, pl.from_arrow, lambda X: X.to_pandas(types_mapper=pd.ArrowDtype), lambda X: X.to_pandas()],
    ids=["Arrow", "Polars", "pandas on Arrow", "pandas"],
)
def test_a_late_null_is_named(convert, column):
    (columns, y), bad = table(30_000, 19, MIXED), 29_001
    rows, name = c_array(columns), f"x{column}"
    rows[bad, column] = np.nan
    X = pa.table(columns | {name: pa.array(columns[name], mask=np.arange(len(y)) == bad)})
    assert_refused_alike(convert(X), rows, y, bad, column, default_model)
