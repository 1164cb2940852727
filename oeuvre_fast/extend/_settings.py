"""The rules for the constructor of a user's part, which let it be copied, pickled and saved."""

import functools
import inspect
from typing import Any

from oeuvre_fast._core.component import Component


class OwnSettings(Component):
    """Refuses a constructor whose arguments cannot all be kept in attributes of the same names."""

    def __init_subclass__(cls) -> None:
        for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]:
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"{cls.__name__}.__init__ must name each argument, so it cannot have {parameter}")
        super().__init_subclass__()


def set_by_init() -> Any:
    """Stands for an attribute until the base class's constructor sets it, and says so if that was never called."""

    def missing(part: OwnSettings) -> None:
        raise TypeError(f"{type(part).__name__}.__init__ must call super().__init__")

    return functools.cached_property(missing)
