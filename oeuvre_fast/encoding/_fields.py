"""A table's columns: what the user may say of them, how each is read, and what the user is told of that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

from oeuvre_fast._core.component import State
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import Match
from oeuvre_fast.encoding._errors import Message, ReadError, option


@dataclass
class ColumnOptions:
    """Checked and put in one form, so that two runs can be compared. A column is its name, or its position as text."""

    _choices: ClassVar[dict[str, tuple[str, ...]]] = {
        "task": ("regression", "binary", "multiclass"),
        "decimal": (".", ","),
        "date_order": ("dmy", "mdy", "ymd"),
    }
    _ranges: ClassVar[dict[str, tuple[int, int]]] = {
        "category_slots": (1, limits.CATEGORY_SLOTS),
        "n_features": (1, limits.FEATURES),
    }

    task: str | None = None
    classes: Any = field(default_factory=list)
    ignore: Any = field(default_factory=list)
    categorical: Any = field(default_factory=list)
    numeric: Any = field(default_factory=list)
    missing: Any = field(default_factory=list)
    decimal: str | None = None
    date_order: str | None = None
    category_slots: int | None = None
    n_features: int | None = None
    # A model or a run that was saved up to format 6 goes on reading values as it learnt them: a boolean as a word, a
    # duration as a count of any unit, other types as they print or are stored, and bytes that are no text as escapes.
    is_legacy: bool = False

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> Self:
        return cls.among({"is_legacy": True, **saved})

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__})

    def __post_init__(self) -> None:
        for name in ("classes", "ignore", "categorical", "numeric", "missing"):
            setattr(self, name, _texts(getattr(self, name)))
        for name, choices in self._choices.items():
            if getattr(self, name) not in (None, *choices):
                self._refuse(name, "one of " + ", ".join(map(repr, choices)))
        for name, (low, high) in self._ranges.items():
            value = getattr(self, name)
            if value is not None:
                if not isinstance(value, Integral) or not low <= int(value) <= high:
                    self._refuse(name, f"a whole number from {low} to {high:,}")
                setattr(self, name, int(value))

    def _refuse(self, name: str, wanted: str) -> None:
        raise ReadError(Message(option(name, ...), python=name) + f" must be {wanted}, not {getattr(self, name)!r}")


def position(column: str) -> int | None:
    """The position that `column` spells, if it spells one."""
    digits = column.removeprefix("-")
    return int(column) if digits.isdecimal() and len(digits) < 10 else None


def _texts(value: object) -> list[str]:
    if value is None:
        return []
    return [str(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else [str(value)]


@dataclass(frozen=True)
class Column:
    """What was made of one column of the input.

    `kind` is "number", "category", "date", "time", "mixed", "sparse", "target", "weight" or "ignored".
    `features` are the columns of X that it fills. `name` is the user's own text, so escape it before showing it.
    It `is_plain` if it is a number with no gaps in the sample, of which the description has nothing more to say.
    """

    name: str
    kind: str
    description: str
    features: Sequence[int] = field(default=range(0), compare=False)  # a model's grow
    is_plain: bool = field(default=False, compare=False, repr=False)


@dataclass
class Field:
    """How to read a column: as a number, category, date, time, label or mixed, or not at all (ignored, empty)."""

    name: str
    kind: str
    role: str = "feature"
    decimal: str | None = None
    order: str | None = None
    remark: str = ""  # a warning or, if it is not used and the user did not ask for that, why not
    match: Match = "value"  # the default is for saved fields that lack it
    key: str | None = None  # its name in keyed rows, which `column_names` may have shortened
    is_text: bool = False  # whether its type says so, whatever its cells look like

    @property
    def used(self) -> bool:
        return self.kind not in ("ignored", "empty")

    @property
    def why_unused(self) -> Message:
        return Message(self.remark or "as asked")

    def state(self) -> State:
        return vars(self) | {"remark": self.remark and Message(self.remark).spellings}

    @classmethod
    def restore(cls, state: State) -> Self:
        spec = cls(**state)
        # Earlier releases wrote the second for a column that the user had left out.
        spec.remark = "" if spec.remark in ("", "as asked") else Message.restore(spec.remark)
        return spec
