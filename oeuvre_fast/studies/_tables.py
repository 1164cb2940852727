"""A study's tidy tables: their columns, their rows from the totals, and a part of them."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from pyarrow import compute

from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.studies._measures import (
    EARLY,
    FINDINGS,
    FIRST_RUNS,
    MEASURES,
    SECOND_HALF,
    WHOLE_RUN,
    Totals,
    findings_of,
)
from oeuvre_fast.studies._plan import TUNED, Cell, Entry, Plan, lasting
from oeuvre_fast.studies._scoring import EARLIER

TableRow: TypeAlias = dict[str, Any]  # as `to_pylist` gives it; `_schemas` has the types
Columns: TypeAlias = dict[str, Any]  # an array, or a single value that fills its column
Key: TypeAlias = tuple[str, str, str]  # the names of a stream, a learner and an estimator
Value: TypeAlias = bool | int | float | str | None  # of a swept setting

_ROLES = "stream", "learner", "estimator"
_YES_OR_NO = "anytime_miss", "breached", "false_alarm", "detected"  # in one run
_OF_A_RUN = *MEASURES, "true_loss"
SLOPES = "error_slope", "error_slope_se", "theory_slope"
LATE = "second_half_"  # begins the name of a run's measure over that period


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
        "summary": summary | _with_errors(["rmse_ratio"]) | summed | dict.fromkeys(SLOPES, pa.float64()),
        "second_half": summary | _with_errors(["rmse_ratio"]),
        "over_time": labels | {"step": pa.int64()} | _with_errors(["true_loss", *MEASURES]),
        "tuning": summary | summed,
        "diverged": cell | of_cells | {"seed": pa.int64(), "step": pa.int64()},
    }
    own = *MEASURES, *found, "true_loss", *(LATE + name for name in _OF_A_RUN)
    types = {name: pa.bool_() if name in _YES_OR_NO else pa.float64() for name in own}
    tables[_runs_table(keep_runs)] = labels | {"seed": pa.int64()} | types
    return {name: pa.schema(types) for name, types in tables.items()}


def _runs_table(keep_runs: bool) -> str:
    return "runs" if keep_runs else "first_runs"


def _with_errors(names: Iterable[str]) -> dict[str, pa.DataType]:
    return {name + suffix: pa.float64() for name in names for suffix in ("", "_se")}


def _type_of(column: SweptColumn) -> pa.DataType:
    values = [member["value"] for member in column["members"].values() if member["value"] is not None]
    if values and all(isinstance(value, bool) for value in values):
        return pa.bool_()
    if not values or any(isinstance(value, str | bool) for value in values):
        return pa.string()
    return pa.int64() if all(isinstance(value, int) for value in values) else pa.float64()


# With every column but the swept ones.
TABLES = _schemas({}, FINDINGS, keep_runs=True) | _schemas({}, FINDINGS, keep_runs=False)
PAIRED = pa.schema(
    {"a": pa.string(), "b": pa.string(), "runs": pa.int64()}
    | _with_errors(["difference"])
    | {"won": pa.float64(), "tied": pa.float64()}
)
_FIXED_COLUMNS = {name for schema in (*TABLES.values(), PAIRED) for name in schema.names}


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
    array = pa.array(values if isinstance(values, np.ndarray) else [values], from_pandas=True).cast(kind)
    return array if len(array) == length else pa.repeat(array[0], length)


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

    def ratio(*terms: tuple[int, int]) -> tuple[float, float]:
        """Of the RMSEs of two estimators and periods, and its standard error as a share, from runs in pairs."""
        above, below = (rmse[term] for term in terms)
        if not (above > 0 and below > 0):
            return 0 if below > 0 else np.nan, np.nan
        own, other = ((totals.of_each_run(*term)["rmse"] / rmse[term]) ** 2 for term in terms)
        return above / below, np.std(own - other, ddof=1) / (2 * np.sqrt(counts["runs"])) if len(own) > 1 else np.nan

    def beside(i: int, baseline: int | None, place: int) -> Columns:
        value, share = (np.nan, np.nan) if baseline is None else ratio((i, place), (baseline, place))
        return {"rmse_ratio": value, "rmse_ratio_se": value * share}

    def slopes(i: int) -> Columns:
        fall, share = ratio((i, SECOND_HALF), (i, EARLY))
        return {
            "error_slope": np.log(fall or np.nan) / np.log(EARLIER),
            "error_slope_se": share / np.log(EARLIER),
            "theory_slope": _theory(plan, cell, owners[i][1]),
        }

    chosen = {place: [best(entry, place) for entry in cell.entries] for place in (WHOLE_RUN, SECOND_HALF)}
    steps = plan.scored_steps()
    scored = slice(len(steps))
    for name, place in ("summary", WHOLE_RUN), ("second_half", SECOND_HALF):
        baseline = min((i for i in chosen[place] if owners[i][0].tuned), key=rmse[:, place].__getitem__, default=None)
        for i in chosen[place]:
            yield name, 1, row(i, place) | beside(i, baseline, place) | (slopes(i) if place == WHOLE_RUN else {})
    truth = {"step": steps, "true_loss": measures["bias"][-1, scored], "true_loss_se": measures["bias_se"][-1, scored]}
    for i in chosen[WHOLE_RUN]:
        yield "over_time", len(steps), row(i, scored) | truth
    for i, (entry, _) in enumerate(owners):
        if entry.tuned:
            yield "tuning", 1, row(i, WHOLE_RUN)
    yield "diverged", len(diverged), {"seed": diverged[:, 0], "step": diverged[:, 1]}
    for i, late in zip(*chosen.values(), strict=True):
        runs = totals.of_each_run(i, WHOLE_RUN) | totals.findings_of_each_run(i)
        runs |= {LATE + name: values for name, values in totals.of_each_run(late, SECOND_HALF).items()}
        kept = len(runs["rmse"])
        seeds = np.setdiff1d(plan.seeds[: kept + len(diverged)], diverged[:, 0], assume_unique=True)[:kept]
        yield _runs_table(plan.keep_runs), kept, labels(i) | runs | {"seed": seeds}


def _theory(plan: Plan, cell: Cell, estimator: Estimator) -> float | None:
    """The slope of OEUVRE's bound, for a learner whose updates shrink as a power, on steady and independent rows."""
    is_steady = getattr(cell.stream, "correlation", None) == 0 and not cell.stream._changes(plan.steps)
    if is_steady and isinstance(estimator, Oeuvre) and not estimator.anchored:
        with contextlib.suppress(NotImplementedError):
            if isinstance(rate := cell.learner.stability, Stability):
                return 0 - min(rate.power, 1) / 2  # a bare minus would give -0.0
    return None


