"""`Learner`: what every learner shares. A subclass gives `_build` and `stability`."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from oeuvre_fast._core.component import Component, copy_into, whole_number
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs import samples as runs
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.labels import BinaryLabels, ClassLabels, checked_classes
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import choose, is_built_in
from oeuvre_fast.kernels._loop import Samples, is_number_type, learn_rows, predict
from oeuvre_fast.kernels._rows import row_at
from oeuvre_fast.learners._state import arrays_of
from oeuvre_fast.losses import BINARY, MULTICLASS, as_loss, as_metric


class NotFittedError(ValueError, AttributeError):
    pass


class Learner(Component):
    """A model that `evaluate` trains on a stream.

    The kernel is always one step behind: the last step's rows are held, and it learns from them once it has scored
    the next. Whatever reads the model works on a copy that has caught up.
    """

    _takes_sparse = True  # if not, sparse rows are made dense first
    _takes_scores = False  # whether it can give a score for each of several classes
    _can_be_averaged = True  # whether its kernel has what `learners._averaged` asks for
    _batch = 1  # rows in a step
    _symmetric = True  # whether swapping two labels only turns the sign of the scores

    def __init__(self, *, loss: Any = "squared", metric: Any = None, classes: Any = None) -> None:
        self.loss, self.metric, self.classes = loss, metric, checked_classes(classes)
        self._loss = as_loss(loss, None if self.classes is None else BINARY if len(self.classes) == 2 else MULTICLASS)
        self._metric = as_metric(metric, self._loss)
        self._symmetric = self._symmetric and not (self._loss._is_users or self._metric._is_users)
        self._labels: Any = BinaryLabels(self.classes, self._symmetric) if self._loss.task == BINARY else None
        if self._loss.task == MULTICLASS:
            if not self._takes_scores:
                raise ValueError(
                    f"this {type(self).__name__} gives one score for a row, so it cannot use the loss "
                    f"{self._loss.name}; for several classes, use OGD or MLP"
                )
            self._labels = ClassLabels(self.classes)
        if self._labels is None and classes is not None:
            raise ValueError(f"classes is for classification, and the loss {self._loss.name} is not")
        self._reset()

    def _reset(self) -> None:
        self._kernel: Any = None
        self._width = 0
        self._sparse = False  # the row format, which the first call settles
        self._names: list[str] | None = None
        self._steps = 0
        self._held: Samples | None = None  # the last step's rows, then any of an unfinished step
        self._caught_up: Any = None
        self._compiled: dict[Any, Callable[..., Any]] = {}
        self._predicting = threading.Lock()  # threads would otherwise share the kernel's scratch arrays

    def _build(self, width: int) -> Any:
        """A kernel that has learnt nothing. `kernels._loop` has its contract."""
        raise NotImplementedError

    @property
    def stability(self) -> Callable[[int], float]:
        """The rate at which |current - previous| falls, for `Oeuvre(stability=...)`."""
        raise NotImplementedError(f"{type(self).__name__} does not state a stability rate")

    @property
    def steps(self) -> int:
        """How many steps the learner has taken."""
        return self._steps

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature; for several classes, a row of them for each class."""
        return self._coefficients_of(self._model())[0] * self._sign

    @property
    def intercept_(self) -> Any:
        intercept = self._coefficients_of(self._model())[1] * self._sign
        return intercept if np.ndim(intercept) else float(intercept)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`. Of two, a positive score means the second."""
        if self._labels is None:
            raise AttributeError(f"a learner with the loss {self._loss.name} has no classes")
        self._model()
        return self._labels.classes

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target, or class label, of each row. Predicting changes nothing."""
        scores = self.decision_function(X)
        return scores if self._labels is None else self._labels.decode(scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in `classes_`, for each row."""
        if self._loss.name not in ("logistic", "softmax") or self._loss._is_users:
            raise ValueError(f"the loss {self._loss.name} gives no probabilities; use predict or decision_function")
        return self._labels.probabilities(self.decision_function(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The raw score of each row: for the logistic loss, the log-odds; for softmax, one for each class."""
        model, features = self._model(), Features(X)
        self._check_fit(features)
        out = np.empty((features.length, *self._score_shape))
        size = features.chunk_rows(self._sparse)
        for start in range(0, features.length, size):
            rows, error = features.rows(start, min(features.length, start + size), self._sparse)
            if error := features.error_in(rows, start) or error:
                raise error
            with self._predicting:
                self._call(_score_rows, rows, model, rows, out[start : start + size])
        return out * self._sign

    @property
    def _runs_users_code(self) -> bool:
        return self._loss._is_users or not is_built_in(type(self))

    @property
    def _score_shape(self) -> tuple[int, ...]:
        return (len(self._labels.known),) if self._loss.task == MULTICLASS else ()

    @property
    def _sign(self) -> int:
        return getattr(self._labels, "sign", 1)

    def _coefficients_of(self, kernel: Any) -> tuple[np.ndarray, Any]:
        if not hasattr(kernel, "coefficients"):
            raise AttributeError(f"{type(self).__name__} is not a linear model, so it has no coefficients")
        coef, intercept = kernel.coefficients()
        return coef[..., : self._width], intercept

    def _model(self) -> Any:
        """A copy of the kernel that has learnt from every step so far."""
        if self._kernel is None:
            raise NotFittedError(f"this {type(self).__name__} has seen no data yet; pass it to evaluate first")
        if self._caught_up is None:
            model = self._build_from(arrays_of(self._kernel))
            if self._steps and self._held:
                self._call(_catch_up, self._held.rows, model, self._held, self._batch, self._loss._kernel)
            self._caught_up = model
        return self._caught_up

    def _build_from(self, arrays: dict[str, np.ndarray]) -> Any:
        kernel = self._build(self._width)
        for path, array in arrays_of(kernel).items():
            copy_into(path, array, arrays.get(path))
        return kernel

    def _call(self, function: Callable[..., Any], rows: Any, *args: Any, key: Any = None) -> Any:
        """Call a kernel whose argument types depend only on this learner, the format of `rows`, and `key`."""
        key = function, type(rows), rows.values.dtype, key
        if key not in self._compiled:
            self._compiled[key] = specialise(function, *args)
        return self._compiled[key](*args)

    def _begin(self, features: Features, y: Column | None = None) -> None:
        """Take the width, row format and classes from the first data, and check later data against them."""
        if self._held is None:
            self._reset()
            if self._loss.task == MULTICLASS:
                self._labels.settle(y)
            self._width, self._names = features.width, features.names
            self._sparse = features.is_sparse and self._takes_sparse
            self._kernel = self._build(features.width)
        self._check_fit(features)

    def _check_fit(self, features: Features) -> None:
        if features.width != self._width:
            raise DataError(f"X has {features.width} features, but the learner began with {self._width}", 0)
        if features.names and self._names and features.names != self._names:
            new, old = next(pair for pair in zip(features.names, self._names, strict=True) if pair[0] != pair[1])
            raise DataError(f"X has the column {new!r} where the learner began with {old!r}", 0)

    def _get_state(self) -> dict[str, Any]:
        if self._held is None:
            return {}
        return {
            "width": self._width,
            "names": self._names,
            "steps": self._steps,
            "labels": None if self._labels is None else list(self._labels.known),
            "held": runs.to_dict(self._held),
            "arrays": arrays_of(self._kernel),
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self._reset()
        if not state:
            return
        if self._labels is not None:
            self._labels.known = list(state["labels"])
        self._width, self._names = whole_number("width", state["width"]), state["names"]
        self._steps = whole_number("steps", state["steps"], least=0)
        self._held, self._sparse = runs.from_dict(state["held"], self._width), "starts" in state["held"]
        if len(self._held.y) // self._batch != min(1, self._steps) or (self._sparse and not self._takes_sparse):
            raise ValueError("the saved state does not fit these settings: its last rows are not one step")
        self._kernel = self._build_from(state["arrays"])


class Wrapper(Learner):
    """A learner built round another, which serves as its recipe and is itself left untrained."""

    _can_be_averaged = False

    def __init__(self, learner: Learner) -> None:
        if not isinstance(learner, Learner):
            raise TypeError(f"{type(self).__name__} wraps a learner such as OGD(); got {learner!r}")
        if learner._held is not None:
            raise ValueError(f"{type(self).__name__} needs a learner that has not been trained yet")
        self._symmetric, self._takes_scores = learner._symmetric, learner._takes_scores
        super().__init__(loss=learner._loss, metric=learner._metric, classes=learner.classes)
        self.learner, self.loss, self.metric = learner, learner.loss, learner.metric
        self._takes_sparse, self._batch = learner._takes_sparse, learner._batch

    @property
    def _runs_users_code(self) -> bool:
        return self.learner._runs_users_code

    @property
    def _inner(self) -> Learner:
        """The recipe, with this learner's labels and rows, which its kernel may depend on."""
        inner = self.learner._fresh()
        inner._labels, inner._width, inner._sparse = self._labels, self._width, self._sparse
        return inner


def _catch_up(kernel: Any, held: Samples, batch: int, loss: Any) -> None:
    learn_rows(kernel, held, 0, batch, loss)


def _score_rows(kernel: Any, rows: Any, out: np.ndarray) -> None:
    for i in range(len(out)):
        _put(out, i, predict(kernel, row_at(rows, i)))


def _put(out: np.ndarray, i: int, score: Any) -> None:
    out[i] = score


@choose(_put)
def _choose_put(out: Any, i: Any, score: Any) -> Any:
    def put_each(out: Any, i: Any, score: Any) -> None:
        for k in range(out.shape[1]):
            out[i, k] = score.values[k]

    return _put if is_number_type(score) else put_each
