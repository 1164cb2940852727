"""Sizes and data that the benchmarks share."""

import importlib
import inspect
import os
import pkgutil

import numpy as np

TINY = bool(os.environ.get("OEUVRE_BENCH_TINY"))


def sized(full, tiny):
    """`full`, unless OEUVRE_BENCH_TINY is set, as it is where the tests run every benchmark once."""
    return tiny if TINY else full


def needs(name, argument=None):
    """In a `setup`, skip the benchmark on a commit that lacks this public name, or this argument of it."""
    try:
        found = pkgutil.resolve_name(f"oeuvre_fast.{name}")
    except AttributeError:
        raise NotImplementedError(f"this commit has no {name}") from None
    if argument and argument not in inspect.signature(found).parameters:
        raise NotImplementedError(f"this commit's {name} takes no {argument}")


def linear_data(rows, width, loss="squared", seed=0):
    """Standard normal features, and a noisy linear target, or its sign for a two-class loss."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    y = X @ rng.standard_normal(width) / np.sqrt(width) + rng.standard_normal(rows)
    return X, np.sign(y) if loss in ("logistic", "hinge") else y


def sparse_data(rows, width, non_zeros=32, seed=0):
    """CSR rows with one feature from each of `non_zeros` bands, and ±1 labels."""
    from scipy.sparse import csr_array

    rng, band = np.random.default_rng(seed), width // non_zeros
    indices = (rng.integers(band, size=(rows, non_zeros)) + band * np.arange(non_zeros)).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * non_zeros
    X = csr_array((np.ones(indices.size), indices.ravel(), starts), shape=(rows, width))
    return X, np.sign(X @ rng.standard_normal(width) + rng.standard_normal(rows))


def noisy_pairs(steps, share=0.15, seed=0):
    """Loss columns that differ by this share of their spread, as under a large constant step."""
    rng = np.random.default_rng(seed)
    current = rng.standard_normal(steps) ** 2
    return current, current + share * current.std() * rng.standard_normal(steps)


def click_log(rows, segments=1, seed=0):
    """Labels, the probabilities that they were drawn with, and a segment's number for each row."""
    rng = np.random.default_rng(seed)
    chances = rng.beta(1, 2, rows)
    return 1 * (rng.random(rows) < chances), chances, rng.integers(segments, size=rows)


CONTAINERS = "pandas", "Polars", "Arrow", "Fortran"


def in_container(kind, X):
    """The rows of X, stored by columns as each library stores a table that it has read."""
    if kind == "Fortran":
        return np.asfortranarray(X)
    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}
    library = importlib.import_module({"pandas": "pandas", "Polars": "polars", "Arrow": "pyarrow"}[kind])
    return library.table(columns) if kind == "Arrow" else library.DataFrame(columns)


def census_table(rows, seed=0):
    """An Arrow table shaped like the adult data set: six whole numbers, eight skewed categories and a text label."""
    import pyarrow as pa

    rng, columns, score = np.random.default_rng(seed), {}, 0.0
    for j, most in enumerate([90, 1_000_000, 16, 10_000, 2000, 99]):
        columns[f"number {j}"] = values = rng.integers(most, size=rows)
        score = score + rng.normal() * (values / most - 0.5)
    for j, count in enumerate([9, 16, 7, 15, 6, 5, 2, 42]):
        shares = 1 / np.arange(1, count + 1) ** 1.5
        codes = rng.choice(count, rows, p=shares / shares.sum())
        columns[f"kind {j}"] = pa.array([f"{'abcdefghijklm'[: 4 + k % 9]}-{k}" for k in range(count)]).take(codes)
        score = score + rng.normal(size=count)[codes] / 2
    label = pa.array(["<=50K", ">50K"]).take((score + rng.logistic(size=rows) > 1).astype(int))
    return pa.table(columns | {"y": label})


def click_table(rows, seed=0, part=0, most=1_000_000):
    """An Arrow table shaped like Criteo's log: a label, 13 skewed counts with gaps, and 26 IDs of 4 to `most` values.

    The parts of one seed are further rows of one stream.
    """
    import pyarrow as pa

    world, rng = np.random.default_rng(seed), np.random.default_rng([seed, part])
    columns, odds = {}, np.full(rows, -1.2)
    for j in range(13):
        logs = rng.normal(0, 1.2, rows)
        counts = np.exp(logs + 1 + j % 3).astype(int)
        columns[f"count {j}"], odds = (
            pa.array(counts, mask=rng.random(rows) < j % 4 / 10),
            odds + world.normal(0, 0.1) * logs,
        )
    for j, size in enumerate(np.geomspace(4, most, 26).astype(int)):
        shares = np.cumsum(np.arange(1, size + 1) ** -1.05)
        drawn = np.searchsorted(shares, rng.random(rows) * shares[-1])
        names = np.frombuffer(world.bytes(4 * size).hex().encode(), "S8")
        columns[f"id {j}"], odds = pa.array(names[drawn], pa.string()), odds + world.normal(0, 0.2, size)[drawn]
    return pa.table({"label": 1 * (rng.logistic(size=rows) < odds)} | columns)


def vowpal_lines(X, labels):
    """A pandas frame as Vowpal Wabbit's examples, with the shortest names. Text is a feature for each value."""
    import pandas as pd

    lines = pd.Series(labels, X.index).astype(str) + " |"
    for j, name in enumerate(X):
        cells = X[name].convert_dtypes().astype(str).str.replace(r"[\s:|]", "_", regex=True)
        lines += (f" {j}{':' if pd.api.types.is_numeric_dtype(X[name]) else '='}" + cells).where(X[name].notna(), "")
    return lines.tolist()


def loss_pairs(steps, seed=0):
    """The two loss columns of gradient descent on a regression stream."""
    import oeuvre_fast as of

    trace = of.evaluate(of.OGD(), *linear_data(steps, 4, seed=seed))
    return trace.current, trace.previous
