"""What the adapters share: scoring two successive models on each sample, for an estimator and any scorecard."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from numbers import Real
from typing import ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._core.settings import Setting
from oeuvre_fast._inputs.columns import UserColumn, UserData
from oeuvre_fast._older import adapters as older
from oeuvre_fast.adapters._predictions import Row, Rows, Scored, checked_scorecard, count_unscored
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.kernels._anchors import next_snapshot
from oeuvre_fast.metrics._scorecard import Scorecard

Model = TypeVar("Model")
Sample = TypeVar("Sample")
# A loss, not yet checked; what the model raised instead; or None if it says that it has no answer.
Score: TypeAlias = float | Exception | None
Anchors: TypeAlias = tuple[float, float, int]  # the newer one's loss, the older's, and the newer's number

_GUESSES_BEFORE_WARNING = 50  # naive Bayes needs two rows of each class, which is no cause for alarm
IMMUTABLE = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64, datetime})


@contextmanager
def needing(extra: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this adapter needs {package}: install the {extra} extra, or pip install {package}"
        ) from error


def copied(value: UserData) -> UserData:
    """A copy of a part of a sample, since the caller may change it before it is learnt."""
    if (kind := type(value)) in IMMUTABLE:
        return value
    if kind is dict:
        return value.copy() if IMMUTABLE.issuperset(map(type, value.values())) else copy.deepcopy(value)
    return value.copy() if kind is np.ndarray and not value.dtype.hasobject else copy.deepcopy(value)


def checked_weights(sample_weight: UserData, rows: int | None = None) -> np.ndarray | None:
    """A batch's. One that cannot be used refuses them all."""
    if sample_weight is None:
        return None
    column = UserColumn("sample_weight", sample_weight, rows)
    weights, error = column.checked(0, column.length, low=0)
    if error:
        raise error
    return weights


def mean_loss(losses: np.ndarray, weights: np.ndarray | None) -> float:
    """A batch's loss. Rows of weight 0 are left out, even if their losses are not finite."""
    if weights is None or not losses.ndim:
        return float(losses.mean())
    counted = weights > 0
    return float(weights[counted] @ losses.reshape(len(weights), -1)[counted].mean(axis=1) / weights.sum())


class Snapshots(Generic[Model]):
    """The two frozen copies that an anchored estimator needs. They are taken at the same steps as a learner's."""

    def __init__(self) -> None:
        self._models: tuple[Model, ...] = ()
        self._steps, self._due, self._count = 0, next_snapshot(0), 0

    def step(self, score: Callable[[Model], object], current: float, copy_of_current: Callable[[], Model]) -> Anchors:
        """The current loss stands in for that of an anchor which has none, as when it has learnt too little."""
        newer, older = (
            float(loss) if isinstance(loss, Real) and math.isfinite(loss) else float(current)
            for loss in list(map(score, self._models)) or [None, None]
        )
        anchors, self._steps = (newer, older, self._count), self._steps + 1
        if not self._models:
            self._models = (copy_of_current(),) * 2
        elif self._steps >= self._due:
            self._models = copy_of_current(), self._models[0]
            self._due, self._count = next_snapshot(self._steps), self._count + 1
        return anchors


def _checked_estimator(estimator: Estimator) -> Estimator:
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be one such as Oeuvre() or Monitor(); got {estimator!r}")
    return estimator


