"""What a study runs: the `Tuned` and `Sweep` that it may be given, their names, and the `Plan` that is made of them."""

import functools
import itertools
import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from oeuvre_fast._core.component import Component, clone
from oeuvre_fast.estimators._adwin import ADWIN
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._means import EMA, FadingFactor, PolynomialMean, SlidingWindow
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._measures import Totals, findings_of
from oeuvre_fast.studies._scoring import measured_steps
from oeuvre_fast.studies._streams import AnyStream

TUNED = ", tuned with hindsight"  # ends the name of a tuned estimator

_MEMORIES = 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000  # in steps
_GRIDS: dict[type, dict[str, Iterable[float]]] = {
    SlidingWindow: {"size": _MEMORIES},
    EMA: {"alpha": [1 / steps for steps in _MEMORIES]},
    FadingFactor: {"factor": [1 - 1 / steps for steps in _MEMORIES]},
    PolynomialMean: {"power": [0.5, 1, 1.5, 2, 3, 5, 8, 12, 20, 50]},
    ADWIN: {"delta": [1e-6, 0.002, 0.1, 1.0]},
}


class Tuned:
    """An estimator tuned with hindsight: every setting runs, and the one with the lowest RMSE is reported.

    The choice is made for each stream and learner, on the very runs that are reported, so it flatters the estimator.

    Args:
        kind: The estimator's class.
        grid: The values to try for each argument. The baselines have a wide grid by default.

    Examples:
        >>> Tuned(SlidingWindow, size=[100, 1000])
        Tuned(SlidingWindow, size=[100, 1000])
    """

    def __init__(self, kind: type[Estimator], /, **grid: Iterable[object]) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Estimator)):
            raise TypeError(f"Tuned takes an estimator's class, such as SlidingWindow; got {kind!r}")
        if not grid and kind not in _GRIDS:
            raise ValueError(f"{kind.__name__} has no default grid; list the values to try for an argument")
        self.kind, self.grid = kind, {}
        for name, values in (grid or _GRIDS[kind]).items():
            listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
            if not listed:
                raise ValueError(f"{name} must be a list of one or more values to try; got {values!r}")
            self.grid[name] = listed
        self.candidates()  # so that a bad value is refused now

    def __repr__(self) -> str:
        return f"Tuned({self.kind.__name__}, {', '.join(f'{name}={values}' for name, values in self.grid.items())})"

    def candidates(self) -> list[Estimator]:
        """A new estimator for each combination of the values."""
        return [self.kind(**dict(zip(self.grid, one, strict=True))) for one in itertools.product(*self.grid.values())]


class Member(NamedTuple):
    made: object
    values: dict[str, object]  # of the swept settings


class Sweep:
    """Stands, in a `Study`, for one stream, learner or estimator for each combination of the listed values.

    Each swept setting becomes a column of the results.

    Args:
        kind: A class; an object, whose other settings are kept; or a function that takes the settings.
        settings: A list, a range or an array is swept. So is another `Sweep`, as of the learner within a wrapper.
            Any other value, such as a tuple, is the same for all.

    Examples:
        >>> from oeuvre_fast.studies import LinearRegression
        >>> Sweep(LinearRegression, features=[5, 20], drift="sudden")
        <Sweep of LinearRegression(drift='sudden') over features>
    """

    def __init__(self, kind: Callable[..., object] | Component, /, **settings: object) -> None:
        make = functools.partial(clone, kind) if isinstance(kind, Component) else kind
        if not callable(make):
            raise TypeError(f"Sweep takes a class such as LinearRegression, an object of one, or a function: {kind!r}")
        choices = {key: _choices(key, value, settings) for key, value in settings.items()}
        if not any(options[0].values for options in choices.values()):
            raise ValueError("a Sweep needs a list of values for at least one setting, such as features=[5, 20]")
        self._members = [
            Member(
                make(**{key: choice.made for key, choice in zip(choices, combination, strict=True)}),
                {key: value for choice in combination for key, value in choice.values.items()},
            )
            for combination in itertools.product(*choices.values())
        ]
        self._name = _name(kind, self._members[0].made, settings)

    def __repr__(self) -> str:
        return f"<Sweep of {self._name} over {', '.join(self._members[0].values)}>"

    @property
    def members(self) -> list[Member]:
        return self._members

    @property
    def name(self) -> str:
        """What all its members share."""
        return self._name


def _is_swept(value: object) -> bool:
    return isinstance(value, list | range | np.ndarray)


