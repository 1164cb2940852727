"""The columns of a study's tables. They are stored, so a change of name or type needs a new format."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import pyarrow as pa

from oeuvre_fast.studies._findings import FINDINGS
from oeuvre_fast.studies._names import SweptColumn

Types: TypeAlias = dict[str, pa.DataType]

MEASURES = "rmse", "mae", "bias", "coverage", "width"
_YES_OR_NO = "anytime_miss", "breached", "false_alarm", "detected"  # in one run


def schemas(sweeps: dict[str, SweptColumn], findings: Collection[str], keep_runs: bool) -> dict[str, pa.Schema]:
    """Those of a study with these swept columns, in which these findings apply to some estimator."""
    swept = {name: _type_of(column) for name, column in sweeps.items()}
    found = [name for name in FINDINGS if name in findings]
    summed = {name: pa.int64() if name == "breached" else kind for name, kind in _with_errors(found).items()}
    summed.pop("breached_se", None)

    cell = {"stream": pa.string(), "learner": pa.string()}
    of_cells = {name: kind for name, kind in swept.items() if sweeps[name]["role"] in cell}
    labels = cell | {"estimator": pa.string()} | swept
    labels |= {"hindsight": pa.bool_(), "setting": pa.string(), "at_edge": pa.bool_()}
    summary = labels | {"runs": pa.int64(), "diverged": pa.int64()} | _with_errors(MEASURES)
    tables = {
        "summary": summary | {"rmse_ratio": pa.float64()} | summed,
        "second_half": summary | {"rmse_ratio": pa.float64()},
        "over_time": labels | {"step": pa.int64()} | _with_errors(["true_loss", *MEASURES]),
        "tuning": summary | summed,
        "diverged": cell | of_cells | {"seed": pa.int64(), "step": pa.int64()},
    }
    if keep_runs:
        own = {name: pa.bool_() if name in _YES_OR_NO else pa.float64() for name in (*MEASURES, *found)}
        tables["runs"] = labels | {"seed": pa.int64()} | own
    return {name: pa.schema(types) for name, types in tables.items()}


def _with_errors(names: Iterable[str]) -> Types:
    return {name + suffix: pa.float64() for name in names for suffix in ("", "_se")}


def _type_of(column: SweptColumn) -> pa.DataType:
    values = [member["value"] for member in column["members"].values() if member["value"] is not None]
    if values and all(isinstance(value, bool) for value in values):
        return pa.bool_()
    if not values or any(isinstance(value, str | bool) for value in values):
        return pa.string()
    return pa.int64() if all(isinstance(value, int) for value in values) else pa.float64()


TABLES = schemas({}, FINDINGS, keep_runs=True)  # with every column but the swept ones
FORMAT_1 = {
    name: pa.schema([field for field in schema if field.name != "at_edge"])
    for name, schema in schemas({}, (), keep_runs=False).items()
}
PAIRED = pa.schema(
    {"a": pa.string(), "b": pa.string(), "runs": pa.int64()}
    | _with_errors(["difference"])
    | {"won": pa.float64(), "tied": pa.float64()}
)
FIXED_COLUMNS = {name for schema in (*TABLES.values(), PAIRED) for name in schema.names}
