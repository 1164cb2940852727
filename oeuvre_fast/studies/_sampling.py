"""How a stream's rows are drawn in compiled code, and how its true loss is found.

The true loss comes from probes: rows on which a study scores the current model. With `targets`, the stream is
handed the model's loss on each probe, and without them its score, and turns those into the expected loss.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.cache import address_of
from oeuvre_fast._jit.compose import inline, method
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    child,
    lanes,
    load_whole,
    maximum,
    minimum,
    padded,
    polynomial,
    radial_and_angular,
    smallest,
    sqrt,
    store,
    store_whole,
    uniform,
    where,
)
from oeuvre_fast._jit.pointers import call, part, signed
from oeuvre_fast.kernels._maths import exp, log

NO_TRUTH = -np.inf  # what a stream gives as the true loss of a model for which it knows none


class RunState(Record):
    row_key: int  # the parent of each row's key
    population_key: int  # the parent of each member's key
    repeat_key: int  # the parent of the keys that decide whether each row repeats the last
    last_key: int  # of the last row, if rows are correlated
    drawn_key: int  # of the last row that a table dealt
    probed_drift: float  # how far the concept had drifted when the probes were last set
    true_loss: float  # a call by address returns only an integer, so the result is left here


class Distribution(NamedTuple):
    """The fields of every stream. A built-in one's subclass adds only methods, so that all are called in the same way.

    A `key` seeds random numbers. `drifted` is how far the concept has moved from the first to the second, from 0 to 1.
    """

    run: Records[RunState]
    probes: np.ndarray  # by features
    targets: np.ndarray = np.empty(0)  # one for each probe, or none
    concept: np.ndarray = np.empty((2, 0))  # what the run draws at its start: before the drift, then after it
    codes: np.ndarray = np.empty(0)  # the learner's code for each class
    order: np.ndarray = np.empty(0, np.int64)  # of a table's rows in this run, if some are held out
    dealt: np.ndarray = np.empty(0, np.int64)  # how many rows have come from each part of that table
    population: int = 0  # if not 0, rows come from this many members, which are the probes
    scale: float = 0.0  # of whatever is random: the noise, say
    shape_parameter: float = 0.0  # Student's degrees of freedom or Beta's concentration; 0 for normal or Bernoulli
    drift_from: float = 0.0
    drift_steps: float = 1.0
    drift_size: float = 0.0
    drift_every: int = 0  # if not 0, the concept switches back and forth, after this many steps each time
    correlation: float = 0.0  # of each row with the last
    keys: np.ndarray = np.empty(0, np.int64)  # of the rows being drawn
    drifts: np.ndarray = np.empty(0)  # how far the concept has drifted at each of those rows
    normals: np.ndarray = np.empty(0)  # their normal numbers
    last_normals: np.ndarray = np.empty(0)  # those of the last row, if rows are correlated

    def choose_concept(self, key: int) -> None:
        """Fill `concept`, at the start of a run. By default every run has the same."""

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        """Fill x, given the row's own normal numbers, and return y."""
        raise NotImplementedError

    def move_probes(self, drifted: float) -> None:
        """Called for a run's first true loss, and again whenever `drifted` has changed."""

    def true_loss(self, drifted: float, values: np.ndarray) -> float:
        """From the probes' scores or losses; or `NO_TRUTH`."""
        return mean(values)


_choose_concept, _draw = method(Distribution.choose_concept), method(Distribution.draw)
_move_probes, _true_loss = method(Distribution.move_probes), method(Distribution.true_loss)


