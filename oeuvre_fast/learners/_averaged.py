"""`Averaged`: the Polyak average of another learner's weights."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._jit.compose import Function, choose, field_of, inline, is_none, method, optional_method
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, load_whole, padded, store_whole
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast._jit.rows import Row, gather, is_sparse, length, scatter
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import (
    Averageable,
    LearnerKernel,
    Linear,
    LossKernel,
    Score,
    Scores,
    Shrinks,
    learn,
    predict,
)
from oeuvre_fast.kernels._rows import add_row, dot, entry
from oeuvre_fast.learners._base import Learner, Wrapper, as_linear
from oeuvre_fast.learners._descent import FOLD, is_constrained
from oeuvre_fast.learners._guarantees import Premises
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._layers import apply_layer, make_layer
from oeuvre_fast.learners._mlp import Network, Parameters, forward
from oeuvre_fast.learners._rollback import arrays_of

# The kernel for a user's learner, whose weights are whatever its arrays hold.

Pairs = tuple[tuple[np.ndarray, np.ndarray], ...]  # flat views of an array of the mean, and of the learner's


class ArrayAverage(NamedTuple):
    """`mean` is a second kernel, which never learns. It has the mean of `inner`'s floats, and its latest integers."""

    inner: LearnerKernel
    mean: LearnerKernel
    start: int
    steps: np.ndarray
    scratch_floats: Pairs
    scratch_bytes: Pairs

    def predict(self, row: Row) -> Score:
        return predict(self.mean, row)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        learn(self.inner, row, y, weight, loss)
        self.steps[0] += 1
        share = 1 / max(1, self.steps[0] - self.start)
        for mean, latest in self.scratch_floats:
            for j in range(len(mean)):
                mean[j] = (1 - share) * mean[j] + share * latest[j] if share < 1 else latest[j]
        for copy, source in self.scratch_bytes:
            for j in range(len(copy)):
                copy[j] = source[j]

    @property
    def needs_whole_copy(self) -> bool:
        """Every step moves the whole of the mean."""
        return True


class LinearArrayAverage(ArrayAverage):
    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        return as_linear(self.mean).coefficients()


def array_average(build: Callable[[], LearnerKernel], start: int) -> ArrayAverage:
    inner, mean = build(), build()
    # Numba cannot loop over an empty tuple.
    floats, others = [(np.empty(0), np.empty(0))], [(np.empty(0, np.uint8), np.empty(0, np.uint8))]
    for (name, latest), own in zip(arrays_of(inner).items(), arrays_of(mean).values(), strict=True):
        if not (latest.flags.forc and (latest.dtype == np.float64 or latest.dtype.kind in "biu")):
            raise TypeError(f"Averaged needs {type(inner).__name__}.{name} to be contiguous, and float64 or integer")
        pairs, dtype = (floats, np.float64) if latest.dtype == np.float64 else (others, np.uint8)
        own[...] = latest
        pairs.append((own.ravel("K").view(dtype), latest.ravel("K").view(dtype)))
    kind = LinearArrayAverage if isinstance(inner, Linear) else ArrayAverage
    return kind(inner, mean, start, np.zeros(1, np.int64), tuple(floats), tuple(others))


def require_plain_weights(kernel: LearnerKernel) -> None:
    """Refuse a spare linear kernel if the mean of its arrays would not give the mean of its coefficients."""
    if not isinstance(kernel, Linear):
        return
    arrays = [array for array in arrays_of(kernel).values() if array.dtype == np.float64]
    counters = [array for array in arrays_of(kernel).values() if array.dtype.kind in "iu" and array.size == 1]
    rng, found = np.random.default_rng(0), []
    ends = [rng.uniform(1, 2, (2, *array.shape)) for array in arrays]
    for share in 0, 0.5, 1:
        for array, (first, last) in zip(arrays, ends, strict=True):
            array[...] = first + share * (last - first)
        for counter in counters:
            counter[...] = 2 if share else 1  # the mean has the latest
        found.append(np.append(*kernel.coefficients()))
    if not np.allclose(found[1], (found[0] + found[2]) / 2, equal_nan=True):
        raise TypeError(
            f"Averaged takes the mean of a kernel's arrays, and the coefficients of {type(kernel).__name__} are not "
            "linear in those; have learn keep the weights themselves in an array, and predict from that"
        )


