"""Sample weights, for estimators whose kernels know nothing of them.

A step of weight 0 is counted, and never reaches a kernel. Any other step's losses are stretched about the estimate by
its weight over the mean weight. The expected change is then zero exactly when the estimate is the weighted mean loss,
and the estimator sees the extra noise for itself.
"""

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline

# What an estimator's kernel is given.
STRETCHED, WEIGHTED, EVERY_STEP = range(3)  # stretched losses; losses and weights; those of weight 0 too


class Skips(Record):
    """The steps of weight 0, and the range of the others."""

    steps: float
    latest: float  # how many have come since the last step that counted
    gaps: float  # how many runs of them have ended, and left an update unmeasured
    hide_no_update: bool  # whether a previous loss is always that of the model at the last step that counted
    frozen_steps: float  # that have counted, and have had two equal losses
    low: float  # of those losses
    high: float


@inline
def within_range(estimate: float, current: float, previous: float, skips: Skips, counted: float) -> float:
    """A heavy step can stretch an estimate past every loss, where no weighted mean of a frozen model's can be."""
    if current == previous:
        skips.low, skips.high = (
            (min(skips.low, current), max(skips.high, current)) if counted > 1 else (current, current)
        )
        skips.frozen_steps += 1
    return min(max(estimate, skips.low), skips.high) if skips.frozen_steps == counted else estimate


@inline
def stretched_about(estimate: float, stretch: float, loss: float) -> float:
    return estimate + stretch * (loss - estimate) if stretch != 1 else loss


@inline
def stretched(
    current: float, previous: float, stretch: float, estimate: float, skips: Skips, counted: float
) -> tuple[float, float]:
    """The losses of the `counted`-th step whose weight is above 0."""
    current, previous = stretched_about(estimate, stretch, current), stretched_about(estimate, stretch, previous)
    if skips.gaps:
        # A step of weight 0 leaves the update before it unmeasured, so the measured ones must stand for those too.
        # The first ratio is right for a model that such steps leave alone, and the second for one that they train.
        updates = min(counted / max(1.0, counted - skips.gaps), (counted + skips.steps) / counted)
        previous = current - updates * (current - previous)
    return current, previous
