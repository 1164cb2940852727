"""Sizes and data that the benchmarks share."""

import os

import numpy as np

TINY = bool(os.environ.get("OEUVRE_BENCH_TINY"))


def sized(full, tiny):
    """`full`, unless OEUVRE_BENCH_TINY is set, as it is where the tests run every benchmark once."""
    return tiny if TINY else full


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


def loss_pairs(steps, seed=0):
    """The two loss columns of gradient descent on a regression stream."""
    import oeuvre_fast as of

    trace = of.evaluate(of.OGD(), *linear_data(steps, 4, seed=seed))
    return trace.current, trace.previous
