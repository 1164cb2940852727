"""`oeuvre run`, `oeuvre predict`, `oeuvre estimate` and `oeuvre score`."""

import contextlib
import csv
import math
import os
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import oeuvre_fast as of
from oeuvre_fast.cli._errors import require
from oeuvre_fast.cli._flags import (
    SWITCH,
    AlertFlags,
    CheckpointFlags,
    ColumnFlags,
    DecisionFlags,
    FileFlags,
    Files,
    LogFlags,
    MetricFlags,
    ModelFlags,
    OutputFlags,
    ProductFlags,
    Scheduler,
    ScoreOutputFlags,
    amount,
    with_groups,
)
from oeuvre_fast.runs._choices import EstimatorChoice, LearnerChoice, MetricChoice, UsageError
from oeuvre_fast.runs._periods import UNITS, Periods


@with_groups
def run(
    files: Files,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column to predict: a name, or a position from 0 (-1 is the last)."),
    ] = None,
    *,
    model: ModelFlags,
    scoring: MetricFlags,
    products: ProductFlags,
    output: OutputFlags,
    decisions: DecisionFlags,
    columns: ColumnFlags,
    reading: FileFlags,
    saving: CheckpointFlags,
) -> int:
    """Train a model on a table in one pass, and estimate its current loss.

    Example: oeuvre run data.csv --target label --shuffle --plot loss.png
    """
    from oeuvre_fast import io
    from oeuvre_fast.cli._job import Job
    from oeuvre_fast.io._options import Options
    from oeuvre_fast.io._reader import GrowingReader
    from oeuvre_fast.runs._training import RaceRun, TrainingRun

    choice = LearnerChoice(model.learner or [], model.loss, model.metric, not model.raw, model.drop)
    metrics = MetricChoice(_split(scoring.metrics), scoring.threshold)
    if not metrics.asked and (scoring.by, scoring.threshold) != (None, None):
        raise UsageError("--by and --threshold are for metrics: give --metrics too, as in --metrics auc,f1")
    if metrics.asked and len(choice.specs) > 1:
        raise UsageError("--metrics needs one learner; to compare several by another loss, give --metric")
    options = asdict(columns) | asdict(reading)
    options |= {
        "task": columns.task or choice.task,
        "target": target,
        "by": scoring.by,
        "shuffle": bool(columns.shuffle),
    }
    for name in "classes", "ignore", "categorical", "numeric":
        options[name] = _split(options[name])
    job = Job("run", files, output, decisions, saving, products)
    estimators, kind = _estimators(output, decisions), RaceRun if len(choice.specs) > 1 else TrainingRun
    return job.run(
        lambda **how: (GrowingReader if choice.grows else io.Reader)(files, Options.among(options), **how),
        lambda reader: kind(
            reader, choice, estimators, metrics, output.level, columns.shuffle, bool(products.predictions)
        ),
        estimators,
    )


@with_groups
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from oeuvre run --save or --checkpoint.")],
    files: Files,
    missing: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Another spelling of missing.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="ORDER", help="dmy, mdy or ymd.")] = None,
    *,
    reading: FileFlags,
) -> int:
    """Apply a saved model to new rows, and write a line of CSV for each.

    Example: oeuvre predict model.oeuvre new.csv > predictions.csv
    """
    from oeuvre_fast.cli._predict import predict_files

    return predict_files(model, files, missing=missing, date_order=date_order, **asdict(reading))


@with_groups
def estimate(
    files: Files,
    current: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each sample's loss under the current model.")
    ] = None,
    previous: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Its loss under the model one update earlier.")
    ] = None,
    frozen: Annotated[
        bool,
        typer.Option("--frozen", metavar=SWITCH, help="The model no longer learns, so one column of losses is enough."),
    ] = False,
    *,
    output: OutputFlags,
    decisions: DecisionFlags,
    reading: FileFlags,
    saving: CheckpointFlags,
) -> int:
    """Estimate any model's current loss from a log with the columns current and previous.

    Example: ./train | oeuvre estimate - --limit 0.4 --jsonl
    """
    from oeuvre_fast import io
    from oeuvre_fast.cli._job import Job
    from oeuvre_fast.runs._losses import LogRun

    read = partial(io.read_losses, files, current=current, previous=previous, **asdict(reading))
    job, estimators = Job("estimate", files, output, decisions, saving), _estimators(output, decisions)
    return job.run(read, lambda reader: LogRun(reader, estimators, output.level, frozen), estimators)


