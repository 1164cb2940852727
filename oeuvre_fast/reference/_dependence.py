"""The test behind `DependenceWarning`."""

import numpy as np


def dependence(a: np.ndarray, p: np.ndarray) -> int | None:
    """The step by which current losses `a` and previous losses `p` show that the samples are not i.i.d., if any."""
    x, d = np.append(0, p[1:] - a[:-1]), a - p
    found = []
    for span in 128 * 2 ** np.arange(8):
        triangle, evidence = 1 - abs(np.arange(-span, span)) / span, 0.0
        for stop in range(2 * span, len(a) + 1, span):
            window = slice(stop - 2 * span, stop)
            variance = (x[window] ** 2).sum() / (2 * span**2) + (d[window] ** 2).sum() / 3
            if variance > 1e-290:
                evidence = max(0, evidence + (triangle @ x[window]) ** 2 / variance - 3)
            if evidence > 22 + 3.5 * np.log(stop / 128):
                found.append(stop)
                break
    return min(found, default=None)
