"""`Averaged`: the Polyak average of another learner's weights.

A linear kernel can be averaged if it has `weights_at(row, k)`, which is `gather` on its weights, and `intercepts()`.
With several classes, `row` is dense and k counts along the flat layer. It may add `shrinkage() -> (scale, folds)`, as
in `learners._scale`, if the weights of features that are not in a row change by that scale alone.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from oeuvre_fast._core.component import state_of, whole_number
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.compose import choose, inline, method
from oeuvre_fast._jit.lanes import WIDTH, fma, padded
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.estimators._stability import Stability
from oeuvre_fast.kernels._loop import Scores, learn, predict
from oeuvre_fast.kernels._rows import add_row, dot, gather, is_sparse, length, scatter
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._layers import apply_layer, entry, make_layer
from oeuvre_fast.learners._mlp import Network, Parameters, forward
from oeuvre_fast.learners._scale import FOLD

_weights_at = method("weights_at")
_intercepts = method("intercepts")
_shrinkage = method("shrinkage", lambda kernel: (1.0, 0.0))

# Sparse rows leave the sums of other features behind. `clock` adds up the scale over the steps, and a feature's stamp
# is the clock when its sum was last brought up to date, so the sum lacks weight / scale * (clock - stamp).
_STATE = state_of("steps", "clock", "scale")
_MOST_LAG = 1e6  # of the clock over a falling scale; that difference loses this factor of its precision


def _settle(k: Any, row: Any) -> None:
    """Bring the sums of this row's features up to date."""
    s = k.state[0]
    for i in range(0, length(row), WIDTH):
        lag = (s.clock - gather(k.stamps, row, i)) / s.scale
        scatter(k.sums, row, i, fma(lag, _weights_at(k.inner, row, i), gather(k.sums, row, i)))
        scatter(k.stamps, row, i, 0.0 * lag + s.clock)


def _settle_layer(k: Any, row: Any) -> None:
    s, stride = k.state[0], len(k.biases)
    for i in range(length(row)):
        feature = entry(row, i)[0]
        _add_weights(k, feature * stride, stride, (s.clock - k.stamps[feature]) / s.scale)
        k.stamps[feature] = s.clock


def _score(k: Any, row: Any, share: float) -> Any:
    return share * (dot(k.sums, row) + k.biases[0])


def _score_layer(k: Any, row: Any, share: float) -> Any:
    apply_layer(k.sums, 1.0, k.biases, row, k.scratch)
    for c in range(k.classes):
        k.scratch[c] *= share
    return Scores(part(k.scratch, 0, k.classes))


def _add_intercepts(k: Any) -> None:
    k.biases[0] += _intercepts(k.inner)


def _add_layer_intercepts(k: Any) -> None:
    add_row(k.biases, _intercepts(k.inner).values, 1.0)


def _by_classes(single: Any, several: Any) -> None:
    choose(single)(lambda k, *_: single if k[k.fields.index("classes")] == types.none else several)


_by_classes(_settle, _settle_layer)
_by_classes(_score, _score_layer)
_by_classes(_add_intercepts, _add_layer_intercepts)


@inline
def _add_weights(k: Any, start: int, size: int, times: float) -> None:
    for i in range(start, start + size, WIDTH):
        store_whole(k.sums, i, fma(times, _weights_at(k.inner, k.stamps, i), load_whole(k.sums, i)))


@inline
def _restart_clock(k: Any) -> None:
    _settle(k, k.stamps)  # as a dense row, it stands for every feature
    k.state[0].clock = 0.0
    for j in range(len(k.stamps)):
        k.stamps[j] = 0.0


class LinearAverage(NamedTuple):
    inner: Any
    start: int
    lazy: bool  # whether the inner kernel has `shrinkage`
    shrinks: bool  # whether its scale can change
    classes: int | None
    state: np.ndarray
    sums: np.ndarray  # of the weights after each step
    biases: np.ndarray
    stamps: np.ndarray
    scratch: np.ndarray

    def predict(self, row: Any) -> Any:
        count = self.state[0].steps - self.start
        if count <= 0:
            return predict(self.inner, row)
        if is_sparse(row) and self.lazy:
            _settle(self, row)
        return _score(self, row, 1 / count)

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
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

    def coefficients(self) -> tuple[np.ndarray, Any]:
        s, width, (weights, intercepts) = self.state[0], len(self.stamps), self.inner.coefficients()
        if (count := s["steps"] - self.start) <= 0:
            return weights, intercepts
        sums, biases = self.sums[:width], self.biases[0]
        if self.classes:
            sums, biases = self.sums.T[: self.classes], self.biases[: self.classes]
        return (sums + weights[..., :width] * (s["clock"] - self.stamps) / s["scale"]) / count, biases / count


def _linear_average(inner: Any, start: int, width: int, classes: int | None) -> LinearAverage:
    state, lazy = np.zeros(1, _STATE), hasattr(inner, "shrinkage")
    state["scale"] = 1.0
    shrinks = lazy and hasattr(inner, "radius") and (inner.l2 > 0 or inner.radius < np.inf)
    sums, biases = make_layer(width, classes) if classes else padded(width), padded(classes or 1)
    return LinearAverage(inner, start, lazy, shrinks, classes, state, sums, biases, np.zeros(width), biases.copy())


@inline
def _move_towards(mean: np.ndarray, latest: np.ndarray, share: float) -> None:
    for i in range(0, mean.size, WIDTH):
        old = load_whole(mean, i)
        store_whole(mean, i, fma(share, load_whole(latest, i) - old, old))


class NetworkAverage(NamedTuple):
    inner: Any
    start: int
    mean: Parameters

    def predict(self, row: Any) -> Any:
        return forward(self.inner, self.mean, row)

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        learn(self.inner, row, y, weight, loss)
        s = self.inner.state[0]
        if not s.waiting:
            share = 1 / max(1.0, s.steps - self.start)
            _move_towards(self.mean.first, self.inner.parameters.first, share)
            _move_towards(self.mean.rest, self.inner.parameters.rest, share)


class Averaged(Wrapper):
    """A learner trains as usual, and the model that is scored is the mean of its weights after each step.

    The mean moves by 1/t at each step, however large the learner's own steps, which suits OEUVRE best.

    Args:
        learner: An untrained learner. It is left so: read the model from this object.
        start: How many steps to leave out of the mean. Until then the model is the learner's own.

    Example:
        >>> from oeuvre_fast import OGD, evaluate
        >>> learner = Averaged(OGD(learning_rate=0.25, power=0, fit_intercept=False))
        >>> _ = evaluate(learner, [[1.0], [1.0]], [2.0, 2.0])  # OGD's weight is 1, and then 1.5
        >>> learner.coef_
        array([1.25])

    See Polyak and Juditsky (1992).
    """

    def __init__(self, learner: Learner, *, start: int = 0) -> None:
        super().__init__(learner)
        if not learner._can_be_averaged:
            raise ValueError(
                f"Averaged cannot read the weights of {type(learner).__name__}. It takes a plain built-in learner; "
                "to scale the data too, use Standardised(Averaged(learner))"
            )
        self.start = whole_number("start", start, least=0)

    @property
    def stability(self) -> Stability:
        """1/t, counted from `start`, so long as the learner's weights stay bounded."""
        return Stability(1.0, lag=self.start + 1)

    def _build(self, width: int) -> Any:
        inner = self._inner._build(width)
        if isinstance(inner, Network):
            first, rest, _ = inner.parameters
            return NetworkAverage(inner, self.start, Parameters(first.copy(), rest.copy(), all_change=True))
        return _linear_average(inner, self.start, width, *self._score_shape or (None,))
