"""`Stream`: what every stream with a known true loss shares.

The true loss comes from probes: rows on which a study scores the current model. With `targets`, the stream is
handed the model's loss on each probe, and without them its score, and turns those into the expected loss.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._core.component import Component
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.labels import ClassLabels
from oeuvre_fast._jit.bits import child
from oeuvre_fast._jit.cache import address_of, specialise
from oeuvre_fast._jit.compose import inline, method, optional_method
from oeuvre_fast._jit.lanes import padded
from oeuvre_fast._jit.pointers import call, part, signed
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET, REGRESSION
from oeuvre_fast.studies.streams._random import PAIR, fill_normal, pick

MOST_SEEDS = 2**32
NO_TRUTH = -np.inf  # what a stream gives as the true loss of a model for which it knows none


@method
def begin(stream: Any, seed: int) -> None:
    raise NotImplementedError


@method
def fill(stream: Any, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
    """Draw rows from row `first` on, for steps of `batch` rows. X is flat."""


@method
def set_probes(stream: Any, step: int) -> None:
    raise NotImplementedError


@method
def truth(stream: Any, step: int, values: np.ndarray) -> float:
    """The true loss, from the probes' scores or losses."""
    raise NotImplementedError


@optional_method
def _choose_concept(world: Any, key: int) -> None:
    pass


@method
def _draw(world: Any, key: int, share: float, normals: np.ndarray, x: np.ndarray) -> float:
    """Fill x, given the row's own normal numbers, and return y."""
    raise NotImplementedError


@optional_method
def _probe(world: Any, share: float) -> None:
    pass


@optional_method
def _true_loss(world: Any, share: float, values: np.ndarray) -> float:
    return mean(values)


_AT_ONCE = 1024  # normal numbers, which fit in the first-level cache
_RUN = np.dtype([("rows", np.int64), ("members", np.int64), ("probed", np.float64), ("truth", np.float64)])
_ROWS_HOLD = {
    REGRESSION: "regression targets",
    BINARY: "two classes",
    MULTICLASS: "several classes",
    NO_TARGET: "experts' losses",
}


class World(NamedTuple):
    """The fields of every built-in stream. Subclasses add only methods, so that all are called in the same way."""

    drift_from: float
    drift_steps: float
    drift_size: float
    population: int  # if not 0, rows come from this many members, which are the probes
    noise: float
    shape: float  # of the noise's distribution
    run: np.ndarray
    concept: np.ndarray  # what the run draws at its start: before the drift, then after it
    codes: np.ndarray  # the learner's code for each class
    keys: np.ndarray  # of the rows being drawn
    shares: np.ndarray
    normals: np.ndarray
    probes: np.ndarray
    targets: np.ndarray


@inline
def _share(world: Any, step: int) -> float:
    """How far the concept has moved from the first to the second."""
    return world.drift_size * min(1.0, max(0.0, (step - world.drift_from) / world.drift_steps))


def _begin(world: Any, seed: int) -> int:
    run, key = world.run[0], child(0, seed)
    run.rows, run.members, run.probed = child(key, 0), child(key, 1), np.nan
    _choose_concept(world, child(key, 2))
    return signed(0)


