"""The test behind `DependenceWarning`."""

import numpy as np

SHORTEST = 128
SPANS = SHORTEST * 2 ** np.arange(8)
SLACK = 3  # a squared score averages 1 on i.i.d. samples, so evidence against them drains away
THRESHOLD, GROWTH = 22, 3.5  # the bar rises with log(steps), which bounds the false alarms of an endless stream
LEAST_VARIANCE = 1e-290  # that can safely be divided by


def dependence(a: np.ndarray, p: np.ndarray) -> int | None:
    """The step by which current losses `a` and previous losses `p` show that the samples are not i.i.d., if any."""
    x, d = np.append(0, p[1:] - a[:-1]), a - p
    found = []
    for span in SPANS:
        triangle, evidence = 1 - abs(np.arange(-span, span)) / span, 0.0
        for stop in range(2 * span, len(a) + 1, span):
            window = slice(stop - 2 * span, stop)
            variance = (x[window] ** 2).sum() / (2 * span**2) + (d[window] ** 2).sum() / 3
            if variance > LEAST_VARIANCE:
                evidence = max(0, evidence + (triangle @ x[window]) ** 2 / variance - SLACK)
            if evidence > THRESHOLD + GROWTH * np.log(stop / SHORTEST):
                found.append(stop)
                break
    return min(found, default=None)
