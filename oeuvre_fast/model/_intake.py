"""`Intake`: from the tables, events and labels that a model is given in Python to its learner's rows and numbers."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oeuvre_fast._core.ahead import one_ahead
from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._inputs.classes import Classes, Label
from oeuvre_fast._inputs.columns import UserColumn
from oeuvre_fast._inputs.containers import UserData, is_a, is_arrow, is_sparse
from oeuvre_fast._inputs.features import checked_csr
from oeuvre_fast._inputs.values import NESTED, as_cell, flat_items, plain, spell
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._encoder import FEW_ROWS, Encoder, SparseEncoder, TableEncoder
from oeuvre_fast.encoding._errors import Message, ReadError
from oeuvre_fast.encoding._events import SparseEvents, TableEvents, as_event
from oeuvre_fast.encoding._fields import ColumnOptions, Field
from oeuvre_fast.encoding._kernel import PREDICT, TRY
from oeuvre_fast.encoding._rows import BadCellError, Converter, Problem, Rows, unnamed
from oeuvre_fast.encoding._sample import Sample, sample_rows
from oeuvre_fast.encoding._tables import Table
from oeuvre_fast.encoding._target import Target, recognise
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.losses import BINARY, REGRESSION

_MISSING = "the target is missing"
_SPELLINGS = 4  # of each label, that are remembered

Events = TableEvents | SparseEvents

_PART_CELLS, _FEWEST_ROWS = 1 << 19, 16  # of the features that are made at a time
_MOST_WARNINGS = 50


def plan_targets(
    encoder: Encoder, y: UserColumn, name: str | None, declared: Sequence[Label] | None, warn: Callable[[str], None]
) -> Encoder:
    """The encoder, with the field and the classes of these first targets. `name` is that of their column in X."""
    column, given = name or "target", encoder.options
    while column in encoder.input_names:
        column += "_"
    options = ColumnOptions(given.task, given.classes, missing=given.missing, is_legacy=given.is_legacy)
    table = _as_table(y, column, options)
    (spec,) = Sample([block := table.block(0, y.length)], True, table, options).fields({column: "target"})
    rows = Converter([spec], False, options).convert(block, 0, table).good()
    if spec.remark:
        warn(spec.remark)
    target = recognise(spec, rows, y.length >= FEW_ROWS or not options.task, None, options, warn)
    if declared:
        target.classes = Classes.declared(declared)
    elif target.task != REGRESSION:
        own = {code: _label_at(y, rows, code) for code in target.codes if code is not None}
        target = Target.of(spec, target.task, {code: str(label) for code, label in own.items()}, own)
    encoder.features.suit(len(target.codes))
    spec.key = name if encoder.takes_indices else None
    return replace(encoder, fields=[*encoder.fields, spec], target=target)


def _as_table(y: UserColumn, name: str, options: ColumnOptions) -> Table:
    is_series = is_arrow(y.data) or is_a(y.data, "pandas", "Series") or is_a(y.data, "polars", "Series")
    return Table("y", {name: y.data if is_series else y.raw(0, y.length)}, is_legacy=options.is_legacy)


def _label_at(y: UserColumn, rows: Rows, code: float) -> Label:
    """The user's own value, in the first row that has this code."""
    row = int(rows.places[(rows.roles["target"] == code).argmax()])
    return plain(y.raw(row, row + 1)[0])


