"""`Candidates`: trains a selection's learners on the same rows, a chunk at a time, and gathers their losses."""

from collections.abc import Hashable
from typing import NamedTuple, cast

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.data import Data
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.rows import DenseRows, Rows, Samples, as_rows, copy_of, no_samples, to_state
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, Kind, choose, class_of, inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    fma,
    lanes,
    load,
    load_whole,
    maximum,
    padded,
    store_whole,
    totals,
    with_lane,
)
from oeuvre_fast._jit.pointers import part, prefetch, unsigned
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.estimators._base import Estimator, Recorder
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.evaluation._training import Training
from oeuvre_fast.kernels._contracts import LossKernel, slope
from oeuvre_fast.kernels._feed import EVERY_STEP, TILE
from oeuvre_fast.kernels._rows import LARGEST_SQUARED_NORM, weight_at
from oeuvre_fast.kernels._scoring import value
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._descent import decay, is_constrained
from oeuvre_fast.learners._ogd import GradientDescent
from oeuvre_fast.losses import BINARY, Objective
from oeuvre_fast.losses._kernels import Logistic
from oeuvre_fast.selection._ranking import Losses, make_losses

_LOSSES, _FEWEST_STEPS = 1 << 17, 4096  # in a chunk: few enough to stay in cache, and enough to hide each call's cost


class Failure(NamedTuple):
    steps: int  # of the chunk, that the candidate took
    error: Exception


class _NoState(Record):
    unused: float


