"""The tables and the picture of docs/accuracy.md. Give a path to have the picture saved there.

The table of real files needs elec.csv.gz and bank-full.csv.gz in the folder that OEUVRE_DATA names.
"""

import os
import sys
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.accuracy import follow, interval_record, score_all, simulate, steady_mean
from benchmarks.common import sized
from benchmarks.known_truth import DRIFTING, STEADY

ESTIMATORS = {
    "BlendedOeuvre(anchored=True)": partial(of.BlendedOeuvre, anchored=True),
    "BlendedOeuvre()": of.BlendedOeuvre,
    "Oeuvre(anchored=True)": partial(of.Oeuvre, anchored=True),
    "Oeuvre()": of.Oeuvre,
    "PolynomialMean(3)": partial(of.PolynomialMean, 3),
    "ADWIN()": of.ADWIN,
    "SlidingWindow(1000)": partial(of.SlidingWindow, 1000),
    "FadingFactor(0.999)": partial(of.FadingFactor, 0.999),
    "EMA(0.01)": partial(of.EMA, 0.01),
    "Prequential()": of.Prequential,
}
OURS = dict(zip(["Anchored blend", "Blend", "Anchored Oeuvre", "Oeuvre"], ESTIMATORS, strict=False))
RUNS, STEPS = sized(200, 2), sized(10_000, 600)

RARE = {f"{share:.1%} errors": partial(known_truth.rare_errors, share=share) for share in (0.001, 0.005, 0.05)}
RARE["0.1% errors, frozen model"] = partial(known_truth.rare_errors, share=0.001, rate=0)
HARD = {
    "Student t(3) noise": partial(known_truth.regression, tails=3),
    "Student t(5) noise, frozen model": partial(known_truth.regression, tails=5, rate=0),
    "log loss at 1% errors, frozen model": partial(known_truth.rare_errors, share=0.01, rate=0, errors=False),
    "log loss at 0.1% errors, frozen model": partial(known_truth.rare_errors, share=0.001, rate=0, errors=False),
}
# Frozen models, with the steps of each run. Their intervals are judged at the last step.
AWKWARD = {
    "The loss rises by a tenth after 50,000 steps; 5,000 steps later": ({"rise": 0.1, "at": 50 / 55}, 55_000),
    "The same, 10,000 steps later": ({"rise": 0.1, "at": 50 / 60}, 60_000),
    "One loss in 5,000 is 10,000 times the usual; after 20,000 steps": ({"huge": (1 / 5000, 1e4)}, 20_000),
}


def table(heads, rows):
    for cells in heads, ["---"] * len(heads), *rows:
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def accuracy():
    scores, steady = score_all(ESTIMATORS), len(STEADY)
    rows = []
    for name, s in scores.items():
        summaries = steady_mean, lambda ratios: np.exp(np.log(ratios[steady:]).mean()), np.max
        rows.append([f"`{name}`", *(f"{one(s.whole):.2f}, {one(s.second_half):.2f}" for one in summaries)])
    table(["Estimator", "Steady", "Drifting", "Worst case"], rows)

    cases, ours = list(enumerate(STEADY | DRIFTING)), [scores[name] for name in OURS.values()]
    table(["Case", *OURS], [[case, *(f"{s.whole[i]:.2f}, {s.second_half[i]:.2f}" for s in ours)] for i, case in cases])
    rows = [[case, *(f"{s.coverage[i]:.0%} (±{s.half_width[i]:.1%})" for s in ours)] for i, case in cases]
    means = (f"{s.coverage[:steady].mean():.1%} (±{steady_mean(s.half_width):.1%})" for s in ours)
    table(["Case", *OURS], [*rows, ["**steady cases**", *means]])


def intervals():
    names = "regression", "low noise", "heavy tails", "constant step", "averaged weights", "frozen model", "experts"
    one_step, all_steps = [], []
    for name, make in ({name: STEADY[name][0] for name in names} | RARE | HARD).items():
        runs = make(RUNS, STEPS, seed=1)
        traces = [follow(ESTIMATORS[one], runs) for one in OURS.values()]
        if name not in names:
            records = (interval_record(one, runs.truth) for one in traces)
            one_step.append([name, *(f"{1 - missed.mean():.0%} (±{width:.0%})" for missed, width in records)])
        records = (interval_record(one, runs.truth, anytime=True) for one in traces[2:])
        all_steps.append([name, *(f"{1 - missed.any(1).mean():.1%} (±{width:.0%})" for missed, width in records)])
    table(["Case", *OURS], one_step)
    table(["Case", *list(OURS)[2:]], all_steps)


def awkward():
    rows = []
    for name, (settings, steps) in AWKWARD.items():
        runs, row = known_truth.frozen(RUNS, sized(steps, 600), seed=4, **settings), [name]
        for one in OURS.values():
            lower, upper = np.array([trace.estimator.interval() for trace in follow(ESTIMATORS[one], runs)]).T
            row.append(f"{np.mean((lower <= runs.truth[:, -1]) & (runs.truth[:, -1] <= upper)):.0%}")
        rows.append(row)
    table(["Frozen model", *OURS], rows)