class Adapter(Component):
    """Holds an estimator and any scorecard, and keeps them in step."""

    estimator = Setting(_checked_estimator)
    fits_a_checkpoint = False
    _given_estimator: Estimator
    _given_scorecard: Scorecard | None
    # Its state is these attributes, each with an underscore. A subclass lists only those that it adds.
    _saved: ClassVar[tuple[str, ...]] = ("snapshots",)
    _known_range: Range = UNBOUNDED  # of the loss

    def __init__(self, estimator: Estimator | None, scorecard: Scorecard | None) -> None:
        self.scorecard = checked_scorecard(scorecard)
        self.estimator = BlendedOeuvre() if estimator is None else estimator
        self._snapshots: Snapshots = Snapshots()

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        return self.estimator.estimate

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for that loss. See `Oeuvre.interval`."""
        return self.estimator.interval(level, anytime=anytime)

    def _share_range(self) -> None:
        engine = self.estimator._engine
        engine.range_of_updates = engine.within_limits(self._known_range)

    def _checked_loss(self, name: str, loss: object) -> float:
        checked = self.estimator._checked_loss(f"the {name} model's loss", loss)
        return loss if isinstance(loss, Scored) else checked

    def _checked_weight(self, weight: object) -> float | None:
        return None if weight is None else self.estimator._checked_weight("the weight", weight)

    def _step(self, current: float, previous: float, weight: float | None, anchors: Anchors | None) -> None:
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
        self._step(loss, loss, 0.0, (loss, loss, 0) if engine.needs_anchors else None)

    def _members(self) -> Sequence[Component]:
        return [self.estimator, *filter(None, [self.scorecard])]

    def _get_state(self) -> State:
        names = (name for cls in type(self).__mro__ for name in vars(cls).get("_saved", ()))
        return {name: getattr(self, f"_{name}") for name in names}

    def _set_state(self, state: State) -> None:
        for name in state.keys() & self._get_state().keys():
            setattr(self, f"_{name}", state[name])
        self._share_range()

    def __setstate__(self, saved: State) -> None:
        super().__setstate__(older.as_component(saved))


class Pairing(Adapter, Generic[Model, Sample]):
    """Trains a model, and scores it on each sample before and after its last update.

    By default the model stays one sample behind, so no copy is needed. With `snapshot` it is always up to date, and
    copies of it are scored. When it fails to score a sample, a copy shows whether the sample is at fault.
    """

    _given_model: Model
    _given_snapshot: bool
    _saved: ClassVar[tuple[str, ...]] = ("held", "last_model", "has_scored", "failures")

    def __init__(self, model: Model, snapshot: bool, estimator: Estimator | None, scorecard: Scorecard | None) -> None:
        super().__init__(estimator, scorecard)
        self.model, self.snapshot = model, bool(snapshot)
        self._held: Sample | None = None  # the sample not yet learnt
        self._last_model: Model | None = None  # with `snapshot`, the copy made before the last update
        self._has_scored = False  # whether the model has ever given a loss
        self._failures = 0  # scorings that failed because the model had learnt too little

    def _learn(self, model: Model, sample: Sample) -> None:
        raise NotImplementedError

    def _score(self, model: Model, sample: Sample) -> Score:
        raise NotImplementedError

    def _loss_of_guess(self, sample: Sample) -> float | None:
        """What stands in for the loss of a model that has no answer. With None, the estimator takes no step."""
        raise NotImplementedError

    def _rows(self, card: Scorecard, sample: Sample, answer: UserData) -> Row | Rows:
        """What the scorecard is given for a model's answer. None counts as 0, or as an even guess."""
        raise NotImplementedError

    def _can_try(self, sample: Sample) -> bool:
        """Whether the sample is sound if a copy of the model can learn it."""
        return True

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
        low, high = (traits := estimator.traits).limits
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
        if type(current) is float and not traits.needs_anchors:  # a plain float, so there is no scorecard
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

        def score_anchor(anchor: Model) -> Score:
            # With `snapshot`, predicting may change a model, and an anchor must stay as it is.
            score = self._score(copy.deepcopy(anchor) if self.snapshot else anchor, sample)
            return self._guess(sample) if score is None else score

        is_anchored = self._given_estimator.traits.needs_anchors
        anchors = self._snapshots.step(score_anchor, current, lambda: copy.deepcopy(model)) if is_anchored else None
        self._step(current, previous if isinstance(previous, float) else current, weight, anchors)

    def _checked_score(self, name: str, score: Score, sample: Sample) -> float | None:
        """The "previous" or the "current" model's loss, or None if it has none yet."""
        has_failed = isinstance(score, Exception) or (isinstance(score, Real) and math.isnan(score))
        if score is None or (has_failed and self._has_learnt_too_little(sample, score)):
            guess = self._guess(sample)
            if has_failed:
                self._count_failure(score, is_left_out=guess is None)
            return None if guess is None else self._checked_loss(name, guess)
        if isinstance(score, Exception):
            raise score
        loss, self._has_scored = self._checked_loss(name, score), True
        self._share_range()
        return loss

    def _guess(self, sample: Sample) -> float | None:
        loss, card = self._loss_of_guess(sample), self.scorecard
        rows = None if card is None else self._rows(card, sample, None)  # which may refuse the sample
        return loss if loss is None or rows is None else Scored.of(loss, rows)

    def _has_learnt_too_little(self, sample: Sample, failure: Score) -> bool:
        """Whether that is why scoring failed, and not a bad sample, a model that has diverged or a faulty loss."""
        if isinstance(failure, DataError) or not self._can_try(sample):
            return False
        try:
            trial = self._caught_up()
            self._learn(trial, sample)
        except Exception:
            return False
        if not self._has_scored and isinstance(failure, Real | ValueError | ArithmeticError):
            return True  # at the start, a model may need many samples before its sums make sense
        score = self._score(trial, sample)
        return isinstance(score, Real) and math.isfinite(score)

    def _caught_up(self) -> Model:
        """A copy of the model that has learnt the held sample too."""
        model = copy.deepcopy(self.model)
        if self._held is not None:
            self._learn(model, self._held)
        return model

    def _count_failure(self, failure: Score, is_left_out: bool) -> None:
        self._failures += 1
        if self._failures == (1 if is_left_out else _GUESSES_BEFORE_WARNING):
            cause = f"{type(failure).__name__}: {failure}" if isinstance(failure, Exception) else "the loss is NaN"
            result = "are left out of the estimate" if is_left_out else "count as those of a blind guess"
            warn(
                f"the model cannot be scored on some samples ({cause}). "
                f"It still learns from them, but their losses {result}.",
                RuntimeWarning,
            )


