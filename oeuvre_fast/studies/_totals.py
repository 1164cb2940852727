"""`Totals`: what the first runs of a cell add up to.

Runs are added one at a time, in the order of their seeds. So no number depends on the workers, on an interruption,
or on whether the last seeds were an afterthought.
"""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.studies._block import Outcome
from oeuvre_fast.studies._findings import FINDINGS, findings_of
from oeuvre_fast.studies._plan import Cell, Plan
from oeuvre_fast.studies._tally import ERROR, MEASURES, MOMENTS, WHOLE_RUN, no_sums, tally, without_interval


class Totals:
    def __init__(self, plan: Plan, cell: Cell) -> None:
        count = len(cell.estimators)
        self._second_half, self._keep_runs = plan.second_half(), plan.keep_runs
        self._has_findings = any(findings_of(estimator, plan.anytime) for estimator in cell.estimators)
        self.sums = no_sums(count + 1, len(plan.scored_steps()))  # of each estimator, and last of the true loss
        self.findings = np.zeros((count, len(FINDINGS), MOMENTS))
        self._diverged = [np.empty((0, 2), np.int64)]
        self._runs = [np.empty((count, 0, MEASURES + len(FINDINGS)))]

    @property
    def done(self) -> int:
        """How many seeds have run."""
        return int(self.sums[-1, WHOLE_RUN, ERROR, 0]) + sum(map(len, self._diverged))

    @property
    def diverged(self) -> np.ndarray:
        """Rows of seed and step."""
        return np.concatenate(self._diverged)

    @property
    def runs(self) -> np.ndarray:
        """If they are kept: by estimator and run that did not diverge, its measures and then its findings."""
        return np.concatenate(self._runs, axis=1)

    def add(self, outcome: Outcome) -> None:
        if len(outcome.diverged):
            self._diverged.append(outcome.diverged)
        if not outcome.errors:
            return
        means = np.full((len(self.sums), outcome.findings.shape[1], MEASURES), np.nan)
        for sums, errors, own_means in zip(self.sums, outcome.errors, means, strict=True):
            compiled_tally()(sums, errors, self._second_half, own_means)
        if self._has_findings:
            values = np.nan_to_num(outcome.findings)
            moments = np.stack([~np.isnan(outcome.findings), values, values**2], axis=-1)
            moments[:, 0] += self.findings
            self.findings = moments.cumsum(axis=1)[:, -1].copy()  # unlike `sum`, this adds in order
        if self._keep_runs:
            self._runs.append(np.concatenate([means[:-1], outcome.findings], axis=2))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"sums": self.sums, "findings": self.findings, "diverged": self.diverged, "runs": self.runs}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """From `arrays`, of this format or of format 1. KeyError or ValueError if they do not fit."""
        if "findings" not in saved and self._has_findings:
            return  # format 1 did not look for them, so these runs are done again
        saved = {"findings": self.findings, "runs": self.runs} | dict(saved)
        self.sums = saved["sums"].reshape(self.sums.shape).astype(np.float64)
        self.findings = saved["findings"].reshape(self.findings.shape)
        self._diverged, self._runs = [saved["diverged"]], [saved["runs"]]


@functools.cache
def compiled_tally() -> Callable[..., None]:
    return specialise(tally, np.empty((2, 2, 2)), without_interval(np.empty((2, 2))), 0, np.empty((2, 2)))
