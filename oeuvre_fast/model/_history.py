"""`History`: a thinned record of a run's steps, small enough to keep however long the stream is."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast.estimators._base import Trace

Table: TypeAlias = dict[str, np.ndarray]  # equally long columns, the first of which is "step"
Traces: TypeAlias = dict[str, Trace]  # of one call, by the names of their estimators

_STEP_BITS = 8  # 128 steps are kept from each doubling


class History:
    """Its intervals are at this `level`.

    Attributes:
        rows: How many rows have been used.
        last: The latest step.
    """

    def __init__(self, level: float = 0.95) -> None:
        self.level, self.rows = level, 0
        self._kept: Table = {}
        self.last: Table = {}

    def add(self, steps: Table) -> None:
        if len(steps["step"]):
            kept = self._to_keep(steps["step"])
            self._kept = _joined(self._kept, {name: column[kept] for name, column in steps.items()})
            self.last = {name: column[-1:].copy() for name, column in steps.items()}

    def add_traces(self, traces: Traces) -> None:
        """As `add`, with intervals found only for the steps that it keeps."""
        if len(first := next(iter(traces.values()))):
            kept = self._to_keep(first.step)
            kept[-1] = True
            self.add(side_by_side({name: trace._at(kept) for name, trace in traces.items()}, self.level))

    def _to_keep(self, steps: np.ndarray) -> np.ndarray:
        """Which of these later steps are the first at or after a multiple of their stride."""
        before = np.concatenate([self.last.get("step", [0]), steps[:-1]])
        return steps - steps % stride(steps) > before

    def table(self) -> Table:
        return _joined(self._kept, self.last)

    def get_state(self) -> State:
        return {"rows": self.rows, "history": self._kept, "last": self.last}

    def set_state(self, state: State) -> None:
        self.rows, self._kept, self.last = state["rows"], dict(state["history"]), dict(state["last"])


def side_by_side(traces: Mapping[str, Trace], level: float) -> Table:
    first = next(iter(traces.values()))
    table = {"step": first.step, "current": first.current, "previous": first.previous}
    for name, trace in traces.items():
        table[name] = trace.estimate
        if trace.estimator.traits.has_interval:
            table[f"{name}_lower"], table[f"{name}_upper"] = trace.interval(level)
    return table


def stride(step: int | np.ndarray) -> np.ndarray:
    """The history keeps the steps that are multiples of their stride, so it grows only with log(steps)."""
    return np.int64(1) << np.maximum(np.frexp(step)[1] - _STEP_BITS, 0)


def multiples(table: Table, every: int | np.ndarray) -> Table:
    kept = table["step"] % every == 0
    return {name: column[kept] for name, column in table.items()}


def _joined(first: Table, second: Table) -> Table:
    """It keeps to the first's columns: a saved run may have none for its monitor."""
    return {name: np.concatenate([column, second[name]]) for name, column in first.items()} if first else second