def _choices(key: str, value: object, settings: dict[str, object]) -> list[Member]:
    """What one argument can be."""
    if isinstance(value, Sweep):
        return [
            Member(made, {f"{key}_{inner}" if inner in settings else inner: one for inner, one in values.items()})
            for made, values in value.members
        ]
    if not _is_swept(value):
        return [Member(value, {})]
    if isinstance(value, np.ndarray) and value.ndim != 1:
        raise ValueError(f"{key} is an array, and so would be swept; to keep it, give an object: Sweep(Table(X, y), …)")
    listed = [one.item() if isinstance(one, np.generic) else one for one in value]  # type: ignore[attr-defined]
    if not listed:
        raise ValueError(f"{key} has no values to sweep")
    return [Member(one, {key: one}) for one in listed]


def _name(kind: object, first: object, settings: dict[str, object]) -> str:
    fixed = ", ".join(
        f"{key}={value.name if isinstance(value, Sweep) else repr(value)}"
        for key, value in settings.items()
        if not _is_swept(value)
    )
    if isinstance(kind, Component):
        return f"{kind!r}, {fixed}" if fixed else repr(kind)
    name = getattr(kind, "__name__", "")
    name = name if name.isidentifier() else type(first).__name__  # a lambda has no name of use
    return f"{name}({fixed})" if fixed else name


# The name of each thing that a study is given.

T = TypeVar("T")
OneOrMore: TypeAlias = T | Sweep | Sequence[T | Sweep] | Mapping[str, T | Sweep]
EstimatorChoice: TypeAlias = Estimator | Tuned | Callable[[Learner], Estimator | Tuned | Sweep]


class Place(NamedTuple):
    """Where a stream, learner or estimator lies in its sweep."""

    sweep: str
    values: dict[str, object]

    def name(self, without: str = "") -> str:
        shown = (f"{key}={' '.join(repr(value).split())}" for key, value in self.values.items() if key != without)
        return ", ".join([self.sweep, *shown])


def _by_name(what: str, given: object, learner: Learner | None = None) -> dict[str, tuple[object, Place | None]]:
    """Each of the streams, learners or estimators, and its place in any sweep."""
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


def _expanded(given: object, learner: Learner | None) -> Iterator[tuple[str, object, Place | None]]:
    """Each object, with its name and its place in any sweep. Given a learner, functions of it are called."""

    def made(one: object) -> object:
        return one(clone(learner)) if learner is not None and callable(one) and not isinstance(one, type) else one

    listed = given if isinstance(given, list | tuple) else [given]
    for key, one in given.items() if isinstance(given, Mapping) else zip(itertools.repeat(None), listed):
        one = made(one)
        name = usual_name(one) if key is None else str(key)
        if isinstance(one, Sweep):
            for member, values in one.members:
                place = Place(name, values)
                yield place.name(), made(member), place
        else:
            yield name, one, None


def usual_name(one: object) -> str:
    """For what the user has not named."""
    if isinstance(one, Tuned):
        return one.kind.__name__
    return " ".join((one.name if isinstance(one, Sweep) else repr(one)).split())


