"""The names that stand for code in a checkpoint: the catalogue's, and those given to `register`."""

import functools
from collections.abc import Callable
from typing import TypeAlias

from oeuvre_fast._core import catalogue
from oeuvre_fast._core.component import Component
from oeuvre_fast.checkpoint._errors import CheckpointError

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


def registered_name(part: Code, where: str) -> str:
    for name, known in _registered.items():
        if known == part:  # not `is`: a bound method is made anew at each use
            return name
    own = getattr(part, "__name__", type(part).__name__)
    raise CheckpointError(
        f"cannot save {where}: {own} is code, and a checkpoint holds only data. Give it a name with "
        f'oeuvre_fast.register("a name", {own if own.isidentifier() else "..."}) before saving and before loading'
    )


def find_registered(name: str) -> Code:
    if name not in _registered:
        raise CheckpointError(f"it refers to your own part {name!r}; call oeuvre_fast.register({name!r}, ...) first")
    return _registered[name]


def built_in_name(cls: type) -> str | None:
    return next((name for name, known in _built_in().items() if known is cls), None)


def find_built_in(name: str) -> type[Component]:
    if name not in _built_in():
        raise CheckpointError(f"it holds a {name!r}, which needs a later release of oeuvre-fast")
    return _built_in()[name]


@functools.cache
def _built_in() -> dict[str, type[Component]]:
    return catalogue.by_checkpoint_name(Component)
