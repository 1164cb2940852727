"""`Oeuvre`: the recursion, with its three rules for the weight and its three intervals, one of them guaranteed."""

import math
import weakref
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np

from oeuvre_fast._core.component import Component, clone
from oeuvre_fast._core.errors import DependenceWarning, warn
from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._core.settings import flag, number, positive_or_none
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.rows import RowBounds
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators import _anchored_kernel as anchored_kernel
from oeuvre_fast.estimators import _default_rule as default_rule
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators import _rate_rule as rate_rule
from oeuvre_fast.estimators._blended import WatchedEstimator
from oeuvre_fast.estimators._default_rule import COLUMNS, MORE_ABOVE
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._rate_rule import Stability, as_rate
from oeuvre_fast.losses import NoBoundError, Objective

# With anchors the error is no single martingale. The all-steps interval has this much more variance, by simulation.
_ANCHORED_CAUTION = 1.3


class Learner(Protocol):
    """What a guarantee asks of a learner. The learners themselves lie in the layer above."""

    @property
    def steps(self) -> int: ...
    @property
    def traits(self) -> Any: ...
    def _guarantee(self, rows: RowBounds) -> tuple[Stability, float, Range]: ...


class Oeuvre(WatchedEstimator):
    """The current model's loss, with confidence intervals. It is unbiased if its constants are given, else nearly.

        L <- current + (1 - g) (L - previous)

    The weight g is fixed before each sample is seen. With no arguments it follows the noise in the losses, and
    there is nothing to tune.

    Args:
        stability: The rate r(t) at which |current - previous| falls: "1/t", "1/sqrt(t)", "constant", a learner's
            `.stability`, or a function of the step t. The weight then minimises a bound on the variance.
        stability_constant: c, where |current - previous| is at most c r(t). Estimated if not given.
        loss_std: The standard deviation of a loss. Estimated if not given.
        loss_range: The least and the greatest possible loss; any other is an error. Together with `stability` and
            `stability_constant` it makes the intervals guaranteed at any sample size.
        anchored: Whether to score each sample on two frozen snapshots of the model too, which removes most of the
            noise. It needs the model itself, as `evaluate`, `OnlineModel`, a study or an adapter has it.

    Examples:
        >>> estimator = Oeuvre()
        >>> estimator.update(0.9, 0.9)
        >>> estimator.update(0.5, 0.7)
        >>> round(estimator.estimate, 6)
        0.6

    The recursion is from Pardeshi, Wilder and Singh, arXiv:2510.22744.
    """

    _migrations = older.WATCHED_ESTIMATOR
    _has_anytime_interval = True

    def __init__(
        self,
        *,
        stability: str | Callable[[int], float] | None = None,
        stability_constant: float | None = None,
        loss_std: float | None = None,
        loss_range: tuple[float, float] | None = None,
        anchored: bool = False,
    ) -> None:
        self.stability, self.anchored = stability, flag("anchored", anchored)
        self.stability_constant = (
            None if stability_constant is None else number("stability_constant", stability_constant)
        )
        self.loss_std = positive_or_none("loss_std", loss_std)
        self.loss_range = None if loss_range is None else checked_range("loss_range", loss_range)
        self._guaranteed = stability_constant is not None and loss_range is not None
        self._rate = None if stability is None else as_rate(stability)
        if self._guaranteed and loss_std is not None:
            raise ValueError("give loss_range for guaranteed intervals or loss_std for approximate ones, not both")
        if anchored and self._rate is not None:
            raise ValueError("anchored=True finds its own weights, so it cannot go with a stability rate")
        if self._rate is not None:
            self._start_rate_rule()
        elif stability_constant is not None or loss_std is not None:
            raise ValueError("stability_constant and loss_std need a rate: give stability too")
        elif anchored:
            self._start_anchored(anchored_kernel.update_oeuvre)
        else:
            state = default_rule.WatchedRule.new()
            self._start_watched(EstimatorEngine(default_rule.update, state, columns=COLUMNS), state)
        if self.loss_range:
            self._engine.low, self._engine.high = self._engine.range_of_updates = self.loss_range
            self.traits = self.traits._replace(limits=self.loss_range)

    @staticmethod
    def guaranteed(
        learner: Learner,
        *,
        row_norm: float | None = None,
        target_bound: float | None = None,
        feature_range: tuple[float, float] | None = None,
    ) -> "Oeuvre":
        """One whose intervals are guaranteed for this learner. It works out the rate, its constant and the range.

        A row beyond these bounds is then an error, and so is another learner, or weights. Losses that come with no rows
        give a warning. An `OnlineModel` needs `standardise=False`, and the bounds apply to its encoded rows.

        `OGD`, `OMD`, `RDA`, `Hedge` and their averages can have one, under any built-in metric but the error rate.
        Nothing bounds the weights of `FTRL`, `FTL` or `MLP`, and one row can change the scale of `Standardised`.

        Args:
            learner: A built-in learner whose settings bound its scores, such as `OGD(radius=2)`.
            row_norm: The greatest Euclidean norm of a row.
            target_bound: For regression, the greatest size of a target.
            feature_range: The least and the greatest value of any feature. For `Hedge` and entropic `OMD`, it can
                take the place of `row_norm`.

        Raises:
            ValueError: If there is no bound. It says what is missing.
        """
        return GuaranteedOeuvre(learner, row_norm=row_norm, target_bound=target_bound, feature_range=feature_range)

    @property
    def holds(self) -> bool:
        """False once the rows have looked ordered or drifting. The estimate is then biased, and its intervals fail."""
        self._flush()
        return not self._drift_step[0]

    def _start_rate_rule(self) -> None:
        s = rate_rule.RateState.new()
        is_listed = not isinstance(self._rate, Stability)
        self._start_watched(EstimatorEngine(rate_rule.update, s, columns=COLUMNS, needs_preparing=is_listed), s)
        if isinstance(self._rate, Stability):
            s["power"], s["lag"] = self._rate.power, self._rate.lag
        s["guaranteed"] = self._guaranteed
        s["given_c"] = math.nan if self.stability_constant is None else self.stability_constant
        s["given_b"] = np.ptp(self.loss_range or 0) / 2 if self._guaranteed else self.loss_std or math.nan

    def _before(self, steps: int, weighted: bool) -> None:
        if weighted:
            self._check_weights()
        if self._rate is not None and not isinstance(self._rate, Stability):
            # A user's function stays in Python, so list its values for the kernel. Step 1 has no use for one.
            done = int(self._engine.state["steps"][0])
            ahead = range(done + 1, done + steps + 1)
            self._engine.memory = np.array([number(f"stability({t})", self._rate(t)) if t > 1 else 0.0 for t in ahead])
            self._engine.state["listed_from"] = done

    def _after(self) -> None:
        self._engine.memory = NOTHING
        if self._guaranteed and (step := self._engine.state["first_breach"][0]) > 0:
            self._engine.state["first_breach"] = -step  # told once
            warn(
                f"at step {step:.0f}, |current - previous| was above stability_constant times the rate, so the "
                "intervals are no longer guaranteed; raise stability_constant",
                RuntimeWarning,
            )
        if (step := self._drift_step[0]) > 0:
            self._drift_step[0] = -step
            warn(
                f"the rows look ordered or drifting, in a way that Oeuvre cannot allow for (seen by step {step:.0f}). "
                "It is then biased, often low, and its intervals do not hold. Read BlendedOeuvre instead or, if the "
                "order means nothing, shuffle the rows.",
                DependenceWarning,
            )
        super()._after()

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        if self._rate is None and not self.anchored:
            default_rule.check_saved(self._engine.state[0]["rule"])

    def _check_weights(self) -> None:
        if self.stability_constant is not None or self.loss_std is not None:
            raise ValueError("sample weights change the noise, so they cannot go with stability_constant or loss_std")

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> intervals.Margins:
        if self._guaranteed:
            _, proxy, _, log_floor = columns[:MORE_ABOVE]
            half = intervals.stitched(proxy, log_floor, alpha) if anytime else intervals.sub_gaussian(proxy, alpha)
            return half, half
        if self.anchored:
            _, variance, more, log_floor, realised = columns
            if anytime:
                variance, more = np.maximum(_ANCHORED_CAUTION * variance, realised), _ANCHORED_CAUTION * more
        else:
            (_, predicted, realised, log_floor), more = columns[:MORE_ABOVE], intervals.more_above(columns, MORE_ABOVE)
            variance = np.maximum(predicted, realised) if anytime else (2 * predicted + realised) / 3
        if anytime:
            return intervals.stitched(variance, log_floor, alpha), intervals.stitched(
                np.maximum(variance + more, 0), log_floor, alpha
            )
        return intervals.skewed(variance, more, alpha)


