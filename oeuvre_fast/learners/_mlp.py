"""`MLP`: a small network, trained by mini-batch gradient descent."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._inputs.columns import read_only
from oeuvre_fast._jit.compose import inline, outline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    fma,
    lanes,
    load_whole,
    maximum,
    padded,
    store_whole,
    total,
    whole_lanes,
)
from oeuvre_fast._jit.pointers import part, signed, unsigned
from oeuvre_fast._jit.rows import Row, is_sparse, length
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score
from oeuvre_fast.kernels._maths import exp
from oeuvre_fast.kernels._rows import add_row, entry, squared_norm
from oeuvre_fast.learners._base import Labels
from oeuvre_fast.learners._descent import GradientLearner, Schedule, decay
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._layers import add_outer, apply_layer, as_score, make_layer, replace_by_slopes
from oeuvre_fast.losses import LossLike

_ACTIVATIONS = "relu", "tanh"
_PACE = 0.7  # the default step of each layer, as a share of the one that would suit it alone
_PATIENCE = 1000.0  # rows before the default step starts to fall
_LEAST_NORMS = 1e-200  # inputs so short count as none at all
_LEAST_WEIGHT = 1e-100  # a dead unit's weights would otherwise turn subnormal, and slow


class NetworkState(Record):
    steps: float
    rows: float
    waiting: int  # rows of the batch at hand
    touched: int  # features of those rows, if they are sparse


class Layer(Record):
    outputs: int
    stride: int
    start: int  # in `rest`, of its biases, and then, but for the first layer, of its weights
    place: int  # of its outputs, among the units


class Parameters(NamedTuple):
    """The first layer's weights are apart, because a sparse row changes only a few of them."""

    first: np.ndarray
    rest: np.ndarray
    all_change: bool = False  # whether every step changes every weight

    def per_feature(self) -> tuple[str, ...]:
        return () if self.all_change else ("first",)


class Scratch(NamedTuple):
    """`change` is what the batch so far will add to the parameters. It and `marks` are zero between steps."""

    change: Parameters
    marks: np.ndarray  # whether a feature is among the first `state.touched` of `features`
    features: np.ndarray
    units: np.ndarray
    slopes: np.ndarray
    steps: np.ndarray


@inline
def _activate(x: Lanes, tanh: bool) -> Lanes:
    if tanh:
        return 1.0 - 2.0 / (exp(x + x) + 1.0) + (x - x)
    return maximum(x, 0.0)


@outline
def forward(k: "Network", parameters: Parameters, row: Row) -> Score:
    """The score of a row under these parameters. Every layer's outputs are left in the scratch."""
    units, rest, layer = k.scratch.units, parameters.rest, k.layers[0]
    apply_layer(parameters.first, 1.0, rest, row, part(units, 0, layer.stride))
    for n in range(1, len(k.layers)):
        below, layer = k.layers[n - 1], k.layers[n]
        for i in range(below.place, layer.place, WIDTH):
            store_whole(units, i, _activate(load_whole(units, i), k.tanh))
        weights, biases = part(rest, layer.start + layer.stride, 0), part(rest, layer.start, 0)
        inputs = part(units, below.place, below.outputs)
        apply_layer(weights, 1.0, biases, inputs, part(units, layer.place, layer.stride))
    return as_score(part(units, layer.place, layer.stride), k.classes)


@inline
def _backward(k: "Network") -> None:
    """From the slope of the loss in each output, find its slope in each hidden unit's input."""
    units, slopes, rest = k.scratch.units, k.scratch.slopes, k.parameters.rest
    for n in range(len(k.layers) - 1, 0, -1):
        below, layer = k.layers[n - 1], k.layers[n]
        for j in range(below.outputs):
            result, at = lanes(0.0), layer.start + (j + 1) * layer.stride
            for i in range(0, layer.stride, WIDTH):
                result = fma(load_whole(rest, at + i), load_whole(slopes, layer.place + i), result)
            slopes[unsigned(below.place + j)] = total(result)
        for i in range(below.place, layer.place, WIDTH):
            x = load_whole(units, i)
            store_whole(slopes, i, load_whole(slopes, i) * (1.0 - x * x if k.tanh else x > 0.0))


