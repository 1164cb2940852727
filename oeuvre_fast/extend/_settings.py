"""The rule that lets a user's part be copied, pickled and saved."""

import inspect

from oeuvre_fast._core.component import Component


class OwnSettings(Component):
    """Refuses a constructor whose arguments cannot all be kept in attributes of the same names."""

    def __init_subclass__(cls) -> None:
        for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]:
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"{cls.__name__}.__init__ must name each argument, so it cannot have {parameter}")
        super().__init_subclass__()