def recovery():
    runs, at = known_truth.regression(RUNS, sized(20_000, 600), seed=2), sized(2000, 100)
    wild = 1e6 * runs.truth[:, at] / runs.current[:, at]
    for losses in runs.current, runs.previous, runs.newer, runs.older:
        losses[:, at] *= wild
    rows = []
    for name, make in ESTIMATORS.items():
        off = abs(np.array([trace.estimate for trace in follow(make, runs)]) / runs.truth - 1)[:, at:]
        back = np.median(np.where((off <= 0.25).any(1), (off <= 0.25).argmax(1), np.inf))
        steps = f"{back:,.0f}" if np.isfinite(back) else f"over {off.shape[1]:,}"
        rows.append([f"`{name}`", steps, f"{np.median(off[:, 400]):,.0%}", f"{np.mean(off[:, 400] <= 0.25):.0%}"])
    table(["Estimator", "Steps to come within 25%", "Error after 400 steps", "Runs then within 25%"], rows)


def false_alarms():
    def alarms(pairs):
        with warnings.catch_warnings(record=True, action="ignore") as caught:
            warnings.simplefilter("always", of.DependenceWarning)
            count = sum(1 for pair in pairs if len(of.Oeuvre().update_many(*pair, every=10**6)))
        return f"{len(caught)} of {count:,}"

    fast = [partial(known_truth.regression, power=0, rate=rate, noise=noise) for rate, noise in [(0.02, 0), (0.05, 1)]]
    makers = [STEADY[name][0] for name in ("regression", "constant step", "averaged weights", "experts")]
    learners = (make(RUNS, STEPS, seed=3) for make in [*makers, *fast, *RARE.values(), *HARD.values()])
    rng, long = np.random.default_rng(3), sized(10**6, 600)
    draws = lambda: rng.random(long), lambda: rng.standard_exponential(long) ** 3, lambda: rng.random(long) < 0.01
    frozen = ((1.0 * draw(),) * 2 for draw in draws for _ in range(RUNS))
    rows = [
        [f"learners, {STEPS:,} steps", alarms(pair for runs in learners for pair in zip(*runs[:2], strict=True))],
        [f"frozen models, {long:,} steps", alarms(frozen)],
    ]
    table(["Independent samples", "Runs that warn"], rows)


def ordered_files(folder):
    import pandas as pd

    rows = []
    for (name, separator), metric in product([("elec", ","), ("bank-full", ";")], [None, "error_rate"]):
        frame = pd.read_csv(Path(folder, f"{name}.csv.gz"), sep=separator)
        row = [f"{name}, {'error rate' if metric else 'log loss'}"]
        for ordering in frame, frame.sample(frac=1, random_state=0):
            X, y = pd.get_dummies(ordering.iloc[:, :-1]).to_numpy(float), ordering.iloc[:, -1]
            learner = of.Standardised(of.OGD(loss="logistic", metric=metric))
            with warnings.catch_warnings(record=True, action="always", category=of.DependenceWarning) as caught:
                blend, plain = of.evaluate(learner, X, y, estimator={0: of.BlendedOeuvre(), 1: of.Oeuvre()}).values()
            means = blend.current.mean(), blend.estimate.mean(), plain.estimate.mean()
            row += [
                " / ".join(f"{mean:.3f}" for mean in means),
                "yes" if any(one.category is of.DependenceWarning for one in caught) else "no",
            ]
        rows.append(row)
    table(["File", "In order: loss / blend / Oeuvre", "Warns", "Shuffled", "Warns"], rows)


def picture(path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6), layout="constrained")
    colours = {"SlidingWindow(1000)": "#999999", "Oeuvre()": "#e69f00", "BlendedOeuvre()": "#56b4e9"}
    colours["BlendedOeuvre(anchored=True)"] = "#003f7f"
    cases = {"regression": "A model that settles", "new concept": "The target moves"}
    for (above, below), (case, title) in zip(figure.subplots(2, 2, sharex="col").T, cases.items(), strict=True):
        runs = simulate(case, RUNS)
        steps = np.arange(1, runs.truth.shape[1] + 1)
        for name, colour in colours.items():
            estimates = np.array([trace.estimate for trace in follow(ESTIMATORS[name], runs)])
            above.plot(steps, estimates[0], color=colour, linewidth=1.2, label=name)
            below.plot(steps, np.mean((estimates - runs.truth) ** 2, 0) ** 0.5, color=colour, linewidth=1.2)
        above.plot(steps, runs.truth[0], "k--", linewidth=1, label="true loss")
        above.set(title=title, ylabel="loss in the first run", ylim=(0.2, 1))
        below.set(xlabel="step", ylabel=f"RMSE over {RUNS} runs", yscale="log", ylim=(0.003, 0.6))
    figure.legend(*above.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    for report in accuracy, intervals, awkward, recovery, false_alarms:
        report()
    if folder := sized(os.environ.get("OEUVRE_DATA"), None):
        ordered_files(folder)
    if sys.argv[1:]:
        picture(sys.argv[1])
