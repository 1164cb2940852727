"""The work of `oeuvre predict`, and the columns that it shares with `oeuvre run --predictions`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import oeuvre_fast as of
from oeuvre_fast import io
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._csv import Choices, Columns, as_csv
from oeuvre_fast.cli._errors import CommandError
from oeuvre_fast.cli._terminal import held_signals
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._reader import NewRowReader
from oeuvre_fast.model._serving import Answers
from oeuvre_fast.runs._training import TrainingRun, trained_in


def prediction_columns(
    answers: Answers, scores: np.ndarray, classes: Sequence[object]
) -> dict[str, np.ndarray | Choices]:
    """`classes` is empty for regression."""
    if not classes:
        return {"prediction": scores}
    columns: dict[str, np.ndarray | Choices] = {"prediction": labelled(answers.class_numbers(scores, classes), classes)}
    if answers.has_probabilities:
        chances = answers.probabilities(scores).T
        names = ["probability"] if len(classes) == 2 else [f"probability_{label}" for label in classes]
        columns |= zip(names, chances[-len(names) :], strict=True)
    return columns


def labelled(numbers: np.ndarray, classes: Sequence[object]) -> Choices:
    return Choices([str(label) for label in classes], numbers.astype(np.int64))


def served_columns(run: TrainingRun, batch: io.Batch) -> Columns:
    """What was predicted for the rows of the run's last batch that were used."""
    assert run.served is not None
    classes, used = run.reader.classes, slice(len(run.served))
    columns = prediction_columns(run.learning.answers, run.served, classes)
    columns["label"] = labelled(batch.y[used], classes) if classes else batch.y[used]
    names, files, columns["line"] = batch.origins(len(run.served))
    if len(names) > 1:
        columns["file"] = labelled(files, names)
    return columns


def predict_files(path: Path, files: list[str], **options: object) -> int:
    """Write the predictions to standard output as they are made, and return the exit code."""
    if not (learning := trained_in(of.load(path))):
        raise CommandError(
            f"{path} does not say how to read a table: give a file from oeuvre run --save or --checkpoint, "
            "or a saved OnlineModel"
        )
    encoder, learner, answers, told = learning.encoder, learning.learner, learning.answers, 0
    classes = [name or label for name, label in zip(learning.target.names, learning.classes, strict=True)]
    with held_signals() as signals:
        try:
            with NewRowReader(files, encoder, Options.among(options), stop=lambda: bool(signals)) as reader:
                for batch in reader:
                    for warning in reader.messages[told:]:
                        terminal.say(warning.shell, label="warning")
                        told += 1
                    columns = prediction_columns(answers, learner.decision_function(batch.X), classes)
                    text = as_csv(columns, header=reader.rows == len(batch), filled=batch.usable)
                    if not terminal.write_bytes(text):
                        break
            if reader.skipped:
                terminal.say(f"{wording.count(reader.skipped, 'row')} had no prediction", label="warning")
        except io.StoppedError:
            terminal.say("Interrupted before the first row.")
        except io.ReadError as error:
            raise CommandError(error.message.shell) from None
    return 128 + signals[0] if signals else 0
