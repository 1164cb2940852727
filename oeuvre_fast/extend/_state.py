"""The state of a user's estimator or stream, whose fields the user names."""

from collections.abc import Mapping

import numpy as np


def first_state(values: Mapping[str, float] | None) -> np.ndarray:
    """An array of one record, with a float64 field for each name."""
    values = values or {"unused": 0.0}  # a record needs a field
    return np.array([tuple(values.values())], np.dtype([(name, np.float64) for name in values], align=True))
