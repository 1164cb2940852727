"""Questions to a study's tables: a part of them, and two estimators compared seed by seed."""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute

from oeuvre_fast.studies._names import ROLES, SweptColumn, names_for, plain_value
from oeuvre_fast.studies._schemas import PAIRED
from oeuvre_fast.studies._tables import TableRow

Names: TypeAlias = str | Sequence[str] | None

_LOWER_IS_BETTER = "rmse", "mae", "width", "anytime_width", "delay"


def selected(
    tables: dict[str, pa.Table], sweeps: dict[str, SweptColumn], wanted: dict[str, object]
) -> dict[str, pa.Table]:
    """`wanted` has a role or a swept column for each key. A swept value leaves alone whatever is not in that sweep."""
    known = {role: tables["summary"][role].unique().to_pylist() for role in ROLES}
    for key, given in wanted.items():
        values = given if isinstance(given, list) or (key in ROLES and isinstance(given, tuple)) else [given]
        if key in ROLES:
            role, kept = key, [name for one in values for name in names_for(str(one), key, known[key], sweeps)]
        elif key in sweeps:
            role, members = sweeps[key]["role"], sweeps[key]["members"]
            tried, values = list(dict.fromkeys(one["value"] for one in members.values())), [*map(plain_value, values)]
            if missing := [value for value in values if value not in tried]:
                raise ValueError(f"{key} was never {missing[0]!r}; choose from {', '.join(map(repr, tried))}")
            kept = [name for name in known[role] if name not in members or members[name]["value"] in values]
        else:
            raise ValueError(f"cannot select by {key!r}; choose from {', '.join([*ROLES, *sweeps])}")
        tables = {name: _having(table, role, kept) for name, table in tables.items()}
    if not tables["summary"].num_rows:
        raise ValueError(f"no results have all of {wanted}")
    return tables


def _having(table: pa.Table, role: str, names: list[str]) -> pa.Table:
    if role not in table.column_names:
        return table
    return table.filter(compute.is_in(table[role], pa.array(names, pa.string())))


def paired(summary: pa.Table, runs: pa.Table, sweeps: dict[str, SweptColumn], a: str, b: str, measure: str) -> pa.Table:
    measures = [name for name in _LOWER_IS_BETTER if name in runs.column_names]
    if measure not in measures:
        raise ValueError(f"measure must be one in which lower is better: {', '.join(measures)}; got {measure!r}")
    known = summary["estimator"].unique().to_pylist()
    sides = (names_for(given, "estimator", known, sweeps) for given in (a, b))
    pairs = [pair for pair in itertools.product(*sides) if pair[0] != pair[1]]
    if not pairs:
        raise ValueError(f"{a!r} and {b!r} are the same estimator")

    # Each row of the summary has its runs together, in the same order of rows and of seeds.
    labels = {(row["stream"], row["learner"], row["estimator"]): row for row in summary.to_pylist()}
    ends = np.cumsum(summary["runs"].to_numpy())
    values = dict(zip(labels, np.split(runs[measure].to_numpy(), ends[:-1]), strict=True))
    rows = []
    for cell, (first, second) in itertools.product(dict.fromkeys(key[:2] for key in labels), pairs):
        if (one := (*cell, first)) in labels and (other := (*cell, second)) in labels:
            swept = {name: labels[other if labels[one][name] is None else one][name] for name in sweeps}
            rows.append(labels[one] | swept | {"a": first, "b": second} | _compared(values[one] - values[other]))
    fields = [summary.field(name) for name in ("stream", "learner", *sweeps)]
    return pa.Table.from_pylist(rows, pa.schema([*fields, *PAIRED]))


def _compared(differences: np.ndarray) -> TableRow:
    """Over the runs in which both have the measure."""
    differences = differences[~np.isnan(differences)]
    row: TableRow = {"runs": len(differences)}
    if len(differences):
        row |= {"difference": differences.mean(), "won": (differences < 0).mean(), "tied": (differences == 0).mean()}
    if len(differences) > 1:
        row["difference_se"] = differences.std(ddof=1) / np.sqrt(len(differences))
    return row
