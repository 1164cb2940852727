"""What is kept of a study: its settings as plain data, which are compared before it resumes, and its folder."""

import contextlib
import hashlib
import inspect
import io
import json
import os
import platform
import site
import sys
import sysconfig
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from oeuvre_fast._core import catalogue, component
from oeuvre_fast._core.component import Component
from oeuvre_fast._core.errors import warn
from oeuvre_fast._core.files import FORMULA, locked, remove_partials, replacing
from oeuvre_fast._core.settings import Difference, first_difference
from oeuvre_fast._jit.compose import PACKAGE, is_built_in
from oeuvre_fast._version import __version__
from oeuvre_fast.checkpoint._encoding import Json
from oeuvre_fast.studies._measures import FINDINGS, Totals
from oeuvre_fast.studies._plan import Plan
from oeuvre_fast.studies._table_stream import STREAMS
from oeuvre_fast.studies._tables import SLOPES, TABLES, swept_columns

_LIBRARIES = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
_NEW_IN_FORMAT_2: dict[str, Json] = {
    "burn_in": 0,
    "log_points": None,
    "anytime": False,
    "keep_runs": False,
    "sweeps": {},
}

Settings: TypeAlias = dict[str, Any]  # a study's, as JSON holds them


def settings_of(plan: Plan) -> Settings:
    cells = plan.cells
    return {
        "steps": plan.steps,
        "every": plan.every,
        "seeds": {"start": plan.seeds.start, "stop": plan.seeds.stop, "step": plan.seeds.step},
        "level": plan.level,
        "max_loss": plan.max_loss,
        "streams": _plain({cell.stream_name: cell.stream for cell in cells}),
        "learners": _plain({cell.learner_name: cell.learner for cell in cells}),
        "estimators": _plain({c.learner_name: {entry.name: entry.candidates for entry in c.entries} for c in cells}),
        "burn_in": plan.burn_in,
        "log_points": plan.log_points,
        "anytime": plan.anytime,
        "keep_runs": plan.keep_runs,
        "sweeps": _plain(swept_columns(cells)),
    }


def _difference(stored: Settings, new: Settings, *, more_seeds: bool = False) -> Difference | None:
    """The first way in which two sets of settings differ. Order counts, since it orders the results.

    With `more_seeds`, the new seeds may go on past the stored ones.
    """
    if more_seeds and seeds_of(new)[: len(seeds_of(stored))] == seeds_of(stored):
        stored = stored | {"seeds": new["seeds"]}
    return first_difference(_brought_up_to_date(stored), _brought_up_to_date(new))


def _in_words(found: Difference) -> str:
    path, there, here = found
    if isinstance(there, dict) and isinstance(here, dict):
        there, here = (side.get("type", list(side)) for side in (there, here))
    place = "/".join(map(str, path)) or "the list of settings"
    return f"{place} is {json.dumps(there)[:200]} there, and {json.dumps(here)[:200]} here"


def seeds_of(settings: Settings) -> range:
    return range(*(settings["seeds"][key] for key in ("start", "stop", "step")))


def _brought_up_to_date(settings: Settings) -> Json:
    """With the default of each argument that the study, or a built-in class, has gained since they were stored."""
    missing = {key: value for key, value in _NEW_IN_FORMAT_2.items() if key not in settings}
    return _with_defaults(settings | missing, catalogue.by_checkpoint_name(Component) | STREAMS)


def _with_defaults(value: Json, classes: dict[str, type[Component]]) -> Json:
    if isinstance(value, list):
        return [_with_defaults(item, classes) for item in value]
    if not isinstance(value, dict):
        return value
    if cls := classes.get(str(value.get("type"))):
        parameters = (one for one in inspect.signature(cls).parameters.values() if one.default is not one.empty)
        value = {"type": value["type"]} | {one.name: _plain(one.default) for one in parameters} | value
    return {key: _with_defaults(item, classes) for key, item in value.items()}


