"""`save` and `load`: checkpoints that hold only data. docs/checkpoints.md describes the format."""

import functools
import hashlib
import json
import math
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import oeuvre_fast
from oeuvre_fast._core.component import Component, rebuild
from oeuvre_fast._core.files import replacing
from oeuvre_fast.estimators._stability import Stability
from oeuvre_fast.losses import FunctionLoss

FORMAT_VERSION = 2

_FIRST_LINE = re.compile(rb"oeuvre-fast checkpoint (\d{1,9})\n")
_DIGEST_SIZE = hashlib.sha256().digest_size
_ARRAY_KINDS = "biufSU"

_registered: dict[str, Any] = {}


class CheckpointError(ValueError):
    """An object cannot be saved, or a file cannot be loaded."""


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a checkpoint, from which `load` gives an object that continues with exactly the same numbers.

    The file is replaced in one step, so a crash or a full disk leaves the last checkpoint whole.

    Args:
        obj: A learner, estimator, monitor, stopping rule or selection; or any of these together with numbers,
            text and NumPy arrays, in dicts, lists and tuples.
        path: The file to write.

    Raises:
        CheckpointError: If `obj` holds anything else, such as a function or class that was not given to `register`.
        OSError: If the file cannot be written.
    """
    encoder = _Encoder()
    try:
        content = encoder.encode(obj, "obj")
    except RecursionError:
        raise CheckpointError("cannot save an object that contains itself") from None
    header = {"written_by": oeuvre_fast.__version__, "content": content}
    lines = f"oeuvre-fast checkpoint {FORMAT_VERSION}\n{json.dumps(header, separators=(',', ':'))}\n".encode()
    digest = hashlib.sha256()
    with replacing(path) as file:
        for piece in lines, *encoder.buffers:
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing is unpickled or imported.

    Raises:
        CheckpointError: If the file is not a checkpoint, is damaged, comes from a later release, or names a part
            that has not been given to `register`.
        OSError: If the file cannot be read.
    """
    try:
        header, data = _read_checked(path)
        return _Decoder(data).decode(json.loads(header)["content"])
    except CheckpointError as error:
        raise CheckpointError(f"cannot load {os.fspath(path)}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise CheckpointError(f"cannot load {os.fspath(path)}: its contents cannot be used: {cause}") from error


def register(name: str, part: Callable[..., Any]) -> None:
    """Let checkpoints refer to a function, or to your own learner, loss or estimator class, by this name.

    Only the name is stored, so call this before `load` as well as before `save`.
    """
    if not isinstance(name, str) or not callable(part):
        raise TypeError(f"register takes a name and then a function or class; got {name!r} and {part!r}")
    if isinstance(part, type) and not issubclass(part, Component):
        raise TypeError(f"{part.__name__} is not a learner, loss or estimator, so its state cannot be saved")
    _registered[name] = part


@functools.cache
def _built_in() -> dict[str, type]:
    """Public names never change, so they serve in the file, wherever the class may move."""
    public = {name: getattr(oeuvre_fast, name) for name in oeuvre_fast.__all__}
    classes = {name: cls for name, cls in public.items() if isinstance(cls, type) and issubclass(cls, Component)}
    return classes | {"Stability": Stability, "FunctionLoss": FunctionLoss}


def _read_checked(path: str | os.PathLike[str]) -> tuple[bytes, memoryview]:
    """The JSON line and the arrays' bytes."""
    with open(path, "rb") as file:
        first = file.readline(64)
        if not (match := _FIRST_LINE.fullmatch(first)):
            raise CheckpointError("it is not a checkpoint, or its start is damaged" if first else "it is empty")
        if (version := int(match[1])) > FORMAT_VERSION:
            raise CheckpointError(f"it has format version {version}, which needs a later release of oeuvre-fast")
        header, rest = file.readline(), memoryview(file.read())
    digest = hashlib.sha256(first + header)
    digest.update(rest[:-_DIGEST_SIZE])
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise CheckpointError("it is damaged or cut short (the checksum does not match)")
    return header, rest[:-_DIGEST_SIZE]


class _Encoder:
    """Turns a value into JSON, in which every object is a tagged value, and a list of the arrays' bytes."""

    def __init__(self) -> None:
        self.buffers: list[Any] = []
        self._size = 0
        self._parts: dict[int, tuple[int, Component]] = {}  # kept alive, so that no id is used twice

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in _ARRAY_KINDS and value.dtype != np.longdouble:
            value = value.item()
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind in (list, tuple):
            items = [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            return {"dict": [[self.encode(k, where), self.encode(v, f"{where}[{k!r}]")] for k, v in value.items()]}
        if kind in (np.ndarray, np.memmap):
            return self._array(value, where)
        if isinstance(value, Component):
            return self._part(value, where)
        if callable(value):
            return {"function": _registered_name(value, where)}
        raise CheckpointError(
            f"cannot save {where}, a {kind.__name__}: a checkpoint holds learners, estimators, monitors, stopping "
            "rules and selections, with numbers, text and arrays, in dicts, lists and tuples"
        )

    def _array(self, array: np.ndarray, where: str) -> Any:
        described = {"array": _describe(array.dtype, where), "shape": array.shape, "offset": self._size}
        self.buffers.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        self._size += array.nbytes
        return described

    def _part(self, part: Component, where: str) -> Any:
        if id(part) in self._parts:
            return {"same": self._parts[id(part)][0]}
        name = next((name for name, cls in _built_in().items() if cls is type(part)), None)
        tag = {"part": name} if name else {"own_part": _registered_name(type(part), where)}
        saved = part.__getstate__()
        settings = {key: self.encode(value, f"{where}.{key}") for key, value in saved["settings"].items()}
        state = self.encode(saved["state"], f"the state of {where}")
        self._parts[id(part)] = len(self._parts), part
        return {**tag, "settings": settings, "state": state}


def _registered_name(part: Any, where: str) -> str:
    for name, known in _registered.items():
        if known == part:  # not `is`: a bound method is made anew at each use
            return name
    own = getattr(part, "__name__", type(part).__name__)
    raise CheckpointError(
        f"cannot save {where}: {own} is code, and a checkpoint holds only data. Give it a name with "
        f'oeuvre_fast.register("a name", {own if own.isidentifier() else "..."}) before saving and before loading'
    )


def _describe(dtype: np.dtype, where: str) -> Any:
    if dtype.subdtype:
        return [_describe(dtype.subdtype[0], where), dtype.subdtype[1]]
    if dtype.fields:
        fields = [[name, _describe(field[0], where), field[1]] for name, field in dtype.fields.items()]
        return {"fields": fields, "size": dtype.itemsize}
    if dtype.kind not in _ARRAY_KINDS:
        raise CheckpointError(f"cannot save {where}: its type is {dtype}, and arrays must hold numbers or text")
    return dtype.str


def _dtype_of(described: Any) -> np.dtype:
    if isinstance(described, list):
        return np.dtype((_dtype_of(described[0]), tuple(described[1])))
    if isinstance(described, dict):
        names, types, offsets = zip(*described["fields"], strict=True)
        formats = [_dtype_of(one) for one in types]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": described["size"]})
    if (dtype := np.dtype(described)).kind not in _ARRAY_KINDS:
        raise ValueError(f"an array has the type {dtype}")
    return dtype


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._parts: list[object] = []

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"bytes": text}:
                return bytes.fromhex(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": dtype, "shape": shape, "offset": offset}:
                return np.frombuffer(self._data, _dtype_of(dtype), math.prod(shape), offset).reshape(shape).copy()
            case {"same": index}:
                return self._parts[index]
            case {"function": name}:
                return _find_registered(name)
            case {"own_part": name}:
                return self._part(_find_registered(name), value)
            case {"part": "NamedLoss", "settings": {"name": name}}:  # in version 1, a loss that is known by its name
                self._parts.append(name)
                return name
            case {"part": name}:
                if name not in _built_in():
                    raise CheckpointError(f"it holds a {name!r}, which needs a later release of oeuvre-fast")
                return self._part(_built_in()[name], value)
            case dict():
                raise ValueError(f"a value has the unknown tags {list(value)}")
        return value

    def _part(self, cls: Any, saved: dict[str, Any]) -> Component:
        if not (isinstance(cls, type) and issubclass(cls, Component)):
            raise ValueError(f"{saved['own_part']!r} was a class when it was saved, and is registered as a function")
        settings = {key: self.decode(value) for key, value in saved["settings"].items()}
        self._parts.append(part := rebuild(cls, settings, self.decode(saved["state"])))
        return part


def _find_registered(name: str) -> Any:
    if name not in _registered:
        raise CheckpointError(f"it refers to your own part {name!r}; call oeuvre_fast.register({name!r}, ...) first")
    return _registered[name]