@inline
def _choose_steps(k: "Network", norm: float, weight: float) -> float:
    """Put each layer's step size in the scratch, and return the share of this row's gradient to use."""
    s, steps = k.state[0], k.scratch.steps
    s.rows += 1
    if not k.schedule.adaptive:
        for n in range(len(steps)):
            steps[n] = k.schedule.rate / decay(s.steps + 1, k.schedule.power)
        return weight / k.batch
    pace = _PACE * k.schedule.rate / decay(1 + s.steps * k.batch / _PATIENCE, k.schedule.power)
    inputs, reach, energy = k.overlap * norm + 1, 0.0, 0.0
    for n in range(len(steps)):
        layer = k.layers[n]
        k.squared_norms[n] += weight * inputs
        steps[n] = pace * s.rows / k.squared_norms[n] if k.squared_norms[n] > _LEAST_NORMS else 0.0
        energy = squared_norm(part(k.scratch.slopes, layer.place, layer.stride))
        reach += weight * steps[n] * inputs * energy
        inputs = k.overlap * squared_norm(part(k.scratch.units, layer.place, layer.stride)) + 1
    # reach / energy is how far a unit of slope moves this row's own score. Limit it, so that it cannot overshoot.
    most = 2 * k.schedule.rate * energy
    return weight / k.batch * (most / reach if reach > most else 1.0)


@inline
def _add_gradient(k: "Network", target: Parameters, row: Row, share: float) -> None:
    for n in range(len(k.layers)):
        layer, move = k.layers[n], -share * k.scratch.steps[n]
        slopes = part(k.scratch.slopes, layer.place, layer.stride)
        add_row(part(target.rest, layer.start, layer.stride), slopes, move)
        if n == 0:
            add_outer(target.first, row, move, slopes)
        else:
            inputs = part(k.scratch.units, k.layers[n - 1].place, k.layers[n - 1].outputs)
            add_outer(part(target.rest, layer.start + layer.stride, 0), inputs, move, slopes)


@inline
def _decay(k: "Network") -> None:
    for n in range(len(k.layers)):
        layer, weights = k.layers[n], part(k.parameters.first, 0, k.parameters.first.size)
        if n:
            weights = part(k.parameters.rest, layer.start + layer.stride, k.layers[n - 1].outputs * layer.stride)
        keep = max(1 - k.scratch.steps[n] * k.l2, 0.0)
        for i in range(0, len(weights), WIDTH):
            x = keep * load_whole(weights, i)
            store_whole(weights, i, x * (abs(x) > _LEAST_WEIGHT))


@inline
def _move(weights: np.ndarray, change: np.ndarray, start: int, size: int) -> None:
    for i in range(start, start + size, WIDTH):
        store_whole(weights, i, load_whole(weights, i) + load_whole(change, i))
        store_whole(change, i, lanes(0.0))


@inline
def _note_features(k: "Network", row: Row) -> None:
    s = k.state[0]
    for i in range(length(row)):
        feature = entry(row, i)[0]
        if not k.scratch.marks[feature]:
            k.scratch.marks[feature], k.scratch.features[s.touched] = True, feature
            s.touched += 1


@inline
def _apply_change(k: "Network", sparse: bool) -> None:
    s, first, change = k.state[0], k.parameters.first, k.scratch.change.first
    for i in range(s.touched if sparse else 1):
        feature, size = (k.scratch.features[i], k.layers[0].stride) if sparse else (0, first.size)
        _move(first, change, feature * size, size)
        k.scratch.marks[feature] = False
    s.touched = 0
    _move(k.parameters.rest, k.scratch.change.rest, signed(0), len(k.parameters.rest))


class Network(NamedTuple):
    schedule: Schedule
    overlap: float  # how much of an input's squared norm counts against the default step
    l2: float
    tanh: bool
    batch: int
    classes: int | None
    layers: Records[Layer]
    state: Records[NetworkState]
    squared_norms: np.ndarray  # of the squared norms of each layer's inputs
    parameters: Parameters
    scratch: Scratch

    def predict(self, row: Row) -> Score:
        return forward(self, self.parameters, row)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        s, top = self.state[0], self.layers[len(self.layers) - 1]
        forward(self, self.parameters, row)
        slopes = part(self.scratch.slopes, top.place, top.stride)
        for i in range(0, top.stride, WIDTH):
            store_whole(slopes, i, load_whole(self.scratch.units, top.place + i))
        replace_by_slopes(loss, slopes, self.classes, y)
        _backward(self)
        share = _choose_steps(self, squared_norm(row), weight)

        s.waiting += 1
        if s.waiting == self.batch and self.l2:
            _decay(self)
        _add_gradient(self, self.scratch.change if self.batch > 1 else self.parameters, row, share)
        if self.batch > 1 and is_sparse(row):
            _note_features(self, row)
        if s.waiting == self.batch:
            if self.batch > 1:
                _apply_change(self, is_sparse(row))
            s.steps, s.waiting = s.steps + 1, 0

    def undo(self, saved: Mapping[str, np.ndarray]) -> None:
        if self.state["waiting"][0]:  # a user's loss has raised within a batch
            for array in *self.scratch.change[:2], self.scratch.marks:
                array.fill(0)

    def each_layer(self, parameters: Parameters) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's weights, inputs by outputs, and of its biases."""
        views: list[tuple[np.ndarray, np.ndarray]] = []
        for outputs, stride, start, _ in self.layers.tolist():
            inputs = len(views[-1][1]) if views else 0
            block = parameters.rest[start : start + (1 + inputs) * stride].reshape(-1, stride)[:, :outputs]
            views.append((block[1:] if views else parameters.first[:, :outputs], block[0]))
        return views


