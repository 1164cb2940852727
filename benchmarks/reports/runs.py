"""Figures for docs/accuracy.md: estimates and verdicts on rows that come in runs, and on a frozen model that drifts."""

import logging
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.common import sized
from benchmarks.reports.accuracy import table

RUNS, ROWS = sized(400, 2), sized(20_000, 600)


def sessions(rng, rows, size, at_once=1, share=0.3):
    """Normal values. Each row is from one of the open sessions, which then ends with the chance 1 / `size`."""
    seat, ends = rng.integers(at_once, size=rows), rng.random(rows) < 1 / size
    order = np.argsort(seat, kind="stable")
    shared = np.empty(rows)
    shared[order] = rng.normal(size=rows + at_once)[np.cumsum(ends) + seat[order]]
    return np.sqrt(share) * shared + np.sqrt(1 - share) * rng.normal(size=rows)


def autoregressive(rng, rows, kept):
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows + 1000))[1000:]


STREAMS = {
    "independent": partial(sessions, size=1),
    "sessions of 4": partial(sessions, size=4),
    "sessions of 30": partial(sessions, size=30),
    "sessions of 10, 10 at once": partial(sessions, size=10, at_once=10),
    "autoregressive, 0.8": partial(autoregressive, kept=0.8),
    "autoregressive, 0.95": partial(autoregressive, kept=0.95),
    "sessions of 100": partial(sessions, size=100),
    "sessions of 20, 20 at once": partial(sessions, size=20, at_once=20),
}


def losses(name, rng, rows=ROWS):
    """Exponential, with a mean of 1."""
    return -np.log(ndtr(STREAMS[name](rng, rows)))


def ever_wins(a, b, looks=50):
    """The looks are evenly spaced in the logarithm of the rows."""
    comparison = of.Comparison()
    pieces = np.split(np.array([a, b]), np.geomspace(100, len(a), looks).astype(int), axis=1)
    return any(comparison.update_many(*piece).winner is not None for piece in pieces)


def steady(name, runs=RUNS, rows=ROWS):
    """The true and the median design effect, the error over the plain mean's, and five shares of the runs."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        a, b = losses(name, rng, rows), losses(name, rng, rows)
        rise, limit, rule = of.Monitor(), of.Monitor(limit=1), of.EarlyStopping(target=0.99)
        for one in rise, limit, rule:
            one.update_many(a, a, every=rows)
        lower, upper = rise.interval()
        shares = lower < 1 < upper, bool(rise.alerts), bool(limit.alerts), ever_wins(a, b), rule.stopped
        found.append([rise.design_effect, (a.mean() - 1) ** 2, (rise.estimate - 1) ** 2, *shares])
    _, plain, ours, *shares = np.mean(found, axis=0)
    return plain * rows, np.median(np.array(found)[:, 0]), np.sqrt(ours / plain), *shares


def frozen(rise, shape, runs=RUNS, rows=ROWS):
    """How often the interval holds in the second half of a slow rise, and its last width over the textbook's."""
    simulated, held, widths = (
        known_truth.frozen(runs, rows, shape=shape, level=0.1, rise=rise, at=0, slowly=True),
        [],
        [],
    )
    for a, truth in zip(simulated.current, simulated.truth[:, rows // 20 - 1 :: rows // 20], strict=True):
        lower, upper = of.BlendedOeuvre().update_many(a, a, every=rows // 20).interval()
        held.append(((lower < truth) & (truth < upper))[10:])
        widths.append((upper - lower)[-1] / (2 * 1.96 * a.std() / np.sqrt(rows)))
    return np.mean(held), np.median(widths)


if __name__ == "__main__":
    logging.disable()
    heads = "Design effect", "Found", "Error", "Holds", "Rise", "Limit", "Winner", "Stop"
    formats = "{:.1f}", "{:.1f}", "{:.2f}", *["{:.0%}"] * 5
    table(["Stream", *heads], [[name, *map(str.format, formats, steady(name))] for name in STREAMS])
    rises, kinds = [0, 0.03, 0.1, 0.3, 1, -0.5], {"exponential losses": 1, "10% errors": None}
    rows = [
        [f"{name}, {rows:,} rows", *("{:.0%} ({:.1f})".format(*frozen(rise, shape, runs, rows)) for rise in rises)]
        for name, shape in kinds.items()
        for runs, rows in [(RUNS, ROWS), (sized(40, 2), 50 * ROWS)]
    ]
    table(["Frozen model", *(f"{rise:+.0%}" if rise else "Steady" for rise in rises)], rows)
