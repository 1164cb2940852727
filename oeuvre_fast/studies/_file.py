"""Study files. A file chooses among the library's classes by name, and gives their arguments; it runs no code."""

import contextlib
import difflib
import functools
import inspect
import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from oeuvre_fast import io
from oeuvre_fast._core import catalogue
from oeuvre_fast._core.component import Component
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import Loss
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.studies._plan import Sweep, Tuned, usual_name
from oeuvre_fast.studies._table_stream import STREAMS, Table

T = TypeVar("T")

TomlTable: TypeAlias = dict[str, Any]  # its values go to constructors, which check them

# Those that `--estimator` takes, and the monitor. The library's default is listed first.
_ESTIMATORS: dict[str, type[Estimator]] = {"Oeuvre": Oeuvre}
_ESTIMATORS |= {cls.__name__: cls for cls in (*catalogue.by_command_name(Estimator).values(), Monitor)}
_NOT_FOR_FILES = {"paths", "weight", "shuffle", "seed", "resume", "append", "stop", "progress"}  # of `io.read`


def read_study(
    study: Callable[..., T], path: str | os.PathLike[str], changes: Mapping[str, object]
) -> tuple[T, list[Path]]:
    """The study, and the files that it was read from: its own, and those of its tables."""
    files = [Path(path)]
    readers: dict[str, Callable[[TomlTable], object]] = {
        "streams": functools.partial(_stream, files=files),
        "learners": _learner,
        "estimators": _estimator,
    }
    with _at(os.fspath(path)):
        try:
            settings = tomllib.loads(Path(path).read_bytes().decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(f"this is not TOML: {error}") from None
        _check_keys(settings, _parameters(study))
        for section, read in readers.items():
            settings[section] = _section(section, settings.get(section), read)
        return study(**settings | dict(changes)), files


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    """Say where in the file an error lies."""
    try:
        yield
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ValueError(f"{place}: {error}") from None


def _section(section: str, tables: object, read: Callable[[TomlTable], object]) -> dict[str, object]:
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"it needs one or more tables headed [[{section}]]")
    named: dict[str, object] = {}
    for position, table in enumerate(tables, 1):
        with _at(f"[[{section}]] number {position}"):
            one = read(table)
            name = table.get("name", usual_name(one))
            if not isinstance(name, str):
                raise ValueError(f"name must be text; got {name!r}")
            if name in named:
                raise ValueError(f"an earlier one is also {name}; tell them apart with the key name")
            named[name] = one
    return named


def _stream(table: TomlTable, files: list[Path]) -> object:
    """`files` begins with the study's, and gains any that is read."""
    cls = _class_of(table, STREAMS)
    if cls is not Table:
        return _made(cls, cls, *_arguments(table, _parameters(cls), "name"))

    def read(path: object = None, **arguments: Any) -> Table:
        if not isinstance(path, str):
            raise ValueError('a Table needs its file, as path = "..."')
        files.append(files[0].parent / path)
        return Table.read(files[-1].absolute(), **arguments)

    options = [name for name in _parameters(io.read) if name not in _NOT_FOR_FILES]
    return _made(cls, read, *_arguments(table, _parameters(Table.read) + options, "name"))


def _learner(table: TomlTable, base: type[Component] = Learner, own_keys: tuple[str, ...] = ("name",)) -> object:
    """A learner, or a loss. An argument that is a table is the learner within a wrapper, or a loss."""

    def part(key: str, value: object) -> object:
        with _at(key):
            return _learner(value, Learner if key == "learner" else Loss, ()) if isinstance(value, dict) else value

    cls = _class_of(table, catalogue.by_name(base))
    fixed, swept = _arguments(table, _parameters(cls), *own_keys)
    fixed = {key: part(key, value) for key, value in fixed.items()}
    return _made(cls, cls, fixed, {key: [part(key, value) for value in values] for key, values in swept.items()})


def _estimator(table: TomlTable) -> object:
    cls, tune = _class_of(table, _ESTIMATORS), table.get("tune", False)

    def make(**arguments: object) -> object:
        if tune is False:
            return _AtLearnersRate(cls, arguments) if arguments.get("stability") == "learner" else cls(**arguments)
        if tune is True and not arguments:
            return Tuned(cls)
        if not isinstance(tune, dict):
            raise ValueError("tune must list the values to try, as tune = { size = [10, 100] }, or be true on its own")
        with _at("tune"):
            _check_keys(tune, [name for name in _parameters(cls) if name not in arguments])
            return Tuned(cls, **{name: [value] for name, value in arguments.items()}, **tune)

    return _made(cls, make, *_arguments(table, _parameters(cls), "name", "tune"))


def _made(cls: type, make: Callable[..., object], fixed: TomlTable, swept: TomlTable) -> object:
    """What `make` gives for these arguments; or a `Sweep` of such, if any is swept here or in a table within."""
    if not swept and not any(isinstance(value, Sweep) for value in fixed.values()):
        return make(**fixed)
    named = functools.wraps(cls, ["__name__"], [])(functools.partial(make))
    kept = {key: tuple(value) if isinstance(value, list) else value for key, value in fixed.items()}
    return Sweep(named, **kept, **swept)


class _AtLearnersRate:
    """stability = "learner"."""

    def __init__(self, cls: type[Estimator], arguments: TomlTable) -> None:
        self.cls, self.arguments = cls, arguments
        cls(**arguments | {"stability": "constant"})

    def __call__(self, learner: Learner) -> Estimator:
        return self.cls(**self.arguments | {"stability": learner.stability})

    def __repr__(self) -> str:
        return f"{self.cls.__name__}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


def _parameters(function: Callable[..., object]) -> list[str]:
    return [p.name for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]


def _class_of(table: TomlTable, classes: Mapping[str, type[T]]) -> type[T]:
    if "type" not in table:
        for key in difflib.get_close_matches("type", table, 1):
            _check_keys({key: None}, ["type"])
        raise ValueError(f"the key 'type' is missing; it is one of {', '.join(classes)}")
    if (name := str(table["type"])) not in classes:
        own = "; run a class of your own from Python, into a folder that this command can read" * ("." in name)
        raise ValueError(f"unknown type {name!r}; {_nearest(name, classes)}{own}")
    return classes[name]


def _arguments(table: TomlTable, parameters: list[str], *own_keys: str) -> tuple[TomlTable, TomlTable]:
    """Those that are fixed, and those that are swept."""
    _check_keys(table, list(dict.fromkeys([*parameters, "type", "sweep", *own_keys])))
    fixed, swept = {key: value for key, value in table.items() if key in parameters}, table.get("sweep", {})
    if not isinstance(swept, dict) or not all(isinstance(values, list) for values in swept.values()):
        raise ValueError("sweep must list the values of each setting, as sweep = { features = [5, 20] }")
    with _at("sweep"):
        _check_keys(swept, parameters)
        if both := fixed.keys() & swept.keys():
            raise ValueError(f"{min(both)} is also given outside sweep; remove one")
    return fixed, swept


def _check_keys(table: TomlTable, valid: list[str]) -> None:
    for key in table:
        if key not in valid:
            raise ValueError(f"unknown key {key!r}; {_nearest(key, valid)}")


def _nearest(word: str, valid: Collection[str]) -> str:
    if not valid:
        return "none can go here"
    nearest = max(valid, key=lambda name: difflib.SequenceMatcher(None, word.lower(), name.lower()).ratio())
    return f"did you mean {nearest!r}? Choose from {', '.join(valid)}"
