"""Two estimators of one study, compared seed by seed."""

import itertools

import numpy as np
import pyarrow as pa

from oeuvre_fast.studies._measures import standard_error
from oeuvre_fast.studies._tables import LATE, PAIRED, SweptColumn, TableRow, key_of, names_for, runs_by_row

BEST = "best"  # stands for the tuned estimator with the least RMSE in each cell
_LOWER_IS_BETTER = "rmse", "mae", "width", "anytime_width", "delay"


def paired(
    summary: pa.Table, runs: pa.Table, sweeps: dict[str, SweptColumn], a: str, b: str, measure: str, is_late: bool
) -> pa.Table:
    """`summary` is that of the period."""
    measures = [name for name in _LOWER_IS_BETTER if LATE * is_late + name in runs.column_names]
    if not measures:
        raise ValueError("these results are from an earlier release, which kept no run's second half; run them again")
    if measure not in measures:
        raise ValueError(f"measure must be one in which lower is better: {', '.join(measures)}; got {measure!r}")
    known, labels = summary["estimator"].unique().to_pylist(), summary.to_pylist()
    values = {key: own[LATE * is_late + measure].to_numpy() for key, own in runs_by_row(summary, runs).items()}

    def meant(given: str, cell: list[TableRow]) -> list[TableRow]:
        if given != BEST or BEST in known:
            names = names_for(given, "estimator", known, sweeps)
            return [row for row in cell if row["estimator"] in names]
        if not any(row["hindsight"] for row in labels):
            raise ValueError("there is no best baseline, since no estimator is Tuned; name the one to compare with")
        return sorted((row for row in cell if row["hindsight"]), key=lambda row: row["rmse"] or 0)[:1]

    rows = []
    for _, group in itertools.groupby(labels, lambda row: key_of(row)[:2]):
        cell = list(group)
        for one, other in itertools.product(meant(a, cell), meant(b, cell)):
            if one is not other:
                swept = {name: (other if one[name] is None else one)[name] for name in sweeps}
                names = {"a": one["estimator"], "b": other["estimator"]}
                rows.append(one | swept | names | _compared(values[key_of(one)] - values[key_of(other)]))
    if not rows:
        raise ValueError(f"{a!r} and {b!r} are the same estimator, or share no learner")
    fields = [summary.field(name) for name in ("stream", "learner", *sweeps)]
    return pa.Table.from_pylist(rows, pa.schema([*fields, *PAIRED]))


def _compared(differences: np.ndarray) -> TableRow:
    """Over the runs in which both have the measure."""
    differences = differences[~np.isnan(differences)]
    row: TableRow = {"runs": len(differences)}
    if len(differences):
        row |= {"difference": differences.mean(), "won": (differences < 0).mean(), "tied": (differences == 0).mean()}
    if len(differences) > 1:
        row["difference_se"] = standard_error(differences)
    return row
