"""A second epoch is told from fresh rows that have duplicates."""

import pickle

import numpy as np
import pytest

from oeuvre_fast.adapters._torch_batches import Repeats


def watch(rows, batch=32):
    """How many rows it took to notice, or None; and the watcher."""
    repeats, fingerprints = Repeats(), rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for start in range(0, len(rows), batch):
        repeats.watch(fingerprints[start : start + batch])
        if repeats.found:
            return start + batch, repeats
    return None, repeats


def with_copies(rng, n, share):
    rows = np.arange(n)
    for i in np.flatnonzero(rng.random(n) < share):
        rows[i] = rows[rng.integers(i + 1)]
    return rows


EPOCHS = {
    "distinct": lambda rng, n: np.arange(n),
    "5% copies": lambda rng, n: with_copies(rng, n, 0.05),
    "50% copies": lambda rng, n: with_copies(rng, n, 0.5),
    "80% one row": lambda rng, n: np.arange(n) * (rng.random(n) < 0.2),
    "ends in one row": lambda rng, n: np.minimum(np.arange(n), n // 2),
    "as many kinds as rows": lambda rng, n: rng.integers(n, size=n),
    "Zipf": lambda rng, n: rng.zipf(1.2, n),
}
FRESH = EPOCHS | {
    **{f"{k} kinds": lambda rng, n, k=k: rng.integers(k, size=n) for k in (1, 2, 4, 30, 300)},
    "each twice running": lambda rng, n: np.arange(n) // 2,
    "each thrice, shuffled": lambda rng, n: rng.permutation(n) // 3,
    "a batch sent twice": lambda rng, n: np.r_[: n // 2, n // 2 - 32 : n],
}


@pytest.mark.parametrize("kind", FRESH)
@pytest.mark.parametrize(("n", "batch"), [(1000, 1), (3000, 32), (50_000, 1024)])
def test_fresh_rows_are_no_epoch(kind, n, batch):
    for seed in range(3):
        assert watch(FRESH[kind](np.random.default_rng(seed), n), batch)[0] is None


@pytest.mark.parametrize("kind", EPOCHS)
@pytest.mark.parametrize("n", [1000, 50_000])
def test_a_second_epoch_is_noticed_early(kind, n):
    rng = np.random.default_rng(0)
    rows = EPOCHS[kind](rng, n)
    assert n < watch(np.r_[rows, rng.permutation(rows)])[0] < 1.35 * n


@pytest.mark.parametrize("n", [2, 8, 30, 100])
def test_a_tiny_set_is_noticed(n):
    rng = np.random.default_rng(0)
    assert n < watch(np.concatenate([rng.permutation(n) for _ in range(50)]), batch=2)[0] <= n + 64


def test_doubt_comes_at_once_and_passes():
    assert watch(np.r_[:1000, :2])[1].suspected
    assert not watch(np.r_[:1000, :2, 1000:1010])[1].suspected
    assert not watch(np.r_[:1000, :2, [0] * 200])[1].suspected


def test_memory_is_bounded():
    assert len(pickle.dumps(watch(np.arange(3_000_000), 4096)[1])) < 60_000
