"""A layer of weights with several outputs, for softmax regression and networks.

A layer is a matrix, read as flat, with `stride` values for each input: its outputs, padded with zeros to whole lanes.
A sparse row then reads one short run of memory for each non-zero.
"""

import numpy as np

from oeuvre_fast._jit.compose import choose, inline, is_none, outline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, load_whole, padded, store_whole, whole_lanes
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast._jit.rows import Row, length
from oeuvre_fast.kernels._contracts import LossKernel, Score, Scores, slope
from oeuvre_fast.kernels._rows import entry


def make_layer(inputs: int, outputs: int) -> np.ndarray:
    return padded(inputs * whole_lanes(outputs)).reshape(inputs, -1)


@inline
def _add_term(sums: Lanes, layer: np.ndarray, stride: int, k: int, row: Row, i: int) -> Lanes:
    feature, x = entry(row, i)
    return fma(x, load_whole(layer, feature * stride + k), sums)


@outline
def apply_layer(layer: np.ndarray, scale: float, biases: np.ndarray, row: Row, out: np.ndarray) -> None:
    """out = scale * row @ layer + biases. The length of `out` is the stride."""
    stride, size = len(out), length(row)
    for k in range(0, stride, WIDTH):
        # Four sums, so that each addition need not wait for the last.
        a = b = c = d = lanes(0.0)
        i = signed(0)
        while i + 4 <= size:
            a, b = _add_term(a, layer, stride, k, row, i), _add_term(b, layer, stride, k, row, i + 1)
            c, d = _add_term(c, layer, stride, k, row, i + 2), _add_term(d, layer, stride, k, row, i + 3)
            i += 4
        while i < size:
            a = _add_term(a, layer, stride, k, row, i)
            i += 1
        store_whole(out, k, fma(scale, (a + b) + (c + d), load_whole(biases, k)))


@outline
def add_outer(layer: np.ndarray, row: Row, factor: float, slopes: np.ndarray) -> None:
    """layer += factor * outer(row, slopes). The length of `slopes` is the stride."""
    stride = len(slopes)
    for k in range(0, stride, WIDTH):
        move = factor * load_whole(slopes, k)
        for i in range(length(row)):
            feature, x = entry(row, i)
            at = feature * stride + k
            store_whole(layer, at, fma(x, move, load_whole(layer, at)))


def as_score(outputs: np.ndarray, classes: int | None) -> Score:
    """A layer's outputs as a score: one number if `classes` is None, which is settled at compile time."""
    return Scores(part(outputs, 0, classes))


choose(as_score)(lambda outputs, classes: (lambda outputs, classes: outputs[0]) if is_none(classes) else as_score)


def replace_by_slopes(loss: LossKernel, outputs: np.ndarray, classes: int | None, y: float) -> None:
    """Overwrite a layer's outputs with the slope of the loss in each."""
    slope(loss, as_score(outputs, classes), y)


def _replace_one(loss: LossKernel, outputs: np.ndarray, classes: None, y: float) -> None:
    outputs[0] = slope(loss, outputs[0], y)


choose(replace_by_slopes)(lambda loss, outputs, classes, y: _replace_one if is_none(classes) else replace_by_slopes)
