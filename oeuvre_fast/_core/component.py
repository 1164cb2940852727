"""What learners, losses and estimators share: settings, and a state that can be saved and restored."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, SupportsIndex, TypeAlias, TypeVar, cast

import numpy as np

from oeuvre_fast._core.locking import Lock
from oeuvre_fast._core.settings import FixedSettings

# All that an object has learnt: plain values and arrays, in dicts and lists.
State: TypeAlias = dict[str, Any]
Migration: TypeAlias = Callable[[State], State]


class Component(FixedSettings):
    """An object that its settings and its state describe in full, which is how it is pickled and saved.

    The settings are the constructor's arguments, each kept in an attribute of the same name.
    """

    # Each turns a saved state into that of the next version, from version 1. A new field needs none.
    _migrations: ClassVar[tuple[Migration, ...]] = ()
    fits_a_checkpoint: ClassVar[bool] = True  # an adapter holds a model that only a pickle can take
    _lock: Lock  # held while it is fed, since kernels release the GIL

    def __new__(cls, *args: object, **settings: object) -> Self:
        component = super().__new__(cls)
        component._lock = Lock()
        return component

    def _get_state(self) -> State:
        """Arrays are not copied."""
        return {}

    def _set_state(self, state: State) -> None:
        """Take a copy of a state, on a new object with the same settings. ValueError if it does not fit."""

    def _members(self) -> Sequence["Component"]:
        """The objects in its settings or its state that it feeds, and that a user may hold and save too."""
        return ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A pickle takes the members themselves, so that each stays one object, but only once the lock is free again.

        So their states at this step go with them.
        """
        with self._lock:
            make, arguments, saved, *_ = cast(tuple[Any, ...], super().__reduce_ex__(protocol))
            members = _snapshots(self)
        return make, arguments, saved | {"members": members} if members else saved

    def __copy__(self) -> Self:
        if self._members():  # two objects must not feed the same ones
            return copy.deepcopy(self)
        return rebuild(type(self), **self.__getstate__())

    def __getstate__(self) -> State:
        version = {"version": 1 + len(self._migrations)} if self._migrations else {}
        with self._lock:
            state = _with_arrays_copied(self._get_state())  # another thread may go on feeding
        return {"settings": settings_of(self), "state": state | version}

    def __setstate__(self, saved: State) -> None:
        for member, snapshot in saved.get("members", ()):
            member.__setstate__(snapshot)
        type(self).__init__(self, **saved["settings"])
        state = dict(saved["state"])
        version = state.pop("version", 1)
        if version not in range(1, len(self._migrations) + 2):
            raise ValueError(f"this {type(self).__name__} was saved by a later release of oeuvre-fast")
        for migrate in self._migrations[version - 1 :]:
            state = migrate(state)
        self._set_state(state)

    def __repr__(self) -> str:
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        changed = (f"{k}={v!r}" for k, v in settings_of(self).items() if repr(v) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"


C = TypeVar("C", bound=Component)


def _snapshots(component: Component) -> list[tuple[Component, State]]:
    """Of its members and of theirs, which come first."""
    return [pair for one in component._members() for pair in (*_snapshots(one), (one, one.__getstate__()))]


def _with_arrays_copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_arrays_copied(item) for name, item in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    array = np.zeros(value.shape, value.dtype)  # `copy` would leave stray bytes in a record's padding
    array[...] = value
    return array


@functools.cache
def _defaults(cls: type) -> dict[str, object]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def settings_of(component: Component) -> dict[str, Any]:
    try:
        return {name: getattr(component, name) for name in _defaults(type(component))}  # type: ignore[arg-type]
    except AttributeError as error:
        raise TypeError(f"{type(component).__name__}.__init__ must keep its argument in self.{error.name}") from None


def clone(component: C, **changes: object) -> C:
    """A new object with the same settings, but for any changes, which has learnt nothing."""
    return type(component)(**settings_of(component) | changes)


def rebuild(cls: type[C], settings: dict[str, object], state: State) -> C:
    """The object that had these settings and this state, by the route that a pickle takes."""
    component = cls.__new__(cls)
    component.__setstate__({"settings": settings, "state": state})
    return component
