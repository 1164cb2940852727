"""An `OnlineModel` in a notebook: its summary, and the plot of its loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oeuvre_fast._core.display import html_table, shortened, with_interval
from oeuvre_fast.estimators._base import Estimator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oeuvre_fast.encoding._fields import Column
    from oeuvre_fast.model._online import OnlineModel
    from oeuvre_fast.model._runs import LearnerRun

_MOST_NAMES, _MOST_CHARACTERS = 4, 20  # for each kind of column


def summary_html(model: "OnlineModel") -> str:
    with model._lock:
        model._parts.settle()
        run, rows = model._parts.run, [("task", model._parts.task or "not known yet")]
        if run:
            rows += [("learner", repr(run.model)), ("metric", run.model._engine.metric.name)]
        rows.append(("steps", f"{model.steps:,}"))
        if run and model.steps:
            rows.append(("current loss", _loss_of(model._first)))
            if (constant := _constant_loss(run)) is not None:
                rows.append(("best constant's loss", with_interval(constant)))
        if card := model.scorecard:
            rows += [(name, card[name].note or with_interval(*card[name]._read())) for name in card.metrics]
        if model.served.steps:
            rows.append(("served loss", _loss_of(model.served)))
        if model.served.steps or model.waiting:
            rows.append(("labels", f"{model.waiting:,} waiting, {model.expired:,} expired"))
        kinds = _by_kind(model.columns)
    return html_table("OnlineModel", rows) + (html_table("Columns", kinds, ("kind", "count", "names")) if kinds else "")


def plot_history(model: "OnlineModel", ax: "Axes | None") -> "Axes":
    from oeuvre_fast.estimators._plotting import as_text, plot_level, plot_trace

    with model._lock:
        model._parts.settle()
        run = model._run
        history, constant = run.history.table(), _constant_loss(run)
    if not history:
        raise ValueError("this OnlineModel has not finished its first step, so it has no loss to plot")
    name = next(iter(run.tracker.estimators))
    columns = {"step": "step", "estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
    table = {key: history[column] for key, column in columns.items() if column in history}
    ax = plot_trace(table, ax, "current loss", run.tracker.level)
    if constant is not None:
        plot_level(constant, ax, "best constant")
    ax.set_ylabel(as_text(f"loss ({run.model._engine.metric.name})"))
    return ax


def _loss_of(estimator: Estimator) -> str:
    try:
        return with_interval(estimator.estimate, *estimator.interval())
    except NotImplementedError:
        return with_interval(estimator.estimate)


def _constant_loss(run: "LearnerRun") -> float | None:
    metric = run.model._engine.metric
    return None if metric.function else run.constant.loss(metric.name)


def _by_kind(columns: Sequence["Column"]) -> list[tuple[str, str, str]]:
    kinds: dict[str, list[str]] = {}
    for column in columns:
        kinds.setdefault(column.kind, []).append(column.name)
    return [(kind, f"{len(names):,}", _listing(names)) for kind, names in kinds.items()]


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(shortened(name, _MOST_CHARACTERS) for name in names[:_MOST_NAMES])
    return f"{shown}, …" if len(names) > _MOST_NAMES else shown