@with_groups
def score(
    files: Files,
    *,
    columns: LogFlags,
    scoring: MetricFlags,
    output: ScoreOutputFlags,
    alerts: AlertFlags,
    reading: FileFlags,
    saving: CheckpointFlags,
    scheduler: Scheduler = None,
) -> int:
    """Give any model's current AUC, F1, R² and so on from a log of its labels and predictions.

    Example: oeuvre score log.csv --label y --prediction p --metrics auc,f1 --by country
    """
    from oeuvre_fast.cli._job import Job
    from oeuvre_fast.io._options import PredictionOptions
    from oeuvre_fast.io._reader import PredictionReader
    from oeuvre_fast.runs._scoring import ScoreRun

    _check_labels(files, columns)
    own = "score" if columns.score else "loss" if columns.loss else None  # the flag of values that need no label
    flag, previous = own or "prediction", columns.previous or []
    if len(predictions := getattr(columns, flag) or []) > 2:
        raise UsageError(f"give --{flag} once, or twice to compare two models")
    if previous and len(previous) != max(len(predictions), 1):
        raise UsageError(f"give --previous once for each --{flag}")
    metrics = _split(scoring.metrics)
    if own and metrics not in ([], [f"mean_{own}"]):
        raise UsageError(f"--{own} has the one metric mean_{own}, so leave out --metrics")
    if columns.time is None and (columns.period, columns.timezone) != (None, None):
        raise UsageError(f"{'--timezone' if columns.period is None else '--period'} needs --time")
    if columns.shuffle and (columns.time or columns.version):
        raise UsageError("--shuffle does not go with --time or --version, which need the rows in their order")
    if not 1e-15 <= alerts.alpha <= 0.5:
        raise UsageError(f"--alpha must be above 0 and at most 0.5; got {alerts.alpha:g}")
    watch, is_drawn = _alert_settings(alerts), bool(output.plot or output.report)
    choice = MetricChoice([f"mean_{own}"] if own else metrics, scoring.threshold)
    period, zone = _period_length(columns.period), _zone(columns.timezone)
    if scheduler is not None:
        _check_sharing(files, columns, output, bool(watch), saving)
        files, columns.labels = list(map(os.path.abspath, files)), columns.labels and os.path.abspath(columns.labels)
    options = asdict(columns) | asdict(reading) | {"classes": _split(columns.classes), "by": scoring.by}
    options |= {"target": None if own else columns.label, "predictions": predictions, "earlier": previous}
    options |= {"previous": None, "shuffle": bool(columns.shuffle)}
    return Job("score", files, output, alerts, saving, labels=columns.labels, scheduler=scheduler).run(
        lambda **how: PredictionReader(files, PredictionOptions.among(options), choice.purpose, **how),
        lambda reader: ScoreRun(
            reader, choice, period, zone, watch, alerts.alpha, output.level, columns.shuffle, is_drawn
        ),
        None,
    )


def _check_sharing(
    files: list[str], columns: LogFlags, output: ScoreOutputFlags, has_alerts: bool, saving: CheckpointFlags
) -> None:
    in_one_pass = {
        "an alert": has_alerts,
        "--trace": output.trace,
        "--checkpoint": saving.checkpoint,
        "--shuffle": columns.shuffle,
        "--prometheus": output.prometheus,
        "--plot with no --time": output.plot and not columns.time,
        "a pipe": any(name == "-" or Path(name).is_fifo() for name in [*files, columns.labels or "."]),
    }
    if what := next((what for what, is_given in in_one_pass.items() if is_given), None):
        raise UsageError(f"--scheduler does not go with {what}, which needs all the rows in one pass")
    require("dask", "--scheduler")


def _check_labels(files: list[str], columns: LogFlags) -> None:
    """The labels are in the log or in another file, or else there are none."""
    if (columns.labels is None) != (columns.id is None) or "" in (columns.labels, columns.id):
        raise UsageError("give both --labels and --id: the file of labels, and the column that joins it to the log")
    if columns.unlabelled is not None and not columns.labels:
        raise UsageError("--unlabelled is for labels from another file: give --labels and --id too")
    if columns.labels == "-" and "-" in files:
        raise UsageError("the log and --labels cannot both be standard input")
    given = [name for name in ("score", "loss", "prediction", "labels", "classes", "task") if getattr(columns, name)]
    given += ["label"] * (columns.label != LogFlags.label)
    if (columns.score or columns.loss) and len(given) > 1:
        raise UsageError(f"--{given[0]} is for a column of values with no label, and does not go with --{given[1]}")


# From the flags' text to values.


def _split(values: list[str] | None) -> list[str]:
    """Each value is a line of CSV, so that a name with a comma in it can be quoted."""
    return [name for value in values or () for line in csv.reader(value.splitlines()) for name in line]


def _estimators(output: OutputFlags, flags: DecisionFlags) -> EstimatorChoice:
    settings, plateau = _alert_settings(flags), flags.stop_plateau
    gain, relative = (None, False) if plateau is None else amount("--stop-plateau", plateau)
    try:
        monitor, stop = of.Monitor(**settings) if settings else None, None
        if flags.stop_below is not None or plateau is not None:
            stop = of.EarlyStopping(target=flags.stop_below, tolerance=gain, relative=relative, alpha=flags.alpha)
    except ValueError as error:
        raise UsageError(f"the stopping or alert flags cannot be used: {error}") from None
    return EstimatorChoice(output.estimator or [], monitor, stop)


def _alert_settings(flags: DecisionFlags | AlertFlags) -> dict[str, Any]:
    """The arguments of a monitor, or none if no alert is asked for."""
    if flags.limit is not None and flags.rise is not None:
        raise UsageError("give --limit or --rise, not both")
    if flags.limit is None and flags.rise is None:
        if flags.warmup or flags.exit_on_alert:
            raise UsageError("--warmup and --exit-on-alert are for alerts: give --limit or --rise too")
        return {}
    rise = 0.0 if flags.rise is None else amount("--rise", flags.rise)[0]
    return {"limit": flags.limit, "min_rise": rise, "warmup": flags.warmup, "alpha": flags.alpha}


def _period_length(text: str | None) -> str | float | None:
    if text is None or text.lower() in UNITS:
        return text and text.lower()
    with contextlib.suppress(ValueError):
        if 1e-40 < float(text) < math.inf:
            return float(text)
    raise UsageError(f"--period takes {', '.join(UNITS)} or, for times that are plain numbers, a length; got {text!r}")


def _zone(name: str | None) -> str | None:
    try:
        Periods("day", name).wall_times(np.zeros(1))
    except ValueError:
        raise UsageError(
            f"--timezone takes a name such as Europe/Paris, or an offset such as +05:30; got {name!r}"
        ) from None
    return name
