"""The tables of the experiments in docs/accuracy.md: python -m benchmarks.reports.experiments [FOLDER]

FOLDER is where `oeuvre experiments` left its results. Without it, the three experiments are run first.
"""

import itertools
import sys
from pathlib import Path

from benchmarks.common import TINY
from benchmarks.reports.accuracy import table
from oeuvre_fast.studies import Results, experiments
from oeuvre_fast.studies._report import plus_minus

OURS = "Blended OEUVRE, anchored", "Blended OEUVRE", "OEUVRE, anchored", "OEUVRE"


def cells(rows):
    for (stream, learner), cell in itertools.groupby(rows.to_pylist(), lambda row: (row["stream"], row["learner"])):
        yield f"{stream}; {learner}", {row["estimator"]: row for row in cell}


def ratio(row):
    """In bold where the estimator is worse than the best baseline by over two standard errors."""
    text = f"{row['rmse_ratio']:.2f}"
    return f"**{text}**" if row["rmse_ratio"] - 2 * row["rmse_ratio_se"] > 1 else text


def main(folder=None):
    if folder:
        found = [Results.load(path.parent) for path in sorted(Path(folder).glob("*/study.json"))]
    elif TINY:
        found = [experiments(seeds=2)["expert-advice"].run()]
    else:
        found = [study.run() for study in experiments().values()]
    ratios, slopes = [], []
    for results in found:
        for (name, whole), (_, late) in zip(cells(results.summary), cells(results.second_half), strict=True):
            coverage = (f"{whole[one]['coverage']:.0%}" for one in OURS[1::2])
            ratios.append([name, *(f"{ratio(whole[one])}, {ratio(late[one])}" for one in OURS), *coverage])
            if (theory := whole["OEUVRE"]["theory_slope"]) is not None:
                measured = (
                    plus_minus(whole[one], "error_slope") for one in ("OEUVRE, rate known", *OURS[:1:-1], OURS[1])
                )
                slopes.append([name, f"{theory:.2f}", *measured])
    table(["Stream and learner", *OURS, "Blend's coverage", "OEUVRE's"], ratios)
    table(["Stream and learner", "Theory", "OEUVRE, rate known", *OURS[:1:-1], OURS[1]], slopes)
    rows = [row for results in found for one in (results.summary, results.second_half) for row in one.to_pylist()]
    errors = sorted(row["rmse_ratio_se"] / row["rmse_ratio"] for row in rows if row["estimator"] in OURS)
    print(f"A ratio's standard error is typically {errors[len(errors) // 2]:.1%} of it, and at most {errors[-1]:.1%}.")
    print(f"{sum(results.diverged.num_rows for results in found)} runs diverged.")


if __name__ == "__main__":
    main(*sys.argv[1:])
