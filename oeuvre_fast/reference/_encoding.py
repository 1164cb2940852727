"""A table's rows as a learner meets them, written out in full."""

from collections.abc import Hashable, Sequence

import numpy as np

MEAN_OF = 1_000  # a gap is filled with the mean of this many first values


def indexed_rows(numbers: np.ndarray, categories: Sequence[Sequence[Hashable]]) -> np.ndarray:
    """Each row's numbers, then a flag for each gap, then a 1 for each category, in order of arrival.

    NaN is a gap. No number may be wild, and the slots never run out.
    """
    gaps, filled = np.isnan(numbers), numbers.copy()
    for j, column in enumerate(numbers.T):
        values, counts = column[~gaps[:, j]], np.cumsum(~gaps[:, j])
        for i in np.flatnonzero(gaps[:, j]):
            filled[i, j] = values[: min(counts[i], MEAN_OF)].mean() if counts[i] else values[0]
        filled[:, j] -= values[0] if gaps[0, j] else 0  # a column that starts with a gap starts from its first value

    slots: dict[tuple[int, Hashable], int] = {}
    taken = [[slots.setdefault(cell, len(slots)) for cell in enumerate(row)] for row in categories]
    ones = np.zeros((len(numbers), len(slots)))
    np.put_along_axis(ones, np.array(taken), 1, axis=1)
    return np.hstack([filled, gaps, ones])
