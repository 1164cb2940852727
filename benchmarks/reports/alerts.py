"""The tables of docs/monitoring.md on `oeuvre score`: false alerts and delays, on logs with segments and cycles."""

import time
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from scipy.special import expit

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.accuracy import table
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.metrics._board import Losses
from oeuvre_fast.metrics._outcomes import Outcomes
from oeuvre_fast.runs._alerts import Watch

RUNS, SCALE = sized(40, 1), sized(1, 0.01)
MONDAY = 473_352  # 2024-01-01, in hours since 1970
SHARES = 0.35, 0.25, 0.15, 0.12, 0.08, 0.05



@dataclass(frozen=True)
class Log:
    """A log starts at any hour of the week. Its segments differ in level, and each has a time zone of its own.

    With an AUC of about 0.79, the best feature is worth 0.14. For a quantity it is worth a quarter of the RMSE.
    """

    metric: str = "log_loss"
    rows_a_day: int = 20_000
    days: float = 21
    shares: tuple[float, ...] = SHARES
    cycle: float = 0.15  # each way, as a share of the noise, and times two in the log odds. Traffic and mix cycle too.
    is_sharp: bool = False
    weekend: float = 0.0  # in the same terms
    session: int = 8  # rows on average, which share 30% of the variance of every feature and of the noise
    at_once: int = 5
    growth: float = 1.0  # of the hardest segment's share, halfway through
    fallen: int = 0  # how many of the last segments lose the best feature
    fall_days: tuple[float, float] = 8, 18  # between which they do
    fall_lasts: float = np.inf  # days
    new_version: bool = False  # at the fall


def simulate(log, rng):
    """Each row's hour, segment and losses, and the hour of the fall."""
    count, rows = len(log.shares), max(100, int(log.rows_a_day * log.days * SCALE))
    grid = MONDAY + rng.uniform(0, 168) + np.linspace(0, 24 * log.days, 2000)
    traffic = np.cumsum(1 + 0.5 * np.sin(grid * np.pi / 12))
    hours = np.interp(np.sort(rng.uniform(traffic[0], traffic[-1], rows)), traffic, grid)

    seat = rng.integers(log.at_once, size=rows)
    order, session = np.argsort(seat, kind="stable"), np.empty(rows, int)
    session[order] = np.cumsum(rng.random(rows) < 1 / log.session) + seat[order]
    _, firsts, session = np.unique(session, return_index=True, return_inverse=True)

    zone, level = rng.uniform(-10, 10, count), rng.permutation(np.linspace(-0.15, 0.15, count))
    slot = ((hours[firsts] - grid[0]) // 1).astype(int)  # the mix is fixed for an hour
    starts = grid[0] + np.arange(slot.max() + 1)[:, None]
    mix = np.array(log.shares) * (1 + 0.5 * np.sin((starts + zone) * np.pi / 12))
    mix[len(mix) // 2 :, level.argmax()] *= log.growth
    ends = np.cumsum(mix / mix.sum(axis=1, keepdims=True))
    segment = (np.searchsorted(ends, slot + rng.random(len(slot))) % count)[session]

    local = hours + zone[segment] - MONDAY
    wave = np.sin(local * np.pi / 12)
    swing = level[segment] + log.cycle * (np.sign(wave) if log.is_sharp else wave) + log.weekend * (local % 168 >= 120)
    own, shared = rng.normal(size=(3, rows)), rng.normal(size=(3, len(firsts)))
    best, rest, noise = np.sqrt(0.7) * own + np.sqrt(0.3) * shared[:, session]
    fall = grid[0] + 24 * rng.uniform(*log.fall_days)
    is_lost = (segment >= count - log.fallen) & (hours >= fall) & (hours < fall + 24 * log.fall_lasts)
    if log.metric == "rmse":
        y, prediction = 0.75 * best + rest + noise * (1 + swing), 0.75 * best * ~is_lost + rest
    else:
        others = 0.65 * rest - 1.2 + 2 * swing
        y, prediction = 1.0 * (1.1 * best + others > 1.7 * noise), expit(1.1 * best * ~is_lost + others)

    by, parts = Coded(list(range(count)), segment), []
    for version in np.split(np.arange(rows), [np.searchsorted(hours, fall)] * log.new_version):
        scores = prediction[version]
        board = of.Scorecard([log.metric])._board
        parts.append(board.take(Outcomes(y[version], scores, scores, NOTHING), by[version], log.metric))
    losses = Losses(*np.concatenate(parts, axis=2))
    return SimpleNamespace(metric=log.metric, hours=hours, by=by, losses=losses, fall=fall)


def alerts_of(log, by=True, dated=True, **settings):
    """Each alert's hours since the fall, and the alert."""
    watch, batch = Watch(log.metric, settings, by, dated), SimpleNamespace(weight=None, by=log.by if by else None)
    found = watch.take(batch, slice(0, len(log.hours)), log.losses, log.hours * 3.6e9 if dated else None)
    return [(log.hours[row] - log.fall, alert) for row, alert in found]


def logs(log, runs=RUNS):
    rng = np.random.default_rng(0)
    return (simulate(log, rng) for _ in range(runs))


def delay(alerts, key):
    return next((hours for hours, alert in alerts if hours >= 0 and alert.key == key), np.inf)
