"""From `--metrics` to a scorecard, and from a scorecard to its part of a result."""

from collections.abc import Sequence

from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._result import Reading, Readings
from oeuvre_fast.metrics._definitions import DECISIONS, Metric, metrics_named
from oeuvre_fast.metrics._outcomes import check_fit
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._scoring import value_and_interval

USUAL_THRESHOLD = 0.5


class MetricChoice:
    """The metrics that were asked for, if any. It checks what it can of the flags before any data is read."""

    def __init__(self, names: Sequence[str], threshold: float | None) -> None:
        names = [name.strip() for name in names if name.strip()]
        try:
            self.asked: dict[str, Metric] = metrics_named(names) if names else {}
        except ValueError as error:
            raise UsageError(f"--metrics: {error}") from None
        if threshold is not None and not 0 <= threshold <= 1:
            raise UsageError(f"--threshold is a probability, from 0 to 1; got {threshold:g}")
        self.threshold = threshold

    def scorecard(self, classes: int, predictions: str, usual: Sequence[str] = (), numbered: bool = False) -> Scorecard:
        """For these kinds of label and prediction, as `check_fit` takes them. `numbered` labels are class numbers."""
        metrics = self.asked or metrics_named(usual)
        try:
            check_fit(list(metrics.values()), classes, predictions)
        except ValueError as error:
            advice = "" if classes else "; if it has classes, give --task binary or --task multiclass"
            raise UsageError(f"{error}{advice}") from None
        if self.threshold is not None and (classes != 2 or predictions == DECISIONS):
            raise UsageError("--threshold is for the probabilities of two classes")
        threshold = USUAL_THRESHOLD if self.threshold is None else self.threshold
        return Scorecard(metrics, threshold=threshold, classes=classes if classes and numbered else None)


def overall(card: Scorecard, level: float) -> Readings:
    """Each metric for all the rows together."""
    return {name: _reading(*value_and_interval(card, name, level), card[name].note) for name in card.metrics}


def by_segment(card: Scorecard, level: float, judged: bool = True) -> dict[str, Readings]:
    """Worst first. If they are `judged`, each says whether it is surely worse than the whole."""
    segments: dict[str, Readings] = {}
    for row in card.table(level)[len(card.metrics) :]:
        reading = _reading(row.estimate, row.lower, row.upper, row.note)
        reading |= {"rows": row.rows, "worse": row.worse} if judged else {"rows": row.rows}
        segments.setdefault(str(row.segment), {})[row.metric] = reading
    return segments


def _reading(value: float, lower: float, upper: float, note: str) -> Reading:
    reading: Reading = {"value": value, "lower": lower, "upper": upper}
    return reading | {"note": note} if note else reading
