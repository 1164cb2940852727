"""`oeuvre run`, `oeuvre predict` and `oeuvre estimate`."""

import csv
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from oeuvre_fast.cli._flags import (
    SWITCH,
    CheckpointFlags,
    ColumnFlags,
    DecisionFlags,
    FileFlags,
    Files,
    ModelFlags,
    OutputFlags,
    ProductFlags,
    with_groups,
)


@with_groups
def run(
    files: Files,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column to predict: a name, or a position from 0 (-1 is the last)."),
    ] = None,
    *,
    model: ModelFlags,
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
    from oeuvre_fast.cli._learners import LearnerChoice
    from oeuvre_fast.cli._modes import LearnerMode, SelectionMode

    choice = LearnerChoice(model)
    options = asdict(columns) | asdict(reading)
    options |= {"task": columns.task or choice.task, "target": target}
    for name in "classes", "ignore", "categorical", "numeric":
        options[name] = _split(options[name])
    read = partial(io.read, files, **options)
    mode = partial(SelectionMode if len(choice.specs) > 1 else LearnerMode, choice=choice, shuffled=columns.shuffle)
    return Job[io.Batch]("run", files, output, decisions, saving, products).run(read, mode)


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
    from oeuvre_fast.cli._modes import LogMode

    read = partial(io.read_losses, files, current=current, previous=previous, **asdict(reading))
    return Job[io.LossBatch]("estimate", files, output, decisions, saving).run(read, partial(LogMode, frozen=frozen))


def _split(values: list[str] | None) -> list[str]:
    """Each value is a line of CSV, so that a name with a comma in it can be quoted."""
    return [name for value in values or () for line in csv.reader(value.splitlines()) for name in line]
