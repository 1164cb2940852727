"""The flags of the commands that read tables, in groups. Each group is a dataclass, and a panel of the help."""

import contextlib
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.runs._choices import ESTIMATORS, LEARNERS, USUAL_ESTIMATORS

SWITCH = " "  # the placeholder of a flag that takes no value, for which Typer would show its type


def _panel(title: str) -> Callable[..., object]:
    def flag(text: str, metavar: str, *names: str) -> object:
        return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=title)

    return flag


def _any_of(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


_LEARNER_NAMES = f"{_any_of(list(LEARNERS))}; by default ogd, or ftrl where there are categories"
_OTHER_ESTIMATORS = _any_of([name for name in ESTIMATORS if name not in USUAL_ESTIMATORS])

_model, _output, _decide = _panel("Model"), _panel("Results"), _panel("Stopping and alerts")
_column, _file, _resume = _panel("Columns and rows"), _panel("Files (worked out if not given)"), _panel("Checkpoints")
_metric = _panel("Metrics")

Files = Annotated[list[str], typer.Argument(metavar="FILE", help="Files to read in order, or - for standard input.")]

# Flags that are in more than one group.
Weight = Annotated[str | None, _column("A column of sample weights.", "COLUMN")]
Task = Annotated[str | None, _column("regression, binary or multiclass.", "TASK", "--task")]
Classes = Annotated[list[str] | None, _column("Every label; of two, the negative first.", "A,B,...")]
Missing = Annotated[list[str] | None, _column("Another spelling of missing, such as -200. Repeat it for more.", "TEXT")]
DateOrder = Annotated[str | None, _column("dmy, mdy or ymd.", "ORDER")]
Shuffle = Annotated[
    bool | None,
    _column(
        "Take the rows in random order, in memory; or in their own, even if sorted.", SWITCH, "--shuffle/--no-shuffle"
    ),
]
Json = Annotated[bool, _output("Print the result as one JSON object.", SWITCH, "--json")]
JsonLines = Annotated[bool, _output("Print results as they come, as JSON Lines.", SWITCH, "--jsonl")]
Level = Annotated[float, _output("The intervals' confidence level.", "P")]
Prometheus = Annotated[str | None, _output("Serve metrics during the run, by default on 127.0.0.1.", "[HOST:]PORT")]
Scheduler = Annotated[
    str | None, _panel("Many machines")("Score the files side by side on this Dask cluster.", "ADDRESS")
]
Quiet = Annotated[bool, _output("Show only results, warnings and errors.", SWITCH, "--quiet", "-q")]
Warmup = Annotated[int, _decide("Raise no alert for the first N steps.", "N")]
ExitOnAlert = Annotated[bool, _decide("Read no further after an alert.", SWITCH, "--exit-on-alert")]


@dataclass
class ModelFlags:
    learner: Annotated[
        list[str] | None,
        _model(
            f"{_LEARNER_NAMES}, with any settings, as in ogd:learning_rate=0.1,l2=1e-4. Give several to race them.",
            "NAME",
        ),
    ] = None
    loss: Annotated[
        str | None,
        _model(
            "squared (mse), absolute (mae), huber, hinge, or logistic or softmax (log_loss). "
            "By default it suits the target.",
            "L",
        ),
    ] = None
    metric: Annotated[str | None, _model("Score the model by another loss, or by error_rate.", "L")] = None
    raw: Annotated[bool, _model("Do not standardise features and target.", SWITCH, "--no-standardise")] = False
    drop: Annotated[bool, _model("Drop candidates that are surely worse than the leader.", SWITCH, "--drop")] = False


@dataclass
class MetricFlags:
    metrics: Annotated[
        list[str] | None,
        _metric(
            "Some of log_loss, accuracy, error_rate, brier, auc, average_precision, precision, recall, f1, "
            "macro_precision, macro_recall, macro_f1, calibration, mse, rmse, mae and r2.",
            "A,B,...",
        ),
    ] = None
    by: Annotated[
        str | None, _metric("Give the metrics for each value in this column too. A,B crosses two columns.", "COLUMN")
    ] = None
    threshold: Annotated[
        float | None, _metric("A probability above this predicts the positive class; 0.5 by default.", "P")
    ] = None


@dataclass
class LogFlags:
    """The columns of a log of predictions."""

    label: Annotated[str, _column("The true label or quantity.", "COLUMN")] = "label"
    prediction: Annotated[
        list[str] | None,
        _column(
            "A probability, score, quantity or label. For a column for each class, list them as A,B,C, or give P for "
            "P_LABEL. Give two to compare them. By default probability, prediction, or those that the labels name.",
            "COLUMN",
        ),
    ] = None
    previous: Annotated[
        list[str] | None, _column("If the model learns, what it would have predicted one update earlier.", "COLUMN")
    ] = None
    score: Annotated[
        list[str] | None,
        _column("In place of a label and a prediction, each row's score. Give two to compare.", "COLUMN"),
    ] = None
    loss: Annotated[list[str] | None, _column("The same, where lower is better.", "COLUMN")] = None
    labels: Annotated[str | None, _column("A table that has the --label column, to be joined by --id.", "FILE")] = None
    id: Annotated[str | None, _column("The column of ids, in the log and in the table of labels.", "COLUMN")] = None
    unlabelled: Annotated[
        str | None, _column("The label of rows that have none there. By default they are left out.", "LABEL")
    ] = None
    cluster: Annotated[
        str | None, _column("Rows with one value here, such as a user's, may be alike wherever they lie.", "COLUMN")
    ] = None
    time: Annotated[str | None, _column("Each row's time, for a table and a plot by period.", "COLUMN")] = None
    period: Annotated[
        str | None,
        _column("minute, hour, day (the default), week, month or year; or a length, for plain numbers.", "P"),
    ] = None
    timezone: Annotated[
        str | None, _column("Where periods begin, such as America/New_York; by default UTC.", "ZONE")
    ] = None
    version: Annotated[str | None, _column("The model's version. Each one starts afresh.", "COLUMN")] = None
    shuffle: Shuffle = None
    weight: Weight = None
    task: Task = None
    classes: Classes = None
    missing: Missing = None
    date_order: DateOrder = None


@dataclass
class ProductFlags:
    save: Annotated[Path | None, _output("Save the model, for oeuvre predict or for Python.", "FILE")] = None
    predictions: Annotated[
        Path | None, _output("Write what was predicted for each row before it was learnt, as CSV.", "FILE")
    ] = None


@dataclass
class ColumnFlags:
    """These are arguments of `io.read`, by the same names."""

    shuffle: Shuffle = None
    seed: Annotated[int, _column("The seed of that order.", "N")] = 0
    weight: Weight = None
    task: Task = None
    classes: Classes = None
    ignore: Annotated[list[str] | None, _column("Columns to leave out.", "A,B,...")] = None
    categorical: Annotated[list[str] | None, _column("Columns to read as categories.", "A,B,...")] = None
    numeric: Annotated[list[str] | None, _column("Columns to read as numbers.", "A,B,...")] = None
    missing: Missing = None
    date_order: DateOrder = None
    category_slots: Annotated[int | None, _column("Features for each column of categories.", "N")] = None
    n_features: Annotated[int | None, _column("The width for svmlight; larger indices are hashed.", "N")] = None


@dataclass
class FileFlags:
    """These are arguments of the readers, by the same names."""

    format: Annotated[str | None, _file("csv, tsv, jsonl, parquet, npy, svmlight or arff.", "NAME")] = None
    delimiter: Annotated[str | None, _file("One character, tab or space.", "CHAR")] = None
    decimal: Annotated[str | None, _file("The decimal mark, a point or a comma.", "CHAR")] = None
    encoding: Annotated[str | None, _file("The text's encoding, such as latin-1.", "NAME")] = None
    header: Annotated[bool | None, _file("Whether a line names the columns.", SWITCH, "--header/--no-header")] = None
    quoting: Annotated[bool, _file("Whether double quotes enclose cells.", SWITCH, "--quoting/--no-quoting")] = True
    skip_lines: Annotated[int, _file("Lines to pass over at the top of each file.", "N")] = 0
    skip_bad_rows: Annotated[bool, _file("Skip and count rows that cannot be used.", SWITCH, "--skip-bad-rows")] = False


@dataclass
class OutputFlags:
    plot: Annotated[Path | None, _output("Draw the estimates, as .png, .svg or .pdf.", "FILE")] = None
    trace: Annotated[Path | None, _output("Write each step's losses and estimates as CSV.", "FILE")] = None
    every: Annotated[int, _output("Trace only every Nth step, and the last.", "N")] = 1
    json: Json = False
    jsonl: JsonLines = False
    level: Level = 0.95
    estimator: Annotated[
        list[str] | None, _output(f"Also report {_OTHER_ESTIMATORS}, as in window:size=500.", "NAME")
    ] = None
    prometheus: Prometheus = None
    quiet: Quiet = False


@dataclass
class DecisionFlags:
    stop_below: Annotated[float | None, _decide("Stop once the loss is surely under this.", "LOSS")] = None
    stop_plateau: Annotated[
        str | None, _decide("Stop once more training would surely gain less than this, such as 0.01 or 2%.", "GAIN")
    ] = None
    limit: Annotated[float | None, _decide("Alert, and exit with 3, if the loss is above this.", "LOSS")] = None
    rise: Annotated[
        str | None, _decide("Alert, and exit with 3, if the loss rises from its best by more, such as 10%.", "SHARE")
    ] = None
    warmup: Warmup = 0
    exit_on_alert: ExitOnAlert = False
    alpha: Annotated[float, _decide("The chance of a wrong stop, or of any false alert.", "P")] = 0.05


@dataclass
class ScoreOutputFlags:
    report: Annotated[Path | None, _output("Write one HTML page of the results, to send on.", "FILE.html")] = None
    plot: Annotated[Path | None, _output("Draw the metrics, as .png, .svg or .pdf.", "FILE")] = None
    trace: Annotated[Path | None, _output("Write the metrics along the log as CSV.", "FILE")] = None
    every: Annotated[int, _output("Trace every Nth row, and the last.", "N")] = 100
    json: Json = False
    jsonl: JsonLines = False
    level: Level = 0.95
    prometheus: Prometheus = None
    quiet: Quiet = False


@dataclass
class AlertFlags:
    limit: Annotated[
        float | None, _decide("Alert, and exit with 3, if the first metric is worse than this.", "VALUE")
    ] = None
    rise: Annotated[
        str | None,
        _decide("Alert, and exit with 3, if its distance from a perfect score grows by more, such as 10%.", "SHARE"),
    ] = None
    warmup: Warmup = 0
    exit_on_alert: ExitOnAlert = False
    alpha: Annotated[float, _decide("The chance of any false alert, or of a false winner.", "P")] = 0.05


@dataclass
class CheckpointFlags:
    checkpoint: Annotated[Path | None, _resume("Save the run here as it goes, and resume if it exists.", "FILE")] = None
    checkpoint_seconds: Annotated[
        float | None, _resume("Time between saves. By default 1, or more if saving is slow.", "S")
    ] = None
    append: Annotated[bool, _resume("The input holds only rows that follow the saved run's.", SWITCH, "--append")] = (
        False
    )


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def with_groups(command: Callable[..., int]) -> Callable[..., int]:
    """Show Typer each dataclass among a command's parameters as one flag for each of its fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, type] = {k: p.annotation for k, p in parameters.items() if _is_group(p)}
    flat = [
        one.replace(kind=one.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for one in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]

    @functools.wraps(command)
    def gather(**values: object) -> int:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        return command(**values)

    gather.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


def amount(flag: str, text: str) -> tuple[float, bool]:
    """The number, and whether it was given as a percentage."""
    percent = text.endswith("%")
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value / 100 if percent else value, percent
    raise UsageError(f"{flag} takes a positive number or a percentage, such as 0.02 or 2%; got {text!r}")
