"""Values as JSON and raw bytes, and back. docs/reference/python.md lists the tags."""

import contextlib
import datetime as dt
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias, cast
from uuid import UUID

import numpy as np

from oeuvre_fast._core import catalogue
from oeuvre_fast._core.component import Component, State, rebuild
from oeuvre_fast._core.locking import Locks


class CheckpointError(ValueError):
    """An object cannot be saved, or a file cannot be loaded."""


# The names that stand for code in a checkpoint: the catalogue's, and those given to `register`.

Code: TypeAlias = Callable[..., object]  # a function or a class

_registered: dict[str, Code] = {}


def register(name: str, part: Code) -> None:
    """Let checkpoints refer to a function, or to your own learner, loss or estimator class, by this name.

    Only the name is stored, so call this before `load` as well as before `save`.
    """
    if not isinstance(name, str) or not callable(part):
        raise TypeError(f"register takes a name and then a function or class; got {name!r} and {part!r}")
    if isinstance(part, type) and not issubclass(part, Component):
        raise TypeError(f"{part.__name__} is not a learner, loss or estimator, so its state cannot be saved")
    _registered[name] = part


def _registered_name(part: Code, where: str) -> str:
    for name, known in _registered.items():
        if known == part:  # not `is`: a bound method is made anew at each use
            return name
    own = getattr(part, "__name__", type(part).__name__)
    raise CheckpointError(
        f"cannot save {where}: {own} is code, and a checkpoint holds only data. Give it a name with "
        f'oeuvre_fast.register("a name", {own if own.isidentifier() else "..."}) before saving and before loading'
    )


def _find_registered(name: str) -> Code:
    if name not in _registered:
        raise CheckpointError(f"it refers to your own part {name!r}; call oeuvre_fast.register({name!r}, ...) first")
    return _registered[name]


@functools.cache
def _built_in() -> dict[str, type[Component]]:
    return catalogue.by_checkpoint_name(Component)


# The values themselves.

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None

_ARRAY_KINDS = "biufSU"
_MICROSECOND = dt.timedelta(microseconds=1)