@inline
def _draw_rows(world: Any, count: int, X: np.ndarray, y: np.ndarray, at: int) -> None:
    """Draw rows `at` onwards from the first `count` keys and shares."""
    width, size = world.probes.shape[1], len(world.normals) // len(world.keys)
    fill_normal(part(world.keys, 0, count), size // PAIR, world.normals)
    for i in range(count):
        x, normals = part(X, (at + i) * width, width), part(world.normals, i * size, size)
        y[at + i] = _draw(world, world.keys[i], world.shares[i], normals, x)


def _fill(world: Any, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> int:
    run = world.run[0]
    for at in range(0, len(y), len(world.keys)):
        count = min(len(world.keys), len(y) - at)
        for i in range(count):
            key = child(run.rows, first + at + i)
            world.keys[i] = child(run.members, pick(key, world.population)) if world.population else key
            world.shares[i] = _share(world, (first + at + i) // batch + 1) if world.drift_size else 0.0
        _draw_rows(world, count, X, y, at)
    return signed(0)


def _set_probes(world: Any, step: int) -> int:
    run, share = world.run[0], _share(world, step)
    if share != run.probed:
        run.probed = share
        for at in range(0, world.population, len(world.keys)):
            count = min(len(world.keys), world.population - at)
            for i in range(count):
                world.keys[i], world.shares[i] = child(run.members, at + i), share
            _draw_rows(world, count, world.probes, world.targets, at)
        _probe(world, share)
    return signed(0)


def _truth(world: Any, step: int, values: np.ndarray) -> int:
    world.run[0].truth = _true_loss(world, _share(world, step), values)
    return signed(0)


@inline
def mean(values: np.ndarray) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result / len(values)


class Connection(NamedTuple):
    """A stream reached through addresses, so that a learner is compiled once for all of them."""

    addresses: tuple[int, int, int, int]
    world: World
    probes: np.ndarray
    targets: np.ndarray

    def begin(self, seed: int) -> None:
        call(self.addresses[0], (self.world, seed))

    def fill(self, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
        call(self.addresses[1], (self.world, first, batch, X, y))

    def set_probes(self, step: int) -> None:
        call(self.addresses[2], (self.world, step))

    def truth(self, step: int, values: np.ndarray) -> float:
        call(self.addresses[3], (self.world, step, values))
        return self.world.run[0].truth


def blank_world() -> World:
    v, table = np.empty(0), np.empty((2, 0))
    return World(0.0, 1.0, 0.0, 0, 0.0, 0.0, np.zeros(1, _RUN), table, v, np.empty(0, np.int64), v, v, table, v)


@functools.cache
def addresses_of(kind: type[World], *kernels: Callable[..., int]) -> Any:
    world, v = kind(*blank_world()), np.empty(0)
    arguments = (0,), (0, 0, v, v), (0,), (0, v)
    return tuple(address_of(kernel, world, *args) for kernel, args in zip(kernels, arguments, strict=True))


def _sample(kernel: Any, seed: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
    begin(kernel, seed)
    fill(kernel, signed(0), batch, X, y)


def checked_seed(seed: int) -> int:
    if whole_number("a seed", seed, least=0) >= MOST_SEEDS:
        raise ValueError(f"a seed must be below 2**32; got {seed}")
    return int(seed)


class Stream(Component):
    """A source of samples on which any model's expected loss can be worked out."""

    _width: int
    _probe_count: int

    def sample(self, steps: int, *, seed: int = 0, batch_size: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        """X and y as a study's run with this seed, number of steps and batch size sees them. Experts have no y."""
        steps, batch = whole_number("steps", steps), whole_number("batch_size", batch_size)
        X, y = np.empty((steps * batch, self._width)), np.empty(steps * batch)
        args = self._build(steps, None), checked_seed(seed), batch, X.reshape(-1), y
        specialise(_sample, *args)(*args)
        return X, self._decode(y)

    def _build(self, steps: int, learner: Learner | None) -> Any:
        """The kernel for runs of this length, with targets as this new learner takes them."""
        raise NotImplementedError

    def _check(self, learner: Learner) -> None:
        """Raise ValueError if this new learner does not suit the stream."""
        raise NotImplementedError

    def _decode(self, y: np.ndarray) -> np.ndarray | None:
        return y

    def _why_no_truth(self) -> str:
        return "its true loss is -inf"


def require_task(learner: Learner, *tasks: str) -> None:
    if learner._engine.loss.task not in tasks:
        raise ValueError(
            f"the stream gives {_ROWS_HOLD[tasks[0]]}, and the learner takes {_ROWS_HOLD[learner._engine.loss.task]}"
        )


def require_classes(learner: Learner, count: int) -> None:
    require_task(learner, *[BINARY] * (count == 2), MULTICLASS)
    class_codes(learner, np.arange(count))


def class_codes(learner: Learner | None, labels: np.ndarray) -> np.ndarray:
    """What the learner's kernel takes for each label. With no learner, its position."""
    if learner is None:
        return np.arange(len(labels), dtype=np.float64)
    coder = learner._engine.labels
    assert coder is not None
    if isinstance(coder, ClassLabels):
        coder.settle(Column("y", labels))
    codes, error = coder.encode(labels, 0)
    if error:
        raise ValueError(error.cause)
    return np.array(codes, dtype=np.float64)


class Drifting(Stream):
    """A built-in stream, which may move from one concept towards a second."""

    def __init__(self, drift: str | None, drift_at: float | None, drift_size: float) -> None:
        if drift not in (None, "sudden", "gradual"):
            raise ValueError(f'drift must be "sudden" or "gradual", or left out; got {drift!r}')
        self.drift = drift
        self.drift_at = None if drift_at is None else number("drift_at", drift_at, most=1)
        self.drift_size = number("drift_size", drift_size, most=1)
        if drift is None and (drift_at is not None or drift_size != 1):
            raise ValueError('drift_at and drift_size need drift="sudden" or drift="gradual"')

    def _connect(self, kind: Any, steps: int, normals: int = 0, **fields: Any) -> Connection:
        """The kernel of a stream that takes this many normal numbers for each row."""
        normals = -(-normals // PAIR) * PAIR
        rows = max(1, _AT_ONCE // max(PAIR, normals))
        gradual = self.drift == "gradual"
        start = float(round(steps * ((0.0 if gradual else 0.5) if self.drift_at is None else self.drift_at)))
        world = blank_world()._replace(
            drift_from=start,
            drift_steps=max(1.0, steps - start) if gradual else 1.0,
            drift_size=self.drift_size if self.drift else 0.0,
            keys=np.empty(rows, np.int64),
            shares=np.empty(rows),
            normals=padded(rows * normals),
            **fields,
        )
        return Connection(addresses_of(kind, _begin, _fill, _set_probes, _truth), world, world.probes, world.targets)


def checked_tails(tails: float | None) -> float | None:
    return None if tails is None else number("tails (the degrees of freedom of Student's t)", tails, above=2, most=1e6)
