"""What the adapters share: scoring two successive models on each sample, and handing the pair to an estimator."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._core.locking import Lock
from oeuvre_fast._core.settings import Setting
from oeuvre_fast.adapters._predictions import Scored, checked_scorecard, count_unscored
from oeuvre_fast.adapters._snapshots import AnchorLosses, Snapshots
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.metrics._scorecard import Scorecard

Model = TypeVar("Model")
Sample = TypeVar("Sample")
# A loss, not yet checked; what the model raised instead; or None if it says that it has no answer.
Score: TypeAlias = float | Exception | None


@contextmanager
def needing(extra: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this adapter needs {package}: install the {extra} extra, or pip install {package}"
        ) from error


def mean_loss(losses: np.ndarray, weights: np.ndarray | None) -> float:
    """A batch's loss. Rows of weight 0 are left out, even if their losses are not finite."""
    if weights is None or not losses.ndim:
        return float(losses.mean())
    counted = weights > 0
    return float(weights[counted] @ losses.reshape(len(weights), -1)[counted].mean(axis=1) / weights.sum())


def _checked_estimator(estimator: Estimator) -> Estimator:
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be one such as Oeuvre() or Monitor(); got {estimator!r}")
    return estimator


class Estimating:
    """Holds an estimator and any scorecard, and keeps them in step."""

    estimator = Setting(_checked_estimator)
    scorecard: Setting[Scorecard | None] = Setting()
    _given_estimator: Estimator
    _given_scorecard: Scorecard | None

    def _start(self, estimator: Estimator | None, scorecard: Scorecard | None = None) -> None:
        self.scorecard = checked_scorecard(scorecard)
        self.estimator = BlendedOeuvre() if estimator is None else estimator
        self._lock = Lock()

    def __setstate__(self, state: dict[str, object]) -> None:
        # Older pickles have no lock or scorecard, and hold the settings under their public names.
        for name, value in ({"_lock": Lock(), "_given_scorecard": None} | state).items():
            setattr(self, name, value)
        self._share_range()

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        return self.estimator.estimate

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for that loss. See `Oeuvre.interval`."""
        return self.estimator.interval(level, anytime=anytime)

    @property
    def _known_range(self) -> Range:
        """That of the loss."""
        return UNBOUNDED

    def _share_range(self) -> None:
        engine = self.estimator._engine
        engine.range_of_updates = engine.within_limits(self._known_range)

    def _checked_loss(self, name: str, loss: object) -> float:
        return self.estimator._checked_loss(f"the {name} model's loss", loss)

    def _checked_weight(self, weight: object) -> float | None:
        return None if weight is None else self.estimator._checked_weight("the weight", weight)

    def _step(self, current: float, previous: float, weight: float | None, anchors: AnchorLosses | None = None) -> None:
        """Take a step on losses that have been checked. With a scorecard, they are `Scored`."""
        try:
            if anchors is None:
                self._given_estimator.update(float(current), float(previous), weight)
            else:
                self._given_estimator._update_anchored(float(current), float(previous), weight, anchors)
        finally:  # a monitor's callback may raise, once its step is taken
            if isinstance(current, Scored) and isinstance(previous, Scored):
                current.rows.feed(self._given_scorecard, previous.rows, weight)

    def _pass_over(self, rows: int) -> None:
        """Count a step of weight 0. Any loss that the estimator accepts will do."""
        if self.scorecard is not None:
            count_unscored(self.scorecard, rows)
        engine = self.estimator._engine
        loss = min(max(0.0, engine.low), engine.high)
        engine.skips["hide_no_update"] = True
        self._step(loss, loss, 0.0, AnchorLosses(loss, loss, 0) if engine.needs_anchors else None)


class Pairing(Estimating, Generic[Model, Sample]):
    """Trains a model, and scores it on each sample before and after its last update.

    By default the model stays one sample behind, so no copy is needed. With `snapshot` it is always up to date, and
    copies of it are scored.
    """

    model: Setting[Model] = Setting()
    snapshot: Setting[bool] = Setting()
    _given_model: Model
    _given_snapshot: bool
    _held: Sample | None = None  # the sample not yet learnt
    _last_model: Model | None = None  # with `snapshot`, the copy made before the last update
    _has_scored = False  # whether the model has ever given a loss

    @functools.cached_property
    def _snapshots(self) -> Snapshots[Model]:
        return Snapshots()

    def _score(self, model: Model, sample: Sample) -> Score:
        raise NotImplementedError

    def _checked_score(self, name: str, score: Score, sample: Sample) -> float | None:
        """The "previous" or the "current" model's loss, or None if it has none yet."""
        loss = self._checked_loss(name, score)
        self._has_scored = True
        self._share_range()
        return score if isinstance(score, Scored) else loss

    def _learn(self, model: Model, sample: Sample) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Learn the sample that is held back. Call this when training ends: the estimate misses this one update."""
        with self._lock:
            held, self._held = self._held, None
            if held is not None:
                self._learn(self.model, held)

    def _take(self, sample: Sample, weight: float | None, rows: int = 1) -> None:
        """Take a step on a sample that the caller will not change. If anything raises, the estimator is as it was.

        The caller holds the lock.
        """
        if weight is not None and not weight:
            return self._pass_over(rows)
        if self._given_snapshot:
            return self._take_with_copies(sample, weight)
        model, estimator, held = self._given_model, self._given_estimator, self._held
        engine = estimator._engine
        low, high = engine.low, engine.high
        # A bad sample must be refused before it is held, or it would spoil the model a step later.
        previous = self._score(model, sample)
        if not (type(previous) is float and low <= previous <= high and self._has_scored):
            previous = self._checked_score("previous", previous, sample)
        current: Score = previous
        if held is not None:
            self._held = None
            try:
                self._learn(model, held)
            except Exception as error:
                error.add_note("The model was learning the last sample given before this call, which is now left out.")
                raise
            current = self._score(model, sample)
            if not (type(current) is float and low <= current <= high and self._has_scored):
                current = self._checked_score("current", current, sample)
        self._held = sample
        if type(current) is float and not engine.needs_anchors:  # a plain float, so there is no scorecard
            estimator.update(current, current if previous is None else previous, weight)
        elif isinstance(current, float):
            self._finish(model, sample, current, previous, weight)

    def _take_with_copies(self, sample: Sample, weight: float | None) -> None:
        model, last = copy.deepcopy(self.model), self._last_model
        previous = None if last is None else self._checked_score("previous", self._score(last, sample), sample)
        current = self._checked_score("current", self._score(model, sample), sample)
        self._learn(self.model, sample)
        self._last_model = model
        if current is not None:
            self._finish(model, sample, current, previous, weight)

    def _finish(self, model: Model, sample: Sample, current: float, previous: Score, weight: float | None) -> None:
        """Give the estimator its step. `model` is the current one."""
        anchors = None
        if self._given_estimator._engine.needs_anchors:
            # With `snapshot`, predicting may change a model, and an anchor must stay as it is.
            fresh = copy.deepcopy if self._given_snapshot else lambda anchor: anchor
            anchors = self._snapshots.losses(lambda anchor: self._anchor_score(fresh(anchor), sample), current)
            self._snapshots.after_step(lambda: copy.deepcopy(model))
        self._step(current, previous if isinstance(previous, float) else current, weight, anchors)

    def _anchor_score(self, model: Model, sample: Sample) -> Score:
        return self._score(model, sample)