def _pass_on_weights(
    s: _NoState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    for i in range(len(current)):
        out[0, i] = weight[i]
    return len(current)


class _LossLog(Estimator):
    """It estimates nothing: its records are each step's two losses and its weight."""

    def __init__(self) -> None:
        self._start(EstimatorEngine(_pass_on_weights, _NoState.new(), takes=EVERY_STEP))


class _SharedFeatures(Features):
    """Converts each chunk once, however many candidates read it."""

    def __init__(self, features: Features) -> None:
        self._features, self.is_sparse, self.names = features, features.is_sparse, features.names
        self.length, self.width, self.numbers = features.length, features.width, features.numbers
        self._kept: dict[bool, tuple[tuple[int, int], tuple[Rows, DataError | None]]] = {}

    def chunk_end(self, start: int, sparse: bool, copied: bool = True) -> int:
        return self._features.chunk_end(start, sparse, copied=True)

    def view(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        if sparse not in self._kept or self._kept[sparse][0] != (start, stop):
            self._kept[sparse] = (start, stop), self._features.rows(start, stop, sparse)
        return self._kept[sparse][1]

    def error_in(self, rows: Rows, first_row: int) -> DataError | None:
        return self._features.error_in(rows, first_row)


class Candidates:
    """One call's pass over some data, for the candidates whose positions are the keys of `learners`.

    Each is fed by the driver that `evaluate` uses, except those that the grid can train together.
    """

    def __init__(self, learners: dict[int, Learner], metrics: list[Objective], data: Data) -> None:
        self._data, self._recorder = data, Recorder([_LossLog()], every=1)
        data.features = _SharedFeatures(data.features)
        self.running = {k: Training(learner, metrics[k], data, self._recorder) for k, learner in learners.items()}
        self._batch = next(iter(self.running.values())).engine.traits.batch
        self._most_steps = min(data.length, max(_FEWEST_STEPS, _LOSSES // len(metrics)))
        self._losses = Losses(*make_losses(len(metrics), self._most_steps + 2), np.empty(self._most_steps + 2))
        self._grid = Grid(self.running if data.length else {})

    def next_chunk(self, start: int, most_steps: int) -> tuple[int, DataError | None]:
        """Where the chunk from `start` ends: after these steps at most, or at a row that a candidate cannot take."""
        features, error = self._data.features, None
        # One of each kind stands for all that accept the same rows.
        readers = {_reading(training): training for training in self.running.values()}.values()
        stop = start + min(most_steps, self._most_steps) * self._batch - next(iter(readers)).model.waiting
        stop = min(stop, *(features.chunk_end(start, training.model.shape.sparse) for training in readers))
        for training in readers:
            samples, found = training.peek(start, stop)
            rows = as_rows(samples.rows)
            if not _is_surely_in_range(rows):
                found = features.error_in(rows, start) or found
            if found:
                stop, error = found.row, found
        return stop, error

    def run(self, start: int, stop: int) -> tuple[Losses, int, dict[int, Failure]]:
        """Train on a chunk. Return the losses, the most steps that a candidate took, and those that failed."""
        failures, steps, weighted = {}, 0, self._data.weight is not None
        current, previous, weight = self._losses
        if self._grid.members:  # first, since it writes whole groups
            self._grid.run(start, stop, self._losses)
        if self._grid.members:  # any that it has let go take the chunk again below
            steps = stop - start
            weight[:steps] = self._data.weight.floats(start, stop) if self._data.weight else 1.0
        for k in sorted(self.running.keys() - self._grid.members.keys()):
            training, error = self.running[k], None
            weighted = weighted or (self._batch > 1 and len(training.model.held.weight) > 0)
            self._recorder.start((stop - start) // self._batch + 1)
            try:
                training.run_chunk(start, stop)
            except Exception as caught:  # the others must still reach the end of the chunk
                error = caught
            (log,) = self._recorder.traces()
            if error:
                failures[k] = Failure(len(log), error)
            place = k // WIDTH, slice(len(log)), k % WIDTH
            current[place], previous[place], weight[: len(log)] = log.current, log.previous, log.estimate
            steps = max(steps, len(log))
        return Losses(current, previous, weight if weighted else NOTHING), steps, failures

    def remove(self, candidate: int) -> None:
        if candidate in self._grid.members:
            self._grid.release(candidate)
        del self.running[candidate]

    def close(self) -> None:
        """Bring every learner up to date."""
        for k in list(self._grid.members):
            self._grid.release(k)


def _is_surely_in_range(rows: Rows) -> bool:
    """One product clears nearly every chunk, sooner than a search for a bad value would."""
    return isinstance(rows, DenseRows) and float(np.vdot(rows.values, rows.values)) <= LARGEST_SQUARED_NORM


def _reading(training: Training) -> Hashable:
    """Learners that agree in this accept the same rows."""
    return training.model.shape.sparse, training.engine.traits.task == BINARY, training.engine.classes


# The grid trains `OGD` candidates that differ only in `learning_rate` together, one in each lane.
#
# Every sum is taken in the order of `OGD`'s own sweep, so a candidate ends with the very bits that it would have alone.
# That lets one leave the grid at any chunk, as it does to diverge.

_WIDEST = 4096  # features
_TILE_VALUES = 1 << 14  # in a tile of rows, which every group reads in turn
_FEWEST_MEMBERS = 3  # fewer are as quick one at a time

# The rows of a group of candidates: the learning rate, the intercept, the score of the held row, and 1 until a loss
# leaves the range. The weight of feature j is in row _VECTOR + j.
_RATE, _BIAS, _SCORE, _SOUND, _VECTOR = range(5)


class _Held(NamedTuple):
    """The steps so far, and the target and weight of the last."""

    steps: float
    y: float
    weight: float


class _Models(NamedTuple):
    power: float
    intercept: float
    groups: np.ndarray  # each group's place in the losses
    values: np.ndarray  # groups by rows by lanes
    rows: np.ndarray  # a tile of rows in whole lanes, after the last row of the tile before
    overlaps: np.ndarray  # of each row of the tile with the one before


@inline
def _stage(models: _Models, samples: Samples, first: int, count: int) -> float:
    """Copy a tile of rows, and return 1, or 0 if one is too large."""
    size, sound = models.rows.shape[1], True
    for n in range(count):
        row, overlap, squares = row_at(samples.rows, first + n), lanes(0.0), lanes(0.0)
        for k in range(0, size, WIDTH):
            prefetch(row, k + 512)
            x = load(row, k)
            store_whole(models.rows, (n + 1) * size + k, x)
            overlap, squares = fma(load_whole(models.rows, n * size + k), x, overlap), fma(x, x, squares)
        models.overlaps[n], norm2 = totals(overlap, squares)
        sound &= norm2 <= LARGEST**2 / 2
    return 1.0 if sound else 0.0


@inline
def _feature(vector: np.ndarray, last: np.ndarray, row: np.ndarray, j: int, move: Lanes, running: Lanes) -> Lanes:
    """`_sweep` for feature j alone."""
    w = load_whole(vector, j * WIDTH)
    store_whole(vector, j * WIDTH, fma(move, last[unsigned(j)], w))
    return fma(w, row[unsigned(j)], running)


@inline
def _sweep(vector: np.ndarray, last: np.ndarray, move: Lanes, row: np.ndarray) -> Lanes:
    """Add `move` times the last row to each lane's weights, and return their product with `row` before that."""
    a = b = c = d = e = f = g = h = lanes(0.0)
    for k in range(0, len(row), WIDTH):
        a, b = _feature(vector, last, row, k, move, a), _feature(vector, last, row, k + 1, move, b)
        c, d = _feature(vector, last, row, k + 2, move, c), _feature(vector, last, row, k + 3, move, d)
        e, f = _feature(vector, last, row, k + 4, move, e), _feature(vector, last, row, k + 5, move, f)
        g, h = _feature(vector, last, row, k + 6, move, g), _feature(vector, last, row, k + 7, move, h)
    return ((a + b) + (e + f)) + ((c + d) + (g + h))


def _slopes(loss: LossKernel, scores: Lanes, y: float) -> Lanes:
    """Lane by lane, since the logistic slope of a number rounds otherwise than that of lanes."""
    slopes = scores
    for i in range(WIDTH):
        slopes = with_lane(slopes, i, slope(loss, scores[i], y))
    return slopes


@choose(_slopes)
def _choose_slopes(loss: Kind, scores: Kind, y: Kind) -> Function:
    return _slopes if class_of(loss) is Logistic else lambda loss, scores, y: slope(loss, scores, y)


def _train(
    models: _Models, samples: Samples, held: _Held, loss: LossKernel, metric: LossKernel, losses: Losses
) -> None:
    """Score each row before and after learning the last."""
    steps, size, tile = held.steps, models.rows.shape[1], len(models.overlaps)
    for first in range(0, len(samples.y), tile):
        count = min(tile, len(samples.y) - first)
        rows_sound = _stage(models, samples, first, count)
        for group in range(len(models.groups)):
            own = part(models.values, group * (_VECTOR + size) * WIDTH, (_VECTOR + size) * WIDTH)
            vector, rates = part(own, _VECTOR * WIDTH, size * WIDTH), load_whole(own, _RATE * WIDTH)
            bias, score = load_whole(own, _BIAS * WIDTH), load_whole(own, _SCORE * WIDTH)
            sound, out = load_whole(own, _SOUND * WIDTH) * rows_sound, models.groups[group] * losses.current.shape[1]
            for n in range(count):
                i = first + n
                y, weight = (samples.y[unsigned(i - 1)], weight_at(samples, i - 1)) if i else (held.y, held.weight)
                move = -(rates / decay(maximum(1.0, steps + i), models.power)) * weight * _slopes(loss, score, y)
                last, row = part(models.rows, n * size, size), part(models.rows, (n + 1) * size, size)
                before = _sweep(vector, last, move, row)
                old_score, bias = before + bias, fma(move, models.intercept, bias)
                score, y = fma(move, models.overlaps[unsigned(n)], before) + bias, samples.y[unsigned(i)]
                # Adding x - x makes the loss NaN if the score is not finite, which an error rate would hide.
                current = value(metric, score, y) + (score - score)
                previous = value(metric, old_score, y) + (old_score - old_score)
                store_whole(losses.current, (out + i) * WIDTH, current)
                store_whole(losses.previous, (out + i) * WIDTH, previous)
                sound *= abs(current) + abs(previous) <= LARGEST
            store_whole(own, _BIAS * WIDTH, bias)
            store_whole(own, _SCORE * WIDTH, score)
            store_whole(own, _SOUND * WIDTH, sound)
        for k in range(0, size, WIDTH):
            store_whole(models.rows, k, load_whole(models.rows, count * size + k))


def _family(training: Training) -> object:
    """What the members of a grid have in common, or None for a learner that cannot join one."""
    model, engine = training.model, training.engine
    kernel, losses = model.kernel, (engine.traits.loss, training.metric)
    if type(kernel) is not GradientDescent or kernel.schedule.adaptive or is_constrained(kernel.weights):
        return None
    if model.shape.sparse or model.shape.width > _WIDEST or any(loss.function for loss in losses):
        return None
    held = tuple(array.tobytes() for array in to_state(model.held).values())
    scoring = tuple((loss.name, loss.kernel) for loss in losses)
    return kernel.schedule.power, kernel.intercept, scoring, model.steps, held, engine.classes


def _kernel_of(training: Training) -> GradientDescent:
    return cast(GradientDescent, training.model.kernel)


class Grid:
    """The largest family among the learners. Its members are out of date until `release` hands them back."""

    def __init__(self, trainings: dict[int, Training]) -> None:
        families: dict[object, list[int]] = {}
        for k, training in trainings.items():
            if family := _family(training):
                families.setdefault(family, []).append(k)
        chosen = max(families.values(), key=len, default=[])
        self.members = {k: trainings[k] for k in chosen if len(chosen) >= _FEWEST_MEMBERS}
        if not self.members:
            return
        one, groups = trainings[chosen[0]], sorted({k // WIDTH for k in chosen})
        self._places = {k: (groups.index(k // WIDTH), slice(None), k % WIDTH) for k in chosen}
        self._steps, self._held, kernel = one.model.steps, one.model.held, _kernel_of(one)
        size = len(kernel.weights.values)
        tile = min(TILE, _TILE_VALUES // size)
        values = padded(len(groups) * (_VECTOR + size) * WIDTH).reshape(len(groups), -1, WIDTH)
        rows = padded((tile + 1) * size).reshape(-1, size)
        self._models = _Models(kernel.schedule.power, kernel.intercept, np.array(groups), values, rows, np.empty(tile))
        self._loss, self._metric = one.engine.traits.loss.kernel, one.metric.kernel
        self._compiled: dict[np.dtype, Function] = {}  # by the type of the rows
        if self._steps:
            rows[0, : one.model.shape.width] = as_rows(self._held.rows).values[0]
        for k, training in self.members.items():
            own, kernel = values[self._places[k]], _kernel_of(training)
            own[:_VECTOR] = kernel.schedule.rate, kernel.state["bias"][0], kernel.state["held_score"][0], 1.0
            own[_VECTOR:] = kernel.weights.values

    def run(self, start: int, stop: int, losses: Losses) -> None:
        """Train on these rows. A member whose loss leaves the range is released as it was before them."""
        one = next(iter(self.members.values()))
        known = one.engine.classes
        samples, before = one.read(start, stop)[0], self._models.values.copy()
        self._advance(samples, losses)
        new_classes, one.engine.classes = one.engine.classes, known  # new labels are only for those that stay
        sound = self._models.values[:, _SOUND].tolist()
        for k in [k for k in self.members if not sound[self._places[k][0]][k % WIDTH]]:
            self.release(k, before)
        for training in self.members.values() if new_classes is not known else ():
            training.engine.classes = new_classes
        count = len(samples.y)
        self._steps, self._held = self._steps + count, copy_of(samples.cut(count - 1, count))

    def _advance(self, samples: Samples, losses: Losses) -> None:
        y, weight = (self._held.y[0], [*self._held.weight, 1.0][0]) if self._steps else (0.0, 0.0)
        rest = _Held(float(self._steps), float(y), float(weight)), self._loss, self._metric, losses
        dtype = as_rows(samples.rows).values.dtype
        if dtype not in self._compiled:
            self._compiled[dtype] = specialise(_train, self._models, no_samples(1, False, dtype), *rest, unroll=True)
        self._compiled[dtype](self._models, samples, *rest)

    def release(self, k: int, values: np.ndarray | None = None) -> None:
        """Hand a member back to its learner, as it is now or as it was in these earlier `values`."""
        training, own = self.members.pop(k), (self._models.values if values is None else values)[self._places[k]]
        kernel = _kernel_of(training)
        state = kernel.state[0]
        state["steps"], state["bias"], state["held_score"] = max(0, self._steps - 1), own[_BIAS], own[_SCORE]
        kernel.weights.values[:] = own[_VECTOR:]
        training.model.move_to(self._steps, self._held)
