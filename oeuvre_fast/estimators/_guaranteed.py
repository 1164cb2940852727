"""`GuaranteedOeuvre`: an `Oeuvre` whose constants are derived for one learner, and which holds it to that."""

import math
import weakref
from typing import TYPE_CHECKING

from oeuvre_fast._core.arguments import positive_or_none
from oeuvre_fast._core.component import clone
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._core.warning import warn
from oeuvre_fast._inputs.bounds import RowBounds
from oeuvre_fast.estimators._oeuvre import Oeuvre, checked_range
from oeuvre_fast.losses import Objective
from oeuvre_fast.losses._bounds import NoBoundError

if TYPE_CHECKING:
    from oeuvre_fast.learners._base import Learner


class GuaranteedOeuvre(Oeuvre):
    """What `Oeuvre.guaranteed` returns. Its settings are the premises, so a copy or a saved one keeps them."""

    def __init__(
        self,
        learner: "Learner",
        *,
        row_norm: float | None = None,
        target_bound: float | None = None,
        feature_range: Range | None = None,
    ) -> None:
        if isinstance(learner, type) or not hasattr(learner, "_guarantee"):
            raise TypeError(f"learner must be one such as OGD(radius=1); got {learner!r}")
        self.learner = clone(learner)
        self.row_norm = positive_or_none("row_norm", row_norm)
        self.target_bound = positive_or_none("target_bound", target_bound)
        self.feature_range = None if feature_range is None else checked_range("feature_range", feature_range)
        self._rows = RowBounds(
            self.row_norm or math.inf, self.feature_range or UNBOUNDED, self.target_bound or math.inf
        )
        try:
            self._derived = rate, constant, loss_range = learner._guarantee(self._rows)
        except NoBoundError as error:
            raise ValueError(f"no guarantee for {learner!r}: {error}") from None
        super().__init__(stability=rate, stability_constant=constant, loss_range=loss_range)
        self._followed: weakref.ref[Learner] | None = None
        self._has_warned = False

    def _follow(self, learner: "Learner", metric: Objective) -> RowBounds:
        """Take losses from this learner, if the guarantee holds for it. Return the bounds that its rows must keep."""
        if learner is not self._source() and not self._holds_for(learner):
            scaled = type(learner).__name__ == "Standardised"
            hint = "; an OnlineModel needs standardise=False" if scaled else "; derive another for it"
            raise ValueError(f"this guarantee was derived for {self.learner!r}, and not for {learner!r}{hint}")
        if metric != (own := learner._engine.metric):
            raise ValueError(
                f"this guarantee is for the metric {own.name}; give metric= to the learner, and derive another for it"
            )
        if learner.steps != self.steps:
            raise ValueError(
                f"a guarantee must see every row that its learner learns, but the learner has taken {learner.steps:,} "
                f"steps and the estimator {self.steps:,}; start with a new one of each"
            )
        self._followed = weakref.ref(learner)
        return self._rows

    def _source(self) -> "Learner | None":
        return self._followed() if self._followed else None

    def _holds_for(self, learner: "Learner") -> bool:
        """Settings that play no part, such as the names of the classes, may differ."""
        try:
            return learner._guarantee(self._rows) == self._derived
        except NoBoundError:
            return False

    def _after(self) -> None:
        super()._after()
        source = self._source()
        if not (self._has_warned or (source and source.steps == self.steps)):
            self._has_warned = True
            warn(
                f"these losses came without their rows, so the intervals are guaranteed only if they are those of "
                f"{self.learner!r} on rows within the bounds; evaluate, OnlineModel and studies check that",
                RuntimeWarning,
            )

    def __repr__(self) -> str:
        return "Oeuvre.guaranteed(" + super().__repr__().partition("(learner=")[2]
