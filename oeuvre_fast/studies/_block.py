"""Running and scoring one block of seeds, in whichever thread or process."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.studies._findings import FINDINGS, OF_INTERVALS, has_anytime_interval
from oeuvre_fast.studies._plan import Plan
from oeuvre_fast.studies._simulation import Simulation
from oeuvre_fast.studies._tally import MEASURES, Errors, kernels, without_interval


class Outcome(NamedTuple):
    """What each run of a block gave. Nothing is added up yet, so that where blocks are cut changes no number."""

    diverged: np.ndarray  # rows of seed and step; the rest is of the other runs
    errors: list[Errors]  # of each estimator, and last the true loss itself; or none, if every run diverged
    means: np.ndarray  # what `average_runs` makes of each of those
    findings: np.ndarray  # by run, estimator and finding; NaN for none


def run_block(plan: Plan, index: int, seeds: range, cancelled: np.ndarray | None = None) -> Outcome:
    """Run these seeds of one cell. Once `cancelled` is set, it soon raises `CancelledError`."""
    cell = plan.cells[index]
    simulation = Simulation(plan, cell, seeds, np.zeros(1) if cancelled is None else cancelled)
    scorers = [_Scorer(plan, estimator) for estimator in simulation.estimators]
    scored, stops, size, true_losses = plan.scored_steps(), plan.stops(cell), plan.stops_at_once(cell), []
    for first in range(0, len(stops), size):
        stage = np.array(stops[first : first + size], np.int64)
        truth, columns = simulation.advance(stage)
        if not len(truth):
            return Outcome(simulation.diverged(), [], NOTHING, NOTHING)
        is_scored = np.isin(stage, scored)
        true_losses.append(without_interval(_only(is_scored, truth)))
        for scorer, own_columns in zip(scorers, columns, strict=True):
            scorer.add(truth, own_columns, is_scored)

    findings = np.full((len(truth), len(scorers), len(FINDINGS)), np.nan)
    for i, scorer in enumerate(scorers):
        for name, values in (scorer.findings() | simulation.findings(i)).items():
            findings[:, i, FINDINGS.index(name)] = values
    errors = [_joined(stages) for stages in (*(scorer.stages for scorer in scorers), true_losses)]
    means, second_half = np.full((len(errors), len(truth), 2, MEASURES), np.nan), plan.second_half()
    for own_errors, own_means in zip(errors, means, strict=True):
        kernels().average_runs(own_errors, second_half, own_means)
    return Outcome(simulation.diverged(), errors, means, findings)


class _Scorer:
    """Compares one estimator with the true loss, stage by stage."""

    def __init__(self, plan: Plan, estimator: Estimator) -> None:
        self._estimator, self._level = estimator, plan.level
        self._anytime = plan.anytime and has_anytime_interval(estimator)
        self._ever_wrong, self._last_width = np.zeros(1, bool), np.zeros(1)
        self.stages: list[Errors] = []

    def add(self, truth: np.ndarray, columns: np.ndarray, is_scored: np.ndarray) -> None:
        if self._anytime:
            covered, width = self._intervals(truth, columns, anytime=True)
            self._ever_wrong, self._last_width = self._ever_wrong | ~covered.all(axis=1), width[:, -1]
        truth, columns = _only(is_scored, truth), _only(is_scored, columns)
        try:
            self.stages.append(Errors(columns[0] - truth, *self._intervals(truth, columns, anytime=False)))
        except NotImplementedError:
            self.stages.append(without_interval(columns[0] - truth))

    def findings(self) -> dict[str, np.ndarray]:
        width = np.where(self._last_width < np.inf, self._last_width, np.nan)
        return dict(zip(OF_INTERVALS, (self._ever_wrong, width), strict=True)) if self._anytime else {}

    def _intervals(self, truth: np.ndarray, columns: np.ndarray, anytime: bool) -> tuple[np.ndarray, np.ndarray]:
        """Whether each holds the truth, and its width."""
        with np.errstate(all="ignore"):  # a run may be far on its way to diverging
            ends = self._estimator._bounds(columns.reshape(len(columns), -1), self._level, anytime)
            lower, upper = (end.reshape(truth.shape) for end in ends)
            return (lower <= truth) & (truth <= upper), upper - lower


def _only(is_scored: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values if is_scored.all() else values.compress(is_scored, axis=-1)


def _joined(stages: list[Errors]) -> Errors:
    return stages[0] if len(stages) == 1 else Errors(*map(np.hstack, zip(*stages, strict=True)))
