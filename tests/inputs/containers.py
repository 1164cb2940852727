"""A seeded trial of containers, which `test_containers` runs in a process of its own, so that a crash fails a test."""

import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast._core.errors import DataError
from oeuvre_fast.studies import Table

DTYPES = "f8", "f4", "f2", "g", ">f8", ">f4", ">i4", "i1", "i8", "u2", "u8", "?", "O"
FORMATS = "csr", "csc", "coo", "bsr", "dia", "lil", "dok"


def unaligned(a):
    if a.dtype == object:
        return a
    out = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    out[...] = a
    return out


def read_only(a):
    return np.broadcast_to(a, a.shape)


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    unaligned,
    lambda a: unaligned(a.T).T,
    read_only,
    lambda a: a[::-1].copy()[::-1],
    lambda a: np.asfortranarray(a[..., ::-1])[..., ::-1],
    lambda a: a.repeat(3, axis=0)[::3],
    lambda a: np.broadcast_to(a[:1], a.shape) if (a == a[:1]).all() else a,
    lambda a: np.ma.array(a, mask=False),
    np.ndarray.tolist,
]


def in_pieces(array):
    """A sliced Arrow array, whose values do not start where its buffers do."""
    cut = len(array) // 2
    return pa.chunked_array([pa.concat_arrays([array, array])[len(array) : len(array) + cut], array[:0], array[cut:]])


def vectors(a, kind):
    return pa.array(a.tolist(), kind(pa.float64()))


def struct(a):
    return pa.array([{"first": row[0], "all": {"rest": row[1:]} if row[1:] else {}} for row in a.tolist()])


ARROW_COLUMNS = [
    lambda a: vectors(a, pa.list_),
    lambda a: vectors(a, pa.large_list),
    lambda a: vectors(a, lambda kind: pa.list_(kind, a.shape[1])),
    lambda a: pa.FixedShapeTensorArray.from_numpy_ndarray(a.reshape(len(a), 1, -1).copy()),
    lambda a: pa.array([[{"x": x} for x in row] for row in a.tolist()]),
    struct,
]
SERIES = [
    pd.Series,
    pd.Categorical,
    pd.DataFrame,
    lambda v: pd.Series(v, dtype="Int64"),
    lambda v: pd.Series(v, dtype="double[pyarrow]"),
    pl.Series,
    lambda v: pl.DataFrame({"v": v}),
    lambda v: in_pieces(pa.array(v)),
    lambda v: in_pieces(pa.array(v).dictionary_encode()),
    lambda v: pa.table({"v": v}),
    lambda v: v[:, None],
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def as_array(rng, a):
    return pick(rng, LAYOUTS)(a.astype(pick(rng, [t for t in DTYPES if t != "?" or a.max() <= 1])))


def as_frame(rng, a):
    types = "f8", "f4", "i8", "u1", "category", "Int64", "Float32", "int16[pyarrow]", "object"
    frame = pd.DataFrame({f"x{j}": pd.Series(v).astype(pick(rng, types)) for j, v in enumerate(a.T)})
    return pick(rng, [lambda X: X, lambda X: pl.DataFrame(X.to_dict("list")), pa.table, pa.record_batch])(frame)


def as_nested(rng, a):
    plain = rng.integers(a.shape[1])
    columns, rest = {f"x{j}": a[:, j] for j in range(plain)}, a[:, plain:]
    table = pa.table(columns | {"e": in_pieces(pick(rng, ARROW_COLUMNS)(rest))})
    makers = [
        lambda: table,
        lambda: pa.table(columns | {"e": in_pieces(vectors(rest, pa.list_view))}),  # pandas has no such type
        lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda: pl.DataFrame(columns | {"e": rest}),
        lambda: pl.DataFrame(columns | {"e": rest.tolist()}),
        lambda: pl.DataFrame(a, orient="row").select(pl.struct(pl.all())),
        lambda: pd.DataFrame(columns | {"e": list(rest)}),
        lambda: pd.DataFrame(columns | {"e": rest.tolist()}),
        lambda: pl.Series(a),
    ]
    return pick(rng, makers)()


def as_sparse(rng, a, form=None):
    kind = getattr(sparse, f"{form or pick(rng, FORMATS)}_{pick(rng, ['array', 'matrix'])}")
    return kind(a.astype(pick(rng, ["f8", "f4", "g", "i1", "u8"])))


def as_column(rng, v):
    return as_array(rng, v) if rng.random() < 0.5 else pick(rng, SERIES)(v)


def damage(rng, X):
    """Spoil one index, pointer or length."""
    wild = pick(rng, [-(10**8), 10**8, 2**31 - 1])
    if X.format == "dok":
        X._dict[pick(rng, [(wild, 0), (0, wild), (0, 0.5), (0,)])] = 1
    elif X.format == "lil":
        row = rng.integers(X.shape[0])
        indices, values = pick(rng, [([wild], [1]), ([0], []), ([], [1]), ([0.5], [1])])
        X.rows[row], X.data[row] = X.rows[row] + indices, X.data[row] + values
    else:
        name = pick(rng, ["data", *{"coo": ["row", "col"], "dia": ["offsets"]}.get(X.format, ["indices", "indptr"])])
        array = getattr(X, name)
        if name != "data" and rng.random() < 0.6:
            array[rng.integers(len(array))] = wild
        else:
            setattr(X, name, pick(rng, [array[:-1], np.concatenate([array, array[-1:]]), array[None]]))
    return X


def outcome(X, y, weight):
    learner = of.OGD(learning_rate=0.01)
    trace = of.evaluate(learner, X, y, sample_weight=weight)
    losses = of.EMA().update_many(y, weight, sample_weight=weight)
    return np.concatenate([trace.current, trace.previous, learner.predict(X), losses.estimate])


def is_refused(job, *args):
    try:
        job(*args)
    except DataError:
        return True
    return False


def trial(seed):
    rng = np.random.default_rng(seed)
    rows, width = pick(rng, [2, 6, 40, 300]), pick(rng, [1, 2, 9, 12])
    a = rng.integers(pick(rng, [2, 4]), size=(rows if rng.random() < 0.8 else 1, width)).astype(float)
    a = np.resize(a, (rows, width))
    a[:, 0] = 1
    y, weight = rng.integers(3, size=rows).astype(float), rng.integers(1, 3, size=rows).astype(float)
    expected = outcome(a, y, weight)
    for convert in as_array, as_frame, as_nested, as_sparse:
        print(seed, convert.__name__, flush=True)
        X = convert(rng, a)
        np.testing.assert_allclose(outcome(X, as_column(rng, y), as_column(rng, weight)), expected, 1e-9, 1e-12)
        np.testing.assert_array_equal(Table(X, y).X, a)
    trained = of.OGD(learning_rate=0.01)
    of.evaluate(trained, a, y)
    for form in FORMATS:
        print(seed, "damaged", form, flush=True)
        X = damage(rng, as_sparse(rng, a, form))
        assert is_refused(of.evaluate, of.OGD(learning_rate=0.01), X, y)
        assert is_refused(trained.predict, X) and is_refused(Table, X, y)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed in range(int(sys.argv[1])):
        trial(seed)
