"""Fit one of the tables in `oeuvre_fast/_fitted.py`, from the round numbers in `starts`, and print it.

    python -m benchmarks.fitting BLEND

The cases of four seeds are fitted, and those of a fifth are kept out to show how much of the gain is real.
"""

import sys
from collections.abc import Iterable

import numpy as np

from benchmarks.accuracy import best_baseline
from benchmarks.common import sized
from benchmarks.fitting import starts
from benchmarks.fitting.cases import frozen_cases, learning_cases
from benchmarks.fitting.measures import BIAS, BURN_IN, HALF_WIDTH, MISSES, SECOND_HALF, WHOLE, stream_of
from benchmarks.fitting.search import Goal, Problem, fit
from oeuvre_fast._fitted import Table

# `Oeuvre` must not lean on the data's drift, so only the way that it learns the noise is fitted.
_OF_THE_FILTERS = "prior", "jump", "fast_level_noise", "tempering", "gap_tempering", "renewal"
# Nor is a learner's `jump`: few of its cases have a large one, so the search would let that go.
GOALS = {
    "FROZEN": Goal(rounds=120, half_width=1.6, drift=0.3, worst_weight=0, most_misses=0.06),
    "BLEND": Goal(rounds=400, drift=0.6, most_drift_misses=0.08, fixed=["jump"]),
    "ANCHORED_BLEND": Goal(rounds=300, drift=0.6, most_drift_misses=0.08, fixed=["jump"]),
    "ANCHORED_OEUVRE": Goal(rounds=60, second_half=1, drift=0, most_misses=0.075, fixed=_OF_THE_FILTERS),
}


def problem_of(name: str, seeds: Iterable[int]) -> Problem:
    drawn, streams, baselines = [], [], []
    for seed in seeds:
        for i, case in list(enumerate((frozen_cases if name == "FROZEN" else learning_cases)(seed)))[:: sized(1, 30)]:
            runs = case.simulate(
                sized(24 if case.steps < 40_000 else 12, 2), sized(case.steps, 200), seed=1000 * seed + i
            )
            drawn.append(case)
            streams.append(stream_of(runs, case.scored_from))
            baselines.append(best_baseline(runs, BURN_IN))
    frozen = starts.FROZEN if name.endswith("BLEND") else None
    return Problem(drawn, streams, np.array(baselines), name.startswith("ANCHORED"), frozen)


def summary(problem: Problem, table: Table) -> str:
    means = problem.assess(table)
    steady = means[[not case.drifts for case in problem.cases]]
    whole, second_half = np.exp(np.log(steady[:, [WHOLE, SECOND_HALF]]).mean(0))
    return (
        f"steady error {whole:.2f}, {second_half:.2f}; worst {means[:, WHOLE].max():.2f}; "
        f"coverage {1 - steady[:, MISSES].mean():.1%}, lowest {1 - means[:, MISSES].max():.0%}; "
        f"half-width {np.exp(steady[:, HALF_WIDTH].mean()):.1%}; bias {steady[:, BIAS].mean():+.1%}"
    )


def as_source(name: str, table: Table) -> str:
    def shown(row: dict[str, float]) -> str:
        rounded = {key: x if type(x) is int else float(f"{x:.2g}") for key, x in row.items()}
        return f"dict({', '.join(f'{key}={x}' for key, x in rounded.items())})"

    return f"{name} = Table({shown(table.shared)}, [{', '.join(map(shown, table.filters))}])"


def main(name: str = "BLEND") -> None:
    goal, start = GOALS[name], getattr(starts, name)
    used, kept_out = problem_of(name, [1, 2, 3, 4]), problem_of(name, [5])
    found = fit(used, start, goal._replace(rounds=sized(goal.rounds, 3)))
    for label, problem in ("fitted", used), ("kept out", kept_out):
        print(f"{label}, before: {summary(problem, start)}\n{label}, after:  {summary(problem, found)}")
    print(as_source(name, found))


if __name__ == "__main__":
    main(*sys.argv[1:])