def _plain(value: object, within: tuple[int, ...] = ()) -> Json:
    """Data and users' code are stood for by digests. `within` guards against code that refers to itself."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return repr(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in within:
        return "..."
    within = *within, id(value)
    if isinstance(value, np.ndarray):
        data = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
        return {"shape": list(value.shape), "dtype": str(value.dtype), "sha256": hashlib.sha256(data).hexdigest()}
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, within) for item in value), key=json.dumps)
    if isinstance(value, MethodType) and not isinstance(value.__self__, type):
        return _plain([value.__func__, value.__self__], within)
    for inner in "fget", "__func__", "py_func":  # of a property, a static method, and a Numba function
        value = getattr(value, inner, value)
    if isinstance(value, type | FunctionType):
        return value.__name__ if is_built_in(value) else f"{value.__name__} {_code_digest(value, within)}"
    if isinstance(value, Mapping):
        return {str(key): _plain(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
        return [_plain(item, within) for item in value]
    if isinstance(value, Component):
        fields = component.settings_of(value)
    elif hasattr(value, "_asdict"):
        fields = value._asdict()
    elif callable(value) and hasattr(value, "__dict__"):
        fields = {"args": getattr(value, "args", ()), "keywords": getattr(value, "keywords", {}), **vars(value)}
        fields["func"] = getattr(value, "func", None)  # these three are a functools.partial's
    elif hasattr(value, "__dict__") and (isinstance(value, SimpleNamespace) or _is_users(type(value).__module__)):
        fields = vars(value)
    else:
        return repr(value) if isinstance(value, bytes | range | complex | np.ufunc) else type(value).__name__
    return {"type": _plain(type(value), within)} | {str(key): _plain(item, within) for key, item in fields.items()}


def _code_digest(thing: type | FunctionType, within: tuple[int, ...]) -> str:
    """Of what a user's function or class does: its code, and the values and the code beside it that it refers to."""
    if isinstance(thing, type):
        members = {k: v for cls in thing.__mro__[::-1] if not is_built_in(cls) for k, v in vars(cls).items()}
        kept = (k for k, v in members.items() if not k.startswith("__") or (k in ("__init__", "__call__")))
        parts: list[object] = [(k, members[k]) for k in sorted(kept) if _is_near(members[k], thing)]
    else:
        codes = list(_codes(thing.__code__))
        names = [name for code in codes for name in code.co_names]
        used = [thing.__globals__.get(name) for name in names] + [c.cell_contents for c in thing.__closure__ or ()]
        modules = [vars(one) for one in used if isinstance(one, ModuleType) and _is_users(one.__name__)]
        used += [module[name] for module in modules for name in names if name in module]
        parts = [[code.co_code, code.co_consts] for code in codes]
        parts += [names, thing.__defaults__, thing.__kwdefaults__, [one for one in used if _is_near(one, thing)]]
    return hashlib.sha256(json.dumps(_plain(parts, within)).encode()).hexdigest()[:16]


def _is_near(value: object, owner: type | FunctionType) -> bool:
    """Whether it is data, or code from the owner's module or another of the user's: libraries are not followed."""
    module = getattr(value, "__module__", None) or ""
    return not callable(value) or module == owner.__module__ or _is_users(module)


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    installed = not file or file.startswith(_LIBRARIES) or module.partition(".")[0] == PACKAGE
    return module == "__main__" or not installed


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


# The folder: a record of the settings and versions, the tables, and the totals from which a study goes on.

FORMAT_VERSION = 3
TABLE_FORMATS = "parquet", "csv"

_RECORD = "study.json"
_PROGRESS, _TOTALS = "progress.npz", "totals.npz"  # totals, while a study is under way and once it has finished
_SAVE_SECONDS = 2.0
_SLOW_SAVE = 0.2  # seconds; a save that takes longer, as of many kept runs, comes that much less often

_SINCE_FORMAT_1 = {"at_edge", "rmse_ratio_se", *FINDINGS, *SLOPES}
_FORMAT_1 = {
    name: pa.schema([one for one in TABLES[name] if not {one.name, one.name.removesuffix("_se")} & _SINCE_FORMAT_1])
    for name in ("summary", "second_half", "over_time", "tuning", "diverged")
}

Fields: TypeAlias = dict[str, Any]  # of `Results`


class StudyRecord(TypedDict):
    """What study.json holds."""

    format: int
    tables: str | None  # their format, or None until all are written
    versions: dict[str, str]
    settings: Settings
    columns: NotRequired[dict[str, dict[str, str]]]  # each table's, with their types; format 1 had `_FORMAT_1`


