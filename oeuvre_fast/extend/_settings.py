"""The rule that lets a user's part be copied, pickled and saved."""

import inspect
from typing import Any

from oeuvre_fast._core.component import Component


class OwnSettings(Component):
    """Says so clearly when a user's constructor does not keep each argument in an attribute of the same name."""

    def __init_subclass__(cls) -> None:
        for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]:
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"{cls.__name__}.__init__ must name each argument, so it cannot have {parameter}")

    def _settings(self) -> dict[str, Any]:
        try:
            return super()._settings()
        except AttributeError as error:
            raise TypeError(f"{type(self).__name__}.__init__ must keep its argument in self.{error.name}") from None
