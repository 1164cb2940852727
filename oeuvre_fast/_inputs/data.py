"""`Data`: X, y and sample weights of one length, checked and converted a chunk at a time."""

import sys
from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import NOTHING, Column, UserData
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.frames import ArrowFeatures, PolarsFeatures, pandas_features
from oeuvre_fast._inputs.labels import Labels
from oeuvre_fast._inputs.rows import Rows, Samples
from oeuvre_fast._inputs.sparse import SparseFeatures
from oeuvre_fast._inputs.transposing import Columns

# A library that the user has not imported cannot have made X, so none is imported here.
_CONTAINERS: list[tuple[str, str, Callable[[UserData], Features]]] = [
    ("pandas", "DataFrame", pandas_features),
    ("polars", "DataFrame", PolarsFeatures),
    ("pyarrow", "Table", ArrowFeatures),
    ("pyarrow", "RecordBatch", ArrowFeatures),
    ("scipy.sparse", "sparray", SparseFeatures),
    ("scipy.sparse", "spmatrix", SparseFeatures),
]


def features_of(X: UserData) -> Features:
    if type(X) is np.ndarray:
        return Features(X)
    for library, name, features in _CONTAINERS:
        if isinstance(X, getattr(sys.modules.get(library), name, ())):
            return features(X)
    if isinstance(X, np.ndarray) and not isinstance(X, np.ma.MaskedArray):  # such as a memory map
        return Features(np.asarray(X))
    return Features(X if hasattr(X, "shape") else _from_lists(X))


def _from_lists(X: UserData) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError:
        widths = [np.size(row) for row in X]
        row = next((i for i, width in enumerate(widths) if width != widths[0]), 0)
        raise DataError(f"it has {widths[row]} features where row 0 has {widths[0]}, so no row was used", row) from None
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


class Data:
    def __init__(self, X: UserData, y: UserData, sample_weight: UserData) -> None:
        self.features = features_of(X)
        self.length = length = self.features.length
        self.y = None if y is None else Column("y", y, length)
        self.weight = None if sample_weight is None else Column("sample_weight", sample_weight, length)

    def samples(
        self, rows: Rows | Columns, start: int, stop: int, labels: Labels | None
    ) -> tuple[Samples, DataError | None]:
        """These rows with their targets and weights, up to the first that has a bad one, and the error for that."""
        weight, error = (NOTHING, None) if self.weight is None else self.weight.checked(start, stop, low=0)
        end = error.row if error else stop
        if self.y is None:
            y, found = np.zeros(end - start), None
        elif labels is None:
            y, found = self.y.checked(start, end)
        else:
            y, found = labels.encode(self.y.raw(start, end), start)
        samples, error = Samples(rows, y, weight), found or error
        return samples.cut(0, len(y)) if error else samples, error
