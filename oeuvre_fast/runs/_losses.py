"""Runs whose estimators follow a loss. `LogRun` reads it from a log."""

import math
from abc import abstractmethod

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, DependenceWarning, DivergenceError
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._inputs.columns import UserColumn
from oeuvre_fast.estimators._base import Estimator, Recorder
from oeuvre_fast.estimators._blended import WatchedEstimator
from oeuvre_fast.estimators._means import SlidingWindow
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.io import LossReader
from oeuvre_fast.io._base import BaseReader
from oeuvre_fast.model._history import Table, Traces, side_by_side, stride
from oeuvre_fast.runs._choices import SHORT_LOGS, EstimatorChoice, UsageError
from oeuvre_fast.runs._result import AlertEntry, Result, alert_entry
from oeuvre_fast.runs._run import AnyBatch, Failure, Run

_WINDOWS_IN_A_LONG_LOG = 10
_NO_PREVIOUS = (
    "there is no column 'previous', so OEUVRE and the blend are left out: they need each sample's loss under the model "
    "one update earlier too. Log that, name its column with --previous, or give --frozen if the model no longer learns"
)


class LossRun(Run):
    """Its `estimators` are reported. Any `monitor` and `stop` take the same losses.

    Attributes:
        served: If it keeps them, the scores that each row of the last batch was given before it was learnt.
    """

    metric = "loss"
    served: np.ndarray | None = None

    def __init__(
        self, reader: BaseReader, choice: EstimatorChoice, has_previous: bool, level: float, shuffle: bool | None
    ) -> None:
        super().__init__(reader, level, shuffle)
        self.estimators, self.monitor, self.stop = choice.with_usual(has_previous), choice.monitor, choice.stop
        self._asked = choice.asked

    @property
    def members(self) -> dict[str, Estimator]:
        """Everything that takes the losses, with the stopping rule first."""
        first, last = {"stop": self.stop} if self.stop else {}, {"monitor": self.monitor} if self.monitor else {}
        return {**first, **self.estimators, **last}

    def _refuse_anchors(self, cause: str) -> None:
        for name, estimator in self.estimators.items():
            if estimator.traits.needs_anchors:
                raise UsageError(
                    f"--estimator {name}: anchored=true scores each row on frozen copies of the model, and {cause}. "
                    "It applies to oeuvre run with one learner"
                )

    @property
    def steps(self) -> int:
        return next(iter(self.estimators.values())).steps

    @property
    def halted(self) -> bool:
        return self.stop is not None and self.stop.stopped

    @property
    def alerts(self) -> list[AlertEntry]:
        return list(map(alert_entry, self.monitor.alerts)) if self.monitor else []

    def settings(self) -> dict[str, object]:
        estimators = dict(sorted(self.estimators.items()))
        return {"the set of estimators": estimators, "the alert": self.monitor, "the stopping rule": self.stop}

    def keep_to(self, saved: State) -> None:
        if SHORT_LOGS not in saved["estimators"] and SHORT_LOGS not in self._asked:
            self.estimators.pop(SHORT_LOGS, None)

    def _take(self, batch: AnyBatch, every: int | None) -> tuple[Table, Failure]:
        failure = None
        try:
            traces = self._feed(batch, math.gcd(int(stride(self.steps + 1)), every or 0))
        except (DataError, DivergenceError) as error:
            traces, failure = error.trace, error
        self.served = next(iter(traces.values())).prediction
        return side_by_side({name: traces[name] for name in self.estimators}, self.level) if every else {}, failure

    @abstractmethod
    def _feed(self, batch: AnyBatch, every: int) -> Traces:
        """Give the batch's losses to the members and the history. Raises the errors of `evaluate`, with the traces."""

    def _estimate(
        self,
        current: np.ndarray,
        previous: np.ndarray,
        weight: np.ndarray | None,
        every: int,
        within: Range = UNBOUNDED,
    ) -> Traces:
        """`Estimator.update_many` for all the members at once. It ends where the stopping rule stops."""
        members = self.members
        recorder = Recorder(list(members.values()), every).start(len(current), within)
        weights = None if weight is None else UserColumn("sample_weight", weight)
        failure = None
        try:
            recorder.feed(UserColumn("current", current), UserColumn("previous", previous), weights)
        except DataError as error:
            failure = error
        traces = dict(zip(members, recorder.traces(), strict=True))
        self.history.add_traces({name: traces[name] for name in self.estimators})
        if failure:
            failure.trace = traces
            raise failure
        return traces

    def last_step(self) -> Table:
        return {name: column for name, column in self.history.last.items() if name.partition("_")[0] != "monitor"}

    def _explain(self, warning: Warning | str, batch: AnyBatch) -> str:
        """The result says when OEUVRE does not hold, and the estimate to read does."""
        return "" if isinstance(warning, DependenceWarning) else str(warning)

    def _figures(self) -> Result:
        name, first = next(iter(self.estimators.items()))
        is_short = isinstance(first, SlidingWindow) and self.steps < _WINDOWS_IN_A_LONG_LOG * first.size
        result: Result = {
            "metric": self.metric,
            "recommended": SHORT_LOGS if is_short and SHORT_LOGS in self.estimators else name,
            "estimates": {name: self._reading(one) for name, one in self.estimators.items()},
        }
        if isinstance(first, WatchedEstimator):
            result["design_effect"] = first.design_effect
        if self.monitor:
            result["alerts"] = self.alerts
        if self.stop:
            result["stop"] = {"reason": self.stop.reason, "message": self.stop.message}
        return result

    def _reading(self, estimator: Estimator) -> dict[str, float]:
        if not estimator.traits.has_interval:
            return {"value": estimator.estimate}
        if isinstance(estimator, Oeuvre) and not estimator.holds:
            return {"value": estimator.estimate, "lower": math.nan, "upper": math.nan, "holds": False}
        lower, upper = estimator.interval(self.level)
        return {"value": estimator.estimate, "lower": lower, "upper": upper}

    def get_state(self) -> State:
        return super().get_state() | {"estimators": self.members}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        members = state["estimators"]
        self.estimators = {name: members[name] for name in self.estimators}
        self.monitor, self.stop = members.get("monitor"), members.get("stop")


class LogRun(LossRun):
    """`oeuvre estimate`. A `frozen` model no longer learns, so its previous loss is its current one."""

    reader: LossReader

    def __init__(self, reader: LossReader, choice: EstimatorChoice, level: float, frozen: bool) -> None:
        self.frozen, self._has_previous = frozen, frozen or reader.previous is not None
        super().__init__(reader, choice, self._has_previous, level, shuffle=False)
        for name, estimator in self.estimators.items():
            if estimator.traits.needs_previous and not self._has_previous:
                raise UsageError(f"--estimator {name} needs a column with the previous model's loss")
        self._refuse_anchors("a log has only two columns of losses")

    def settings(self) -> dict[str, object]:
        return {"--frozen": self.frozen} | super().settings()

    def _feed(self, batch: AnyBatch, every: int) -> Traces:
        previous = batch.current if self.frozen or batch.previous is None else batch.previous
        try:
            return self._estimate(batch.current, previous, None, every)
        finally:
            self.history.rows = self.steps

    def _standing_warnings(self) -> list[str]:
        return [] if self._has_previous else [_NO_PREVIOUS]
