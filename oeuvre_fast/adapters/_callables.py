"""`Tracked`: any model, as one function that learns and one that scores."""

import copy
from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.settings import Setting
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.adapters._pairing import Pairing
from oeuvre_fast.estimators._base import Estimator

_IMMUTABLE = float, int, str, np.number


class Tracked(Pairing[None, list[UserData]]):
    """Trains any model through two functions, and estimates its current loss.

    The model stays one sample behind, so that it need not be copied. `flush()` brings it up to date.

    Args:
        learn: Updates the model, as `learn(*sample)`.
        score: The model's loss, as `score(*sample)`. It must change nothing.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too. It cannot be
            anchored, since the model cannot be copied.

    Example:
        >>> seen = [0.0]
        >>> tracked = Tracked(seen.append, lambda z: abs(z - seen[-1]))
        >>> for z in 2.0, 3.0:
        ...     tracked.update(z)
        >>> tracked.estimator.steps, seen
        (2, [0.0, 2.0])
    """

    learn: Setting[Callable[..., object]] = Setting()
    score: Setting[Callable[..., float]] = Setting()
    _given_learn: Callable[..., object]
    _given_score: Callable[..., float]
    _given_model, _given_snapshot = None, False  # only the two functions know the model

    def __init__(
        self, learn: Callable[..., object], score: Callable[..., float], *, estimator: Estimator | None = None
    ) -> None:
        if not (callable(learn) and callable(score)):
            raise TypeError(f"learn and score must be functions of a sample; got {learn!r} and {score!r}")
        self.learn, self.score = learn, score
        self._start(estimator)
        self.estimator._check_two_columns()

    def update(self, *sample: UserData, weight: float | None = None) -> None:
        """Take one sample, such as `x, y`.

        `weight` is for the estimate; put it in the sample if `learn` needs it. A sample of weight 0 is not learnt.
        """
        if self._given_estimator._engine.needs_anchors:  # it has been set since
            self.estimator._check_two_columns()
        with self._lock:
            self._take(list(map(_copied, sample)), None if weight is None else self._checked_weight(weight))

    def _score(self, model: None, sample: list[UserData]) -> float:
        loss = self._given_score(*sample)
        if isinstance(loss, float):
            return float(loss)
        if loss is None:
            raise TypeError("score returned None; it must return the model's loss on the sample")
        return loss

    def _learn(self, model: None, sample: list[UserData]) -> None:
        self._given_learn(*sample)


def _copied(value: UserData) -> UserData:
    """A copy, since the caller may use its buffer again before the sample is learnt."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    return value if isinstance(value, _IMMUTABLE) else copy.deepcopy(value)
