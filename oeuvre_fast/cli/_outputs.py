"""Checks on the files that a command will write, made before it starts work."""

import os
from collections.abc import Sequence
from pathlib import Path

from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli._errors import UsageError

_CSV_FLAGS = "trace", "predictions"
_NOT_CSV = ".parquet", ".json", ".jsonl", ".ndjson", ".npy", ".gz", ".bz2", ".xz", ".zst", ".tsv", ".xlsx"


def check_outputs(inputs: Sequence[str] = (), **outputs: Path | None) -> None:
    """`outputs` are by the name of their flag."""
    taken = {_identity(0 if name == "-" else name): "an input" for name in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        if flag == "plot":
            picture.check(path)
        if flag in _CSV_FLAGS and path.suffix.lower() in _NOT_CSV:
            raise UsageError(f"--{flag} writes plain CSV, which {path} would misname")
        if fault := _fault(path, streams=flag in _CSV_FLAGS and not outputs.get("checkpoint")):
            raise UsageError(f"--{flag} {path}: {fault}")
        what = "the model" if flag == "save" else f"the {flag}"
        if (other := taken.setdefault(_identity(path), what)) != what:
            raise UsageError(f"--{flag} {path} would overwrite {other}")


def _fault(path: Path, streams: bool) -> str | None:
    if str(path) == "-":
        return "give the name of a file"
    if path.is_dir():
        return "this is a folder"
    if path.exists() and not path.is_file():
        return None if streams else "this is not a regular file"
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    return None if os.access(path if path.exists() else path.parent, os.W_OK) else "it cannot be written"


def _identity(file: int | str | Path) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return file if isinstance(file, int) else os.path.realpath(file)
    return status.st_dev, status.st_ino
