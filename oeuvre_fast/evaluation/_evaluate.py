"""`evaluate`: train a learner on a stream and estimate its current loss, in one pass."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar, overload

from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._inputs.columns import UserColumn, UserData, warn_if_sorted
from oeuvre_fast._inputs.containers import is_a
from oeuvre_fast._inputs.data import Data, warn_if_misaligned
from oeuvre_fast.estimators._base import Estimator, Trace
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.evaluation._trainer import Trainer
from oeuvre_fast.evaluation._training import feed_for
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import LossLike, as_metric

Name = TypeVar("Name", bound=Hashable)


@overload
def evaluate(
    learner: Learner,
    X: UserData,
    y: UserData = None,
    *,
    estimator: Estimator | None = None,
    every: int = 1,
    metric: LossLike | None = None,
    sample_weight: UserData = None,
    stop: Estimator | None = None,
    predictions: bool = False,
    scorecard: UserData = None,
    by: UserData = None,
) -> Trace: ...
@overload
def evaluate(
    learner: Learner,
    X: UserData,
    y: UserData = None,
    *,
    estimator: Mapping[Name, Estimator],
    every: int = 1,
    metric: LossLike | None = None,
    sample_weight: UserData = None,
    stop: Estimator | None = None,
    predictions: bool = False,
    scorecard: UserData = None,
    by: UserData = None,
) -> dict[Name, Trace]: ...
def evaluate(
    learner: Learner,
    X: UserData,
    y: UserData = None,
    *,
    estimator: Estimator | Mapping[Name, Estimator] | None = None,
    every: int = 1,
    metric: LossLike | None = None,
    sample_weight: UserData = None,
    stop: Estimator | None = None,
    predictions: bool = False,
    scorecard: UserData = None,
    by: UserData = None,
) -> Trace | dict[Name, Trace]:
    """Score each row on the current and the previous model, update the estimate, and learn from the row.

    Learner and estimators advance in place, so a second call continues the stream. However the stream is cut into
    calls, the numbers are the same.

    A C-ordered array of floats is read in place, and anything else a block at a time. A column of vectors or structs
    gives a feature for each value. Rows are paired by position. The first call fixes the width, any column names, and
    whether rows are sparse.

    Args:
        learner: The model to train.
        X: Rows by features: an array, a memory map, a pandas or Polars frame, an Arrow table, or a SciPy
            sparse matrix.
        y: The target or label of each row.
        estimator: A new `BlendedOeuvre` by default. A dict of estimators gives a dict of traces, from one pass.
        every: Record every this many steps, and the last.
        metric: What to score the model by, in place of the learner's own metric.
        sample_weight: A weight for each row. It scales the row's gradient, and the estimate is of the weighted loss.
        stop: An `EarlyStopping` rule. The trace ends where it stops.
        predictions: Whether the trace is to have the scores that the model gave each row before it learnt it.
        scorecard: A `Scorecard`, which is given each row's label and its predictions.
        by: Each row's segment, for the scorecard.

    Raises:
        ValueError: At data that cannot be used.
        DivergenceError: If the learner blows up. Both errors carry the `.row`, counted from 0 in this call, and the
            `.trace` so far, and leave all objects as they were after the last good row.
    """
    if not isinstance(learner, Learner):
        raise TypeError(f"learner must be one such as OGD(); got {learner!r}. Other libraries' models need an adapter")
    named = None if isinstance(estimator, Estimator) or not isinstance(estimator, Mapping) else estimator
    given: list[Any] = [BlendedOeuvre() if estimator is None else estimator] if named is None else list(named.values())
    scored_by = learner.traits.metric if metric is None else as_metric(metric, learner.traits.loss)
    trainer, traces = Trainer.of(learner, given, every, stop), None
    if sample_weight is None and scorecard is None and by is None and not predictions:
        traces = trainer.take_small(X, y, scored_by)
    if traces is None:
        card = feed_for(scorecard, trainer.engine, by, 0 if by is None else Data(X, y, sample_weight).length)
        if by is not None:
            warn_if_misaligned(y if is_a(y, "pandas", "Series") else X, by)
        is_first = not learner.steps
        try:
            traces = trainer.take(map(Data, [X], [y], [sample_weight]), None, scored_by, predictions, card)
        except (DataError, DivergenceError) as error:
            error.trace = error.trace[0] if named is None else dict(zip(named, error.trace, strict=True))
            raise
        labels = UserColumn("y", y) if is_first and y is not None else None
        if labels and labels.length // learner.traits.batch == learner.steps:  # unless a rule has stopped it
            warn_if_sorted(labels)
    return traces[0] if named is None else dict(zip(named, traces, strict=True))
