"""From bounds on the rows to a learner's `Guarantee`. This file has the steps that the derivations share.

A learner that has one gives `_score_range`, a bound S on any score, and `_score_change`, a bound on what update n does
to any score. S gives the metric's range and its greatest slope, and that slope times the change bounds |current -
previous|. Below, X bounds a row's norm, G the loss's slope, and eta / n**p the step. With an intercept the default step
keeps to that.

- OGD and Euclidean OMD. On a ball of radius R, S = R X. With only l2, |w| <= k G X holds from one update to the next
  for k = max(1 / l2, eta), so S = k G X**2. Projecting parts no two points, so the change is eta (G X**2 + l2 S) /
  n**p.
- RDA. w = shrink(m) / (l2 + 1 / (eta sqrt(n))), where the mean gradient m has norm at most G X and moves by 2 G X / n.
  Shrinking lengthens nothing, so S = G X**2 / l2, and the change is 2 G X**2 / (l2 n).
- Hedge and entropic OMD predict a weighted mean. If the values span D and the log weights change by amounts that span
  T, its derivative is their covariance, at most D T / 4. For Hedge, T is eta B / n**p from the new losses, which span
  B, and p times that from the falling rate. For OMD with features up to M, S = R M and the change is eta G R M**2 /
  n**p.
- Averaged keeps to the inner learner's scores, which span D. Taking in the k-th model moves a score by at most D / k.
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
