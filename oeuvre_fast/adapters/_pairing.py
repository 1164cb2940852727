"""What the adapters share: scoring two successive models on each sample, and handing the pair to an estimator."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre

LEAST_PROBABILITY = 1e-15  # as in River's LogLoss, so the greatest log loss is 34.5

Model = TypeVar("Model")
Sample = TypeVar("Sample")


@contextmanager
def needing(extra: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this adapter needs {package}: install the {extra} extra, or pip install {package}"
        ) from error


def empty_log_loss(classes: int) -> float:
    """A model with no opinion is scored as an even guess."""
    return math.log(max(2, classes))


class Estimating:
    """Holds an estimator, and reads it."""

    def _start(self, estimator: Estimator | None) -> None:
        if estimator is not None and not isinstance(estimator, Estimator):
            raise TypeError(f"estimator must be one such as Oeuvre() or Monitor(); got {estimator!r}")
        self.estimator = Oeuvre() if estimator is None else estimator

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        return self.estimator.estimate

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for that loss. See `Oeuvre.interval`."""
        return self.estimator.interval(level, anytime=anytime)

    def _checked_loss(self, name: str, loss: object) -> float:
        return self.estimator._checked_loss(f"the {name} model's loss", loss)

    def _checked_weight(self, weight: object) -> float | None:
        return None if weight is None else self.estimator._checked_weight("the weight", weight)


class Pairing(Estimating, Generic[Model, Sample]):
    """Trains a model, and scores it on each sample before and after its last update.

    By default the model stays one sample behind, so no copy is needed. With `snapshot` it is always up to date, and
    copies of it are scored.
    """

    model: Model
    snapshot = False
    _held: Sample | None = None  # the sample not yet learnt
    _last_model: Model | None = None  # with `snapshot`, the copy made before the last update

    def _score(self, model: Model, sample: Sample) -> float | None:
        """The loss, not yet checked; or None if this model cannot be scored yet."""
        raise NotImplementedError

    def _learn(self, sample: Sample) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Learn the sample that is held back. Call this when training ends: the estimate misses this one update."""
        held, self._held = self._held, None
        if held is not None:
            self._learn(held)

    def _take(self, sample: Sample, weight: float | None, known: float | None = None) -> None:
        """Take a step on a sample that the caller will not change. If anything raises, the estimator is as it was.

        `known` is the loss of the model as it stands, if the caller has it.
        """
        if self.snapshot:
            model = copy.deepcopy(self.model)
            current = self._score(model, sample)
            previous = current if self._last_model is None else self._score(self._last_model, sample)
        else:
            current = previous = self._score(self.model, sample) if known is None else known
        estimator, held = self.estimator, self._held
        engine = estimator._engine
        low, high = engine.low, engine.high
        # A bad sample must be refused before it is held, or it would spoil the model a step later.
        if previous is not None and not (type(previous) is float and low <= previous <= high):
            previous = self._checked_loss("previous", previous)
        if held is not None:
            self._held = None
            try:
                self._learn(held)
            except Exception as error:
                error.add_note("The model was learning the last sample given before this call, which is now left out.")
                raise
            current = self._score(self.model, sample)
        if current is not None and not (type(current) is float and low <= current <= high):
            current = self._checked_loss("current", current)

        if self.snapshot:
            self._learn(sample)
            self._last_model = model
        else:
            self._held = sample
        if current is not None:
            estimator.update(current, current if previous is None else previous, weight)
