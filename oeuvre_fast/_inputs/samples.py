"""Cutting and joining runs of samples, dense or sparse."""

from typing import Any

import numpy as np

from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.features import Rows, dense_rows, read_only, sparse_rows
from oeuvre_fast.kernels._loop import Samples
from oeuvre_fast.kernels._rows import DenseRows, SparseRows


def make_samples(rows: Rows, y: np.ndarray, weight: np.ndarray = NOTHING) -> Samples:
    return Samples(rows, read_only(y), read_only(weight))


def cut(samples: Samples, start: int, stop: int) -> Samples:
    rows = samples.rows
    if isinstance(rows, DenseRows):
        rows = DenseRows(rows.values[start:stop])
    else:
        starts = rows.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        rows = SparseRows(read_only(starts - starts[0]), rows.indices[span], rows.values[span])
    return Samples(rows, samples.y[start:stop], samples.weight[start:stop])


def join(*runs: Samples) -> Samples:
    """A copy of these runs, end to end."""
    values = np.concatenate([run.rows.values for run in runs])
    if isinstance(runs[0].rows, DenseRows):
        rows: Rows = dense_rows(values)
    else:
        sizes = np.concatenate([[0], *(np.diff(run.rows.starts) for run in runs)])
        rows = sparse_rows(sizes.cumsum(), np.concatenate([run.rows.indices for run in runs]), values)
    weight = NOTHING
    if any(len(run.weight) for run in runs):
        weight = np.concatenate([run.weight if len(run.weight) else np.ones(len(run.y)) for run in runs])
    return make_samples(rows, np.concatenate([run.y for run in runs]), weight)


def to_dict(samples: Samples) -> dict[str, np.ndarray]:
    return {**samples.rows._asdict(), "y": samples.y, "weight": samples.weight}


def from_dict(saved: dict[str, Any], width: int) -> Samples:
    """Copy saved samples, having checked that a kernel can read them."""
    y, weight, values = np.array(saved["y"], float), np.array(saved["weight"], float), np.array(saved["values"])
    if "starts" in saved:
        rows: Rows = sparse_rows(np.array(saved["starts"]), np.array(saved["indices"]), values)
        starts, indices = saved["starts"], saved["indices"]
        sound = starts.shape == (y.size + 1,) and starts[0] == 0 and indices.shape == values.shape == (starts[-1],)
        sound = sound and all(0 <= size <= width for size in np.diff(starts))
        sound = sound and bool(((indices >= 0) & (indices < width)).all())
    else:
        rows, sound = dense_rows(values), values.shape == (y.size, width)
    if not sound or y.ndim != 1 or weight.shape not in ((0,), y.shape):
        raise ValueError("the saved state is damaged: its last rows do not fit the learner")
    return make_samples(rows, y, weight)
