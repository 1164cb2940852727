"""`WildLog`: the wild values, such as 99999 for "unknown", that the user is to be told of."""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline

FIRST_ROWS = 16  # are too few to judge by as they come
TARGET = -1  # stands for the target, where a feature is named
_LOGGED, QUIET_ROWS = 10, 100


class WildLog(Record):
    """The stream's first wild values. One that follows soon after another in its column is not listed."""

    size: int
    told: int  # how many of them the user has been warned of
    features: Annotated[np.ndarray, int, _LOGGED]
    values: Annotated[np.ndarray, float, _LOGGED]
    counts: Annotated[np.ndarray, float, _LOGGED]  # of the column's values, at the latest of those that follow


@inline
def note(log: WildLog, feature: int, value: float, count: float) -> None:
    if not 0 <= log.size < _LOGGED:
        return
    for i in range(log.size):
        if log.features[i] == feature and count <= log.counts[i] + QUIET_ROWS:
            log.counts[i] = count
            return
    log.features[log.size], log.values[log.size], log.counts[log.size] = feature, value, count
    log.size += 1
