"""The kinds of reader, and their batches. Each is a `BaseReader` with its own assignment of roles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.scores import Purpose
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.encoding._encoder import Encoder
from oeuvre_fast.encoding._fields import Column
from oeuvre_fast.encoding._target import Target
from oeuvre_fast.io._base import BaseReader
from oeuvre_fast.io._files import Paths
from oeuvre_fast.io._labels import Labels
from oeuvre_fast.io._logs import Predictions
from oeuvre_fast.io._options import Options, PredictionOptions
from oeuvre_fast.io._pieces import Located
from oeuvre_fast.io._roles import Assignment, for_losses, for_predicting, for_training


@dataclass(frozen=True, eq=False)
class Batch(Located):
    """One or more rows, all finite.

    `X` is a C-contiguous float64 array, or SciPy CSR if the reader is `sparse`. `y` is float64: the target in its
    own units, or a class number from 0. `weight` is None unless a weight column was named.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    _by: Coded | None = field(default=None, repr=False)


class Reader(BaseReader[Batch]):
    """An iterator of `Batch`, made by `read`. The task and the width are known before the first batch.

    `rows` and `skipped` count the rows given and passed over so far; `stopped` says whether `stop` ended the reading.
    """

    _assignment = Assignment("Reader", Batch, for_training)

    @property
    def _encoder(self) -> Encoder:
        assert self.roles.encoder
        return self.roles.encoder

    @property
    def _target(self) -> Target:
        assert self.roles.target
        return self.roles.target

    @property
    def task(self) -> str:
        """One of "regression", "binary" and "multiclass"."""
        return self._target.task

    @property
    def classes(self) -> list[str | None]:
        """The label of each class number; empty for regression. None is a binary task's label that is yet to come."""
        return self._target.names

    @property
    def target(self) -> str:
        """The name of the target column."""
        return self._target.column

    @property
    def n_features(self) -> int:
        """The width of every batch's X."""
        return self._encoder.features.width

    @property
    def sparse(self) -> bool:
        """Whether X is CSR."""
        return self._encoder.features.sparse

    @property
    def columns(self) -> list[Column]:
        """What was made of each column, in the file's order."""
        return self._encoder.columns()


class GrowingReader(Reader):
    """For a learner that grows. Where a table has categories, each batch's X is indexed rows, and may be wider."""

    _assignment = Assignment("Reader", Batch, partial(for_training, grows=True), grows=True)


