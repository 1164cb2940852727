"""`evaluate`: train a learner on a stream and estimate its current loss, in one pass."""

from collections.abc import Mapping
from typing import Any, overload

from oeuvre_fast._core.component import whole_number
from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.evaluation._training import Data, Training
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import as_metric


@overload
def evaluate(learner: Learner, X: Any, y: Any = None, *, estimator: Estimator | None = None, **more: Any) -> Trace: ...
@overload
def evaluate(
    learner: Learner, X: Any, y: Any = None, *, estimator: Mapping[Any, Estimator], **more: Any
) -> dict[Any, Trace]: ...


def evaluate(  # type: ignore[misc]
    learner: Learner,
    X: Any,
    y: Any = None,
    *,
    estimator: Estimator | Mapping[Any, Estimator] | None = None,
    every: int = 1,
    metric: Any = None,
    sample_weight: Any = None,
    stop: Estimator | None = None,
) -> Trace | dict[Any, Trace]:
    """Score each row on the current and the previous model, update the estimate, and learn from the row.

    Learner and estimators advance in place, so a second call continues the stream. However the stream is cut into
    calls, the numbers are the same.

    Args:
        learner: The model to train.
        X: Rows by features: an array, a memory map, a pandas or Polars frame, or a SciPy sparse matrix.
        y: The target or label of each row.
        estimator: A new `Oeuvre` by default. A dict of estimators gives a dict of traces, from one pass.
        every: Record every this many steps, and the last.
        metric: What to score the model by, in place of the learner's own metric.
        sample_weight: A weight for each row. It scales the row's gradient, and the estimate is of the weighted loss.
        stop: An `EarlyStopping` rule. The trace ends where it stops.

    Raises:
        ValueError: At data that cannot be used.
        DivergenceError: If the learner blows up. Both errors carry the `.row`, counted from 0 in this call, and the
            `.trace` so far, and leave all objects as they were after the last good row.
    """
    if not isinstance(learner, Learner):
        raise TypeError(f"learner must be one such as OGD(); got {learner!r}. Other libraries' models need an adapter")
    named = estimator if isinstance(estimator, Mapping) else {None: Oeuvre() if estimator is None else estimator}
    estimators = _in_order(list(named.values()), stop)
    recorder = Recorder(estimators, 0, whole_number("every", every))
    scored_by = learner._metric if metric is None else as_metric(metric, learner._loss)

    def result() -> Any:
        found = dict(zip(map(id, estimators), recorder.traces(), strict=True))
        traces = {name: found[id(one)] for name, one in named.items()}
        return traces if isinstance(estimator, Mapping) else traces[None]

    try:
        data = Data(X, y, sample_weight)
        recorder.reserve(data.length // learner._batch + 1)
        Training(learner, scored_by, data, recorder).run()
    except (DataError, DivergenceError) as error:
        error.trace = result()
        raise
    return result()


def _in_order(estimators: list[Estimator], stop: Estimator | None) -> list[Estimator]:
    """All the estimators, with any that halts first."""
    if stop is not None and not (isinstance(stop, Estimator) and stop._halts):
        raise TypeError(f"stop must be an EarlyStopping rule; got {stop!r}")
    for one in estimators:
        if not isinstance(one, Estimator):
            raise TypeError(f"estimator must be one such as Oeuvre(), or a dict of them; got {one!r}")
    if len(set(map(id, estimators))) < len(estimators):
        raise ValueError("one estimator is given under two names, and would take each step twice")
    everyone = estimators if stop is None or any(one is stop for one in estimators) else [stop, *estimators]
    if sum(one._halts for one in everyone) > 1:
        raise ValueError("only one stopping rule can run in a pass")
    return sorted(everyone, key=lambda one: not one._halts)
