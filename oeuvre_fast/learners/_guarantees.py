"""From bounds on the rows to a learner's `Guarantee`. docs/guarantees.md has the derivations.

A learner that has one gives two methods: `_score_range`, and `_score_change` for the effect of one update. This file
has the steps that they share.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._inputs.rows import RowBounds
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.losses import MULTICLASS, REGRESSION, LossBounds, NoBoundError, Objective, loss_bounds
from oeuvre_fast.losses._kernels import Squared

_ROUNDING = 1e-9  # the share of the loss's range by which a kernel's arithmetic may pass it


class Guarantee(NamedTuple):
    """Every loss is within `loss_range`, and at step t, |current - previous| is at most `constant * rate(t)`."""

    rate: Stability
    constant: float
    loss_range: Range


class Premises:
    """What a derivation starts from, besides the learner's own settings. Asking for what is unknown is an error."""

    def __init__(self, loss: Objective, metric: Objective, rows: RowBounds, classes: int) -> None:
        self._loss, self._metric, self._rows, self.classes = loss, metric, rows, classes
        if loss.task != REGRESSION and rows.target_bound < math.inf:
            raise NoBoundError(f"target_bound is for regression, and the loss {loss.name} is not")

    def norm(self, intercept: bool = False) -> float:
        """Of the longest row, with the intercept's feature of 1 if there is one."""
        if self._rows.row_norm == math.inf:
            raise NoBoundError("a score grows with the row's norm, so give row_norm=")
        return math.hypot(self._rows.longest, intercept)

    @property
    def entries(self) -> Range:
        """The range of any one feature."""
        if self._rows.entries == UNBOUNDED:
            raise NoBoundError("a score grows with the features, so give feature_range= or row_norm=")
        return self._rows.entries

    def loss(self, scores: Range) -> LossBounds:
        """Of the loss that it trains on."""
        return self._bounds(self._loss, scores)

    def _bounds(self, loss: Objective, scores: Range) -> LossBounds:
        if loss.task == MULTICLASS and not self.classes:
            raise NoBoundError("the loss's range depends on the number of classes, so give the learner classes=")
        if loss.task == REGRESSION and self._rows.target_bound == math.inf:
            raise NoBoundError("a regression loss grows with the target, so give target_bound=")
        return loss_bounds(loss, scores, self._rows.target_bound, self.classes)

    def penalised_scores(self, pull: float) -> Range:
        """For a penalty that keeps each score within `pull` times the greatest slope that the loss has had."""
        if not isinstance(self._loss.kernel, Squared):
            return within(pull * self.loss(UNBOUNDED).slope)
        if 2 * pull >= 1:
            raise NoBoundError(
                "under the squared loss, a penalty bounds the weights only if l2, and OGD's 1 / learning_rate, are "
                "above twice the square of row_norm; use OGD with a radius"
            )
        return within(2 * pull * self._rows.target_bound / (1 - 2 * pull))  # solves S = pull * 2 (S + target_bound)

    def guarantee(self, scores: Range, score_change: Callable[[], tuple[float, Stability]]) -> Guarantee:
        low, high, slope = self._bounds(self._metric, scores)
        if not high - low <= LARGEST:
            raise NoBoundError(f"its loss could span {high - low:.3g}, and {LARGEST:g} is the limit")
        if slope == math.inf:
            raise NoBoundError(
                f"the least change of a score can flip {self._metric.name}; score it by its loss instead"
            )
        (change, rate), margin = score_change(), _ROUNDING * max(abs(low), abs(high))
        return Guarantee(rate, slope * change, (max(low - margin, self._metric.range[0]), high + margin))


def within(reach: float) -> Range:
    return -reach, reach


def require_no_intercept(fit_intercept: bool, remedy: str = "") -> None:
    if fit_intercept:
        raise NoBoundError(f"nothing bounds its intercept, so give it {remedy}fit_intercept=False")