def _lay_out(sizes: list[int]) -> tuple[Records[Layer], int, int]:
    """The table of layers, and the lengths of `rest` and of the units."""
    table, start, place = np.zeros(len(sizes), Layer.dtype), 0, 0
    for n, (inputs, outputs) in enumerate(pairwise([0, *sizes])):
        stride = whole_lanes(outputs)
        table[n] = outputs, stride, start, place
        start, place = start + (1 + inputs) * stride, place + stride
    return cast(Records[Layer], read_only(table)), start, place


class MLP(GradientLearner):
    """A fully connected network, trained by gradient descent on mini-batches.

    One step of the stream is one batch, and its two losses are the batch's means. Rows that do not yet fill a batch
    wait for the next call. With `learning_rate` it trains as PyTorch's `SGD` does, which is faster for wide layers and
    large batches. On very wide sparse rows, keep to one hidden layer: a deeper network is slow to start learning.

    Args:
        hidden: The width of each hidden layer.
        activation: "relu" or "tanh".
        batch_size: The rows in a step.
        learning_rate: If given, step t moves by learning_rate / t ** power times the batch's mean gradient. By
            default each layer has its own step, which suits the loss, the batch size and the norm of its inputs.
        l2: The penalty l2 / 2 times the squared norm of the weights. Biases have none.
        seed: Of the initial weights.

    The other arguments are those of `OGD`.

    Examples:
        >>> from oeuvre_fast import evaluate
        >>> X = np.random.default_rng(0).normal(size=(20_000, 2))
        >>> network = MLP(loss="logistic", batch_size=10)
        >>> len(evaluate(network, X, X[:, 0] * X[:, 1] > 0))
        2000
        >>> network.predict([[1, 1], [1, -1]])
        array([ True, False])
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        hidden: int | Sequence[int] = (32,),
        activation: str = "relu",
        batch_size: int = 1,
        learning_rate: float | None = None,
        power: float = 0.5,
        l2: float = 0.0,
        seed: int = 0,
        classes: Labels = None,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size)
        super().__init__(
            learning_rate,
            power,
            True,
            loss=loss,
            metric=metric,
            classes=classes,
            takes_classes=True,
            averageable=True,
            batch=self.batch_size,
        )
        widths = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
        self.hidden = tuple(whole_number("each width in hidden", width) for width in widths)
        if not self.hidden:
            raise ValueError("hidden must have at least one width; for a linear model, use OGD")
        if activation not in _ACTIVATIONS:
            raise ValueError(f'activation must be "relu" or "tanh"; got {activation!r}')
        self.activation, self.l2, self.seed = activation, number("l2", l2), whole_number("seed", seed, least=0)

    @property
    def layers_(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each layer, its weights (inputs by outputs) and its biases."""
        model = self._model().caught_up()
        assert isinstance(model, Network)
        *hidden, (weights, biases) = model.each_layer(model.parameters)
        return [*((w.copy(), b.copy()) for w, b in hidden), (weights * self._engine.sign, biases * self._engine.sign)]

    def _build(self, shape: Shape) -> LearnerKernel:
        width, classes = shape.width, shape.classes
        sizes = [*self.hidden, classes or 1]
        layers, parameters, units = _lay_out(sizes)
        waiting = width if self.batch_size > 1 else 1
        change = Parameters(make_layer(waiting, sizes[0]), padded(parameters))
        marks, features = np.zeros(waiting, bool), np.zeros(waiting, np.int64)
        scratch = Scratch(change, marks, features, padded(units), padded(units), np.zeros(len(sizes)))

        # Rows point different ways, so a mean of more allows a longer step, until their common direction limits it.
        overlap = max(self.batch_size**-0.6, 1 / 8)
        settings = self._schedule, overlap, self.l2, self.activation == "tanh", self.batch_size, classes, layers
        learnt = Parameters(make_layer(width, sizes[0]), padded(parameters), self.l2 > 0)
        network = Network(*settings, NetworkState.new(), np.zeros(len(sizes)), learnt, scratch)

        rng = np.random.default_rng(self.seed)
        # The first layer starts small, since with many features its random weights take long to unlearn.
        spreads = 0.3, *[6.0] * (len(sizes) - 2), 3.0
        for spread, (weights, _) in zip(spreads, network.each_layer(network.parameters), strict=True):
            weights[...] = rng.uniform(-1, 1, weights.shape) * math.sqrt(spread / len(weights))
        return network
