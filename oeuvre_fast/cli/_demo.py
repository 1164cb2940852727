"""`oeuvre demo`: the estimators beside a loss that is known exactly."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

import oeuvre_fast as of
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._display.tables import Cell, TextTable, styled
from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._flags import SWITCH
from oeuvre_fast.cli._outputs import check_outputs
from oeuvre_fast.cli._terminal import progress
from oeuvre_fast.estimators._base import Estimator

if TYPE_CHECKING:
    from rich.console import RenderableType

    from oeuvre_fast.runs._result import Result

_FEATURES, _NOISE = 100, 0.5
_ROWS, _EVERY = 5000, 100
_STREAMS = 20
_SHOWN = 200, 500, 1000, 2000, 5000
_WINDOW = 200
_LEVEL = 0.95
_BAR = 18


def demo(
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the first stream.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Draw other streams.")] = 0,
    json: Annotated[bool, typer.Option("--json", metavar=SWITCH, help="Print the result as one JSON object.")] = False,
) -> None:
    """See the estimates beside the true loss, on made-up data. Needs no file."""
    from oeuvre_fast.cli._terminal import as_json

    check_outputs(plot=plot)
    rng, tables = np.random.default_rng(whole_number("--seed", seed, least=0)), []
    with progress("Training") as update:
        for done in range(_STREAMS):
            tables.append(_follow_stream(rng))
            update(done + 1, _STREAMS)
    result = _summarise(tables)
    if json:
        terminal.write(as_json(result))
    else:
        terminal.show(*_screen(tables[0], result))
    if plot:
        picture.write(picture.draw(tables[0], "A linear model learns from a stream", result), plot)
        terminal.say(f"Wrote the plot to {plot}", style="dim")


def _estimators() -> dict[str, Estimator]:
    return {
        "blended": of.BlendedOeuvre(),
        "oeuvre": of.Oeuvre(),
        "window": of.SlidingWindow(_WINDOW),
        "prequential": of.Prequential(),
    }


def _follow_stream(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A table of the truth and the estimates, at every hundredth row."""
    X = rng.standard_normal((_ROWS, _FEATURES))
    best = rng.standard_normal(_FEATURES) / np.sqrt(_FEATURES)
    y = X @ best + _NOISE * rng.standard_normal(_ROWS)

    learner, estimators = of.OGD(), _estimators()
    traces = of.evaluate(learner, X, y, estimator=estimators, every=_EVERY)
    table = {"step": traces["blended"].step, "truth": _true_losses(X, y, best)}
    for name, trace in traces.items():
        table[name] = trace.estimate
        if name in ("blended", "oeuvre"):
            table[f"{name}_lower"], table[f"{name}_upper"] = trace.interval(_LEVEL)
    return table


def _true_losses(X: np.ndarray, y: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Train again, and stop to look at each model that was scored: that of row t has learnt from t - 1 rows."""
    learner, start, losses = of.OGD(), 0, []
    for stop in range(_EVERY - 1, _ROWS, _EVERY):
        of.evaluate(learner, X[start:stop], y[start:stop], estimator={})
        losses.append(np.sum((learner.coef_ - best) ** 2) + learner.intercept_**2 + _NOISE**2)
        start = stop
    return np.array(losses)


def _summarise(tables: list[dict[str, np.ndarray]]) -> "Result":
    runs = {name: np.array([table[name] for table in tables]) for name in tables[0]}
    truth = runs["truth"]
    result: Result = {"rows": _ROWS, "skipped": 0, "warnings": [], "truth": truth[0, -1], "streams": _STREAMS}
    result |= {"metric": "squared", "level": _LEVEL, "estimates": {}, "accuracy": {}}
    for name in _estimators():
        last = result["estimates"][name] = {"value": runs[name][0, -1]}
        squares = (runs[name] - truth) ** 2
        periods = {"rmse": squares, "second_half_rmse": squares[runs["step"] > _ROWS // 2]}
        accuracy = result["accuracy"][name] = {key: float(np.sqrt(own.mean())) for key, own in periods.items()}
        if f"{name}_lower" in runs:
            lower, upper = runs[f"{name}_lower"], runs[f"{name}_upper"]
            last["lower"], last["upper"] = lower[0, -1], upper[0, -1]
            accuracy["coverage"] = float(np.mean((lower <= truth) & (truth <= upper)))
    return result


def _with_margin(table: dict[str, np.ndarray], name: str, i: int) -> str:
    value, upper = table[name][i], table.get(f"{name}_upper")
    return f"{value:.3f}" if upper is None else f"{value:.3f} ± {upper[i] - value:.3f}"


def _screen(first: dict[str, np.ndarray], result: "Result") -> list["RenderableType"]:
    from rich.text import Text

    labels = {name: wording.estimator(name)[0] for name in result["accuracy"]} | {"window": f"Last {_WINDOW}"}
    rows: list[list[Cell]] = []
    for i in np.searchsorted(first["step"], _SHOWN):
        blended, *others = (_with_margin(first, name, i) for name in labels)
        rows.append(
            [f"{first['step'][i]:,}", styled(f"{first['truth'][i]:.3f}", "bold"), styled(blended, "green"), *others]
        )
    steps = TextTable(["Row", "True loss", *labels.values()], rows, right=range(2 + len(labels)))

    rows, worst = [], max(one["rmse"] for one in result["accuracy"].values())
    block = "#" if terminal.console(sys.stdout).options.ascii_only else "━"
    for name, one in result["accuracy"].items():
        bar, held = block * max(1, round(_BAR * one["rmse"] / worst)), one.get("coverage")
        row = (
            labels[name],
            f"{one['rmse']:.3f}",
            bar,
            f"{one['second_half_rmse']:.3f}",
            "" if held is None else f"{held:.0%}",
        )
        rows.append([styled(cell, "green" if name == "blended" else "") for cell in row])
    errors = TextTable(["", "Error (RMS)", "", "Second half", "Truth in interval"], rows, right=(1, 3, 4))

    return [
        styled("How good is a model that learns from a stream, right now?", "bold"),
        "",
        f"A linear model learns {_FEATURES} weights from {_ROWS:,} made-up rows, so its true loss is",
        f"known. The estimators see only the losses on each new row. ± is a {_LEVEL:.0%} interval.",
        "",
        steps,
        "",
        f"One stream can be lucky. Over {_STREAMS} of them, at every {_EVERY}th row:",
        "",
        errors,
        "",
        Text.assemble(("Read Blended.", "bold green"), " OEUVRE is nearly unbiased, but noisier once a model settles."),
        "Means of past losses lag, as they score models that no longer exist.",
        "",
        Text.assemble("Next, on your own table:  ", ("oeuvre run FILE --target COLUMN --shuffle", "bold")),
    ]
