"""Fit one of the tables in `oeuvre_fast/_fitted.py`, starting from its present values, and print the new one.

    python -m benchmarks.fitting BLEND [ROUNDS]

The cases of four seeds are fitted, and those of a fifth are kept out to show how much of the gain is real.
"""

import sys
from collections.abc import Iterable

import numpy as np

from benchmarks.accuracy import best_baseline
from benchmarks.common import sized
from benchmarks.fitting.cases import cases
from benchmarks.fitting.measures import BIAS, HALF_WIDTH, MISSES, SECOND_HALF, WHOLE, stream_of
from benchmarks.fitting.search import Goal, Problem, fit
from oeuvre_fast import _fitted as fitted

# For `Oeuvre` the filters are as theory gives them, and only the way that it learns the noise is fitted.
_OF_THE_FILTERS = (
    *(name for name, value in fitted.ANCHORED_OEUVRE.items() if isinstance(value, list)),
    *(
        "tempering",
        "gap_tempering",
        "renewal",
        "most_inflation",
        "spread",
        "most_spread",
        "most_change",
        "gap_evidence",
    ),
)
TABLES = {
    "BLEND": (Goal(second_half=0.8, half_width=0.6, worst_weight=20), ()),
    "ANCHORED_BLEND": (Goal(half_width=0.55, drift=1.2, most_misses=0.065), ()),
    "ANCHORED_OEUVRE": (Goal(second_half=1, half_width=0.6, drift=0, most_misses=0.075), _OF_THE_FILTERS),
}


def problem_of(seeds: Iterable[int], has_anchors: bool) -> Problem:
    drawn, streams, baselines = [], [], []
    for seed in seeds:
        for i, case in list(enumerate(cases(seed)))[:: sized(1, 30)]:
            runs = case.simulate(
                sized(24 if case.steps < 40_000 else 12, 2), sized(case.steps, 200), seed=1000 * seed + i
            )
            drawn.append(case)
            streams.append(stream_of(runs, case.scored_from))
            baselines.append(best_baseline(runs))
    return Problem(drawn, streams, np.array(baselines), has_anchors)


def summary(problem: Problem, constants: fitted.Constants) -> str:
    means = problem.assess(constants)
    steady = means[[not case.drifts for case in problem.cases]]
    whole, second_half = np.exp(np.log(steady[:, [WHOLE, SECOND_HALF]]).mean(0))
    return (
        f"steady error {whole:.2f}, {second_half:.2f}; worst {means[:, WHOLE].max():.2f}; "
        f"coverage {1 - steady[:, MISSES].mean():.1%}, lowest {1 - means[:, MISSES].max():.0%}; "
        f"half-width {np.exp(steady[:, HALF_WIDTH].mean()):.1%}; bias {steady[:, BIAS].mean():+.1%}"
    )


def as_source(name: str, constants: fitted.Constants) -> str:
    def shown(value: float | list[float]) -> str:
        return f"[{', '.join(f'{x:>8.3g}' for x in value)}]" if isinstance(value, list) else f"{value:.3g}"

    lines = (f"    {f'{chr(34)}{key}{chr(34)}:':21}{shown(value)}," for key, value in constants.items())
    return "\n".join([f"{name}: Constants = {{", *lines, "}"])


def main(name: str = "BLEND", rounds: str = "300") -> None:
    (goal, fixed), start = TABLES[name], getattr(fitted, name)
    used, kept_out = (problem_of(seeds, name != "BLEND") for seeds in ([1, 2, 3, 4], [5]))
    found = fit(used, start, goal, fixed, sized(int(rounds), 1))
    for label, problem in ("fitted", used), ("kept out", kept_out):
        print(f"{label}, before: {summary(problem, start)}\n{label}, after:  {summary(problem, found)}")
    print(as_source(name, found))


if __name__ == "__main__":
    main(*sys.argv[1:])