def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "llvmlite", "pyarrow")}
    return {"oeuvre-fast": __version__, "python": platform.python_version(), **libraries}


def checked_format(format: str) -> str:
    if format not in TABLE_FORMATS:
        raise ValueError(f'format must be "parquet" or "csv"; got {format!r}')
    return format


def packed(settings: Settings, totals: list[Totals]) -> bytes:
    """The totals of every cell, as a folder holds them."""
    arrays = {f"{name}_{i}": array for i, one in enumerate(totals) for name, array in one.arrays().items()}
    np.savez(file := io.BytesIO(), settings=json.dumps(settings), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def read_results(folder: str | os.PathLike[str]) -> Fields:
    folder = Path(folder)
    record = _read_record(folder)
    if not (format := record["tables"]):
        raise ValueError(f"the study in {folder} is unfinished; run it again with that folder to resume it")
    tables = {name: _read_table(folder / f"{name}.{format}", schema) for name, schema in _schemas_in(record).items()}
    totals = path.read_bytes() if (path := folder / _TOTALS).exists() else None  # format 1 kept none
    return {**tables, "settings": record["settings"], "versions": record["versions"], "_totals": totals}


class Folder:
    """The folder of the study with these settings.

    Every file is replaced in one step, and the record names the tables' format only once all are written.
    """

    def __init__(self, path: str | os.PathLike[str], settings: Settings) -> None:
        self._path, self._settings = Path(path), settings
        self._saved, self._due = 0, 0.0  # the runs in its totals, and the time for the next save

    def finished_format(self) -> str | None:
        """That of the tables, if this very study has written them all."""
        record = _read_record(self._path) if self._has(_RECORD) else None
        return record["tables"] if record and not _difference(record["settings"], self._settings) else None

    @contextlib.contextmanager
    def claimed(self, *, more_seeds: bool = False) -> Iterator[None]:
        """Make the folder this study's, unless another is running there or has left results."""
        self._path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self._path / _RECORD))
            except BlockingIOError:
                raise ValueError(
                    f"{self._path} is locked: another study is running there. Wait for it, or choose another folder"
                ) from None
            self._claim(more_seeds)
            yield

    def _claim(self, more_seeds: bool) -> None:
        ours = [_PROGRESS, _TOTALS, *_files_of(TABLES)]
        if not self._has(_RECORD):
            if name := next(filter(self._has, ours), None):
                raise ValueError(f"{self._path} holds a {name} that is not from this study; choose another folder")
            self._write_record(current_versions())
        record = _read_record(self._path)
        if refusal := self._refusal(record, more_seeds):
            if record["tables"] or self._has(_PROGRESS):
                raise ValueError(f"{self._path} holds a study with other settings {refusal}")
            self._write_record(current_versions())  # there are no results to mix with
        for name in _RECORD, *ours:
            remove_partials(self._path / name)

    def _refusal(self, record: StudyRecord, more_seeds: bool) -> str | None:
        """Why this study cannot go on from that of the record, and what to do."""
        if found := _difference(record["settings"], self._settings, more_seeds=more_seeds):
            remedy = "ask for at least as many seeds, or " * (more_seeds and found.path == ("seeds", "stop"))
            return f"({_in_words(found)}); {remedy}choose another folder"
        if (release := record["versions"].get("oeuvre-fast")) != __version__ and not self.finished_format():
            return f"(oeuvre-fast's version is {release} there, and {__version__} here); choose another folder"
        return None

    def restore(self, totals: list[Totals]) -> None:
        """Bring new totals up to the runs that are done."""
        name = next(filter(self._has, (_PROGRESS, _TOTALS)), None)
        if name and not self._read_totals(self._path / name, totals):
            warn(f"an earlier release scored the runs in {self._path} in another way, so every seed runs again")
        elif not name and _read_record(self._path)["tables"]:
            warn(f"the results in {self._path} came without totals, so every seed runs again")
        if (done := max(one.done for one in totals)) > len(seeds_of(self._settings)):
            raise ValueError(f"the study in {self._path} has already run {done:,} seeds; ask for at least that many")
        self._saved, self._due = sum(one.done for one in totals), time.monotonic() + _SAVE_SECONDS

    def save_progress(self, totals: list[Totals], *, if_due: bool = False) -> None:
        began = time.monotonic()
        if (began >= self._due or not if_due) and (done := sum(one.done for one in totals)) > self._saved:
            self._write(_PROGRESS, packed(self._settings, totals))
            ended = time.monotonic()
            self._saved, self._due = done, ended + _SAVE_SECONDS * max(1, (ended - began) / _SLOW_SAVE)

    def write_results(self, results: Fields, format: str) -> None:
        tables = {name: table for name in TABLES if (table := results.get(name)) is not None}
        is_new = not self.finished_format()
        if is_new and _read_record(self._path)["tables"]:
            self._write_record(results["versions"])  # those are of fewer seeds, and must never be read with the new
            for name in _files_of(tables):
                (self._path / name).unlink(missing_ok=True)
        for name, table in tables.items():
            with replacing(self._path / f"{name}.{format}") as file:
                if format == "csv":
                    csv.write_csv(_replace_in_text(table, FORMULA, r"'\1"), file)
                else:
                    parquet.write_table(table, file)
        if totals := results.get("_totals"):
            self._write(_TOTALS, totals)
        self._write_record(results["versions"], format, tables)
        if is_new:
            (self._path / _PROGRESS).unlink(missing_ok=True)

    def _read_totals(self, path: Path, totals: list[Totals]) -> bool:
        """Whether they can be gone on from. Those of formats 1 and 2 gave every scored step the same weight."""
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as saved:
                stored = json.loads(saved["settings"].item())
                if "kept_means_0" not in saved:
                    return False
                for i, one in enumerate(totals):
                    one.restore({name: saved[f"{name}_{i}"] for name in one.arrays()})
            fewer, more = sorted([stored, self._settings], key=lambda one: len(seeds_of(one)))
            sound = not _difference(fewer, more, more_seeds=True)
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            sound = False
        if not sound:
            raise ValueError(f"{path} is damaged, or is from other settings; delete it to run the study afresh")
        return True

    def _write_record(
        self, versions: dict[str, str], format: str | None = None, tables: dict[str, pa.Table] | None = None
    ) -> None:
        record = StudyRecord(format=FORMAT_VERSION, tables=format, versions=versions, settings=self._settings)
        if tables:
            record["columns"] = {name: {f.name: str(f.type) for f in table.schema} for name, table in tables.items()}
        self._write(_RECORD, json.dumps(record, indent=1).encode() + b"\n")

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self._path / name) as file:
            file.write(content)

    def _has(self, name: str) -> bool:
        return (self._path / name).exists()


