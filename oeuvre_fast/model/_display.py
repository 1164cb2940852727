"""An `OnlineModel` in a notebook: its summary, and the plot of its loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._display.plots import Band, draw_level, fit_view, literal, plot_loss
from oeuvre_fast._display.tables import TextTable, as_html, shortened, with_interval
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
        rows += [(name, card[name].note or with_interval(*card[name].reading())) for name in card.metrics]
    if served.steps:
        rows.append(("served loss", _loss_of(served)))
    if served.steps or len(waiting):
        rows.append(("labels", f"{len(waiting):,} waiting, {waiting.expired:,} expired"))
    return rows


def summary_html(rows: list[tuple[str, str]], columns: Sequence["Column"]) -> str:
    kinds = _by_kind(columns)
    tables = TextTable((), rows, "OnlineModel"), TextTable(("kind", "count", "names"), kinds, "Columns")
    return "".join(as_html(table) for table in tables if table.rows)


def plot_history(learning: Learning, ax: "Axes | None") -> "Axes":
    if not (history := learning.history.table()):
        raise ValueError("this OnlineModel has not finished its first step, so it has no loss to plot")
    ax = plot_loss(Band.named(history, next(iter(learning.estimators))), ax, "current loss", learning.history.level)
    if (constant := learning.constant_loss) is not None:
        draw_level(ax, constant, f"best constant, {constant:.4g}")
        fit_view(ax, [np.array([*ax.get_ylim(), constant])])
        ax.legend(frameon=False, loc="best")
    ax.set_ylabel(literal(f"loss ({learning.learner.traits.metric.name})"))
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
