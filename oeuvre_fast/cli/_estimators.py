"""From `--estimator`, `--level` and the stopping and alert flags, to a `LossTracker` or a scorecard's monitor."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import oeuvre_fast as of
from oeuvre_fast.cli import _specs as specs
from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._flags import ESTIMATORS, USUAL_ESTIMATORS, AlertFlags, DecisionFlags
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.model._tracker import LossTracker

_WITHOUT_PREVIOUS = "window", "ema", "fading", "adwin", "prequential"  # the first is the one to read
# Until the window is a small part of a log, a mean over about the last tenth of it is read instead.
_SHORT_LOGS, _SHORT_LOG_POWER, _WINDOWS_IN_A_LONG_LOG = "polynomial", 19, 10


def make_tracker(asked: list[str], flags: DecisionFlags, level: float) -> LossTracker:
    """It has only the estimators that were asked for, until `add_usual`."""
    estimators: dict[str, Estimator] = {}
    for spec in (specs.parse("--estimator", text, ESTIMATORS) for text in asked):
        if spec.name in estimators:
            raise UsageError(f"--estimator takes each kind once, and {spec.name} is given twice")
        estimators[spec.name] = spec.build()
    try:
        monitor = of.Monitor(**settings) if (settings := alert_settings(flags)) else None
        return LossTracker(estimators, monitor, _stopping_rule(flags), level)
    except ValueError as error:
        raise UsageError(f"the stopping or alert flags cannot be used: {error}") from None


def warm_up(tracker: LossTracker) -> None:
    """Load the usual kernels now, so that the first rows from a pipe need not wait for them."""
    tracker.load_kernels(_with_defaults(USUAL_ESTIMATORS).values())


def add_usual(tracker: LossTracker, has_previous: bool) -> None:
    """Put the usual estimators first, once it is known which the losses allow."""
    usual = _with_defaults(USUAL_ESTIMATORS if has_previous else _WITHOUT_PREVIOUS)
    if not has_previous and "window" not in tracker.estimators:
        usual[_SHORT_LOGS] = of.PolynomialMean(_SHORT_LOG_POWER)
    tracker.estimators = usual | tracker.estimators
    if not has_previous and (names := tracker.needing_previous()):
        raise UsageError(f"--estimator {names[0]} needs a column with the previous model's loss")


def refuse_anchors(tracker: LossTracker, cause: str) -> None:
    for name, estimator in tracker.estimators.items():
        if estimator._engine.needs_anchors:
            raise UsageError(
                f"--estimator {name}: anchored=true scores each row on frozen copies of the model, and {cause}. "
                "It applies to oeuvre run with one learner"
            )


def keep_to_saved(tracker: LossTracker, saved: Iterable[str], asked: list[str]) -> None:
    """A run that was saved without the mean for short logs goes on without it."""
    if _SHORT_LOGS not in saved and not any(
        specs.parse("--estimator", text, ESTIMATORS).name == _SHORT_LOGS for text in asked
    ):
        tracker.estimators.pop(_SHORT_LOGS, None)


def recommended(tracker: LossTracker) -> str:
    """The name of the estimator to read now."""
    name, first = next(iter(tracker.estimators.items()))
    is_short = isinstance(first, of.SlidingWindow) and tracker.steps < _WINDOWS_IN_A_LONG_LOG * first.size
    return _SHORT_LOGS if is_short and _SHORT_LOGS in tracker.estimators else name


def _with_defaults(names: Iterable[str]) -> dict[str, Estimator]:
    return {name: ESTIMATORS[name]() for name in names}


def watch(card: of.Scorecard, flags: AlertFlags) -> None:
    """Put the monitor that the flags ask for, if any, on the first metric."""
    if not 1e-15 <= flags.alpha <= 0.5:
        raise UsageError(f"--alpha must be above 0 and at most 0.5; got {flags.alpha:g}")
    try:
        if settings := alert_settings(flags):
            card.watch(card.metrics[0], **settings)
    except ValueError as error:
        raise UsageError(f"the alert flags cannot be used for {card.metrics[0]}: {error}") from None


def alert_settings(flags: DecisionFlags | AlertFlags) -> dict[str, Any]:
    """The arguments of a monitor, or none if no alert is asked for."""
    if flags.limit is not None and flags.rise is not None:
        raise UsageError("give --limit or --rise, not both")
    if flags.limit is None and flags.rise is None:
        if flags.warmup or flags.exit_on_alert:
            raise UsageError("--warmup and --exit-on-alert are for alerts: give --limit or --rise too")
        return {}
    rise = 0.0 if flags.rise is None else _amount("--rise", flags.rise)[0]
    return {"limit": flags.limit, "min_rise": rise, "warmup": flags.warmup, "alpha": flags.alpha}


def _stopping_rule(flags: DecisionFlags) -> of.EarlyStopping | None:
    if flags.stop_below is None and flags.stop_plateau is None:
        return None
    gain, relative = (None, False) if flags.stop_plateau is None else _amount("--stop-plateau", flags.stop_plateau)
    return of.EarlyStopping(target=flags.stop_below, tolerance=gain, relative=relative, alpha=flags.alpha)


def _amount(flag: str, text: str) -> tuple[float, bool]:
    """The number, and whether it was given as a percentage."""
    percent = text.endswith("%")
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value / 100 if percent else value, percent
    raise UsageError(f"{flag} takes a positive number or a percentage, such as 0.02 or 2%; got {text!r}")
