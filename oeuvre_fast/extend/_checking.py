"""`check`: whether a user's part keeps the contract that the loop relies on."""

import warnings

from oeuvre_fast import losses
from oeuvre_fast._core.errors import DependenceWarning
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.extend._check_estimator import check_estimator
from oeuvre_fast.extend._check_learner import check_learner
from oeuvre_fast.extend._check_loss import check_loss
from oeuvre_fast.extend._settings import OwnSettings
from oeuvre_fast.learners._base import Learner


def check(part: object, X: UserData = None, y: UserData = None) -> None:
    """Try a learner, loss, estimator or stream, and raise `ContractError` at the first rule that it breaks.

    Args:
        part: An object, or a plain function for a regression loss. It is left as it is.
        X: Dense rows for a learner, if it cannot take standard normal ones.
        y: Their targets; or for a loss, targets that it can take.
    """
    with warnings.catch_warnings(action="ignore", category=DependenceWarning):
        if isinstance(part, Learner):
            check_learner(part, X, y)
        elif isinstance(part, Estimator):
            check_estimator(part)
        elif isinstance(part, OwnSettings) and hasattr(part, "check"):  # a stream, which this package cannot import
            part.check()
        elif isinstance(part, str | losses.Loss) or (callable(part) and not isinstance(part, type)):
            check_loss(part, y)
        else:
            raise TypeError(f"check takes a learner, loss or estimator, as an object and not a class; got {part!r}")
