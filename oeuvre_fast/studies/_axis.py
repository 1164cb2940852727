"""`LineAxis`: the horizontal axis of a figure of lines."""

from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast.estimators._plotting import as_text
from oeuvre_fast.studies._names import Value
from oeuvre_fast.studies._tables import TableRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 8  # swept values that are each given one


class LineAxis:
    """Where steps or swept values lie. Unless all are numbers, they are evenly spaced in the order given."""

    def __init__(self, rows: list[TableRow], column: str, is_log: bool | None) -> None:
        self.column = column
        values: list[Value] = list(dict.fromkeys(row[column] for row in rows if column in row))
        numbers = {value: value for value in values if isinstance(value, int | float) and type(value) is not bool}
        self.is_continuous = len(numbers) == len(values)
        self._places = numbers if self.is_continuous else {value: i for i, value in enumerate(values)}
        ordered = sorted(self._places.values())
        can_be_log = self.is_continuous and ordered[0] > 0
        if is_log and not can_be_log:
            raise ValueError(f"a log axis needs numbers above 0, and this one has {values}")
        if is_log is None and can_be_log and len(ordered) > 2:  # on whichever scale the gaps are more alike
            gaps, log_gaps = np.diff(ordered), np.diff(np.log(ordered))
            is_log = log_gaps.max() / log_gaps.min() < gaps.max() / gaps.min()
        self._is_log = is_log

    def placed(self, series: list[TableRow]) -> tuple[list[TableRow], list[float]]:
        """Its rows from left to right, and their places. A row that lacks the column is a level line."""
        if self.column not in series[0]:
            return series * 2, [min(self._places.values()), max(self._places.values())]
        series = sorted(series, key=lambda row: self._places[row[self.column]])
        return series, [self._places[row[self.column]] for row in series]

    def apply(self, ax: "Axes") -> None:
        ax.set_xscale("log" if self._is_log else "linear")
        if not self.is_continuous:
            ax.set_xticks(list(self._places.values()), [as_text(str(value)) for value in self._places])
        elif self.column != "step" and len(self._places) <= _MOST_TICKS:
            ax.set_xticks(list(self._places.values()))
