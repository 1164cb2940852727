"""A study's folder: its record of settings and versions, its tables, and its progress while it is unfinished."""

import contextlib
import json
import os
import platform
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from oeuvre_fast._core.files import FORMULA, locked, remove_partials, replacing
from oeuvre_fast._version import __version__
from oeuvre_fast.studies._block import Outcome
from oeuvre_fast.studies._settings import difference
from oeuvre_fast.studies._tables import SCHEMAS

FORMAT_VERSION = 1
TABLE_FORMATS = "parquet", "csv"

_RECORD, _PROGRESS = "study.json", "progress.npz"

Settings: TypeAlias = dict[str, Any]  # a study's, as JSON holds them


class StudyRecord(TypedDict):
    """What study.json holds."""

    format: int
    tables: str | None  # their format, or None until all are written
    versions: dict[str, str]
    settings: Settings


def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "llvmlite", "pyarrow")}
    return {"oeuvre-fast": __version__, "python": platform.python_version(), **libraries}


def checked_format(format: str) -> str:
    if format not in TABLE_FORMATS:
        raise ValueError(f'format must be "parquet" or "csv"; got {format!r}')
    return format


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
            sound = later or (sound and all(isinstance(record[key], dict) for key in ("settings", "versions")))
        except (ValueError, TypeError, KeyError):
            sound = False
        if not sound:
            raise ValueError(f"{path} is damaged, or is not a study's record")
        if later:
            raise ValueError(f"{path} has format version {record['format']}, which needs a later oeuvre-fast")
        return record

    def has_results(self, settings: Settings, format: str) -> bool:
        """Whether this study has finished here, so that nothing need be written."""
        record = self.record() if (self.path / _RECORD).exists() else None
        return record is not None and record["tables"] == format and not difference(record["settings"], settings)

    @contextlib.contextmanager
    def claimed(self, settings: Settings) -> Iterator[StudyRecord]:
        """Make the folder this study's, unless another is running there or has left results, and give its record."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path / _RECORD))
            except BlockingIOError:
                raise ValueError(
                    f"{self.path} is locked: another study is running there. Wait for it, or choose another folder"
                ) from None
            yield self._claim(settings)

    def _claim(self, settings: Settings) -> StudyRecord:
        ours = [_PROGRESS, *(f"{name}.{format}" for name in SCHEMAS for format in TABLE_FORMATS)]
        if not (self.path / _RECORD).exists():
            for name in ours:
                if (self.path / name).exists():
                    raise ValueError(f"{self.path} holds a {name} that is not from this study; choose another folder")
            self._write_record(settings, current_versions(), None)
        record = self.record()
        found = difference(record["settings"], settings)
        if not record["tables"]:
            found = found or difference(record["versions"].get("oeuvre-fast"), __version__, "oeuvre-fast's version")
            if found and not (self.path / _PROGRESS).exists():  # there are no results to mix with
                self._write_record(settings, current_versions(), None)
                return self.record()
        if found:
            raise ValueError(f"{self.path} holds a study with other settings ({found}); choose another folder")
        for name in _RECORD, *ours:
            remove_partials(self.path / name)
        return record

    def write_progress(self, settings: Settings, blocks: int, outcomes: list[Outcome]) -> None:
        arrays = {f"{k}_{i}": array for i, outcome in enumerate(outcomes) for k, array in outcome._asdict().items()}
        with replacing(self.path / _PROGRESS) as file:
            np.savez(file, settings=json.dumps(settings), blocks=blocks, **arrays)

    def read_progress(self, settings: Settings, empty: list[Outcome]) -> tuple[int, list[Outcome]]:
        """How many blocks are done, and what they gave."""
        path = self.path / _PROGRESS
        if not path.exists():
            return 0, empty
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as saved:
                outcomes = [Outcome(*(saved[f"{k}_{i}"] for k in Outcome._fields)) for i in range(len(empty))]
                if saved["settings"].item() == json.dumps(settings):
                    return int(saved["blocks"]), outcomes
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            pass
        raise ValueError(f"{path} is damaged, or is from other settings; delete it to run the study afresh")

    def write_results(
        self, settings: Settings, versions: dict[str, str], tables: dict[str, pa.Table], format: str
    ) -> None:
        for name, table in tables.items():
            with replacing(self.path / f"{name}.{format}") as file:
                if format == "csv":
                    csv.write_csv(_replace_in_text(table, FORMULA, r"'\1"), file)
                else:
                    parquet.write_table(table, file)
        self._write_record(settings, versions, format)
        (self.path / _PROGRESS).unlink(missing_ok=True)

    def read_table(self, name: str, format: str) -> pa.Table:
        path, schema = self.path / f"{name}.{format}", SCHEMAS[name]
        data = pa.BufferReader(path.read_bytes())
        try:
            if format == "csv":
                options = csv.ConvertOptions(column_types=schema)
                table = _replace_in_text(csv.read_csv(data, convert_options=options), "^'(.)", r"\1")
            else:
                table = parquet.ParquetFile(data).read()
            return table.select(schema.names).cast(schema)
        except (pa.ArrowException, KeyError, OSError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None

    def _write_record(self, settings: Settings, versions: dict[str, str], tables: str | None) -> None:
        record = StudyRecord(format=FORMAT_VERSION, tables=tables, versions=versions, settings=settings)
        with replacing(self.path / _RECORD) as file:
            file.write(json.dumps(record, indent=1).encode() + b"\n")


def _replace_in_text(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        compute.replace_substring_regex(column, pattern, replacement) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