def checked_range(name: str, ends: Any) -> tuple[float, float]:
    if np.shape(ends) != (2,):
        raise ValueError(f"{name} must be (lowest, highest); got {ends!r}")
    low = number(f"the low end of {name}", ends[0], least=-LARGEST)
    return low, number(f"the high end of {name}", ends[1], above=low, most=LARGEST)


class GuaranteedOeuvre(Oeuvre):
    """What `Oeuvre.guaranteed` returns. Its settings are the premises, so a copy or a saved one keeps them."""

    def __init__(
        self,
        learner: Learner,
        *,
        row_norm: float | None = None,
        target_bound: float | None = None,
        feature_range: Range | None = None,
    ) -> None:
        if isinstance(learner, type) or not hasattr(learner, "_guarantee"):
            raise TypeError(f"learner must be one such as OGD(radius=1); got {learner!r}")
        self.learner = clone(cast(Component, learner))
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

    def _follow(self, learner: Learner, metric: Objective) -> RowBounds:
        """Take losses from this learner, if the guarantee holds for it. Return the bounds that its rows must keep."""
        if learner is not self._source() and not self._holds_for(learner):
            scaled = type(learner).__name__ == "Standardised"
            hint = "; an OnlineModel needs standardise=False" if scaled else "; derive another for it"
            raise ValueError(f"this guarantee was derived for {self.learner!r}, and not for {learner!r}{hint}")
        if metric != (own := learner.traits.metric):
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

    def _source(self) -> Learner | None:
        return self._followed() if self._followed else None

    def _holds_for(self, learner: Learner) -> bool:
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