def lasting(text: str) -> str:
    """A repr without the addresses of functions and objects, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text)


# The plan: cells, scored steps, and the blocks of seeds that are the units of work.

Runnable = TypeVar("Runnable", bound=Learner | Estimator)

_BLOCK_VALUES = 1 << 25  # features read in a block, which makes it a fraction of a second for a linear model
_BLOCK_RECORDS = 1 << 18  # estimates recorded at a time, which bounds a block's memory
_LEAST_BLOCKS = 16  # so that a study of few seeds still spreads over workers


@dataclass(frozen=True)
class Entry:
    """A row of the summary: one estimator, or the candidates of one that is tuned."""

    name: str
    candidates: list[Estimator]
    tuned_arguments: tuple[str, ...]
    place: Place | None = None

    @property
    def tuned(self) -> bool:
        return bool(self.tuned_arguments)

    def setting(self, candidate: Estimator) -> str:
        """Like its repr, but with each tuned argument even where that has its default value."""
        chosen = ", ".join(f"{name}={getattr(candidate, name)!r}" for name in self.tuned_arguments)
        return lasting(f"{type(candidate).__name__}({chosen})" if chosen else repr(candidate))

    def is_at_edge(self, candidate: Estimator) -> bool:
        """Whether it has the least or the greatest of the numbers that were tried for some argument."""
        for name in self.tuned_arguments:
            values = [getattr(one, name) for one in self.candidates]
            tried = sorted({float(one) for one in values if isinstance(one, numbers.Real) and type(one) is not bool})
            if len(tried) > 1 and getattr(candidate, name) in (tried[0], tried[-1]):
                return True
        return False


@dataclass(frozen=True)
class Cell:
    """A stream and a learner, with the estimators that watch them. None of them is ever advanced."""

    stream_name: str
    stream: AnyStream
    learner_name: str
    learner: Learner
    entries: list[Entry]
    stream_place: Place | None = None
    learner_place: Place | None = None

    @property
    def name(self) -> str:
        return f"{self.learner_name} on {self.stream_name}"

    @property
    def estimators(self) -> list[Estimator]:
        return [estimator for entry in self.entries for estimator in entry.candidates]


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    seeds: range
    steps: int
    every: int | None  # or else `log_points`
    level: float
    max_loss: float
    burn_in: int = 0
    log_points: int | None = None
    anytime: bool = False
    keep_runs: bool = False

    def scored_steps(self) -> np.ndarray:
        """Those that `Results.over_time` lists."""
        if self.every:
            return self.every * np.arange(self.burn_in // self.every + 1, self.steps // self.every + 1)
        return np.unique(np.geomspace(self.steps, self.burn_in + 1, self.log_points or 1).round().astype(np.int64))

    def measured_steps(self, cell: Cell) -> np.ndarray:
        """Those from which a run's score is worked out."""
        return measured_steps(self.scored_steps(), self.burn_in, self.steps, cell.stream._changes(self.steps))

    def stops(self, cell: Cell) -> Sequence[int]:
        """The steps at which a run pauses for its true loss. The last is the run's end."""
        if any("anytime_miss" in findings_of(one, self.anytime) for one in cell.estimators):
            return range(self.burn_in + 1, self.steps + 1)
        return self.measured_steps(cell)  # type: ignore[return-value]

    def new_totals(self) -> list[Totals]:
        return [Totals(cell.estimators, len(self.scored_steps()), self.anytime, self.keep_runs) for cell in self.cells]

    def stops_at_once(self, cell: Cell) -> int:
        """How many can be recorded at a time. A run with more is a block of its own, and goes in stages."""
        return max(1, _BLOCK_RECORDS // len(cell.estimators))

    def blocks(self, done: Sequence[int]) -> Iterator[tuple[int, range]]:
        """Each block's cell and seeds, when this many runs of each cell are done.

        The cells take turns, so that a fault in any of them shows at the start.
        """
        turns = itertools.zip_longest(*map(self._blocks_of, range(len(self.cells)), done))
        return filter(None, itertools.chain.from_iterable(turns))

    def _blocks_of(self, index: int, done: int) -> Iterator[tuple[int, range]]:
        cell = self.cells[index]
        (probes, width), stops = cell.stream._probe_shape, len(self.stops(cell))
        rows = self.steps * cell.learner.traits.batch + stops * probes
        by_time = _BLOCK_VALUES // (rows * (width + len(cell.estimators)))
        size = max(1, min(by_time, self.stops_at_once(cell) // stops, len(self.seeds) // _LEAST_BLOCKS))
        for first in range(done, len(self.seeds), size):
            yield index, self.seeds[first : first + size]


def make_cells(streams: object, learners: object, estimators: object) -> list[Cell]:
    """From the arguments of `Study`, which are checked."""
    cells, pairs = [], itertools.product(_by_name("streams", streams).items(), _by_name("learners", learners).items())
    for (stream_name, (stream, stream_place)), (learner_name, (learner, learner_place)) in pairs:
        if not isinstance(stream, AnyStream):
            raise TypeError(f"each stream must be one such as LinearRegression(); got {stream!r}")
        learner = _new(learner, Learner, "OGD()")
        entries = [_entry(name, *found) for name, found in _by_name("estimators", estimators, learner).items()]
        cells.append(Cell(stream_name, stream, learner_name, learner, entries, stream_place, learner_place))
        try:
            stream._check(clone(learner)._engine)
        except ValueError as error:
            raise ValueError(f"{cells[-1].name}: {error}") from None
    return cells


def _entry(name: str, one: object, place: Place | None) -> Entry:
    candidates, tuned = (one.candidates(), tuple(one.grid)) if isinstance(one, Tuned) else ([one], ())
    return Entry(name, [_new(candidate, Estimator, "Oeuvre()") for candidate in candidates], tuned, place)


def _new(one: object, kind: type[Runnable], example: str) -> Runnable:
    if not isinstance(one, kind):
        raise TypeError(f"each {kind.__name__.lower()} must be one such as {example}; got {one!r}")
    if one.steps:
        raise ValueError(f"{one!r} has already taken {one.steps:,} steps, and each run starts afresh; give a new one")
    if isinstance(one, Estimator) and one.traits.halts:
        raise ValueError(f"{one!r} would end a run early, so it cannot be in a study")
    return clone(one)
