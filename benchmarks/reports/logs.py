"""Plain metrics, clusters and shards, against the truth: python -m benchmarks.reports.logs

The flights must be in the folder that OEUVRE_DATA names; without it their row is left out.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.accuracy import table

LOGS, ROWS, MANY_ROWS = sized(200, 1), sized(20_000, 400), sized(1_000_000, 4000)
PEERS = {"log_loss": sk.log_loss, "auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
METRICS = ["log_loss", "auc", "f1", "calibration"]


def scored(metrics, *columns, **more):
    (card := of.Scorecard(metrics)).update_many(*columns, **more)
    return card


def logs_with_segments():
    """Each one's name, labels, probabilities and segments."""
    if folder := os.environ.get("OEUVRE_DATA"):
        flights = pd.read_csv(Path(folder, "flights.csv.gz"), parse_dates=["time_hour"], nrows=sized(None, 3000))
        local = flights.time_hour.dt.tz_convert("America/New_York")
        X = OneHotEncoder().fit_transform(flights[["carrier", "origin", "dest"]].assign(hour=local.dt.hour))
        p = LogisticRegression().fit(X[::5], flights.late[::5]).predict_proba(X)[:, 1]
        yield "The flights, by day", flights.late.to_numpy(), p, local.dt.day_of_year.to_numpy()
    rng = np.random.default_rng(0)
    for name, spread, offset, segments in [
        ("Half positive, 10 segments", 1.5, 0, 10),
        ("Half positive, 1,000 segments", 1.5, 0, 1000),
        ("1% positive, 1,000 segments", 1.5, -5.7, 1000),
        ("Saturated, 1,000 segments", 8, 0, 1000),
    ]:
        score = rng.normal(size=MANY_ROWS)
        y, by = rng.random(MANY_ROWS) < expit(1.5 * score + offset), rng.integers(sized(segments, 2), size=MANY_ROWS)
        yield name, y, expit((spread * score).clip(-30, 30) + offset), by


def errors(y, p, by):
    """The error of each metric for all the rows, and the greatest among the segments."""
    card, groups = scored(PEERS, y, p, by=by), pd.Series(y).groupby(by).indices
    groups = {key: rows for key, rows in groups.items() if 0 < y[rows].mean() < 1}
    for name, peer in PEERS.items():
        worst = max(abs(card[name, key].overall.estimate - peer(y[rows], p[rows])) for key, rows in groups.items())
        yield f"{abs(card[name].overall.estimate - peer(y, p)):.0e}, {worst:.0e}"


def users_log(rng, rows, users):
    """Two equal models. Each user has a bias that they miss, and each model has its own error for that user."""
    user, score = users(rng, rows), rng.normal(size=rows)
    bias, first, second = rng.normal(size=(3, user.max() + 1))[:, user]
    y = rng.random(rows) < expit(1.5 * score + bias - 0.5)
    return y, expit(1.5 * score + 0.5 * first - 0.5), expit(1.5 * score + 0.5 * second - 0.5), user


USERS = {
    "One row each": lambda rng, rows: np.arange(rows),
    "40 rows each, scattered": lambda rng, rows: rng.permutation(rows) // 40,
    "40 rows each, together": lambda rng, rows: np.arange(rows) // 40,
    "Rows by Zipf's law": lambda rng, rows: (2000 ** rng.random(rows)).astype(int),
    "20 users": lambda rng, rows: rng.integers(20, size=rows),
}


def with_clusters(users, is_told):
    """The lowest coverage among the metrics, current and overall, and the share of logs with a false winner."""
    y, p, *_ = users_log(np.random.default_rng(0), MANY_ROWS, USERS["One row each"])
    truth, held, named = [row.estimate for row in scored(METRICS, y, p).table(overall=True)], [], []
    for seed in range(LOGS):
        y, p, q, user = users_log(np.random.default_rng(seed), ROWS, users)
        card, comparison, winners = scored(METRICS, y, p, cluster=user if is_told else None), of.Comparison(), set()
        tables = card.table(), card.table(overall=True)
        held.append([[row.lower <= x <= row.upper for row, x in zip(one, truth, strict=True)] for one in tables])
        for rows in np.array_split(np.arange(ROWS), 40):
            comparison.update_many((y - p)[rows] ** 2, (y - q)[rows] ** 2, cluster=user[rows] if is_told else None)
            winners.add(comparison.winner)
        named.append(winners != {None})
    return ", ".join(f"{share:.0%}" for share in (*np.mean(held, axis=0).min(axis=1), np.mean(named)))


def pooled(shards, rise):
    """The current MAE's error and coverage, where it rises by this share for the last 30% of the rows."""
    readings = []
    for seed in range(LOGS // 2 + 1):
        errors = np.random.default_rng(seed).exponential(size=2 * ROWS) * (
            1 + rise * (np.arange(2 * ROWS) > 1.4 * ROWS)
        )
        cards = [scored(["mae"], 0 * errors[k::shards], errors[k::shards]) for k in range(shards)]
        readings.append(of.Scorecard.merge(cards)["mae"].reading())
    value, lower, upper = np.transpose(readings) - (1 + rise)
    return f"{np.sqrt(np.mean(value**2)):.3f}, {np.mean((lower <= 0) & (upper >= 0)):.0%}"


def main():
    table(["Log", *PEERS], [[name, *errors(*columns)] for name, *columns in logs_with_segments()])
    rows = [[name, with_clusters(users, False), with_clusters(users, True)] for name, users in USERS.items()]
    table(["Users", "Without `cluster`", "With it"], rows)
    rises = 0, 0.025, 0.05, 0.125, 0.3
    rows = [[str(shards), *(pooled(shards, rise) for rise in rises)] for shards in (1, 4, 40)]
    table(["Shards", *(f"{rise:+.1%}" for rise in rises)], rows)


if __name__ == "__main__":
    main()
