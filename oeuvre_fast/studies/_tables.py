"""From sums over runs to tidy tables."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from oeuvre_fast.studies._block import Outcome
from oeuvre_fast.studies._plan import Cell, Entry, Plan
from oeuvre_fast.studies._tally import ABSOLUTE, COVERED, ERROR, INTERVAL_WIDTH, SECOND_HALF, SQUARED, WHOLE_RUN

TableRow: TypeAlias = dict[str, Any]  # as `to_pylist` gives it; `SCHEMAS` has the types
Columns: TypeAlias = dict[str, np.ndarray | str | float]  # a single value fills its column

_MEASURES = {"rmse": SQUARED, "mae": ABSOLUTE, "bias": ERROR, "coverage": COVERED, "width": INTERVAL_WIDTH}


def _with_errors(*names: str) -> dict[str, pa.DataType]:
    return {name + suffix: pa.float64() for name in names for suffix in ("", "_se")}


_CELL = {"stream": pa.string(), "learner": pa.string()}
_ESTIMATOR = _CELL | {"estimator": pa.string(), "hindsight": pa.bool_(), "setting": pa.string()}
_SUMMARY = _ESTIMATOR | {"runs": pa.int64(), "diverged": pa.int64()} | _with_errors(*_MEASURES)

# These are format 1 of stored results: a change of name or type needs a new format.
SCHEMAS = {
    "summary": pa.schema(_SUMMARY | {"rmse_ratio": pa.float64()}),
    "second_half": pa.schema(_SUMMARY | {"rmse_ratio": pa.float64()}),
    "over_time": pa.schema(_ESTIMATOR | {"step": pa.int64()} | _with_errors("true_loss", *_MEASURES)),
    "tuning": pa.schema(_SUMMARY),
    "diverged": pa.schema(_CELL | {"seed": pa.int64(), "step": pa.int64()}),
}


def make_tables(plan: Plan, outcomes: list[Outcome]) -> dict[str, pa.Table]:
    pieces = {name: [schema.empty_table()] for name, schema in SCHEMAS.items()}
    for cell, outcome in zip(plan.cells, outcomes, strict=True):
        for name, length, columns in _rows(plan, cell, outcome):
            columns |= {"stream": cell.stream_name, "learner": cell.learner_name}
            arrays = [_array(columns[field.name], field.type, length) for field in SCHEMAS[name]]
            pieces[name].append(pa.table(arrays, schema=SCHEMAS[name]))
    return {name: pa.concat_tables(tables).combine_chunks() for name, tables in pieces.items()}


def _array(values: np.ndarray | str | float, kind: pa.DataType, length: int) -> pa.Array:
    cells = values if np.ndim(values) else [values] * length
    return pa.array(cells, kind, from_pandas=True)  # NaN, which here means "none", becomes null


def _rows(plan: Plan, cell: Cell, outcome: Outcome) -> Iterator[tuple[str, int, Columns]]:
    """For each run of rows: its table, its length, and its columns."""
    measures, diverged = _measures(outcome.sums), outcome.diverged
    counts = {"runs": len(plan.seeds) - len(diverged), "diverged": len(diverged)}
    owners = [(entry, estimator) for entry in cell.entries for estimator in entry.candidates]
    rmse = measures["rmse"]

    def row(i: int, place: int | slice) -> Columns:
        entry, estimator = owners[i]
        labels: Columns = {"estimator": entry.name, "hindsight": entry.tuned, "setting": entry.setting(estimator)}
        return labels | counts | {name: values[i, place] for name, values in measures.items()}

    def best(entry: Entry, place: int) -> int:
        mine = (i for i, (owner, _) in enumerate(owners) if owner is entry)
        return min(mine, key=lambda i: np.nan_to_num(rmse[i, place], nan=np.inf))

    for name, place in ("summary", WHOLE_RUN), ("second_half", SECOND_HALF):
        chosen = [best(entry, place) for entry in cell.entries]
        to_beat = min((rmse[i, place] for i in chosen if owners[i][0].tuned), default=np.nan)
        for i in chosen:
            yield name, 1, row(i, place) | {"rmse_ratio": rmse[i, place] / to_beat if to_beat > 0 else np.nan}
    steps = plan.every * np.arange(1, plan.points + 1)
    truth: Columns = {
        "step": steps,
        "true_loss": measures["bias"][-1, : plan.points],
        "true_loss_se": measures["bias_se"][-1, : plan.points],
    }
    for entry in cell.entries:
        yield "over_time", plan.points, row(best(entry, WHOLE_RUN), slice(plan.points)) | truth
    for i, (entry, _) in enumerate(owners):
        if entry.tuned:
            yield "tuning", 1, row(i, WHOLE_RUN)
    yield "diverged", len(diverged), {"seed": diverged[:, 0], "step": diverged[:, 1]}


def _measures(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure and its standard error across runs, by estimator and place. NaN where there is too little data."""
    result = {}
    with np.errstate(all="ignore"):
        for name, measure in _MEASURES.items():
            count, total, squares = np.moveaxis(sums[:, :, measure], -1, 0)
            mean = total / count
            error = np.sqrt(np.maximum(squares / count - mean**2, 0) / np.where(count > 1, count - 1, np.nan))
            if measure == SQUARED:  # by the delta method
                mean = np.sqrt(mean)
                error = np.where(mean > 0, error / (2 * mean), error)
            result[name], result[f"{name}_se"] = mean, error
    return result