def runs_by_row(summary: pa.Table, runs: pa.Table) -> dict[Key, pa.Table]:
    """The kept runs of each row of the summary. They lie together, in its order."""
    counts = summary["runs"].to_numpy()
    if len(runs) < counts.sum():
        counts = np.minimum(counts, FIRST_RUNS)
    places = zip(summary.to_pylist(), np.cumsum(counts), counts, strict=True)
    return {key_of(row): runs[end - count : end] for row, end, count in places}


def key_of(row: TableRow) -> Key:
    return row["stream"], row["learner"], row["estimator"]


def selected(
    tables: dict[str, pa.Table], sweeps: dict[str, SweptColumn], wanted: dict[str, object]
) -> dict[str, pa.Table]:
    """`wanted` has a role or a swept column for each key. A swept value leaves alone whatever is not in that sweep."""
    known = {role: tables["summary"][role].unique().to_pylist() for role in _ROLES}
    for key, given in wanted.items():
        values = given if isinstance(given, list) or (key in _ROLES and isinstance(given, tuple)) else [given]
        if key in _ROLES:
            role, kept = key, [name for one in values for name in names_for(str(one), key, known[key], sweeps)]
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


def names_for(given: str, role: str, names: Collection[str], sweeps: dict[str, SweptColumn]) -> list[str]:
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
