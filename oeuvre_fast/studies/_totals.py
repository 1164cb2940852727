"""`Totals`: what the first runs of a cell add up to.

Runs are added one at a time, in the order of their seeds. So no number depends on the workers, on an interruption,
or on whether the last seeds were an afterthought.
"""

from collections.abc import Mapping

import numpy as np

from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.studies._block import Outcome
from oeuvre_fast.studies._findings import FINDINGS, findings_of
from oeuvre_fast.studies._plan import Cell, Plan
from oeuvre_fast.studies._tally import ERROR, MEASURES, MOMENTS, WHOLE_RUN, kernels, no_sums


class Totals:
    def __init__(self, plan: Plan, cell: Cell) -> None:
        count = len(cell.estimators)
        self._keep_runs = plan.keep_runs
        # Format 1 did not look for findings, and its blend was another, so its runs of such a cell are done again.
        self._takes_format_1 = not any(
            findings_of(one, plan.anytime) or isinstance(one, BlendedOeuvre) for one in cell.estimators
        )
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
        _, add_steps, add_runs = kernels()
        for sums, errors, means in zip(self.sums, outcome.errors, outcome.means, strict=True):
            add_steps(sums, errors)
            add_runs(sums[WHOLE_RUN:], means)
        add_runs(self.findings, outcome.findings)
        if self._keep_runs:
            self._runs.append(np.concatenate([outcome.means[:-1, :, WHOLE_RUN], outcome.findings.swapaxes(0, 1)], 2))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"sums": self.sums, "findings": self.findings, "diverged": self.diverged, "runs": self.runs}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """From `arrays`, of this format or of format 1. KeyError or ValueError if they do not fit."""
        if "findings" not in saved and not self._takes_format_1:
            return
        saved = {"findings": self.findings, "runs": self.runs} | dict(saved)
        self.sums = saved["sums"].reshape(self.sums.shape).astype(np.float64)
        self.findings = saved["findings"].reshape(self.findings.shape)
        self._diverged, self._runs = [saved["diverged"]], [saved["runs"]]
