"""Scoring a model that may not be able to answer yet, so that it still learns."""

import copy
import math
import warnings

from oeuvre_fast._core.errors import DataError
from oeuvre_fast.adapters._pairing import Model, Pairing, Sample

LEAST_PROBABILITY = 1e-15  # as in River's LogLoss, so the greatest log loss is 34.5
_GUESSES_BEFORE_WARNING = 50  # naive Bayes needs two rows of each class, which is no cause for alarm


def empty_log_loss(classes: int) -> float:
    """A model with no opinion is scored as an even guess."""
    return math.log(max(2, classes))


class Scoring(Pairing[Model, Sample]):
    """For a model that can be copied. When it fails to score a sample, a copy shows whether the sample is at fault."""

    _has_scored = False  # whether the model has ever given a loss
    _failures = 0  # scorings that failed because the model had learnt too little

    def _score(self, model: Model, sample: Sample) -> float | None:
        """The loss, not yet checked; or None if the model says that it has no answer. `DataError` refuses a sample."""
        raise NotImplementedError

    def _loss_of_guess(self, sample: Sample) -> float | None:
        """What stands in for the loss of a model that has no answer. With None, the estimator takes no step."""
        raise NotImplementedError

    def _can_try(self, sample: Sample) -> bool:
        """Whether the sample is sound if a copy of the model can learn it."""
        return True

    def _checked_score(self, name: str, model: Model, sample: Sample) -> float | None:
        try:
            loss = self._score(model, sample)
        except DataError:
            raise
        except Exception as error:
            if not self._has_learnt_too_little(sample, numerical=isinstance(error, ValueError | ArithmeticError)):
                raise
            return self._guess(name, sample, f"{type(error).__name__}: {error}")
        engine = self.estimator._engine
        if type(loss) is not float or not engine.low <= loss <= engine.high:
            if loss is None:
                return self._guess(name, sample)
            if loss != loss and self._has_learnt_too_little(sample, numerical=True):
                return self._guess(name, sample, "the loss is NaN")
            loss = self._checked_loss(name, loss)
        self._has_scored = True
        return loss

    def _has_learnt_too_little(self, sample: Sample, numerical: bool) -> bool:
        """Whether that is why scoring failed, and not a bad sample, a model that has diverged or a faulty loss."""
        if not self._can_try(sample):
            return False
        try:
            trial = self._caught_up()
            self._learn(trial, sample)
        except Exception:
            return False
        if numerical and not self._has_scored:
            return True
        try:
            loss = self._score(trial, sample)
            return loss is not None and math.isfinite(loss)
        except Exception:
            return False

    def _caught_up(self) -> Model:
        """A copy of the model that has learnt the held sample too."""
        model = copy.deepcopy(self.model)
        if self._held is not None:
            self._learn(model, self._held)
        return model

    def _guess(self, name: str, sample: Sample, failure: str | None = None) -> float | None:
        loss = self._loss_of_guess(sample)
        if failure is not None:
            self._failures += 1
            if self._failures == (1 if loss is None else _GUESSES_BEFORE_WARNING):
                result = "are left out of the estimate" if loss is None else "count as those of a blind guess"
                warnings.warn(
                    f"the model cannot be scored on some samples ({failure}). "
                    f"It still learns from them, but their losses {result}.",
                    RuntimeWarning,
                    stacklevel=5,
                )
        return None if loss is None else self._checked_loss(name, loss)
