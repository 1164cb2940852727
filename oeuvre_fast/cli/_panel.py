"""The estimators, monitor and stopping rule that a run's losses go to."""

import contextlib
import math
from typing import Any

import oeuvre_fast as of
from oeuvre_fast.cli import _specs as specs
from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._flags import DecisionFlags
from oeuvre_fast.cli._records import Table
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._recorder import Recorder

ESTIMATORS = {
    "blended": of.BlendedOeuvre,
    "oeuvre": of.Oeuvre,
    "prequential": of.Prequential,
    "window": of.SlidingWindow,
    "ema": of.EMA,
    "fading": of.FadingFactor,
    "adwin": of.ADWIN,
}
_WITH_PAIRS = "blended", "oeuvre", "prequential"
_WITHOUT = "window", "ema", "fading", "adwin", "prequential"


class Panel:
    """The first estimator is the one to read."""

    def __init__(self, asked: list[str], flags: DecisionFlags, level: float) -> None:
        if not 0 < level < 1:
            raise UsageError(f"--level must be between 0 and 1, such as 0.95; got {level:g}")
        self.level = level
        self.estimators: dict[str, Estimator] = {}
        for spec in (specs.parse("--estimator", text, ESTIMATORS) for text in asked):
            if spec.name in self.estimators:
                raise UsageError(f"--estimator takes each kind once, and {spec.name} is given twice")
            self.estimators[spec.name] = spec.build()
        try:
            self.monitor, self.stop = _monitor(flags), _stopping_rule(flags)
        except ValueError as error:
            raise UsageError(f"the stopping or alert flags cannot be used: {error}") from None

    def warm_up(self) -> None:
        """Load the usual kernels now, so that the first rows from a pipe need not wait for them."""
        usual = [ESTIMATORS[name]() for name in _WITH_PAIRS]
        Recorder([*self.fed.values(), *usual])

    def complete(self, has_previous: bool) -> None:
        """Add the usual estimators, once it is known which the losses allow."""
        usual = {name: ESTIMATORS[name]() for name in (_WITH_PAIRS if has_previous else _WITHOUT)}
        self.estimators = usual | self.estimators
        for name, estimator in self.estimators.items():
            if estimator._engine.needs_previous and not has_previous:
                raise UsageError(f"--estimator {name} needs a column with the previous model's loss")

    @property
    def fed(self) -> dict[str, Estimator]:
        """Everything that takes the losses, with the stopping rule first."""
        everything = {"stop": self.stop, **self.estimators, "monitor": self.monitor}
        return {name: one for name, one in everything.items() if one is not None}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take the objects of an earlier `fed`."""
        self.estimators = {name: saved[name] for name in self.estimators}
        self.monitor, self.stop = saved.get("monitor"), saved.get("stop")

    @property
    def steps(self) -> int:
        return self.estimators["prequential"].steps

    @property
    def halted(self) -> bool:
        return self.stop is not None and self.stop.stopped

    @property
    def alerts(self) -> list[of.Alert]:
        return self.monitor.alerts if self.monitor else []

    def estimates(self) -> dict[str, dict[str, float]]:
        found = {}
        for name, estimator in self.estimators.items():
            found[name] = {"value": estimator.estimate}
            with contextlib.suppress(NotImplementedError):
                found[name]["lower"], found[name]["upper"] = estimator.interval(self.level)
        return found

    def table(self, traces: dict[str, of.Trace]) -> Table:
        """The traces side by side."""
        table: Table = {}
        for name in self.estimators:
            own = traces[name]._table(self.level, False)
            table = table or {key: own[key] for key in ("step", "current", "previous")}
            table[name] = own["estimate"]
            table |= {f"{name}_{key}": own[key] for key in ("lower", "upper") if key in own}
        return table


def _monitor(flags: DecisionFlags) -> of.Monitor | None:
    if flags.limit is not None and flags.rise is not None:
        raise UsageError("give --limit or --rise, not both")
    if flags.limit is None and flags.rise is None:
        if flags.warmup or flags.exit_on_alert:
            raise UsageError("--warmup and --exit-on-alert are for alerts: give --limit or --rise too")
        return None
    rise = 0.0 if flags.rise is None else _amount("--rise", flags.rise)[0]
    return of.Monitor(limit=flags.limit, min_rise=rise, warmup=flags.warmup, alpha=flags.alpha)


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
