"""From the streams, learners and estimators that a user gives, to named and checked cells."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

from oeuvre_fast._core.component import clone
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._names import TUNED, Place, lasting
from oeuvre_fast.studies._plan import Cell, Entry
from oeuvre_fast.studies._sweep import Sweep, members_of, name_of
from oeuvre_fast.studies._tuned import Tuned, candidates_of
from oeuvre_fast.studies.streams._base import Stream

T = TypeVar("T")
Runnable = TypeVar("Runnable", bound=Learner | Estimator)
OneOrMore: TypeAlias = T | Sweep | Sequence[T | Sweep] | Mapping[str, T | Sweep]
EstimatorChoice: TypeAlias = Estimator | Tuned | Callable[[Learner], Estimator | Tuned | Sweep]


def make_cells(
    streams: OneOrMore[Stream], learners: OneOrMore[Learner], estimators: OneOrMore[EstimatorChoice]
) -> list[Cell]:
    named_streams, named_learners = _named("streams", streams), _named("learners", learners)
    cells = []
    for stream_name, learner_name in itertools.product(named_streams, named_learners):
        (stream, stream_place), (learner, learner_place) = named_streams[stream_name], named_learners[learner_name]
        stream, learner = _checked(stream, Stream, "LinearRegression()"), _new(learner, Learner, "OGD()")
        entries = [_entry(name, *found) for name, found in _named("estimators", estimators, learner).items()]
        cells.append(Cell(stream_name, stream, learner_name, learner, entries, stream_place, learner_place))
        try:
            stream._engine.check(clone(learner)._engine)
        except ValueError as error:
            raise ValueError(f"{cells[-1].name}: {error}") from None
    return cells


def usual_name(one: object) -> str:
    """For what the user has not named."""
    if isinstance(one, Tuned):
        return one.kind.__name__
    return " ".join((name_of(one) if isinstance(one, Sweep) else repr(one)).split())


def _expanded(given: object, learner: Learner | None) -> Iterator[tuple[str, object, Place | None]]:
    """Each object, with its name and its place in any sweep. Given a learner, functions of it are called."""

    def made(one: object) -> object:
        return one(clone(learner)) if learner is not None and callable(one) and not isinstance(one, type) else one

    listed = given if isinstance(given, list | tuple) else [given]
    for key, one in given.items() if isinstance(given, Mapping) else zip(itertools.repeat(None), listed):
        one = made(one)
        name = usual_name(one) if key is None else str(key)
        if isinstance(one, Sweep):
            for member, values in members_of(one):
                place = Place(name, values)
                yield place.name(), made(member), place
        else:
            yield name, one, None


def _named(what: str, given: object, learner: Learner | None = None) -> dict[str, tuple[object, Place | None]]:
    named = {}
    seen: set[str] = set()
    alike: Counter[str] = Counter()
    for text, one, place in _expanded(given, learner):
        text += TUNED * isinstance(one, Tuned)
        name = lasting(text)
        if not name.strip() or not name.isprintable():
            raise ValueError(f"the names of {what} must be printable text on one line; got {name!r}")
        if text in seen:
            raise ValueError(f"two {what} are both {name}; remove one, or give them names")
        seen.add(text)
        alike[name] += 1  # as two lambdas are
        named[name if alike[name] == 1 else f"{name} #{alike[name]}"] = one, place
    if not named:
        raise ValueError(f"{what} is empty")
    return named


def _entry(name: str, one: object, place: Place | None) -> Entry:
    candidates, tuned = (candidates_of(one), tuple(one.grid)) if isinstance(one, Tuned) else ([one], ())
    return Entry(name, [_new(candidate, Estimator, "Oeuvre()") for candidate in candidates], tuned, place)


def _checked(one: object, kind: type[T], example: str) -> T:
    if not isinstance(one, kind):
        raise TypeError(f"each {kind.__name__.lower()} must be one such as {example}; got {one!r}")
    return one


def _new(given: object, kind: type[Runnable], example: str) -> Runnable:
    one = _checked(given, kind, example)
    if one.steps:
        raise ValueError(f"{one!r} has already taken {one.steps:,} steps, and each run starts afresh; give a new one")
    if isinstance(one, Estimator) and one._engine.halts:
        raise ValueError(f"{one!r} would end a run early, so it cannot be in a study")
    return clone(one)
