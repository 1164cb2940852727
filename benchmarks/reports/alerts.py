"""Figures for docs/accuracy.md on `oeuvre score`: false alerts and delays, on logs with segments and cycles."""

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
    is_lost = (segment >= count - log.fallen) & (hours >= fall)
    if log.metric == "rmse":
        y, prediction = 0.75 * best + rest + noise * (1 + swing), 0.75 * best * ~is_lost + rest
    else:
        others = 0.65 * rest - 1.2 + 2 * swing
        y, prediction = 1.0 * (1.1 * best + others > 1.7 * noise), expit(1.1 * best * ~is_lost + others)

    by, parts = Coded(list(range(count)), segment), []
    for version in np.split(np.arange(rows), [np.searchsorted(hours, fall)] * log.new_version):
        scores = prediction[version]
        board = of.Scorecard([log.metric])._board
        parts.append(board.take(Outcomes(y[version], scores, scores, NOTHING), by[version], wanted=log.metric))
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


def many(count):
    return (1 / count,) * count


HEALTHY = {
    "daily cycle, 3,000 rows a day": Log(rows_a_day=3000),
    "daily cycle, 50,000 rows a day": Log(rows_a_day=50_000),
    "no cycle, independent rows": Log(rows_a_day=5000, cycle=0, session=1),
    "strong, sharp cycle, and weekends": Log(rows_a_day=10_000, cycle=0.3, is_sharp=True, weekend=0.2),
    "the hardest segment grows eightfold": Log(rows_a_day=5000, growth=8),
    "1,000 segments": Log(rows_a_day=5000, shares=many(1000)),
    "sessions of 20, 10 at once": Log(rows_a_day=5000, session=20, at_once=10),
    "sessions of 20, 30 at once": Log(rows_a_day=5000, session=20, at_once=30),
}
_FALL = Log(days=14, fall_days=(8, 12), fallen=1)
FALLS = {
    "3,000 rows a day": (replace(_FALL, rows_a_day=3000), 0),
    "10,000": (replace(_FALL, rows_a_day=10_000), 0),
    "10,000, independent rows": (replace(_FALL, rows_a_day=10_000, session=1), 0),
    "20,000": (_FALL, 0),
    "20,000, with a new version": (replace(_FALL, new_version=True), 0),
    "20,000, sharp cycle and weekends": (replace(_FALL, cycle=0.3, is_sharp=True, weekend=0.2), 0),
    "50,000": (replace(_FALL, rows_a_day=50_000), 0),
    "50,000, `--rise 5%`": (replace(_FALL, rows_a_day=50_000), 0.05),
    "50,000, `--rise 10%`": (replace(_FALL, rows_a_day=50_000), 0.1),
}
METRICS = "log_loss", "auc", "accuracy", "rmse"


def false_alerts():
    def cell(log):
        return f"{np.mean([bool(alerts_of(one)) for one in logs(log)]):.0%}"

    table(
        ["Healthy log", *METRICS],
        ([name, *(cell(replace(log, metric=m)) for m in METRICS)] for name, log in HEALTHY.items()),
    )


def named():
    def cell(log, rise):
        delays = np.array([delay(alerts_of(one, min_rise=rise), len(SHARES) - 1) for one in logs(log, (RUNS + 1) // 2)])
        return f"{np.mean(delays <= 48):.0%}" + f" ({np.median(delays):.0f} h)" * bool(np.median(delays) <= 48)

    rows = ([name, *(cell(replace(log, metric=m), rise) for m in METRICS)] for name, (log, rise) in FALLS.items())
    table(["Log", *METRICS], rows)


def shared_falls():
    """A plain monitor would alert on a cycle, so these logs have none."""
    rows = []
    for count, rows_a_day in (6, 10_000), (6, 50_000), (1000, 10_000):
        log = Log("log_loss", rows_a_day, 12, many(count), cycle=0, fallen=count, fall_days=(8, 9))
        found = [(alerts_of(one, False, False), alerts_of(one)) for one in logs(log, (RUNS + 1) // 2)]
        hours = np.median([[delay(alerts, None) for alerts in pair] for pair in found], axis=0)
        told = np.mean([len(pair[1]) for pair in found])
        rows.append([f"{count:,}", f"{rows_a_day:,}", *(f"{one:.1f} h" for one in hours), f"{told:.1f}"])
    table(["Segments", "Rows a day", "Plain monitor", "With `--by` and `--time`", "Alerts"], rows)


def cost():
    def nanoseconds(log):
        start = time.process_time()
        alerts_of(log)
        return 1e9 * (time.process_time() - start) / len(log.hours)

    rows = [[f"{count:,}", f"{min(map(nanoseconds, logs(Log(shares=many(count)), 3))):.0f}"] for count in (6, 1000)]
    table(["Segments", "ns a row"], rows)


if __name__ == "__main__":
    false_alerts()
    named()
    shared_falls()
    cost()
