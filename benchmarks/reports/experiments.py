"""The tables of docs/experiments.md: python -m benchmarks.reports.experiments [FOLDER]

FOLDER is where `oeuvre experiments` left its results. Without it, the three experiments are run first.
A † marks a baseline whose setting is at the edge of its grid.
"""

import itertools
import sys
from pathlib import Path

from benchmarks.common import TINY
from oeuvre_fast.studies import Results, experiments
from oeuvre_fast.studies._report import EDGE, plus_minus

OURS = "OEUVRE", "OEUVRE, rate known", "Blended OEUVRE"


def cells(table):
    for names, rows in itertools.groupby(table.to_pylist(), lambda row: (row["stream"], row["learner"])):
        yield names, {row["estimator"]: row for row in rows}


def ratio(row, best):
    """The RMSE over the best baseline's, in bold where it is worse by over two standard errors."""
    value, error = row["rmse_ratio"], row["rmse_se"] / best["rmse"]
    loses = row["rmse"] - best["rmse"] > 2 * (row["rmse_se"] ** 2 + best["rmse_se"] ** 2) ** 0.5
    text = f"{value:.2f} ± {max(error, 0.01):.2f}"
    return f"**{text}**" if loses else text


def markdown(results):
    lines = [
        ["Stream", "Learner", "Best tuned baseline", "Its RMSE", *OURS, "Second half: OEUVRE", "Blended", "Coverage"],
        ["---"] * 10,
    ]
    for (names, whole), (_, late) in zip(cells(results.summary), cells(results.second_half), strict=True):
        best, best_late = (
            min((row for row in rows.values() if row["hindsight"]), key=lambda row: row["rmse"])
            for rows in (whole, late)
        )
        ratios = [ratio(whole[name], best) for name in OURS] + [ratio(late[name], best_late) for name in OURS[::2]]
        coverage = ", ".join(f"{whole[name]['coverage']:.0%}" for name in OURS)
        setting = f"`{best['setting']}`" + EDGE * best.get("at_edge", False)
        lines.append([*names, setting, plus_minus(best, "rmse"), *ratios, coverage])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(folder=None):
    if folder:
        found = {path.parent.name: Results.load(path.parent) for path in sorted(Path(folder).glob("*/study.json"))}
    elif TINY:
        found = {"expert-advice": experiments(seeds=2)["expert-advice"].run()}
    else:
        found = {name: study.run() for name, study in experiments().items()}
    for name, results in found.items():
        print(f"## {name} ({results.diverged.num_rows} runs diverged)\n\n{markdown(results)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