class Targets:
    def __init__(self, encoder: Encoder) -> None:
        assert encoder.target
        self.target, self._options = encoder.target, encoder.options
        self._spec = replace(next(spec for spec in encoder.fields if spec.role == "target"), key=None)
        self._converter = Converter([self._spec], False, encoder.options)
        self.takes_numbers = self.target.task == REGRESSION and not encoder.options.missing  # a float is its own target
        self.numbers: dict[Label, float] = {}  # of the labels that events have had

    def of_column(self, y: UserColumn, stop: int) -> tuple[np.ndarray, DataError | None]:
        """The first `stop` targets or class numbers, up to one that is bad, and the error for that one."""
        table, target = _as_table(y, self._spec.name, self._options), self.target
        rows = self._converter.convert(table.block(0, stop, self._converter.hints), 0, table)
        rows.refuse(np.isnan(rows.roles["target"]), Problem(_MISSING))
        rows = rows.take(slice(min(rows.problems, default=stop)))
        codes = rows.roles["target"]
        while None in target.codes and len(new := codes[~np.isin(codes, np.array(target.codes, float))]):
            if target.admit(float(new[0]), str(label := _label_at(y, rows, new[0])), label):
                break
        target.screen(rows)
        bad = min(rows.problems, default=stop)
        error = None if bad == stop else DataError(rows.problems[bad].message.python, bad)
        return target.encode(codes[:bad]), error

    def of_one(self, y: UserData) -> tuple[float, bool]:
        """A target or class number, and whether to `keep` it once it has been learnt. Raises `BadCellError`."""
        if isinstance(y, NESTED) or not isinstance(y, Hashable):
            raise BadCellError(Problem(f"the target is a {type(y).__name__}, not one value"))
        if (number := self.numbers.get(y)) is not None:
            return number, False
        if (code := self._converter.read_value(self._spec, y)) != code:
            raise BadCellError(Problem(_MISSING))
        if self.target.task == REGRESSION:
            return code, False
        trial = replace(self.target, codes=[*self.target.codes], texts=[*self.target.texts])
        if problem := trial.admit(code, str(y), plain(y)):
            raise BadCellError(problem)
        return float(trial.codes.index(code)), True

    def keep(self, y: Label, number: float) -> None:
        self.target.admit(self._converter.read_value(self._spec, y), str(y), plain(y))
        if len(self.numbers) < _SPELLINGS * len(self.target.codes):
            self.numbers[y] = number


