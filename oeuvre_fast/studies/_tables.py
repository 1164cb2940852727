"""From totals over runs to tidy tables."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from oeuvre_fast.studies._findings import FINDINGS, findings_of
from oeuvre_fast.studies._names import SweptColumn
from oeuvre_fast.studies._plan import Cell, Entry, Plan
from oeuvre_fast.studies._schemas import MEASURES, schemas
from oeuvre_fast.studies._tally import ABSOLUTE, COVERED, ERROR, INTERVAL_WIDTH, SECOND_HALF, SQUARED, WHOLE_RUN
from oeuvre_fast.studies._totals import Totals

TableRow: TypeAlias = dict[str, Any]  # as `to_pylist` gives it; `schemas` has the types
Columns: TypeAlias = dict[str, Any]  # an array, or a single value that fills its column

_TALLIED = dict(zip(MEASURES, (SQUARED, ABSOLUTE, ERROR, COVERED, INTERVAL_WIDTH), strict=True))


def make_tables(plan: Plan, totals: list[Totals], sweeps: dict[str, SweptColumn]) -> dict[str, pa.Table]:
    findings = {name for cell in plan.cells for one in cell.estimators for name in findings_of(one, plan.anytime)}
    layout = schemas(sweeps, findings, plan.keep_runs)
    pieces = {name: [schema.empty_table()] for name, schema in layout.items()}
    for cell, cell_totals in zip(plan.cells, totals, strict=True):
        for name, length, columns in _rows(plan, cell, cell_totals):
            columns |= {"stream": cell.stream_name, "learner": cell.learner_name}
            for column, swept in sweeps.items():
                member = swept["members"].get(columns.get(swept["role"], ""))
                columns[column] = member["value"] if member else None
            arrays = [_array(columns[field.name], field.type, length) for field in layout[name]]
            pieces[name].append(pa.table(arrays, schema=layout[name]))
    return {name: pa.concat_tables(tables).combine_chunks() for name, tables in pieces.items()}


def _array(values: object, kind: pa.DataType, length: int) -> pa.Array:
    if kind == pa.string() and values is not None:
        values = str(values)  # a swept setting may mix numbers with text
    # NaN, which here means "none", becomes null.
    return pa.array(values if isinstance(values, np.ndarray) else [values] * length, from_pandas=True).cast(kind)


def _rows(plan: Plan, cell: Cell, totals: Totals) -> Iterator[tuple[str, int, Columns]]:
    """For each run of rows: its table, its length, and its columns."""
    measures, findings, diverged = _measures(totals.sums), _findings(totals.findings), totals.diverged
    counts = {"runs": len(plan.seeds) - len(diverged), "diverged": len(diverged)}
    owners = [(entry, estimator) for entry in cell.entries for estimator in entry.candidates]
    rmse = measures["rmse"]

    def labels(i: int) -> Columns:
        entry, estimator = owners[i]
        at_edge = bool(counts["runs"]) and entry.is_at_edge(estimator)
        return {
            "estimator": entry.name,
            "hindsight": entry.tuned,
            "setting": entry.setting(estimator),
            "at_edge": at_edge,
        }

    def row(i: int, place: int | slice) -> Columns:
        found = {name: values[i] for name, values in findings.items()}
        return labels(i) | counts | found | {name: values[i, place] for name, values in measures.items()}

    def best(entry: Entry, place: int) -> int:
        mine = (i for i, (owner, _) in enumerate(owners) if owner is entry)
        return min(mine, key=lambda i: np.nan_to_num(rmse[i, place], nan=np.inf))

    for name, place in ("summary", WHOLE_RUN), ("second_half", SECOND_HALF):
        chosen = [best(entry, place) for entry in cell.entries]
        to_beat = min((rmse[i, place] for i in chosen if owners[i][0].tuned), default=np.nan)
        for i in chosen:
            yield name, 1, row(i, place) | {"rmse_ratio": rmse[i, place] / to_beat if to_beat > 0 else np.nan}
    chosen, steps = [best(entry, WHOLE_RUN) for entry in cell.entries], plan.scored_steps()
    scored = slice(len(steps))
    truth = {"step": steps, "true_loss": measures["bias"][-1, scored], "true_loss_se": measures["bias_se"][-1, scored]}
    for i in chosen:
        yield "over_time", len(steps), row(i, scored) | truth
    for i, (entry, _) in enumerate(owners):
        if entry.tuned:
            yield "tuning", 1, row(i, WHOLE_RUN)
    yield "diverged", len(diverged), {"seed": diverged[:, 0], "step": diverged[:, 1]}
    if plan.keep_runs:
        seeds, runs = np.setdiff1d(plan.seeds, diverged[:, 0], assume_unique=True), totals.runs
        for i in chosen:
            yield "runs", len(seeds), labels(i) | {"seed": seeds} | _of_each_run(runs[i])


def _mean_and_error(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over runs and its standard error. NaN where there is too little data."""
    count, total, squares = np.moveaxis(moments, -1, 0)
    with np.errstate(all="ignore"):
        mean = total / count
        return mean, np.sqrt(np.maximum(squares / count - mean**2, 0) / np.where(count > 1, count - 1, np.nan))


def _measures(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure and its standard error, by estimator and place."""
    result = {}
    for name, measure in _TALLIED.items():
        result[name], result[f"{name}_se"] = _mean_and_error(sums[:, :, measure])
    rmse = result["rmse"] = np.sqrt(result["rmse"])
    np.divide(result["rmse_se"], 2 * rmse, out=result["rmse_se"], where=rmse > 0)  # by the delta method
    return result


def _findings(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each finding and its standard error, by estimator. Breaches are counted."""
    result = {}
    for i, name in enumerate(FINDINGS):
        result[name], result[f"{name}_se"] = _mean_and_error(sums[:, i])
    runs, breaches, _ = sums[:, FINDINGS.index("breached")].T
    return result | {"breached": np.where(runs > 0, breaches, np.nan)}


def _of_each_run(runs: np.ndarray) -> Columns:
    columns = {name: runs[:, measure] for name, measure in _TALLIED.items()}
    return columns | {"rmse": np.sqrt(columns["rmse"])} | dict(zip(FINDINGS, runs.T[len(MEASURES) :], strict=True))
