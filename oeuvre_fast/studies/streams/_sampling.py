"""Sampling from a built-in distribution: the keys, drift, correlation and population, which all of them share."""

import numpy as np

from oeuvre_fast._jit.bits import child, uniform
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import padded, sqrt
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.studies.streams._contracts import StreamKernel, choose_concept, draw, move_probes, true_loss
from oeuvre_fast.studies.streams._kernel import Distribution, StreamByAddress, blank_distribution, compile_stream
from oeuvre_fast.studies.streams._random import PAIR, fill_normal, pick

_NORMALS_AT_ONCE = 1024  # which fit in the first-level cache


@inline
def _drift_at(source: Distribution, step: int) -> float:
    """How far the concept has moved from the first to the second."""
    since = step - source.drift_from
    if source.drift_every and since > 0:
        return 0.0 if int(since - 1) // source.drift_every % 2 else source.drift_size
    return source.drift_size * min(1.0, max(0.0, since / source.drift_steps))


@inline
def _draw_normals(source: Distribution, count: int) -> None:
    """For the first `count` keys."""
    fill_normal(part(source.keys, 0, count), len(source.last_normals) // PAIR, source.normals)


@inline
def _correlate(source: Distribution, first: int, count: int) -> None:
    """Tie the keys and the normal numbers of the rows from `first` on to those of the row before.

    A key is the last one again, with the correlation as its chance. Normal numbers follow an AR(1) process, unless
    they belong to a member of a population. Neither changes the distribution of any one row.
    """
    run, last = source.run[0], source.last_normals
    for i in range(count):
        correlation = source.correlation if first + i else 0.0
        repeats = uniform(child(run.repeat_key, first + i), 0)[0] < correlation
        source.keys[i] = run.last_key = run.last_key if repeats else source.keys[i]
        keep = 1.0 * repeats if source.population else correlation
        normals, renew = part(source.normals, i * len(last), len(last)), sqrt(1 - keep * keep)
        for j in range(len(last)):
            normals[j] = last[j] = keep * last[j] + renew * normals[j]


@inline
def _draw_rows(source: Distribution, count: int, X: np.ndarray, y: np.ndarray, at: int) -> None:
    """Draw rows `at` onwards from the first `count` keys, drifts and normal numbers."""
    width, per_row = source.probes.shape[1], len(source.last_normals)
    for i in range(count):
        x, normals = part(X, (at + i) * width, width), part(source.normals, i * per_row, per_row)
        y[at + i] = draw(source, source.keys[i], source.drifts[i], normals, x)


def _begin(source: Distribution, seed: int) -> int:
    run, key = source.run[0], child(0, seed)
    run.row_key, run.population_key, run.probed_drift = child(key, 0), child(key, 1), np.nan
    choose_concept(source, child(key, 2))
    run.repeat_key = child(key, 3)
    return signed(0)


def _fill(source: Distribution, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> int:
    run = source.run[0]
    for at in range(0, len(y), len(source.keys)):
        count = min(len(source.keys), len(y) - at)
        for i in range(count):
            key = child(run.row_key, first + at + i)
            source.keys[i] = child(run.population_key, pick(key, source.population)) if source.population else key
            source.drifts[i] = _drift_at(source, (first + at + i) // batch + 1) if source.drift_size else 0.0
        _draw_normals(source, count)
        if source.correlation:
            _correlate(source, first + at, count)
        _draw_rows(source, count, X, y, at)
    return signed(0)


def _set_probes(source: Distribution, step: int) -> int:
    run, drifted = source.run[0], _drift_at(source, step)
    if drifted != run.probed_drift:
        run.probed_drift = drifted
        for at in range(0, source.population, len(source.keys)):
            count = min(len(source.keys), source.population - at)
            for i in range(count):
                source.keys[i], source.drifts[i] = child(run.population_key, at + i), drifted
            _draw_normals(source, count)
            _draw_rows(source, count, source.probes, source.targets, at)
        move_probes(source, drifted)
    return signed(0)


def _truth(source: Distribution, step: int, values: np.ndarray) -> int:
    source.run[0].true_loss = true_loss(source, _drift_at(source, step), values)
    return signed(0)


def sampling_kernel(
    kind: type[Distribution], normals_per_row: int = 0, /, **fields: float | np.ndarray
) -> StreamKernel:
    """The kernel that samples a distribution of this kind, with these fields."""
    normals_per_row = -(-normals_per_row // PAIR) * PAIR
    rows = max(1, _NORMALS_AT_ONCE // max(PAIR, normals_per_row))
    source = blank_distribution(
        keys=np.empty(rows, np.int64),
        drifts=np.empty(rows),
        normals=padded(rows * normals_per_row),
        last_normals=np.zeros(normals_per_row),
        **fields,
    )
    addresses = compile_stream(kind, _begin, _fill, _set_probes, _truth)  # type: ignore[arg-type]
    return StreamByAddress(addresses, source, source.probes, source.targets)
