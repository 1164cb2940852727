"""The learner for a task: the default one, or the user's, made ready for the encoder's class numbers."""

from typing import Any

from oeuvre_fast._core.component import clone, settings_of
from oeuvre_fast.learners._averaged import Averaged
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._ftrl import FTRL
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._standardised import Standardised
from oeuvre_fast.losses import BINARY, MULTICLASS, REGRESSION

# Each task's losses, the default first.
LOSSES = {REGRESSION: ("squared", "absolute", "huber"), BINARY: ("logistic", "hinge"), MULTICLASS: ("softmax",)}


def default_learner(loss: str, classes: int, is_indexed: bool) -> tuple[type[OGD | FTRL], dict[str, Any]]:
    """Its class and settings, for rows that are to be standardised. A rare category needs a step size of its own."""
    if is_indexed:
        return FTRL, {"learning_rate": "by_loss"}
    return OGD, {"learning_rate": "by_classes"} if loss == "softmax" and classes > 3 else {}


def learner_for(given: Learner | None, task: str, classes: int, is_indexed: bool, standardise: bool) -> Learner:
    """A new learner. `classes` is their number."""
    if given is None:
        kind, settings = default_learner(LOSSES[task][0], classes, is_indexed)
        given = kind(loss=LOSSES[task][0], **settings)
    learner = _with_class_numbers(given, classes)
    return Standardised(learner) if standardise and _needs_scaling(learner) else learner


def _needs_scaling(learner: Learner) -> bool:
    """A `Hedge`'s features are predictions, in the target's own units."""
    if isinstance(learner, Averaged):
        return _needs_scaling(learner.learner)
    return not isinstance(learner, Hedge | Standardised)


def _with_class_numbers(learner: Learner, classes: int) -> Learner:
    if isinstance(learner, Wrapper):
        return clone(learner, learner=_with_class_numbers(learner.learner, classes))
    needs_count = learner.classes is not None or learner.traits.task == MULTICLASS
    return clone(learner, classes=classes) if needs_count and "classes" in settings_of(learner) else clone(learner)
