"""A study's tidy tables: their columns, their rows from the totals, a part of them, and paired comparisons."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from pyarrow import compute

from oeuvre_fast.studies._measures import FINDINGS, MEASURES, SECOND_HALF, WHOLE_RUN, Totals, findings_of
from oeuvre_fast.studies._plan import TUNED, Cell, Entry, Plan, lasting

TableRow: TypeAlias = dict[str, Any]  # as `to_pylist` gives it; `_schemas` has the types
Columns: TypeAlias = dict[str, Any]  # an array, or a single value that fills its column
Value: TypeAlias = bool | int | float | str | None  # of a swept setting

_ROLES = "stream", "learner", "estimator"
_YES_OR_NO = "anytime_miss", "breached", "false_alarm", "detected"  # in one run
_LOWER_IS_BETTER = "rmse", "mae", "width", "anytime_width", "delay"


class SweptMember(TypedDict):
    value: Value
    sweep: str  # the name of its sweep
    series: str  # the name that it shares with the members that differ from it only in this column


class SweptColumn(TypedDict):
    """As a study's settings hold it."""

    role: str
    members: dict[str, SweptMember]  # by name


def swept_columns(cells: list[Cell]) -> dict[str, SweptColumn]:
    """A setting whose name is taken or shared goes by its role too."""
    places = [("stream", cell.stream_name, cell.stream_place) for cell in cells]
    places += [("learner", cell.learner_name, cell.learner_place) for cell in cells]
    places += [("estimator", entry.name, entry.place) for cell in cells for entry in cell.entries]
    members: dict[tuple[str, str], dict[str, SweptMember]] = {}
    for role, name, place in places:
        if place is None:
            continue
        for key, value in place.values.items():
            member = SweptMember(value=_plain_value(value), sweep=lasting(place.sweep), series=lasting(place.name(key)))
            members.setdefault((role, key), {})[name] = member
    uses = Counter([*_FIXED_COLUMNS, *(key for _, key in members)])
    columns: dict[str, SweptColumn] = {}
    for role, key in sorted(members, key=lambda pair: _ROLES.index(pair[0])):
        column = key
        while uses[column] > (column == key):
            column = f"{role}_{column}"
        columns[column] = SweptColumn(role=role, members=members[role, key])
    return columns


def _plain_value(value: object) -> Value:
    return value if value is None or isinstance(value, bool | int | float | str) else lasting(repr(value))


def _schemas(sweeps: dict[str, SweptColumn], findings: Collection[str], keep_runs: bool) -> dict[str, pa.Schema]:
    """Those of a study with these swept columns, in which these findings apply to some estimator.

    They are stored, so a change of name or type needs a new format.
    """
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


def _with_errors(names: Iterable[str]) -> dict[str, pa.DataType]:
    return {name + suffix: pa.float64() for name in names for suffix in ("", "_se")}


def _type_of(column: SweptColumn) -> pa.DataType:
    values = [member["value"] for member in column["members"].values() if member["value"] is not None]
    if values and all(isinstance(value, bool) for value in values):
        return pa.bool_()
    if not values or any(isinstance(value, str | bool) for value in values):
        return pa.string()
    return pa.int64() if all(isinstance(value, int) for value in values) else pa.float64()


TABLES = _schemas({}, FINDINGS, keep_runs=True)  # with every column but the swept ones
FORMAT_1 = {
    name: pa.schema([field for field in schema if field.name != "at_edge"])
    for name, schema in _schemas({}, (), keep_runs=False).items()
}
_PAIRED = pa.schema(
    {"a": pa.string(), "b": pa.string(), "runs": pa.int64()}
    | _with_errors(["difference"])
    | {"won": pa.float64(), "tied": pa.float64()}
)
_FIXED_COLUMNS = {name for schema in (*TABLES.values(), _PAIRED) for name in schema.names}


