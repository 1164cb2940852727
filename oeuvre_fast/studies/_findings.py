"""What is found of a whole run, and only of some estimators: a wrong all-steps interval, a breach, and alerts."""

import math

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.studies.streams._base import Stream
from oeuvre_fast.studies.streams._contracts import StreamKernel
from oeuvre_fast.studies.streams._kernel import StreamByAddress

OF_INTERVALS = "anytime_miss", "anytime_width"
OF_BOUNDS = ("breached",)
OF_MONITORS = "false_alarm", "detected", "delay"
FINDINGS = *OF_INTERVALS, *OF_BOUNDS, *OF_MONITORS


def findings_of(estimator: Estimator, anytime: bool) -> tuple[str, ...]:
    """Those that apply to it."""
    of_intervals = OF_INTERVALS * (anytime and has_anytime_interval(estimator))
    return of_intervals + OF_BOUNDS * _states_a_bound(estimator) + OF_MONITORS * isinstance(estimator, Monitor)


def has_anytime_interval(estimator: Estimator) -> bool:
    try:
        estimator.interval(anytime=True)
    except NotImplementedError:
        return False
    return True


def _states_a_bound(estimator: Estimator) -> bool:
    return isinstance(estimator, Oeuvre) and None not in (estimator.stability_constant, estimator.loss_range)


def evidence_in(estimator: Estimator) -> np.ndarray | None:
    """The part of its state that `read_evidence` needs from the end of each run."""
    if isinstance(estimator, Monitor):
        return estimator._engine.memory[:2]  # its log begins with the number of alerts, and the step of the first
    return estimator._engine.state["first_breach"] if _states_a_bound(estimator) else None


def read_evidence(estimator: Estimator, evidence: np.ndarray, change: float, steps: int) -> dict[str, np.ndarray]:
    """Findings for each run, from a row of evidence for each and the stream's `first_change`. NaN is none."""
    if not isinstance(estimator, Monitor):
        return {"breached": evidence[:, 0] != 0}
    alerts, first_step = evidence.T
    first_alert = np.where(alerts > 0, first_step, np.inf)
    false_alarm = first_alert < change
    # After a false alarm the monitor may still be in that episode, so such a run says nothing of its delay.
    detected = np.where(false_alarm | (change > steps), np.nan, first_alert <= steps)
    with np.errstate(invalid="ignore"):
        delay = np.where(detected == 1, first_alert - change + 1, np.nan)
    return {"false_alarm": false_alarm, "detected": detected, "delay": delay}


def first_change(stream: Stream, kernel: StreamKernel) -> float:
    """The first step of a run whose rows have drifted, or infinity. A user's stream may say, in `first_change`."""
    if isinstance(kernel, StreamByAddress) and kernel.distribution.drift_size:
        return kernel.distribution.drift_from + 1  # which its drift settings come to, in a run of this length
    step = getattr(stream, "first_change", None)
    return math.inf if step is None else whole_number("first_change", step)
