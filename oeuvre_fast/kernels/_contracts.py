"""What each kind of kernel must give, what it may add, and the functions through which one kernel calls another.

A kernel is a NamedTuple of settings and arrays. Numba compiles its methods, except those marked as plain Python.
Two rules say which of its arrays are state, to be saved and rolled back: one whose name starts with `scratch` holds
nothing between calls, and a read-only one is a setting.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import method, optional_method
from oeuvre_fast._jit.lanes import Lanes
from oeuvre_fast._jit.rows import Row


class Scores(NamedTuple):
    """A score for each class, in an array that the kernel owns and may overwrite in its next call."""

    values: np.ndarray


# A number or `Scores`. Which one is settled when a kernel is compiled for its loss, where no type checker can see.
Score: TypeAlias = Any


class Tile(NamedTuple):
    """Room for the two losses and the weight of some whole steps, of `batch` rows each."""

    batch: int
    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray
    # The addresses at which to keep the current and the previous model's scores, or 0; and how many a row has.
    served: np.ndarray


# Losses


class LossKernel(Protocol):
    """For two classes, y is -1 or 1. For several it is the class's position, and the kernel has `takes_scores`."""

    def value(self, score: Score, y: Score) -> Score:
        """The loss. A built-in formula has no branches, and so takes lanes of scores too."""


@runtime_checkable
class Differentiable(LossKernel, Protocol):
    """A loss that can be trained on."""

    def slope(self, score: Score, y: Score) -> Score:
        """The derivative in the score. `Scores` are overwritten with their derivatives."""


class FinishesInLanes(LossKernel, Protocol):
    """Fast path, for a loss of `Scores`: `value` in two halves, of which the second takes eight rows at a time."""

    def keep(self, scores: Scores, y: float) -> float: ...

    def finish(self, kept: Lanes) -> Lanes: ...


@method
def slope(loss: LossKernel, score: Score, y: float) -> Score:
    """The derivative of the loss in the score. `Scores` are overwritten with their derivatives."""


# Learners


class LearnerKernel(Protocol):
    """A row is an array or a `SparseRow`. A kernel whose learner does not take sparse rows may ask for an array."""

    def predict(self, row: Any) -> Score:
        """The row's score. It changes nothing but scratch arrays."""

    def learn(self, row: Any, y: float, weight: float, loss: LossKernel) -> None: ...


class ScoresTiles(LearnerKernel, Protocol):
    """Fast path: the whole of the loop's work on a tile. `_loop.score_tile` is the plain way, and has the details."""

    def score_tile(
        self, samples: Samples, first: int, size: int, loss: LossKernel, metric: LossKernel, tile: Tile
    ) -> None: ...


class LearnsAndScores(LearnerKernel, Protocol):
    """Fast path: one pass learns a row and scores the next."""

    def resume(self, last: Row) -> Score:
        """The score that `learn_and_score` gave the last row, to the last bit. By default, `predict`."""

    def hold(self, score: Score) -> None:
        """Needed only if `resume` reads a kept score: keep this one, which the plain `predict` gave the last row."""

    def learn_and_score(
        self, last: Row, score: Score, squared_norm: float, y: float, weight: float, loss: LossKernel, row: Row
    ) -> tuple[Score, Score, float]:
        """Learn the last row, whose score and squared norm are known.

        Return the scores of `row` before and after that, and its squared norm.
        """


class PredictsInPairs(LearnerKernel, Protocol):
    """Fast path, for anchors."""

    def predict_with(self, other: Any, row: Row) -> tuple[Score, Score]:
        """The row's score under this kernel and under another of its kind, in one pass."""


class Prefetches(LearnerKernel, Protocol):
    """Fast path, for sparse rows."""

    def expect(self, row: Row) -> None:
        """Ask for the memory that this row, which comes next, will need."""


@runtime_checkable
class Linear(LearnerKernel, Protocol):
    """Gives `coef_` and `intercept_`."""

    def coefficients(self) -> tuple[np.ndarray, np.ndarray | float]:
        """Plain Python: the weights, which may be padded, and the intercept; for several classes, of each."""


class Averageable(Linear, Protocol):
    """Lets `Averaged` wrap the learner."""

    def weights_at(self, row: Row, k: int) -> Lanes:
        """`gather` on the weights. With several classes, `row` is dense and k counts along the flat layer."""

    def intercepts(self) -> Score: ...


@runtime_checkable
class Shrinks(Protocol):
    """Fast path, for averaging on sparse rows: the weights of features that a row lacks change only by one scale."""

    def shrinkage(self) -> tuple[float, float]:
        """That scale, and the number of times that it has been folded into the weights."""


class ChangesLocally(Protocol):
    """Fast path, for rolling back sparse rows. Any part within a kernel may have it."""

    def per_feature(self) -> tuple[str, ...]:
        """Plain Python: the arrays that a sparse row changes only at its own features, so that only those are saved."""


class Undoes(Protocol):
    """For a part that saving its arrays does not fully restore."""

    def undo(self, saved: Mapping[str, np.ndarray]) -> None:
        """Plain Python: called with the part's saved arrays, just before they are put back."""


class NeedsWholeCopy(Protocol):
    @property
    def needs_whole_copy(self) -> bool:
        """Plain Python: whether to disregard `per_feature`, in the whole kernel."""


@method
def predict(learner: LearnerKernel, row: Row) -> Score:
    """A kernel's own `predict`."""


@method
def learn(learner: LearnerKernel, row: Row, y: float, weight: float, loss: LossKernel) -> None:
    """A kernel's own `learn`."""


@optional_method
def expect(learner: LearnerKernel, row: Row) -> None:
    pass


@optional_method
def hold(learner: LearnerKernel, score: Score) -> None:
    pass


# Estimators

StateRecord = TypeVar("StateRecord", bound=Record, contravariant=True)


class EstimatorKernel(Protocol[StateRecord]):
    """A plain function. It is reached through its address, so any mix of estimators runs without a new compile."""

    def __call__(
        self,
        state: StateRecord,
        memory: np.ndarray,
        current: np.ndarray,
        previous: np.ndarray,
        weight: np.ndarray,
        out: np.ndarray,
        /,
    ) -> int:
        """Take up to a tile of steps, and return how many. Step i's results go to `out[:, i]`, the estimate first.

        A kernel that takes stretched losses finds in `weight` how many of the stream's steps each covers: itself, and
        those of weight 0 just before it.

        An anchored one finds the anchors' losses in `memory`, laid out as in `_feed`.

        Only the first estimator of a stream may take fewer steps than it is given, which halts the stream.
        """
