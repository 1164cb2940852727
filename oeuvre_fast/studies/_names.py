"""What the streams, learners and estimators of a study are called, and the columns that its sweeps add."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias, TypedDict

ROLES = "stream", "learner", "estimator"
TUNED = ", tuned with hindsight"  # ends the name of a tuned estimator

Value: TypeAlias = bool | int | float | str | None


def lasting(text: str) -> str:
    """A repr without the addresses of functions and objects, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text)


class Place(NamedTuple):
    """Where a stream, learner or estimator lies in its sweep."""

    sweep: str
    values: dict[str, object]

    def name(self, without: str = "") -> str:
        shown = (f"{key}={' '.join(repr(value).split())}" for key, value in self.values.items() if key != without)
        return ", ".join([self.sweep, *shown])


class SweptMember(TypedDict):
    value: Value
    sweep: str  # the name of its sweep
    series: str  # the name that it shares with the members that differ from it only in this column


class SweptColumn(TypedDict):
    """As a study's settings hold it."""

    role: str
    members: dict[str, SweptMember]  # by name


def swept_columns(places: Iterable[tuple[str, str, Place | None]], taken: Collection[str]) -> dict[str, SweptColumn]:
    """From the role, name and place of everything. A setting whose name is taken or shared goes by its role too."""
    members: dict[tuple[str, str], dict[str, SweptMember]] = {}
    for role, name, place in places:
        if place is None:
            continue
        for key, value in place.values.items():
            member = SweptMember(value=plain_value(value), sweep=lasting(place.sweep), series=lasting(place.name(key)))
            members.setdefault((role, key), {})[name] = member
    uses = Counter([*set(taken), *(key for _, key in members)])
    columns: dict[str, SweptColumn] = {}
    for role, key in sorted(members, key=lambda pair: ROLES.index(pair[0])):
        column = key
        while uses[column] > (column == key):
            column = f"{role}_{column}"
        columns[column] = SweptColumn(role=role, members=members[role, key])
    return columns


def plain_value(value: object) -> Value:
    return value if value is None or isinstance(value, bool | int | float | str) else lasting(repr(value))


def names_for(given: str, role: str, names: Collection[str], sweeps: dict[str, SweptColumn]) -> list[str]:
    """Those that a user means by `given`: its own name, which need not say that it is tuned, or that of its sweep."""
    if given in names:
        return [given]
    meant = {f"{given}{TUNED}"}
    for column in sweeps.values():
        if column["role"] == role:
            meant |= {name for name, member in column["members"].items() if member["sweep"] == given}
    if not (found := [name for name in names if name in meant]):
        known = ", ".join(repr(name.removesuffix(TUNED)) for name in names)
        raise ValueError(f"no {role} is called {given!r}; choose from {known}")
    return found