# The kernels for built-in learners.

_MOST_LAG = 1e6  # of the clock over a falling scale; that difference loses this factor of its precision


class AverageState(Record):
    """Sparse rows leave the sums of other features behind.

    `clock` adds up the scale over the steps, and a feature's stamp is the clock when its sum was last brought up to
    date, so the sum lacks weight / scale * (clock - stamp).
    """

    steps: float
    clock: float
    scale: float = 1.0


@method
def _weights_at(learner: Averageable, row: Row, k: int) -> Lanes:
    raise NotImplementedError


@method
def _intercepts(learner: Averageable) -> Score:
    raise NotImplementedError


@optional_method
def _shrinkage(learner: Averageable) -> tuple[float, float]:
    return 1.0, 0.0


def _settle(k: "LinearAverage", row: Row) -> None:
    """Bring the sums of this row's features up to date."""
    s = k.state[0]
    for i in range(0, length(row), WIDTH):
        lag = (s.clock - gather(k.stamps, row, i)) / s.scale
        scatter(k.sums, row, i, fma(lag, _weights_at(k.inner, row, i), gather(k.sums, row, i)))
        scatter(k.stamps, row, i, 0.0 * lag + s.clock)


def _settle_layer(k: "LinearAverage", row: Row) -> None:
    s, stride = k.state[0], len(k.biases)
    for i in range(length(row)):
        feature = entry(row, i)[0]
        _add_weights(k, feature * stride, stride, (s.clock - k.stamps[feature]) / s.scale)
        k.stamps[feature] = s.clock


def _score(k: "LinearAverage", row: Row, share: float) -> Score:
    return share * (dot(k.sums, row) + k.biases[0])


def _score_layer(k: "LinearAverage", row: Row, share: float) -> Score:
    apply_layer(k.sums, 1.0, k.biases, row, k.scratch)
    for c in range(0, len(k.scratch), WIDTH):
        store_whole(k.scratch, c, share * load_whole(k.scratch, c))
    return Scores(part(k.scratch, 0, k.classes))


def _add_intercepts(k: "LinearAverage") -> None:
    k.biases[0] += _intercepts(k.inner)


def _add_layer_intercepts(k: "LinearAverage") -> None:
    add_row(k.biases, _intercepts(k.inner).values, 1.0)


def _by_classes(single: Function, several: Function) -> None:
    choose(single)(lambda k, *_: single if is_none(field_of(k, "classes")) else several)


_by_classes(_settle, _settle_layer)
_by_classes(_score, _score_layer)
_by_classes(_add_intercepts, _add_layer_intercepts)


@inline
def _add_weights(k: "LinearAverage", start: int, size: int, times: float) -> None:
    for i in range(start, start + size, WIDTH):
        store_whole(k.sums, i, fma(times, _weights_at(k.inner, k.stamps, i), load_whole(k.sums, i)))


@inline
def _restart_clock(k: "LinearAverage") -> None:
    _settle(k, k.stamps)  # as a dense row, it stands for every feature
    k.state[0].clock = 0.0
    for j in range(len(k.stamps)):
        k.stamps[j] = 0.0


class LinearAverage(NamedTuple):
    inner: Averageable
    start: int
    lazy: bool  # whether the inner kernel has `shrinkage`
    shrinks: bool  # whether its scale can change
    classes: int | None
    state: Records[AverageState]
    sums: np.ndarray  # of the weights after each step
    biases: np.ndarray
    stamps: np.ndarray
    scratch: np.ndarray

    def predict(self, row: Row) -> Score:
        count = self.state[0].steps - self.start
        if count <= 0:
            return predict(self.inner, row)
        if is_sparse(row) and self.lazy:
            _settle(self, row)
        return _score(self, row, 1 / count)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        s, lazy, old_folds = self.state[0], is_sparse(row) and self.lazy, _shrinkage(self.inner)[1]
        if lazy:
            _settle(self, row)
        learn(self.inner, row, y, weight, loss)
        scale, folds = _shrinkage(self.inner)
        if lazy and self.shrinks and (folds > old_folds or s.clock > _MOST_LAG * scale):
            s.scale = scale * 2.0 ** (FOLD * (old_folds - folds))
            _restart_clock(self)
        s.scale = scale
        s.steps += 1
        if s.steps > self.start:
            _add_intercepts(self)
            if lazy:
                s.clock += scale
            else:
                _add_weights(self, signed(0), self.sums.size, 1.0)

    def per_feature(self) -> tuple[str, ...]:
        return ("sums", "stamps") if self.lazy else ()

    @property
    def needs_whole_copy(self) -> bool:
        """Restarting the clock changes every sum, and a sum may still be owed a weight that has since underflowed."""
        return self.shrinks

    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        s, width, (weights, intercepts) = self.state[0], len(self.stamps), self.inner.coefficients()
        if (count := s["steps"] - self.start) <= 0:
            return weights, intercepts
        sums, biases = self.sums[:width], self.biases[0]
        if self.classes:
            sums, biases = self.sums.T[: self.classes], self.biases[: self.classes]
        return (sums + weights[..., :width] * (s["clock"] - self.stamps) / s["scale"]) / count, biases / count