class Intake:
    """The first rows give it its `encoder`, and the first labels its `targets`."""

    def __init__(
        self,
        task: str | None,
        classes: Sequence[Hashable] | None,
        settings: Mapping[str, object],
        learner: Learner | None,
    ) -> None:
        self.classes, self._grows = classes, learner is None or learner.traits.grows
        # Features are added for what may yet come, but a Hedge would count them as experts.
        self._adds_features = not isinstance(learner, Hedge)
        try:
            texts = [spell(as_cell(label)) for label in classes or ()]
            self.options = ColumnOptions.among({"task": task, "classes": texts, **settings})
        except ReadError as error:
            raise ValueError(error.message.python) from None
        self.warned: set[str] = set()
        self.use(None)

    def use(self, encoder: Encoder | None) -> None:
        self.encoder, self.targets = encoder, Targets(encoder) if encoder and encoder.target else None
        self._events: Events | None = None

    def warn(self, note: str) -> None:
        """Each note is given once."""
        if note not in self.warned and len(self.warned) < _MOST_WARNINGS:
            self.warned.add(str(note))
            warn(Message(note).python)

    def table(self, X: UserData, without: str | None = None) -> "Table | UserData":
        """X as a table of columns or, if its rows are indices and values, as a sparse matrix or an array.

        It is `without` any column or key of that name.
        """
        encoder = self.encoder
        if not (encoder.takes_indices if encoder else is_sparse(X) or self.options.n_features):
            if is_sparse(X):
                raise DataError("X is a sparse matrix, but this model began with columns; give X.toarray()", 0)
            return Table("X", X, without, bool(encoder and encoder.options.is_legacy))
        if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
            return self._matrix_of(X, without)
        if not is_sparse(X) and not isinstance(X, np.ndarray):
            raise DataError(
                "this model's rows are sparse, so X must be a sparse matrix, an array or a list of dicts", 0
            )
        return checked_csr(X) if is_sparse(X) else X

    def _matrix_of(self, rows: Sequence[Mapping[object, UserData]], without: str | None) -> UserData:
        from scipy.sparse import csr_array

        encoder = self.encoder or self._sparse_encoder(0)
        events, indices, values, starts = SparseEvents(encoder, self.warn), [], [], [0]
        events.target = without or events.target
        for i, row in enumerate(rows):
            try:
                cells = events.cells(row)
            except BadCellError as error:
                raise DataError(f"{error}, so no row was used", i) from None
            indices += cells[: len(cells) // 2]
            values += cells[len(cells) // 2 :]
            starts.append(len(indices))
        return csr_array((np.array(values), np.array(indices, np.int32), starts), (len(rows), encoder.features.width))

    def _sparse_encoder(self, width: int) -> Encoder:
        return Encoder(self.options, [], SparseEncoder(self.options.n_features or width))

    def plan_features(self, table: "Table | UserData") -> Encoder:
        if not isinstance(table, Table):
            return self._sparse_encoder(table.shape[1])
        options, rows = self.options, min(table.length, sample_rows(len(table.names)))
        if table.is_numeric and not table.has_names and not (options.ignore or options.categorical):
            fields = [Field(name, "number") for name in table.names]
            sample = Converter(fields, False, options).convert_numbers(table.numbers(0, rows), 0)
        else:
            table.check_density()
            columns = Sample([block := replace(table.block(0, rows), keyed=True)], False, table, options)
            columns.check_has_features(fields := columns.fields({}, grows=self._grows))
            sample = Converter(fields, False, options).convert(block, 0, table)
        used = [spec for spec in fields if spec.used]
        for spec in fields:
            if spec.remark:
                self.warn(spec.remark if spec.used else f"{spec.name!r} is left out: " + spec.remark)
        is_short = rows < FEW_ROWS and self._adds_features and (table.has_names or not table.is_numeric)
        features = TableEncoder.fit(used, sample.good(), False, options, self._grows, is_short)
        return Encoder(options, fields, features)

    def plan_targets(self, y: UserColumn, name: str | None) -> Encoder:
        """The encoder with these first targets. `name` is that of their column in X."""
        assert self.encoder
        return plan_targets(self.encoder, y, name, self.classes, self.warn)

    def events(self, x: UserData = None) -> Events:
        """What reads one event at a time. If x is the first row of all, it settles the columns."""
        if self._events is None:
            encoder = self.encoder or self.plan_features(self.table(_one_row(as_event(x))))
            self.encoder, self._events = (
                encoder,
                (SparseEvents if encoder.takes_indices else TableEvents)(encoder, self.warn),
            )
        return self._events

    def write(self, cells: list[float], learns: bool) -> Events:
        """Make an event's cells into the row of the `events`."""
        (events := self.events()).write(cells, TRY if learns else PREDICT)
        return events

    def first_label(self, y: UserData) -> UserColumn:
        """That of a first event, as a column to plan from."""
        options = self.options
        if not options.task and not options.classes:
            raise ValueError(
                'one label cannot tell the task: give OnlineModel task="regression" or task="binary", or classes='
            )
        if options.task not in (REGRESSION, BINARY) and not options.classes:
            raise ValueError("to learn several classes one event at a time, name them all with classes=")
        return UserColumn("y", np.fromiter([y], object, 1))

    def set_state(self, state: State) -> None:
        encoder, self.warned = state["encoder"] and Encoder.restore(state["encoder"]), set(state["warned"])
        if "labels" in state:  # up to format 6, they were not the encoder's
            assert encoder.target
            encoder.target.classes = replace(encoder.target.classes, labels=tuple(state["labels"]))
            encoder.target.texts = [None if label is None else str(label) for label in state["labels"]]
        self.use(encoder)

    def split(self, X: UserData, y: UserData) -> "tuple[Table | UserData, UserData, str | None]":
        """X as a `table` without the targets, those, and the name of any column of X that held them."""
        is_named = isinstance(y, str)
        name, y = (tidy(y), column_of(X, "y", y)) if is_named else (_name_in(X, y), y)
        if self.encoder and any(spec.name == name for spec in self.encoder.converter.features):
            if is_named:
                raise DataError(f"y is {name!r}, but the model began with that column as a feature", 0)
            name = None
        return self.table(X, without=name), y, name

    def parts(self, table: "Table | UserData", stop: int, learning: bool) -> Iterator[tuple[int, int, UserData]]:
        """Runs of the first `stop` rows: where each starts and ends, and its features. A bad row raises `DataError`."""
        assert self.encoder
        if not isinstance(table, Table):
            yield 0, stop, table if stop == table.shape[0] else table[:stop]
            return
        features = self.encoder.features
        size = max(_PART_CELLS // max(0 if table.keyed else len(table.names), self.encoder.row_entries), _FEWEST_ROWS)
        starts = range(0, stop, size)
        # Text is hashed on a second thread, while the rows before it are learnt.
        in_turn = one_ahead if len(starts) > 1 and not table.is_numeric else map
        converted = in_turn(lambda start: self._converted(table, start, min(stop, start + size)), iter(starts))
        for start, rows in zip(starts, converted, strict=False):
            bad = min(rows.problems, default=None)
            if len(good := rows if bad is None else rows.take(slice(bad - start))):
                X, notes = features.encode(good, learning)
                for _, note in sorted([*rows.notes, *notes]):
                    self.warn(note)
                yield start, start + len(good), X
            if bad is not None:
                raise DataError(rows.problems[bad].message.python, bad)

    def _converted(self, table: Table, start: int, stop: int) -> Rows:
        assert self.encoder
        converter, inputs = self.encoder.converter, self.encoder.input_names
        names = table.names if table.has_names else inputs
        if len(names) != len(table.names):
            raise DataError(f"X has {len(table.names)} columns, but the model began with {len(inputs)}", 0)
        if table.is_numeric and names == [spec.name for spec in converter.features if spec.kind == "number"] == inputs:
            return converter.convert_numbers(table.numbers(start, stop), start)
        known = set(inputs)
        table.names = [
            unnamed(int(name)) if name.isdecimal() and unnamed(int(name)) in known else name for name in names
        ]
        return converter.convert(table.block(start, stop, converter.hints), 0, table)


def rows_in(table: "Table | UserData") -> int:
    return table.length if isinstance(table, Table) else table.shape[0]


def _name_in(X: UserData, y: UserData) -> str | None:
    """The name of any column of X that these targets may have come from, and that is therefore no feature."""
    if isinstance(X, Mapping) and (found := [key for key, values in X.items() if values is y]):
        return tidy(str(found[0]))
    if isinstance(y, list | tuple):  # it has no name, and need not be made into an array twice
        return None
    y = UserColumn("y", y).data
    name = getattr(y, "_name" if is_arrow(y) else "name", None)
    # A frame made from an array numbers its columns, so there a name alone shows nothing.
    is_column = name is not None and is_a(X, "pandas", "DataFrame") and name in X.columns and X[name].equals(y)
    return tidy(str(name)) if isinstance(name, str | tuple) or is_column else None


def column_of(X: UserData, argument: str, name: str) -> UserData:
    try:
        if isinstance(X, list | tuple):
            return [row[name] if name in row else dict(flat_items(row))[name] for row in X]
        return X[name]
    except Exception:  # each library has an error of its own
        raise DataError(f"{argument} is {name!r}, but X has no such column", 0) from None


def _one_row(x: UserData) -> UserData:
    """One event as a table of one row."""
    if is_sparse(x):
        return x.reshape(1, -1)
    if isinstance(x, Mapping):
        return [x]
    if np.ndim(x) != 1:
        raise DataError(f"x must be a dict or an array of one dimension; got {x!r:.80}", 0)
    return np.asarray(x)[None] if isinstance(x, np.ndarray) else [list(x)]
