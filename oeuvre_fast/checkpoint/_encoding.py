"""Values as JSON and raw bytes, and back. docs/checkpoints.md lists the tags."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np

from oeuvre_fast._core.component import Component, State, rebuild
from oeuvre_fast.checkpoint._errors import CheckpointError
from oeuvre_fast.checkpoint._registry import built_in_name, find_built_in, find_registered, registered_name

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None

_ARRAY_KINDS = "biufSU"


class Encoder:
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
            return {"function": registered_name(value, where)}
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
        name = built_in_name(type(part))
        tag = {"part": name} if name else {"own_part": registered_name(type(part), where)}
        with part._lock:  # so that its members are saved at the same step
            saved = part.__getstate__()
            settings = {key: self.encode(value, f"{where}.{key}") for key, value in saved["settings"].items()}
            state = self.encode(saved["state"], f"the state of {where}")
        self._parts[id(part)] = len(self._parts), part
        return {**tag, "settings": settings, "state": state}


class Decoder:
    """Turns `Encoder`'s JSON, and the arrays' bytes, back into the value."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._parts: list[Component | str] = []

    def decode(self, value: Json) -> object:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": str(text)}:
                return float(text)
            case {"bytes": str(text)}:
                return bytes.fromhex(text)
            case {"tuple": list(items)}:
                return tuple(map(self.decode, items))
            case {"dict": list(pairs)}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case {"array": dtype, "shape": list(shape), "offset": int(offset)}:
                return np.frombuffer(self._data, _dtype_of(dtype), math.prod(shape), offset).reshape(shape).copy()
            case {"same": int(index)}:
                return self._parts[index]
            case {"function": str(name)}:
                return find_registered(name)
            case {"own_part": str(name), "settings": dict(settings), "state": state}:
                cls = find_registered(name)
                if not (isinstance(cls, type) and issubclass(cls, Component)):
                    raise ValueError(f"{name!r} was a class when it was saved, and is registered as a function")
                return self._part(cls, settings, state)
            case {"part": "NamedLoss", "settings": {"name": str(name)}}:  # in version 1, a loss known by its name
                self._parts.append(name)
                return name
            case {"part": str(name), "settings": dict(settings), "state": state}:
                return self._part(find_built_in(name), settings, state)
            case dict():
                raise ValueError(f"a value has the unknown tags {list(value)}")
        return value

    def _part(self, cls: type[Component], settings: dict[str, Json], state: Json) -> Component:
        arguments = {key: self.decode(value) for key, value in settings.items()}
        self._parts.append(part := rebuild(cls, arguments, cast(State, self.decode(state))))
        return part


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