def _linear_average(inner: Averageable, start: int, width: int, classes: int | None) -> LinearAverage:
    state, lazy = AverageState.new(), isinstance(inner, Shrinks)
    shrinks = lazy and hasattr(inner, "weights") and is_constrained(inner.weights)
    sums, biases = make_layer(width, classes) if classes else padded(width), padded(classes or 1)
    return LinearAverage(inner, start, lazy, shrinks, classes, state, sums, biases, np.zeros(width), biases.copy())


@inline
def _move_towards(mean: np.ndarray, latest: np.ndarray, share: float) -> None:
    for i in range(0, mean.size, WIDTH):
        old = load_whole(mean, i)
        store_whole(mean, i, fma(share, load_whole(latest, i) - old, old))


class NetworkAverage(NamedTuple):
    inner: Network
    start: int
    mean: Parameters

    def predict(self, row: Row) -> Score:
        return forward(self.inner, self.mean, row)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        learn(self.inner, row, y, weight, loss)
        s = self.inner.state[0]
        if not s.waiting:
            share = 1 / max(1.0, s.steps - self.start)
            _move_towards(self.mean.first, self.inner.parameters.first, share)
            _move_towards(self.mean.rest, self.inner.parameters.rest, share)


class Averaged(Wrapper):
    """A learner trains as usual, and the model that is scored is the mean of its weights after each step.

    The mean moves by 1/t at each step, however large the learner's own steps, which suits OEUVRE best.

    A sparse row costs only its non-zeros under `OGD`, Euclidean `OMD` and per-coordinate `FTRL`. Under any other
    learner, each step visits every weight. To scale the data too, write `Standardised(Averaged(learner))`.

    Args:
        learner: An untrained learner, built in or your own. It is left so: read the model from this object.
        start: How many steps to leave out of the mean. Until then the model is the learner's own.

    Examples:
        >>> from oeuvre_fast import OGD, evaluate
        >>> learner = Averaged(OGD(learning_rate=0.25, power=0, fit_intercept=False))
        >>> _ = evaluate(learner, [[1.0], [1.0]], [2.0, 2.0])  # OGD's weight is 1, and then 1.5
        >>> learner.coef_
        array([1.25])

    See Polyak and Juditsky (1992).
    """

    def __init__(self, learner: Learner, *, start: int = 0) -> None:
        super().__init__(learner)
        if not learner.traits.averageable:
            raise ValueError(
                f"Averaged cannot read the weights of {type(learner).__name__}. It takes a plain learner; "
                "to scale the data too, use Standardised(Averaged(learner))"
            )
        self.start = whole_number("start", start, least=0)

    @property
    def stability(self) -> Stability:
        """1/t, counted from `start`, so long as the learner's weights stay bounded."""
        return Stability(1.0, lag=self.start + 1)

    def _score_range(self, premises: Premises) -> Range:
        return self.learner._score_range(premises)

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        return scores[1] - scores[0], self.stability

    def _build(self, shape: Shape) -> LearnerKernel:
        inner = self._build_inner(shape)
        if self.traits.is_users:
            require_plain_weights(inner)
            return array_average(lambda: self._build_inner(shape), self.start)
        if isinstance(inner, Network):
            first, rest, _ = inner.parameters
            return NetworkAverage(inner, self.start, Parameters(first.copy(), rest.copy(), all_change=True))
        return _linear_average(cast(Averageable, inner), self.start, shape.width, shape.classes)
