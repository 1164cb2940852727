"""How often `compare` names a winner between equal models, how soon between unequal ones, and its interval.

Rows are drawn with replacement from the gaps of two frozen models, so the true gap is known exactly.
The rows for public files need those files in the folder that OEUVRE_DATA names.
"""

import math
import os
import time

import numpy as np
import pandas as pd
from scipy import optimize, stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.held_out import FILES, read, split
from benchmarks.reports.runs import ever_wins

RUNS, ROWS = sized(1000, 4), sized(100_000, 300)
LONG_RUNS, LONG_ROWS = sized(200, 1), sized(3_000_000, 500)
PLANNED = sized((200, 1000, 10_000, 100_000), (50,))
POOL = sized(100_000, 1000)


def real_gaps(folder):
    """A linear model's held-out losses less those of boosted trees."""
    for name in "adult", "bank", "California", "CASP":
        X, y = read(folder, *FILES[name])
        X = pd.get_dummies(X.fillna(X.median(numeric_only=True))).to_numpy(float)
        X, fresh_X, y, fresh_y = split(X, y, 0)
        if y.dtype.kind == "f":
            models = make_pipeline(StandardScaler(), Ridge()), HistGradientBoostingRegressor(random_state=0)
            a, b = ((model.fit(X, y).predict(fresh_X) - fresh_y) ** 2 for model in models)
            yield f"{name}, squared error", a - b
        else:
            linear = make_pipeline(StandardScaler(), LogisticRegression())
            models, truth = (linear, HistGradientBoostingClassifier(random_state=0)), fresh_y[:, None] == np.unique(y)
            a, b = (model.fit(X, y).predict_proba(fresh_X)[truth] for model in models)
            yield f"{name}, log loss", np.log(b / a)
            yield f"{name}, 0/1 error", 1.0 * (a < 0.5) - (b < 0.5)


def simulated_gaps():
    rng = np.random.default_rng(0)
    yield "normal", rng.normal(size=POOL)
    yield "0/1 error, 0.2% disagree", np.resize([1.0, -1.0] + [0.0] * 998, POOL)
    yield "squared t(5) errors", rng.standard_t(5, POOL) ** 2 - rng.standard_t(5, POOL) ** 2
    yield "exponential less a constant", rng.exponential(size=POOL)
    yield "lognormal less a constant", rng.lognormal(size=POOL)
    yield "one row in 25 loses it all back", np.resize([1.0] + [0.0] * 24, POOL) + rng.normal(0, 0.02, POOL)
    yield "one row in 100 loses it all back", np.resize([1.0] + [0.0] * 99, POOL) + rng.normal(0, 0.01, POOL)


def population(gaps, effect):
    """A way to draw gaps whose mean is `effect` standard deviations, or None if they cannot have it.

    Gaps of 0/1 errors keep their ties and change the odds of their signs. Others are shifted.
    """
    if set(np.unique(gaps)) <= {-1, 0, 1}:
        share = np.mean(gaps != 0)
        mean = effect * math.sqrt(share / (1 + effect**2))
        if abs(mean) > share:
            return None
        return lambda rng, n: 1.0 * ((u := rng.random(n)) < share) - 2.0 * (u < (share - mean) / 2)
    shifted = gaps - gaps.mean() + effect * gaps.std()
    return lambda rng, n: shifted[rng.integers(len(shifted), size=n)]


def effect_for(rows):
    """The gap, in standard deviations, at which a two-sided paired t-test at 5% on these rows has 80% power."""
    critical = stats.t.isf(0.025, rows - 1)
    return optimize.brentq(lambda shift: stats.nct.sf(critical, rows - 1, shift) - 0.8, 2, 4) / math.sqrt(rows)


def false_winners(draw, rng, runs, rows):
    return np.mean([ever_wins(draw(rng, rows), np.zeros(rows)) for _ in range(runs)])


def rows_needed(draw, rng, runs, planned, better):
    """The rows until each run names the better model, over the planned rows. It is read 10 times in those."""
    batch, needed = planned // 10, []
    for _ in range(runs):
        result = of.Comparison()
        while result.winner != better and result.steps < 30 * planned:
            result.update_many(draw(rng, batch), np.zeros(batch))
        needed.append(result.steps)
    return np.array(needed) / planned


def header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def equal_models(pools, rng):
    header("Gaps", "Skewness", "False winner", "Interval holds the truth", "Holds the log's mean")
    for name, gaps in pools.items():
        draw, held = population(gaps, 0), []
        for rows in np.geomspace(ROWS / 100, ROWS / 2, RUNS // 4).astype(int):
            log = draw(rng, rows)
            lower, upper = of.compare(log, np.zeros(rows)).interval()
            held.append((lower <= 0 <= upper, lower <= log.mean() <= upper))
        truth, mean = np.mean(held, 0)
        false = false_winners(draw, rng, RUNS, ROWS)
        print(f"| {name} | {stats.skew(gaps):.1f} | {false:.1%} | {truth:.1%} | {mean:.1%} |", flush=True)
    false = false_winners(population(pools["normal"], 0), rng, LONG_RUNS, LONG_ROWS)
    print(f"\nNormal gaps, {LONG_ROWS:,} rows: a false winner in {false:.1%} of runs")


def unequal_models(pools, rng):
    header("Gaps", *(f"{planned:,}" for planned in PLANNED), "Worst median")
    for name, gaps in pools.items():
        cells, medians = [], []
        for planned in PLANNED:
            runs = min(RUNS // 4, 10_000_000 // planned)
            draws = [population(gaps, sign * effect_for(planned)) for sign in (-1, 1)]
            ratios = [rows_needed(draw, rng, runs, planned, better) for better, draw in enumerate(draws) if draw]
            cells.append(" / ".join(f"{np.quantile(one, 0.8):.1f}" for one in ratios))
            medians += map(np.median, ratios)
        print(f"| {name} | {' | '.join(cells)} | {max(medians, default=math.nan):.1f} |", flush=True)


def reversals(rng):
    header("Gap, in standard deviations", "Rows before", "Rows to withdraw", "Rows to name the other")
    for effect, before in sized([(0.3, 10_000), (0.3, 1_000_000), (0.05, 100_000)], [(0.5, 300)]):
        delays, batch = [], math.ceil(1 / effect**2)
        for _ in range(sized(21, 1)):
            result, seen = of.compare(rng.normal(-effect, 1, before), np.zeros(before)), []
            while 1 not in seen:
                seen.append(result.update_many(rng.normal(effect, 1, batch), np.zeros(batch)).winner)
            delays.append((seen.count(0) + 1, len(seen)))
        withdrawn, named = batch * np.median(delays, 0)
        print(f"| {effect} | {before:,} | {withdrawn:,.0f} | {named:,.0f} |", flush=True)


def speed(rng):
    a, b = rng.exponential(size=(2, LONG_ROWS))
    seconds = []
    for _ in range(5):
        start = time.process_time()
        of.compare(a, b)
        seconds.append(time.process_time() - start)
    print(f"\n{min(seconds) / LONG_ROWS * 1e9:.0f} ns a row")


def main():
    folder, rng = sized(os.environ.get("OEUVRE_DATA"), None), np.random.default_rng(1)
    pools = dict(real_gaps(folder) if folder else ()) | dict(simulated_gaps())
    equal_models(pools, rng)
    unequal_models(pools, rng)
    reversals(rng)
    speed(rng)


if __name__ == "__main__":
    main()
