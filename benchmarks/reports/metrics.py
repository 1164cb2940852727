"""A scorecard's error and coverage, where the truth is exact: python -m benchmarks.reports.metrics

Rows are drawn with replacement from a table, so a model's true metric is its metric on that table. The public tables
must be in the folder that OEUVRE_DATA names; without it there is only a simulated one.
"""

import os
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import oeuvre_fast as of
from benchmarks.common import linear_data, sized
from benchmarks.reports.held_out import FILES, read

SEEDS, STEPS, EVERY, TABLE_ROWS = sized(24, 1), sized(12_000, 600), 300, sized(8000, 500)
WINDOWS = 100 * 2 ** np.arange(8)
LOG_SIZES, LOGS = sized((30, 100, 1000, 20_000), (100,)), sized(200, 2)
CLASSIFYING = "auc", "log_loss", "brier", "accuracy", "precision", "recall", "f1", "calibration"
REGRESSING = "rmse", "mae", "r2", "calibration"

# Each case's file and, for two classes, its positive label.
CASES = {
    "adult": (FILES["adult"], " >50K"),
    "bank": (FILES["bank"], "yes"),
    "letter P, 4% positive": (FILES["letters"], "P"),
    "letter W, 4% positive": (FILES["letters"], "W"),
    "California": (FILES["California"], None),
    "CASP": (FILES["CASP"], None),
}


def tables():
    yield "simulated", (data := linear_data(TABLE_ROWS, 10))[0], data[1] > 0
    for name, (file, positive) in CASES.items() if (folder := os.environ.get("OEUVRE_DATA")) else ():
        X, y = read(folder, *file)
        rows = np.random.default_rng(0).permutation(len(y))[:TABLE_ROWS]
        X = pd.get_dummies(X.iloc[rows]).fillna(0).to_numpy(float)
        yield name, X, y[rows].astype(float) if positive is None else y[rows] == positive


def exact(y, p):
    """The metrics of these rows. One that is not defined is 0, as in scikit-learn."""
    squared, calibration = np.mean((y - p) ** 2), p.sum() / max(y.sum(), 1)
    if y.dtype != bool:
        return [squared**0.5, np.abs(y - p).mean(), 1 - squared / y.var(), calibration]
    said, positives = p > 0.5, y.sum()
    auc = (rankdata(p)[y].sum() - positives * (positives + 1) / 2) / max(positives * (len(y) - positives), 1)
    hits, log_loss = np.sum(said & y), -np.log(np.where(y, p, 1 - p).clip(1e-15)).mean()
    ratios = hits / np.maximum([said.sum(), positives, (said.sum() + positives) / 2], 0.5)
    return [auc, log_loss, squared, np.mean(said == y), *ratios, calibration]


def start(y):
    """A new default model, what turns its scores into predictions, and the metrics that apply."""
    if y.dtype == bool:
        return of.Standardised(of.OGD(loss="logistic")), expit, CLASSIFYING
    return of.Standardised(of.OGD()), np.asarray, REGRESSING


def holds(row, truth):
    return not (row.lower > truth + 1e-12 or row.upper < truth - 1e-12)


def while_learning(X, y):
    """For each metric, its RMSE over that of the best window, and how often its interval held."""
    ours, windows, held = [], [], []
    for seed in range(SEEDS):
        (learner, link, names), rows = start(y), np.random.default_rng(seed).integers(len(y), size=STEPS)
        card, served = of.Scorecard(names), np.empty(STEPS)
        for stop in range(EVERY, STEPS + 1, EVERY):
            new, last = rows[stop - EVERY : stop], rows[stop - 1 : stop]
            served[stop - EVERY : stop - 1] = of.evaluate(
                learner, X[new[:-1]], y[new[:-1]], predictions=True, scorecard=card
            ).prediction
            truth = np.array(exact(y, link(learner.decision_function(X))))  # of the model that scores the last row
            served[stop - 1] = of.evaluate(learner, X[last], y[last], predictions=True, scorecard=card).prediction[0]
            ours.append(np.nan_to_num([row.estimate for row in card.table()]) - truth)
            held.append(list(map(holds, card.table(), truth)))
            spans = [slice(max(0, stop - size), stop) for size in WINDOWS]
            windows.append([exact(y[rows[span]], link(served[span])) - truth for span in spans])
    ours, windows = (np.sqrt(np.mean(np.square(errors), axis=0)) for errors in (ours, windows))
    return zip(ours / windows.min(axis=0), np.mean(held, axis=0), strict=True)


def when_frozen(X, y, size):
    """How often the interval held the truth, and the log's own value. Each log is a segment."""
    learner, link, names = start(y)
    of.evaluate(learner, X, y)
    p, card = link(learner.decision_function(X)), of.Scorecard(names)
    logs, truth = np.random.default_rng(size).integers(len(y), size=(LOGS, size)), exact(y, p)
    card.update_many(y[logs.ravel()], p[logs.ravel()], by=np.arange(LOGS).repeat(size))
    own, held = [exact(y[rows], p[rows]) for rows in logs], []
    for row in card.table()[len(names) :]:
        held.append([holds(row, values[names.index(row.metric)]) for values in (truth, own[row.segment])])
    return np.reshape(held, (LOGS, len(names), 2)).mean(axis=0)


def main():
    warnings.simplefilter("ignore")
    learning, frozen = {}, {size: {} for size in LOG_SIZES}
    for name, X, y in tables():
        names = start(y)[2]
        learning[name] = {
            k: f"{ratio:.2f}, {held:.0%}" for k, (ratio, held) in zip(names, while_learning(X, y), strict=True)
        }
        for size in LOG_SIZES:
            for metric, shares in zip(names, when_frozen(X, y, size), strict=True):
                frozen[size].setdefault(metric, []).append(shares)
    lowest = {
        f"{size:,} rows": {k: "{:.0%}, {:.0%}".format(*np.min(shares, axis=0)) for k, shares in found.items()}
        for size, found in frozen.items()
    }
    for table in learning, lowest:
        frame = pd.DataFrame(table).fillna("")
        print(f"| Metric | {' | '.join(frame.columns)} |\n{'|---' * (frame.shape[1] + 1)}|")
        print(*(f"| {metric} | {' | '.join(cells)} |" for metric, cells in frame.iterrows()), "", sep="\n")


if __name__ == "__main__":
    main()