# Other kinds of label, each with its way to text and back. A datetime is a date too, so it comes first.
_SPELT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {
    "datetime": (dt.datetime, str, dt.datetime.fromisoformat),
    "date": (dt.date, str, dt.date.fromisoformat),
    "time": (dt.time, str, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda span: str(span // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}


class Packer:
    """Turns a value into JSON, in which every object is a tagged value, and a list of the arrays' bytes."""

    def __init__(self) -> None:
        self.buffers: list[memoryview] = []
        self._size = 0
        self._parts: dict[int, tuple[int, Component]] = {}  # kept alive, so that no id is used twice

    def encode(self, value: object, where: str) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in _ARRAY_KINDS and value.dtype != np.longdouble:
            value = value.item()
        # Only these exact types, since a subclass would not come back as itself.
        if value is None or type(value) is bool or type(value) is int or type(value) is str:
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if type(value) is bytes:
            return {"bytes": value.hex()}
        if type(value) is list or type(value) is tuple:
            items = [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return items if type(value) is list else {"tuple": items}
        if type(value) is dict:
            return {"dict": [[self.encode(k, where), self.encode(v, f"{where}[{k!r}]")] for k, v in value.items()]}
        if type(value) is np.ndarray or type(value) is np.memmap:
            return self._array(value, where)
        if isinstance(value, Component) and value.fits_a_checkpoint:
            return self._part(value, where)
        if callable(value):
            return {"function": _registered_name(value, where)}
        for kind, (cls, write, read) in _SPELT.items():
            with contextlib.suppress(ValueError, ArithmeticError):
                # It must come back equal, as one of pandas' timestamps does unless it has nanoseconds.
                if isinstance(value, cls) and read(text := write(value)) == value:
                    return {"spelt": kind, "text": text}
        raise CheckpointError(
            f"cannot save {where}, a {type(value).__name__}: a checkpoint holds learners, estimators, monitors, "
            "stopping rules and selections, with numbers, text and arrays, in dicts, lists and tuples"
        )

    def _array(self, array: np.ndarray, where: str) -> Json:
        described: Json = {"array": _describe(array.dtype, where), "shape": array.shape, "offset": self._size}
        self.buffers.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._size += array.nbytes
        return described

    def _part(self, part: Component, where: str) -> Json:
        if id(part) in self._parts:
            return {"same": self._parts[id(part)][0]}
        name = next((name for name, cls in _built_in().items() if cls is type(part)), None)
        tag = {"part": name} if name else {"own_part": _registered_name(type(part), where)}
        with Locks([part]):  # so that its members are saved at the same step
            saved = part.__getstate__()
            settings = {key: self.encode(value, f"{where}.{key}") for key, value in saved["settings"].items()}
            state = self.encode(saved["state"], f"the state of {where}")
        self._parts[id(part)] = len(self._parts), part
        return {**tag, "settings": settings, "state": state}


def decode_array(value: dict[str, Any], data: memoryview) -> object:
    """The array that this JSON object describes, if it describes one. `data` has the arrays' bytes."""
    if value.keys() != {"array", "shape", "offset"}:
        return value
    shape = value["shape"]
    return np.frombuffer(data, _dtype_of(value["array"]), math.prod(shape), value["offset"]).reshape(shape).copy()


def decode(value: Json, parts: list[Component | str]) -> object:
    """Turn `Packer`'s JSON, with its arrays decoded, back into the value. Each part that is made joins `parts`."""
    match value:
        case list():
            return [decode(item, parts) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"bytes": str(text)}:
            return bytes.fromhex(text)
        case {"spelt": str(kind), "text": str(text)}:
            return _SPELT[kind][2](text)
        case {"tuple": list(items)}:
            return tuple(decode(item, parts) for item in items)
        case {"dict": list(pairs)}:
            return {decode(key, parts): decode(item, parts) for key, item in pairs}
        case {"same": int(index)}:
            return parts[index]
        case {"function": str(name)}:
            return _find_registered(name)
        case {"own_part": str(name), "settings": dict(settings), "state": state}:
            cls = _find_registered(name)
            if not (isinstance(cls, type) and issubclass(cls, Component)):
                raise ValueError(f"{name!r} was a class when it was saved, and is registered as a function")
        case {"part": "NamedLoss", "settings": {"name": str(name)}}:  # in version 1, a loss known by its name
            parts.append(name)
            return name
        case {"part": str(name), "settings": dict(settings), "state": state}:
            if name not in _built_in():
                raise CheckpointError(f"it holds a {name!r}, which needs a later release of oeuvre-fast")
            cls = _built_in()[name]
        case dict():
            raise ValueError(f"a value has the unknown tags {list(value)}")
        case _:
            return value
    arguments = {key: decode(setting, parts) for key, setting in settings.items()}
    parts.append(rebuild(cls, arguments, cast(State, decode(state, parts))))
    return parts[-1]


def _describe(dtype: np.dtype, where: str) -> Json:
    if dtype.subdtype:
        return [_describe(dtype.subdtype[0], where), dtype.subdtype[1]]
    if dtype.fields:
        fields: Json = [[name, _describe(field[0], where), field[1]] for name, field in dtype.fields.items()]
        return {"fields": fields, "size": dtype.itemsize}
    if dtype.kind not in _ARRAY_KINDS:
        raise CheckpointError(f"cannot save {where}: its type is {dtype}, and arrays must hold numbers or text")
    return dtype.str


def _dtype_of(described: Json) -> np.dtype:
    match described:
        case [entry, list(shape)]:
            return np.dtype((_dtype_of(entry), tuple(shape)))
        case {"fields": list(fields), "size": int(size)}:
            names, types, offsets = zip(*fields, strict=True)
            formats = [_dtype_of(one) for one in types]
            return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    if (dtype := np.dtype(cast(str, described))).kind not in _ARRAY_KINDS:
        raise ValueError(f"an array has the type {dtype}")
    return dtype