@inline
def mean(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


class Addresses(NamedTuple):
    """Of a stream's four kernels, each of which takes its distribution first. Those below say what each must do."""

    begin: int
    fill: int
    set_probes: int
    truth: int


class Sampler(NamedTuple):
    """A stream as kernels see it. They reach it by address, so that a learner is compiled once for all streams."""

    addresses: Addresses
    source: Distribution  # never a subclass, for which the loop would compile again


@functools.cache
def compile_stream(
    kind: type[Distribution],
    begin: Callable[..., int],
    fill: Callable[..., int],
    set_probes: Callable[..., int],
    truth: Callable[..., int],
) -> Addresses:
    distribution, vector = kind(RunState.new(), np.empty((2, 2))), np.empty(0)
    return Addresses(
        address_of(begin, distribution, 0),
        address_of(fill, distribution, 0, 0, vector, vector),
        address_of(set_probes, distribution, 0),
        address_of(truth, distribution, 0, vector),
    )


def draw_rows(sampler: Sampler, seed: int, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
    """A run's rows from row `first` on, which must be 0 or else where the last call ended."""
    if not first:
        call(sampler.addresses.begin, (sampler.source, seed))
    call(sampler.addresses.fill, (sampler.source, first, batch, X, y))


# The built-in streams' kernels: the keys, drift, correlation and population, which all of them share.

_NORMALS_AT_ONCE = 1024  # which fit in the first-level cache


def built_in_sampler(kind: type[Distribution], source: Distribution, normals_per_row: int) -> Sampler:
    """One that draws by the methods of `kind`, from these fields."""
    normals_per_row = -(-normals_per_row // _PAIR) * _PAIR
    rows = max(1, _NORMALS_AT_ONCE // max(_PAIR, normals_per_row))
    source = source._replace(
        keys=np.empty(rows, np.int64),
        drifts=np.empty(rows),
        normals=padded(rows * normals_per_row),
        last_normals=np.zeros(normals_per_row),
    )
    return Sampler(compile_stream(kind, _begin, _fill, _set_probes, _truth), source)  # type: ignore[arg-type]


def _begin(source: Distribution, seed: int) -> int:
    """Start a run. Nothing of an earlier run may remain."""
    run, key = source.run[0], child(0, seed)
    run.row_key, run.population_key, run.probed_drift = child(key, 0), child(key, 1), np.nan
    _choose_concept(source, child(key, 2))
    run.repeat_key = child(key, 3)
    return signed(0)


def _fill(source: Distribution, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> int:
    """Draw rows from row `first` on, for steps of `batch` rows. X is flat. A run's rows are asked for in order."""
    run = source.run[0]
    for at in range(0, len(y), len(source.keys)):
        count = min(len(source.keys), len(y) - at)
        for i in range(count):
            key = child(run.row_key, first + at + i)
            source.keys[i] = child(run.population_key, pick(key, source.population)) if source.population else key
            source.drifts[i] = _drift_at(source, (first + at + i) // batch + 1) if source.drift_size else 0.0
        _draw_normals(source, count)
        if source.correlation:
            _correlate(source, first + at, count)
        _draw_rows(source, count, X, y, at)
    return signed(0)


def _set_probes(source: Distribution, step: int) -> int:
    """Bring `probes` and `targets` up to this step."""
    run, drifted = source.run[0], _drift_at(source, step)
    if drifted != run.probed_drift:
        run.probed_drift = drifted
        for at in range(0, source.population, len(source.keys)):
            count = min(len(source.keys), source.population - at)
            for i in range(count):
                source.keys[i], source.drifts[i] = child(run.population_key, at + i), drifted
            _draw_normals(source, count)
            _draw_rows(source, count, source.probes, source.targets, at)
        _move_probes(source, drifted)
    return signed(0)


def _truth(source: Distribution, step: int, values: np.ndarray) -> int:
    """Leave the true loss in `run`, given the probes' scores or losses."""
    source.run[0].true_loss = _true_loss(source, _drift_at(source, step), values)
    return signed(0)


@inline
def _drift_at(source: Distribution, step: int) -> float:
    """How far the concept has moved from the first to the second."""
    since = step - source.drift_from
    if source.drift_every and since > 0:
        return 0.0 if int(since - 1) // source.drift_every % 2 else source.drift_size
    return source.drift_size * min(1.0, max(0.0, since / source.drift_steps))


@inline
def _draw_normals(source: Distribution, count: int) -> None:
    """For the first `count` keys."""
    _fill_normal(part(source.keys, 0, count), len(source.last_normals) // _PAIR, source.normals)


@inline
def _correlate(source: Distribution, first: int, count: int) -> None:
    """Tie the keys and the normal numbers of the rows from `first` on to those of the row before.

    A key is the last one again, with the correlation as its chance. Normal numbers follow an AR(1) process, unless
    they belong to a member of a population. Neither changes the distribution of any one row.
    """
    run, last = source.run[0], source.last_normals
    for i in range(count):
        correlation = source.correlation if first + i else 0.0
        repeats = uniform(child(run.repeat_key, first + i), 0)[0] < correlation
        source.keys[i] = run.last_key = run.last_key if repeats else source.keys[i]
        keep = 1.0 * repeats if source.population else correlation
        normals, renew = part(source.normals, i * len(last), len(last)), sqrt(1 - keep * keep)
        for j in range(len(last)):
            normals[j] = last[j] = keep * last[j] + renew * normals[j]


@inline
def _draw_rows(source: Distribution, count: int, X: np.ndarray, y: np.ndarray, at: int) -> None:
    """Draw rows `at` onwards from the first `count` keys, drifts and normal numbers."""
    width, per_row = source.probes.shape[1], len(source.last_normals)
    for i in range(count):
        x, normals = part(X, (at + i) * width, width), part(source.normals, i * per_row, per_row)
        y[at + i] = _draw(source, source.keys[i], source.drifts[i], normals, x)


# Counter-based random numbers. Each is a pure function of a key and a position.
#
# A run's key comes from its seed and a row's key from the run's, so a row is the same whatever else has been drawn, in
# whichever thread. The hash is SplitMix64's (Steele, Lea and Flood, 2014), on eight positions at once.

_PAIR = 2 * WIDTH  # normal numbers come this many at a time
_TERMS = 11  # of each Taylor series: enough for float64, for angles within ±pi / 2
_TINY = 1e-300  # keeps a logarithm finite

_sin_over_x = polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(_TERMS)])
_cos = polynomial([(-1) ** n / math.factorial(2 * n) for n in range(_TERMS)])


@inline
def pick(key: int, count: int) -> int:
    """One of 0 to count - 1."""
    return min(int((child(key, 0) & (2**53 - 1)) * 2.0**-53 * count), count - 1)


@inline
def _on_circle(u: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of 2 pi (u - 1/2)."""
    # The series are short for half the angle.
    x = math.pi * (u - 0.5)
    sin, cos = x * _sin_over_x(x * x), _cos(x * x)
    return (cos - sin) * (cos + sin), 2.0 * sin * cos


@inline
def _normal_pair(key: int, draw: int) -> tuple[Lanes, Lanes]:
    """Two lanes of standard normal numbers, by Box and Muller's method."""
    u, v = radial_and_angular(key, draw)
    radius = sqrt(-2.0 * log(u))
    cos, sin = _on_circle(v)
    return radius * cos, radius * sin


@inline
def scaled_normal(key: int, scale: float, out: np.ndarray) -> None:
    for k in range(0, len(out), WIDTH):
        store(out, k, scale * _normal_pair(key, k // WIDTH)[0])


@inline
def _fill_normal(keys: np.ndarray, pairs: int, out: np.ndarray) -> None:
    """For each key in turn, its first `pairs` of `_normal_pair`.

    That function is one long chain of steps. In short loops the processor overlaps many such chains.
    """
    for i in range(len(keys)):
        for draw in range(pairs):
            u, v = radial_and_angular(keys[i], draw)
            store_whole(out, (i * pairs + draw) * _PAIR, u)
            store_whole(out, (i * pairs + draw) * _PAIR + WIDTH, v)
    count = len(keys) * pairs * _PAIR
    for k in range(0, count, _PAIR):
        store_whole(out, k, -2.0 * log(load_whole(out, k)))
    for k in range(0, count, _PAIR):
        radius = sqrt(load_whole(out, k))
        cos, sin = _on_circle(load_whole(out, k + WIDTH))
        store_whole(out, k, radius * cos)
        store_whole(out, k + WIDTH, radius * sin)


@inline
def student(key: int, draw: int, freedom: float) -> Lanes:
    """Lanes of Student's t, scaled to variance 1, by Bailey's (1994) polar method."""
    u, v = radial_and_angular(key, draw)
    stretch = exp(-2.0 / freedom * log(u)) - 1.0
    return sqrt((freedom - 2.0) * maximum(stretch, 0.0)) * _on_circle(v)[0]


@inline
def _try_gamma(d: Lanes, x: Lanes, u: Lanes, so_far: Lanes) -> Lanes:
    """One round of Marsaglia and Tsang's (2000) method: v, where d v is Gamma(d + 1/3), or 0 where none is found."""
    root = 1.0 + x / sqrt(9.0 * d)
    v = maximum(root * root * root, 0.0)
    accept = log(u) < 0.5 * x * x + d * (1.0 - v + log(maximum(v, _TINY)))
    return where(so_far, so_far, accept * v)


@inline
def beta(key: int, a: Lanes, b: Lanes) -> Lanes:
    """Lanes of Beta numbers, from two Gamma numbers. Each is drawn for its shape + 1, and then scaled down."""
    d, e = a + 2.0 / 3.0, b + 2.0 / 3.0
    v, w, draw = lanes(0.0), lanes(0.0), 2
    while smallest(minimum(v, w)) == 0:
        x, y = _normal_pair(key, draw)
        v, w = _try_gamma(d, x, uniform(key, draw + 1), v), _try_gamma(e, y, uniform(key, draw + 2), w)
        draw += 3
    return d * v / (d * v + e * w * exp(log(uniform(key, 0)) / b - log(uniform(key, 1)) / a))
