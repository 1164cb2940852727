"""A study's folder: its record of settings and versions, its tables, and the totals from which it goes on."""

import contextlib
import io
import json
import os
import platform
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from oeuvre_fast._core.files import FORMULA, locked, remove_partials, replacing
from oeuvre_fast._version import __version__
from oeuvre_fast.studies._schemas import FORMAT_1, TABLES
from oeuvre_fast.studies._settings import Settings, difference, seeds_of
from oeuvre_fast.studies._totals import Totals

FORMAT_VERSION = 2
TABLE_FORMATS = "parquet", "csv"

_RECORD = "study.json"
_PROGRESS, _TOTALS = "progress.npz", "totals.npz"  # totals, while a study is under way and once it has finished


class StudyRecord(TypedDict):
    """What study.json holds."""

    format: int
    tables: str | None  # their format, or None until all are written
    versions: dict[str, str]
    settings: Settings
    columns: NotRequired[dict[str, dict[str, str]]]  # each table's, with their types; format 1 had `FORMAT_1`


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


class Folder:
    """Every file is replaced in one step, and the record names the tables' format only once all are written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def record(self) -> StudyRecord:
        path = self.path / _RECORD
        try:
            record = json.loads(path.read_bytes())
            later = record["format"] > FORMAT_VERSION
            sound = later or record["tables"] in (None, *TABLE_FORMATS)
            sound = later or (sound and isinstance(record["versions"], dict))
            sound = later or (sound and bool(seeds_of(record["settings"]) and _schemas_in(record)))
        except (ValueError, TypeError, KeyError, AttributeError):
            sound = False
        if not sound:
            raise ValueError(f"{path} is damaged, or is not a study's record")
        if later:
            raise ValueError(f"{path} has format version {record['format']}, which needs a later oeuvre-fast")
        return record

    def has_results(self, settings: Settings, format: str) -> bool:
        """Whether this study has finished here, so that nothing need be written."""
        record = self.record() if (self.path / _RECORD).exists() else None
        return record is not None and record["tables"] == format and is_finished(record, settings)

    @contextlib.contextmanager
    def claimed(self, settings: Settings, *, more_seeds: bool = False) -> Iterator[StudyRecord]:
        """Make the folder this study's, unless another is running there or has left results, and give its record."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path / _RECORD))
            except BlockingIOError:
                raise ValueError(
                    f"{self.path} is locked: another study is running there. Wait for it, or choose another folder"
                ) from None
            yield self._claim(settings, more_seeds)

    def _claim(self, settings: Settings, more_seeds: bool) -> StudyRecord:
        ours = [_PROGRESS, _TOTALS, *_files_of(TABLES)]
        if not (self.path / _RECORD).exists():
            for name in ours:
                if (self.path / name).exists():
                    raise ValueError(f"{self.path} holds a {name} that is not from this study; choose another folder")
            self._write_record(settings, current_versions())
        record = self.record()
        found = difference(record["settings"], settings, more_seeds=more_seeds)
        release = record["versions"].get("oeuvre-fast")
        if not found and release != __version__ and not is_finished(record, settings):
            found = f"oeuvre-fast's version is {release} there, and {__version__} here"
        if found and not record["tables"] and not (self.path / _PROGRESS).exists():  # there are no results to mix with
            self._write_record(settings, current_versions())
            return self.record()
        if found:
            remedy = "ask for at least as many seeds, or " if more_seeds and found.startswith("seeds/stop") else ""
            raise ValueError(f"{self.path} holds a study with other settings ({found}); {remedy}choose another folder")
        for name in _RECORD, *ours:
            remove_partials(self.path / name)
        return record

    def write_progress(self, settings: Settings, totals: list[Totals]) -> None:
        with replacing(self.path / _PROGRESS) as file:
            file.write(packed(settings, totals))

    def has_totals(self) -> bool:
        return any((self.path / name).exists() for name in (_PROGRESS, _TOTALS))

    def restore(self, settings: Settings, totals: list[Totals]) -> None:
        """Bring new totals up to the runs that are done."""
        if not self.has_totals():
            return
        path = self.path / (_PROGRESS if (self.path / _PROGRESS).exists() else _TOTALS)
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as saved:
                stored = json.loads(saved["settings"].item())
                for i, one in enumerate(totals):
                    one.restore({name: saved[key] for name in one.arrays() if (key := f"{name}_{i}") in saved})
            fewer, more = sorted([stored, settings], key=lambda one: len(seeds_of(one)))
            sound = not difference(fewer, more, more_seeds=True)
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            sound = False
        if not sound:
            raise ValueError(f"{path} is damaged, or is from other settings; delete it to run the study afresh")
        if (done := max(one.done for one in totals)) > len(seeds_of(settings)):
            raise ValueError(f"the study in {self.path} has already run {done:,} seeds; ask for at least that many")

    def write_results(
        self,
        settings: Settings,
        versions: dict[str, str],
        tables: dict[str, pa.Table],
        totals: bytes | None,
        format: str,
    ) -> None:
        record = self.record()
        is_new = not is_finished(record, settings)
        if is_new and record["tables"]:  # they are of fewer seeds, and must never be read together with the new ones
            self._write_record(settings, versions)
            for name in _files_of(tables):
                (self.path / name).unlink(missing_ok=True)
        for name, table in tables.items():
            with replacing(self.path / f"{name}.{format}") as file:
                if format == "csv":
                    csv.write_csv(_replace_in_text(table, FORMULA, r"'\1"), file)
                else:
                    parquet.write_table(table, file)
        if totals is not None:
            with replacing(self.path / _TOTALS) as file:
                file.write(totals)
        self._write_record(settings, versions, format, tables)
        if is_new:
            (self.path / _PROGRESS).unlink(missing_ok=True)

    def read_tables(self, record: StudyRecord) -> dict[str, pa.Table]:
        return {name: self._read_table(name, record["tables"], one) for name, one in _schemas_in(record).items()}

    def read_totals(self) -> bytes | None:
        """Those of the finished study. Format 1 kept none."""
        return path.read_bytes() if (path := self.path / _TOTALS).exists() else None

    def _read_table(self, name: str, format: str | None, schema: pa.Schema) -> pa.Table:
        path = self.path / f"{name}.{format}"
        data = pa.BufferReader(path.read_bytes())
        try:
            if format == "csv":
                options = csv.ConvertOptions(
                    column_types=schema, strings_can_be_null=True, quoted_strings_can_be_null=False
                )
                table = _replace_in_text(csv.read_csv(data, convert_options=options), "^'(.)", r"\1")
            else:
                table = parquet.ParquetFile(data).read()
            return table.select(schema.names).cast(schema)
        except (pa.ArrowException, KeyError, OSError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None

    def _write_record(
        self,
        settings: Settings,
        versions: dict[str, str],
        format: str | None = None,
        tables: dict[str, pa.Table] | None = None,
    ) -> None:
        record = StudyRecord(format=FORMAT_VERSION, tables=format, versions=versions, settings=settings)
        if tables:
            record["columns"] = {name: {f.name: str(f.type) for f in table.schema} for name, table in tables.items()}
        with replacing(self.path / _RECORD) as file:
            file.write(json.dumps(record, indent=1).encode() + b"\n")


def is_finished(record: StudyRecord, settings: Settings) -> bool:
    """Whether the record is of this very study, with all its tables."""
    return bool(record["tables"]) and not difference(record["settings"], settings)


def _files_of(tables: Iterable[str]) -> list[str]:
    return [f"{name}.{format}" for name in tables for format in TABLE_FORMATS]


def _schemas_in(record: StudyRecord) -> dict[str, pa.Schema]:
    if "columns" not in record:
        return FORMAT_1
    names = [name for name in TABLES if name in FORMAT_1 or name in record["columns"]]
    return {name: pa.schema({k: pa.type_for_alias(v) for k, v in record["columns"][name].items()}) for name in names}


def _replace_in_text(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        compute.replace_substring_regex(column, pattern, replacement) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
