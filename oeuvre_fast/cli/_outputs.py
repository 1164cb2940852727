"""The files that a command writes: checks before it starts work, and what becomes of older ones."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from oeuvre_fast._core.files import replacing
from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli._errors import UsageError, require

_CSV_FLAGS = "trace", "predictions"
_NOT_CSV = ".parquet", ".json", ".jsonl", ".ndjson", ".npy", ".gz", ".bz2", ".xz", ".zst", ".tsv", ".xlsx"


def check_outputs(inputs: Sequence[str] = (), **outputs: Path | None) -> None:
    """`outputs` are by the name of their flag."""
    for flag, path in outputs.items():
        if path is None:
            continue
        if flag == "plot":
            picture.check(path)
        if flag == "report":
            require("plot", "--report")
            if path.suffix.lower() not in (".html", ".htm"):
                raise UsageError(f"--report takes a file name that ends in .html; got {str(path)!r}")
        if flag in _CSV_FLAGS and path.suffix.lower() in _NOT_CSV:
            raise UsageError(f"--{flag} writes plain CSV, which {path} would misname")
        if fault := _fault(path, streams=flag in _CSV_FLAGS and not outputs.get("checkpoint")):
            raise UsageError(f"--{flag} {path}: {fault}")
    check_apart(inputs, **outputs)


def check_apart(inputs: Sequence[str | Path], **outputs: Path | None) -> None:
    """No output may be an input or another output, or lie in an input folder, by any link."""
    given = {flag.replace("_", "-"): path for flag, path in outputs.items() if path is not None}
    taken = {_identity(0 if name == "-" else name): "an input" for name in inputs}
    folders = {name: _all_within(name) for name in inputs if given and name != "-" and os.path.isdir(name)}
    for flag, path in given.items():
        places = set(map(_identity, [path, *Path(os.path.realpath(path)).parents]))
        for name, within in folders.items():
            if places & within:
                raise UsageError(f"--{flag} {path} would write in the input folder {name}; give a path outside it")
        what = "the model" if flag == "save" else f"the {flag}"
        if (other := taken.setdefault(_identity(path), what)) != what:
            raise UsageError(f"--{flag} {path} would overwrite {other}")


def sparing(path: Path) -> Path:
    """Where a run that was cut short puts what was meant for `path`. It never replaces an older file."""
    if not has_data(path):
        return path
    spare = _beside(path, "unfinished")
    terminal.say(f"the run did not finish, so {path} keeps what it had, and this run's is {spare}", label="note")
    return spare


@contextlib.contextmanager
def keeping_older(path: Path, is_whole: Callable[[], bool], resumable: bool) -> Iterator[None]:
    """`sparing` for a file that is written as the run goes. One that is `resumable` must keep its name."""
    older, whole = _beside(path, "older"), False
    with open(path, "rb") as source, replacing(older) as copy:
        shutil.copymode(path, copy.name)
        shutil.copyfileobj(source, copy)
    try:
        yield
        whole = is_whole()
    finally:
        if whole:
            older.unlink()
        elif resumable:
            terminal.say(f"the run did not finish, so what {path} had before is kept as {older}", label="note")
        else:
            if (spare := sparing(path)) != path:
                os.replace(os.path.realpath(path), spare)
            os.replace(older, os.path.realpath(path))


def has_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _beside(path: Path, tag: str) -> Path:
    """A free name such as trace.older.csv."""
    path = path.resolve() if path.is_symlink() else path
    names = (f"{path.stem}.{tag}{f'-{k}' * (k > 1)}{path.suffix}" for k in itertools.count(1))
    return next(spare for spare in map(path.with_name, names) if not os.path.lexists(spare))


def _all_within(top: str | Path) -> set[object]:
    found = {_identity(top)}
    for folder, folders, files in os.walk(top, followlinks=True):
        folders[:] = [name for name in folders if _identity(Path(folder, name)) not in found]  # links may go round
        found.update(_identity(Path(folder, name)) for name in folders + files)
    return found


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