def make_tables(plan: Plan, totals: list[Totals], sweeps: dict[str, SweptColumn]) -> dict[str, pa.Table]:
    findings = {name for cell in plan.cells for one in cell.estimators for name in findings_of(one, plan.anytime)}
    layout = _schemas(sweeps, findings, plan.keep_runs)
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
    measures, findings, diverged = totals.measures(), totals.findings(), totals.diverged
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
        seeds = np.setdiff1d(plan.seeds, diverged[:, 0], assume_unique=True)
        for i in chosen:
            yield "runs", len(seeds), labels(i) | {"seed": seeds} | totals.of_each_run(i)


def selected(
    tables: dict[str, pa.Table], sweeps: dict[str, SweptColumn], wanted: dict[str, object]
) -> dict[str, pa.Table]:
    """`wanted` has a role or a swept column for each key. A swept value leaves alone whatever is not in that sweep."""
    known = {role: tables["summary"][role].unique().to_pylist() for role in _ROLES}
    for key, given in wanted.items():
        values = given if isinstance(given, list) or (key in _ROLES and isinstance(given, tuple)) else [given]
        if key in _ROLES:
            role, kept = key, [name for one in values for name in _names_for(str(one), key, known[key], sweeps)]
        elif key in sweeps:
            role, members = sweeps[key]["role"], sweeps[key]["members"]
            tried, values = list(dict.fromkeys(one["value"] for one in members.values())), [*map(_plain_value, values)]
            if missing := [value for value in values if value not in tried]:
                raise ValueError(f"{key} was never {missing[0]!r}; choose from {', '.join(map(repr, tried))}")
            kept = [name for name in known[role] if name not in members or members[name]["value"] in values]
        else:
            raise ValueError(f"cannot select by {key!r}; choose from {', '.join([*_ROLES, *sweeps])}")
        tables = {name: _having(table, role, kept) for name, table in tables.items()}
    if not tables["summary"].num_rows:
        raise ValueError(f"no results have all of {wanted}")
    return tables


def _names_for(given: str, role: str, names: Collection[str], sweeps: dict[str, SweptColumn]) -> list[str]:
    """Those that a user means by `given`: its own name, which need not say that it is tuned, or that of its sweep."""
    if given in names:
        return [given]
    meant = {f"{given}{TUNED}"}
    for column in sweeps.values():
        if column["role"] == role:
            meant |= {name for name, member in column["members"].items() if member["sweep"] == given}
    if not (found := [name for name in names if name in meant]):
        known = ", ".join(repr(name.removesuffix(TUNED)) for name in names)
        raise ValueError(f"no {role} is called {given!r}; choose from {known}")
    return found


def _having(table: pa.Table, role: str, names: list[str]) -> pa.Table:
    if role not in table.column_names:
        return table
    return table.filter(compute.is_in(table[role], pa.array(names, pa.string())))


def paired(summary: pa.Table, runs: pa.Table, sweeps: dict[str, SweptColumn], a: str, b: str, measure: str) -> pa.Table:
    measures = [name for name in _LOWER_IS_BETTER if name in runs.column_names]
    if measure not in measures:
        raise ValueError(f"measure must be one in which lower is better: {', '.join(measures)}; got {measure!r}")
    known = summary["estimator"].unique().to_pylist()
    sides = (_names_for(given, "estimator", known, sweeps) for given in (a, b))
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
    return pa.Table.from_pylist(rows, pa.schema([*fields, *_PAIRED]))


def _compared(differences: np.ndarray) -> TableRow:
    """Over the runs in which both have the measure."""
    differences = differences[~np.isnan(differences)]
    row: TableRow = {"runs": len(differences)}
    if len(differences):
        row |= {"difference": differences.mean(), "won": (differences < 0).mean(), "tied": (differences == 0).mean()}
    if len(differences) > 1:
        row["difference_se"] = differences.std(ddof=1) / np.sqrt(len(differences))
    return row
