"""An `OnlineModel` in a notebook: its summary, and the plot of its loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oeuvre_fast._core.display import html_table, shortened, with_interval
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._learning import Learning
from oeuvre_fast.model._serving import Waiting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oeuvre_fast.encoding._fields import Column

_MOST_NAMES, _MOST_CHARACTERS = 4, 20  # for each kind of column


def summary(
    task: str | None, learning: Learning | None, card: Scorecard | None, served: Estimator, waiting: Waiting
) -> list[tuple[str, str]]:
    rows, steps = [("task", task or "not known yet")], learning.learner.steps if learning else 0
    if learning:
        rows += [("learner", repr(learning.learner)), ("metric", learning.learner.traits.metric.name)]
    rows.append(("steps", f"{steps:,}"))
    if learning and steps:
        rows.append(("current loss", _loss_of(next(iter(learning.estimators.values())))))
        if (constant := learning.constant_loss) is not None:
            rows.append(("best constant's loss", with_interval(constant)))
    if card:
        rows += [(name, card[name].note or with_interval(*card[name]._read())) for name in card.metrics]
    if served.steps:
        rows.append(("served loss", _loss_of(served)))
    if served.steps or len(waiting):
        rows.append(("labels", f"{len(waiting):,} waiting, {waiting.expired:,} expired"))
    return rows


def summary_html(rows: list[tuple[str, str]], columns: Sequence["Column"]) -> str:
    kinds = _by_kind(columns)
    return html_table("OnlineModel", rows) + (html_table("Columns", kinds, ("kind", "count", "names")) if kinds else "")


def plot_history(learning: Learning, ax: "Axes | None") -> "Axes":
    from oeuvre_fast.estimators._plotting import as_text, plot_level, plot_trace

    if not (history := learning.history.table()):
        raise ValueError("this OnlineModel has not finished its first step, so it has no loss to plot")
    name = next(iter(learning.estimators))
    columns = {"step": "step", "estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
    table = {key: history[column] for key, column in columns.items() if column in history}
    ax = plot_trace(table, ax, "current loss", learning.history.level)
    if (constant := learning.constant_loss) is not None:
        plot_level(constant, ax, "best constant")
    ax.set_ylabel(as_text(f"loss ({learning.learner.traits.metric.name})"))
    return ax


def _loss_of(estimator: Estimator) -> str:
    return with_interval(estimator.estimate, *(estimator.interval() if estimator.traits.has_interval else ()))


def _by_kind(columns: Sequence["Column"]) -> list[tuple[str, str, str]]:
    kinds: dict[str, list[str]] = {}
    for column in columns:
        kinds.setdefault(column.kind, []).append(column.name)
    return [(kind, f"{len(names):,}", _listing(names)) for kind, names in kinds.items()]


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(shortened(name, _MOST_CHARACTERS) for name in names[:_MOST_NAMES])
    return f"{shown}, …" if len(names) > _MOST_NAMES else shown