def _read_record(folder: Path) -> StudyRecord:
    path = folder / _RECORD
    try:
        record = json.loads(path.read_bytes())
        later = record["format"] > FORMAT_VERSION
        sound = later or (
            record["tables"] in (None, *TABLE_FORMATS)
            and isinstance(record["versions"], dict)
            and bool(seeds_of(record["settings"]) and _schemas_in(record))
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        sound = False
    if not sound:
        raise ValueError(f"{path} is damaged, or is not a study's record")
    if later:
        raise ValueError(f"{path} has format version {record['format']}, which needs a later oeuvre-fast")
    return record


def _read_table(path: Path, schema: pa.Schema) -> pa.Table:
    data = pa.BufferReader(path.read_bytes())
    try:
        if path.suffix == ".csv":
            options = csv.ConvertOptions(
                column_types=schema, strings_can_be_null=True, quoted_strings_can_be_null=False
            )
            table = _replace_in_text(csv.read_csv(data, convert_options=options), "^'(.)", r"\1")
        else:
            table = parquet.ParquetFile(data).read()
        return table.select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError, OSError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _files_of(tables: Iterable[str]) -> list[str]:
    return [f"{name}.{format}" for name in tables for format in TABLE_FORMATS]


def _schemas_in(record: StudyRecord) -> dict[str, pa.Schema]:
    if "columns" not in record:
        return _FORMAT_1
    names = [name for name in TABLES if name in _FORMAT_1 or name in record["columns"]]
    return {name: pa.schema({k: pa.type_for_alias(v) for k, v in record["columns"][name].items()}) for name in names}


def _replace_in_text(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        compute.replace_substring_regex(column, pattern, replacement) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
