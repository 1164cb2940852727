"""A study's settings as plain data: kept beside its results, and compared before it resumes."""

import hashlib
import inspect
import json
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from oeuvre_fast._core import catalogue, component
from oeuvre_fast._core.comparing import first_difference
from oeuvre_fast._core.component import Component
from oeuvre_fast._jit.compose import PACKAGE, is_built_in
from oeuvre_fast.checkpoint._encoding import Json
from oeuvre_fast.studies._names import swept_columns
from oeuvre_fast.studies._plan import Plan
from oeuvre_fast.studies._schemas import FIXED_COLUMNS
from oeuvre_fast.studies.streams._classification import Classification
from oeuvre_fast.studies.streams._experts import Experts
from oeuvre_fast.studies.streams._regression import LinearRegression
from oeuvre_fast.studies.streams._table import Table

_LIBRARIES = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
STREAMS: dict[str, type[Component]] = {cls.__name__: cls for cls in (LinearRegression, Experts, Classification, Table)}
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
    places = [("stream", cell.stream_name, cell.stream_place) for cell in cells]
    places += [("learner", cell.learner_name, cell.learner_place) for cell in cells]
    places += [("estimator", entry.name, entry.place) for cell in cells for entry in cell.entries]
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
        "sweeps": _plain(swept_columns(places, FIXED_COLUMNS)),
    }


def difference(stored: Settings, new: Settings, *, more_seeds: bool = False) -> str | None:
    """In words, the first way in which two sets of settings differ. Order counts, since it orders the results.

    With `more_seeds`, the new seeds may go on past the stored ones.
    """
    if more_seeds and seeds_of(new)[: len(seeds_of(stored))] == seeds_of(stored):
        stored = stored | {"seeds": new["seeds"]}
    if not (found := first_difference(_brought_up_to_date(stored), _brought_up_to_date(new))):
        return None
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