def read(
    paths: Paths,
    *,
    target: str | int | None = None,
    weight: str | int | None = None,
    task: str | None = None,
    classes: Sequence[object] | None = None,
    ignore: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    numeric: Sequence[str | int] = (),
    missing: Sequence[str | float] = (),
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    quoting: bool = True,
    skip_lines: int = 0,
    date_order: str | None = None,
    category_slots: int | None = None,
    n_features: int | None = None,
    skip_bad_rows: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    resume: Mapping[str, Any] | None = None,
    append: bool = False,
    stop: Callable[[], bool] | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> Reader:
    """Read features and targets from CSV, TSV, Parquet, JSON Lines, .npy, svmlight or ARFF, compressed or not.

    The call reads the first rows to learn the columns and the task, so on a pipe it waits for one row. A column is
    given by its name, in any letter case, or by its position from 0 (-1 is the last; "-1" will do). Options that
    are None are worked out from the data.

    Args:
        paths: A path, "-" for standard input, or several to read in order.
        target: The column to predict. svmlight needs none, and in ARFF it is by default the last.
        weight: A column of sample weights.
        task: "regression", "binary" or "multiclass".
        classes: Every label, in the order of the class numbers.
        ignore: Columns to leave out.
        categorical: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers, whatever they look like.
        missing: More spellings of a missing value, such as -200. Rows with no target are then skipped and counted.
        format: "csv", "tsv", "jsonl", "parquet", "npy", "svmlight" or "arff".
        delimiter: One character, "tab", or "space" for any run of spaces and tabs.
        decimal: The decimal mark, "." or ",".
        encoding: The text's encoding, if it is not UTF-8, UTF-16 or UTF-32.
        header: Whether a line names the columns.
        quoting: Whether double quotes enclose cells. If not, they are text like any other.
        skip_lines: Lines to pass over at the top of each text file.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        category_slots: The number of features for each column of categories.
        n_features: The width of X for svmlight. Larger indices are hashed into it.
        skip_bad_rows: Skip and count rows that cannot be used, where the default is to raise `BadRowError`.
        shuffle: Hold every row in memory, and give them in a random order.
        seed: The seed of that order.
        resume: An earlier reader's `state()`. The input must start with the data that it read, which is passed over.
        append: With `resume`, the input holds only new rows, as a live pipe does after a restart.
        stop: Asked between batches, and 20 times a second while a pipe is idle. Once it returns true the iteration
            ends or, if this call has not yet returned, it raises `StoppedError`. `threading.Event().is_set` will do.
        progress: Told the bytes read and the total as often, also while this call reads ahead to shuffle or resume.

    Raises:
        ReadError: For any input or option that cannot be used. Iterating raises it after the last good row.

    Example:
        learner, estimator = of.Standardised(of.OGD(loss="logistic")), of.BlendedOeuvre()
        for batch in read("clicks.csv.gz", target="clicked"):
            of.evaluate(learner, batch.X, batch.y, estimator=estimator)
    """
    return Reader(paths, Options.among(locals()), resume, append, stop, progress)


@dataclass(frozen=True, eq=False)
class LossBatch(Located):
    """One or more steps, as finite float64 arrays. `previous` is None if the log has only one loss column."""

    current: np.ndarray
    previous: np.ndarray | None


class LossReader(BaseReader[LossBatch]):
    """An iterator of `LossBatch`, made by `read_losses`, with `Reader`'s counts, warnings, progress and state."""

    _assignment = Assignment("LossReader", LossBatch, for_losses)

    @property
    def current(self) -> str:
        """The name of the column of current losses."""
        return str(self.column("current"))

    @property
    def previous(self) -> str | None:
        """The name of the column of previous losses, or None if the log has none."""
        return self.column("previous")


def read_losses(
    paths: Paths,
    *,
    current: str | int | None = None,
    previous: str | int | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    quoting: bool = True,
    skip_lines: int = 0,
    skip_bad_rows: bool = False,
    resume: Mapping[str, Any] | None = None,
    append: bool = False,
    stop: Callable[[], bool] | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> LossReader:
    """Read a log of losses, in any format of table that `read` takes, for an estimator's `update_many`.

    Args:
        paths: A path, "-" for standard input, or several to read in order.
        current: The column with each sample's loss under the current model. By default the one called "current",
            or else "loss", or else the only column of numbers, or else the first of two with no header.
        previous: The column with its loss under the model one update earlier; by default "previous". It may be
            empty in the first row. If there is none, the reader's and each batch's `previous` is None.

    The other arguments and the errors are those of `read`.
    """
    return LossReader(paths, Options.among(locals()), resume, append, stop, progress)


@dataclass(frozen=True, eq=False)
class PredictionBatch(Located):
    """A label is a quantity or a class number. So is a prediction, or else it is the probability of class 1 or of each.

    Of two classes, a label may be 0.5 for a draw, and a prediction may be any score. With no labels, `y` is 0.
    `previous` is empty, or is like `predictions`. Dates are in microseconds since 1970. `cluster` has a hash of each
    row's text, or NaN for a gap.
    """

    y: np.ndarray
    predictions: list[np.ndarray]
    previous: list[np.ndarray]
    weight: np.ndarray | None
    time: np.ndarray | None
    by: Coded | None
    version: Coded | None
    cluster: np.ndarray | None


class PredictionReader(BaseReader[PredictionBatch]):
    """For a log of labels and predictions. `how` has the rest of `BaseReader`'s arguments.

    Attributes:
        has_labels: If not, the `predictions` are the rows' own scores or losses, and `label` is the first of them.
        has_draws: Whether the first rows have any.
    """

    def __init__(self, paths: Paths, options: PredictionOptions, purpose: Purpose | None = None, **how: Any):
        self.labels = Labels(options, how.get("stop")) if options.labels else None
        log = Predictions(options, purpose or Purpose(), self.labels)
        self._assignment = Assignment("PredictionReader", PredictionBatch, log.assign, predictions=log)
        super().__init__(paths, options, **how)
        assert self.roles.target
        self.label, self.clock = self.roles.target, self.roles.clock
        self.predictions, self.earlier = log.current, log.earlier
        self.has_labels, self.has_draws = options.target is not None, log.has_draws

    @property
    def unlabelled(self) -> int:
        """How many rows so far have had no label in the file of labels. They are not among those `skipped`."""
        return self.labels.unlabelled if self.labels else 0


@dataclass(frozen=True, eq=False)
class NewRows(Located):
    """X has a row for every row of the input. One that was skipped is all gaps, and is not `usable`."""

    X: UserData
    usable: np.ndarray


class NewRowReader(BaseReader[NewRows]):
    """For rows that a trained model is to predict. They are read by its encoder, which stays as it is."""

    def __init__(self, paths: Paths, encoder: Encoder, options: Options, stop: Callable[[], bool] | None = None):
        self._assignment = Assignment("NewRowReader", NewRows, partial(for_predicting, encoder), trained=encoder)
        # A name that the header must hold is the surest way to find it.
        hint = next((spec.name for spec in encoder.converter.features if encoder.has_names), None)
        missing, is_legacy = encoder.options.missing + options.missing, encoder.options.is_legacy
        super().__init__(paths, replace(options, target=hint, missing=missing, is_legacy=is_legacy), stop=stop)