class Tracked(Pairing[None, list[UserData]]):
    """Trains any model through two functions, and estimates its current loss.

    The model stays one sample behind, so that it need not be copied. `flush()` brings it up to date.

    Args:
        learn: Updates the model, as `learn(*sample)`.
        score: The model's loss, as `score(*sample)`. It must change nothing.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too. It cannot be
            anchored, since the model cannot be copied.

    Examples:
        >>> seen = [0.0]
        >>> tracked = Tracked(seen.append, lambda z: abs(z - seen[-1]))
        >>> for z in 2.0, 3.0:
        ...     tracked.update(z)
        >>> tracked.estimator.steps, seen
        (2, [0.0, 2.0])
    """

    _given_learn: Callable[..., object]
    _given_score: Callable[..., float]

    def __init__(
        self, learn: Callable[..., object], score: Callable[..., float], *, estimator: Estimator | None = None
    ) -> None:
        if not (callable(learn) and callable(score)):
            raise TypeError(f"learn and score must be functions of a sample; got {learn!r} and {score!r}")
        super().__init__(None, False, estimator, None)  # only the two functions know the model
        self.learn, self.score = learn, score
        self.estimator.traits.require_two_columns()

    def update(self, *sample: UserData, weight: float | None = None) -> None:
        """Take one sample, such as `x, y`.

        `weight` is for the estimate; put it in the sample if `learn` needs it. A sample of weight 0 is not learnt.
        """
        if self._given_estimator.traits.needs_anchors:  # it has been set since
            self.estimator.traits.require_two_columns()
        with self._lock:
            self._take(list(map(copied, sample)), None if weight is None else self._checked_weight(weight))

    def _score(self, model: None, sample: list[UserData]) -> float:
        loss = self._given_score(*sample)
        if isinstance(loss, float):
            return float(loss)
        if loss is None:
            raise TypeError("score returned None; it must return the model's loss on the sample")
        return loss

    def _learn(self, model: None, sample: list[UserData]) -> None:
        self._given_learn(*sample)

    def _can_try(self, sample: list[UserData]) -> bool:
        return False
