"""`Trace`: an estimator's results along a stream."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._core.display import html_table, with_interval
from oeuvre_fast._core.limits import UNBOUNDED

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from oeuvre_fast.estimators._base import Estimator

_RECORDS_SHOWN = 5


class Trace:
    """What one call recorded: every `every`-th step of the estimator's stream, and the last.

    Attributes:
        step: The number of each recorded step, from 1 at the start of the stream.
        estimate: The estimate after that step.
        current: The loss of the current model on that step's sample.
        previous: The loss of the previous model on the same sample.
        prediction: If they were asked for, the scores that were served at that step, as from `decision_function`.
        estimator: The estimator itself. Pass it to the next call to continue the stream.
    """

    prediction: np.ndarray | None = None
    _known_range = UNBOUNDED  # for pickles that lack it

    def __init__(self, estimator: "Estimator", records: np.ndarray, first: int, last: int, every: int) -> None:
        self.estimator = estimator
        self.current, self.previous, self.estimate = records[0], records[1], records[2]
        self._columns = records[2:]
        self._span = first, last, every
        self._known_range = estimator._engine.known_range

    @cached_property
    def step(self) -> np.ndarray:
        first, last, every = self._span
        return np.minimum((first // every + 1 + np.arange(len(self))) * every, last)

    def __len__(self) -> int:
        return len(self.estimate)

    def _at(self, records: np.ndarray) -> "Trace":
        """A trace of only some of its records."""
        part = copy.copy(self)
        part.step, part._columns = self.step[records], self._columns[:, records]
        part.current, part.previous, part.estimate = self.current[records], self.previous[records], part._columns[0]
        return part

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds at each recorded step. See `Oeuvre.interval`."""
        return self.estimator._bounds(self._columns, level, anytime, self._known_range)

    def to_frame(self, level: float = 0.95, *, anytime: bool = False) -> "pd.DataFrame":
        """A pandas frame of step, current, previous and estimate, with lower and upper if there is an interval.

        Served scores are in prediction or, if a step has several, in prediction_0, prediction_1 and so on.
        """
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("Trace.to_frame needs pandas: pip install pandas") from error
        table = self._table(level, anytime)
        if self.prediction is not None:
            for index in np.ndindex(self.prediction.shape[1:]):
                table["_".join(["prediction", *map(str, index)])] = self.prediction[:, *index]
        return pd.DataFrame(table)

    def plot(
        self, ax: "Axes | None" = None, *, level: float = 0.95, anytime: bool = False, label: str | None = None
    ) -> "Axes":
        """Draw the estimate and its interval on Matplotlib axes (new ones by default), and return them."""
        from oeuvre_fast.estimators._plotting import plot_trace

        return plot_trace(self._table(level, anytime), ax, label or type(self.estimator).__name__, level)

    def _table(self, level: float, anytime: bool) -> dict[str, np.ndarray]:
        table = {"step": self.step, "current": self.current, "previous": self.previous, "estimate": self.estimate}
        try:
            table["lower"], table["upper"] = self.interval(level, anytime=anytime)
        except NotImplementedError:
            if anytime:
                raise
        return table

    def __repr__(self) -> str:
        ending = f", ending at step {self._span[1]:,} with {self.estimate[-1]:.6g}" if len(self) else ""
        return f"<Trace of {type(self.estimator).__name__}: {len(self):,} records{ending}>"

    def _repr_html_(self) -> str:
        records = np.unique(np.linspace(0, len(self) - 1, min(len(self), _RECORDS_SHOWN)).astype(int))
        table = self._at(records)._table(0.95, False)
        figures = [table[name].tolist() for name in ("step", "estimate", "lower", "upper") if name in table]
        rows = [(f"{step:,}", with_interval(*estimate)) for step, *estimate in zip(*figures, strict=True)]
        title = f"Trace of {type(self.estimator).__name__}: {len(self):,} records"
        return html_table(title, rows, ("step", "estimate"))
