"""`Roles`: what each column of a file is for. That settles what is learnt, which rows are bad, and what a batch holds.

A column is a "feature", the "target", the "weight", the "current" or the "previous" loss, the "time", or one of a log's
predictions. Any column may also be a key: "by" for the segment, "version", "cluster", or the "id" of its label.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast.encoding._cells import fold
from oeuvre_fast.encoding._encoder import Encoder, SparseEncoder, TableEncoder
from oeuvre_fast.encoding._errors import ReadError, Warn, listing, option
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._rows import Converter, Origin, Problem, RawBlock, Rows, align, concatenate
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.encoding._target import Target, recognise
from oeuvre_fast.io._logs import Clock, Predictions, ReadAhead
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._pieces import Located

_KEYS = "by", "version", "cluster", "id"
_LOSSES = "current", "previous"
_MARKERS = (-99, -200, -999, -9999, -99999)


class Assignment(NamedTuple):
    """All that differs between kinds of reader. `assign` gives each column of the sample its field, and so its role."""

    name: str  # in a saved state
    batch: type[Located]
    assign: Callable[[Sample, Options, Warn], list[Field]]
    grows: bool = False  # whether the learner does, so that rows with categories can be indexed
    trained: Encoder | None = None  # a model's own, which learns nothing more
    predictions: Predictions | None = None


def for_training(sample: Sample, options: Options, warn: Warn, grows: bool = False) -> list[Field]:
    if sample.sparse:
        if options.weight or options.by or options.ignore or options.categorical or options.numeric:
            raise sample.source.error("svmlight has no columns to weight by, segment by, ignore or retype")
        return sample.fields({"label": "target"})
    if (target := sample.target if options.target is None else sample.find(options.target, "target")) is None:
        raise sample.source.error("name the column to predict with " + option("target", ...) + "; " + sample.advice())
    roles = {target: "target"}
    if options.weight is not None and roles.setdefault(sample.find(options.weight, "weight"), "weight") != "weight":
        raise ReadError("the target cannot also be the weight")
    sample.check_has_features(fields := sample.fields(roles, grows=grows))
    for spec in fields:
        if spec.used and spec.remark:
            warn(spec.remark)
    return fields


def for_losses(sample: Sample, options: Options, warn: Warn) -> list[Field]:
    names = {}
    for role, told in zip(_LOSSES, (options.current, options.previous), strict=True):
        usual = [name for name in sample.names if fold(name) in (role, f"{role}_loss", f"{role} loss")]
        if column := told or next(iter(usual), None):
            names[role] = sample.find(column, role, may_come=role == "previous")
    if "current" not in names:
        numeric = sample.numeric_names()
        candidates = [name for name in numeric if fold(name) == "loss"] or numeric
        if not names and not sample.header and len(numeric) == 2:
            warn(f"with no header, took {numeric[0]} for the current loss and {numeric[1]} for the previous")
            names = dict(zip(_LOSSES, numeric, strict=True))
        elif len(candidates) == 1 and candidates[0] not in names.values():
            names["current"] = candidates[0]
        else:
            remedy = "name the columns of losses with " + option("current", ...) + " and " + option("previous", ...)
            raise sample.source.error("there is no column 'current'; " + remedy + "; " + sample.advice())
    if len(set(names.values())) < len(names):
        raise ReadError("the current and previous losses must be different columns")
    return sample.fields({name: role for role, name in names.items()}, features=False)


def for_predicting(encoder: Encoder, sample: Sample, options: Options, warn: Warn) -> list[Field]:
    """Columns are matched by name, or by position if the file or the model has no names. Any target is passed over."""
    fields = encoder.converter.fields
    if sample.sparse != encoder.takes_indices:
        kinds = "a table", "sparse rows, in svmlight's format"
        raise sample.source.error(f"the model takes {kinds[not sample.sparse]}, and this is {kinds[sample.sparse]}")
    if sample.sparse:
        return [Field("label", "ignored")]
    if sample.header and encoder.has_names:
        needed = [spec.name for spec in encoder.converter.features]
        present = set(align(sample.names, set(needed)))
        absent = [name for name in needed if name not in present]
        if absent == needed or (absent and not sample.keyed):
            raise sample.source.error(f"it lacks columns that the model needs: {listing(absent)}; " + sample.advice())
        names = align([spec.name for spec in fields], sample.names)
    else:
        columns = dict(zip(_by_position(encoder, len(sample.names), sample.source), sample.names, strict=True))
        names = [columns.get(spec.key or spec.name, "") for spec in fields]
    # This file need not have been saved in the way that the model's was, unless the user said what that is.
    return [replace(spec, decimal=spec.decimal or encoder.options.decimal) for spec in sample.respell(fields, names)]


def _by_position(encoder: Encoder, width: int, source: Origin) -> list[str]:
    choices = encoder.input_names, [spec.key or spec.name for spec in encoder.fields]
    if not (names := next((names for names in choices if len(names) == width), None)):
        advice = "; if its first line has their names, use " + option("header") if encoder.has_names else ""
        raise source.error(
            f"its {width:,} columns are taken by position, and the model needs {len(choices[0]):,}, "
            f"or {len(choices[1]):,} with the target" + advice
        )
    return names


class Roles:
    """`encoder`, `target`, `clock`, `predictions` and `labels` each serve one role, and are None if nothing has it."""

    def __init__(self, assignment: Assignment, options: Options, warn: Callable[..., None]) -> None:
        self._assignment, self._options, self._warn = assignment, options, warn
        self.encoder, self.predictions = assignment.trained, assignment.predictions
        self.labels = self.predictions.labels if self.predictions else None
        self.target: Target | None = None
        self.clock: Clock | None = None
        self._listed: Mapping[str, Sequence[str]] = {}  # each column's categories, if the file's own header has them

    def assign(self, sample: Sample, saved: State | None) -> None:
        fields = self._assignment.assign(sample, self._options, self._warn)
        told = asdict(self._options)
        keys = {role: sample.find(told[role], role) for role in _KEYS if role != "by" and told.get(role) is not None}
        for k, name in enumerate([] if told["by"] is None else sample.find_all(told["by"], "by")):
            keys[f"by {k + 1}" if k else "by"] = name
        # A shuffled run reads everything again to resume, and must make the same of each column as it did before.
        if saved is not None and [spec["name"] for spec in saved["fields"]] == [spec.name for spec in fields]:
            fields = [Field.restore(spec) for spec in saved["fields"]]
        self._listed = sample.listed
        self._use(fields, keys, sample.sparse)

    def _use(self, fields: list[Field], keys: dict[str, str], sparse: bool) -> None:
        self.converter = Converter(fields, sparse, self._options, self._assignment.trained is not None, keys)
        self._fields = {spec.role: spec for spec in fields if spec.role != "feature"}

    def column(self, role: str) -> str | None:
        if role in self._fields:
            return self._fields[role].name
        return ", ".join(self.converter.fields[j].name for j in self.converter.key_indices.get(role, ())) or None

    @property
    def row_entries(self) -> int:
        """The most numbers that a row becomes."""
        if self.predictions:
            return sum(len(model.columns) for model in self.predictions.models)
        return self.encoder.row_entries if self.encoder else 1

    def fit(self, sample: Rows, complete: bool, read_ahead: ReadAhead | None) -> None:
        """Learn what the first rows have to teach. `read_ahead` gives every row's target, where that can be had."""
        options, converter, warn = self._options, self.converter, self._warn
        if self.predictions:
            self.target = self.predictions.fit(self._fields, sample, complete, read_ahead, options, warn)
        elif spec := self._fields.get("target"):
            self.target = recognise(spec, sample, complete, read_ahead, options, warn, self._listed.get(spec.name, ()))
            features: SparseEncoder | TableEncoder
            if converter.sparse:
                features = SparseEncoder.fit(sample, complete, options)
            else:
                features = TableEncoder.fit(converter.features, sample, complete, options, self._assignment.grows)
                features.suit(len(self.target.codes))
                self._warn_of_markers([*converter.features, spec], sample)
            self.encoder = Encoder(options, converter.fields, features, self.target)
        if "time" in self._fields:
            self.clock = Clock.fit(self._fields["time"], sample.roles["time"])

    def _warn_of_markers(self, fields: list[Field], sample: Rows) -> None:
        """A number such as -999, repeated and far below all others, usually stands for a missing value."""
        if self._options.missing or not len(sample):
            return
        found: dict[int, list[str]] = {}
        for spec, values in zip(fields, [*sample.features[:5000].T, sample.roles["target"]], strict=True):
            if (low := np.fmin.reduce(values)) in _MARKERS and np.sum(values == low) == np.sum(values < low / 2) > 1:
                found.setdefault(int(low), []).append(spec.name)
        for marker, marked in found.items():
            remedy = "say so with " + option("missing", str(marker))
            self._warn(f"if {marker} means missing in {listing(marked, 3)}, " + remedy)

    def state(self) -> State:
        learnt: State = {"labels": self.target.state()} if self.target else {}
        if self.predictions:
            learnt |= self.predictions.state() | {"clock": self.clock and asdict(self.clock)}
        elif self.target and self.encoder:
            learnt["encoder"] = self.encoder.features.state()
        fields = [spec.state() for spec in self.converter.fields]
        return {"fields": fields, "sparse": self.converter.sparse, "keys": self.converter.keys, "learnt": learnt}

    def restore(self, saved: State) -> None:
        self._use([Field.restore(spec) for spec in saved["fields"]], saved.get("keys", {}), saved["sparse"])
        learnt = saved["learnt"]
        if self.predictions:
            self.target, self.clock = Target.restore(learnt["labels"]), learnt["clock"] and Clock(**learnt["clock"])
            self.predictions.restore(learnt, self.target)
        elif learnt:
            self.encoder = Encoder.restore(saved)
            self.target = self.encoder.target

    def count_share(self, learnt: State) -> None:
        """A worker may have met a label that the first rows lacked."""
        if self.labels:
            self.labels.count_share(learnt["joined"])
        if target := self.target:
            for code, text in zip(learnt["labels"]["codes"], learnt["labels"]["names"], strict=True):
                if code is not None and (problem := target.admit(code, text)):
                    raise ReadError(problem.message)

    def convert(self, block: RawBlock, origin: int, source: Origin) -> Rows:
        """A row's place is its line, plus `origin`."""
        trained = self._assignment.trained
        if trained and len(block.lines) and block.sparse is None and not (block.header and trained.has_names):
            names = _by_position(trained, block.table.num_columns, source)
            block = replace(block, table=block.table.rename_columns(names))
        rows = self.converter.convert(block, origin, source)
        if self.labels:
            self.labels.join(rows)
        elif self.predictions and "target" not in rows.roles:
            rows.roles["target"] = np.zeros(len(rows))
        return rows

    def screen(self, rows: Rows, is_first: bool) -> Rows:
        """Add to `rows.problems` whatever cannot be used, and return the rows to give."""
        roles = rows.roles
        if self.clock:
            self.clock.screen(rows, self._fields["time"].name)
        if "version" in roles:
            rows.refuse(roles["version"].are_empty(), Problem("the version is missing", self.column("version")))
        if self.target and not self.labels:
            # A user who has said how missing values are spelt expects some.
            cause = f"the {'label' if self.predictions else 'target'} is missing"
            rows.refuse(
                np.isnan(roles["target"]), Problem(cause, self.target.column, expected=bool(self._options.missing))
            )
        if "weight" in roles:
            rows.refuse(~(roles["weight"] >= 0), Problem("the weight is missing or negative", self.column("weight")))
        for part in filter(None, [self.predictions or self.target, self.labels]):
            part.screen(rows)
        if is_first and "previous" in roles and len(rows) and np.isnan(roles["previous"][0]):
            roles["previous"][0] = roles["current"][0]
            rows.notes.append(
                (int(rows.places[0]), "the first step has no previous loss, so its current one stands in")
            )
        for role in (role for role in roles if role in _LOSSES):
            name, losses = self.column(role), roles[role]
            rows.refuse(np.isnan(losses), Problem(f"the {role} loss is missing or NaN", name))
            rows.refuse(np.abs(losses) > LARGEST, Problem(f"the {role} loss is beyond the limit of {LARGEST:g}", name))
        return _one_for_each_row(rows) if self._assignment.trained else rows.good()

    def read(self, rows: Rows) -> dict[str, Any]:
        """What a batch of these rows may hold, by the names of its attributes."""
        values = dict(rows.roles)
        if self.encoder:
            values["X"], notes = self.encoder.features.encode(rows, learning=not self._assignment.trained)
            for at, note in sorted(notes):
                self._warn(note, at)
        if self.predictions:
            values |= self.predictions.read(rows)
        elif self.target:
            values["y"] = self.target.encode(values["target"])
        if self.clock:
            values["time"] = self.clock.read(values["time"])
        return values


def _one_for_each_row(rows: Rows) -> Rows:
    """Predictions must line up with the input. So an empty row is all gaps, as is a bad one, which is not usable."""

    def gaps(places: list[int], usable: bool) -> Rows:
        shape = len(places), rows.features.shape[1]
        features = np.full(shape, np.nan) if isinstance(rows.features, np.ndarray) else type(rows.features)(shape)
        return Rows(np.array(places, np.int64), features, {"usable": np.full(len(places), usable)}, gaps=True)

    rows.roles["usable"] = np.ones(len(rows), bool)
    empty = [at for at, run in rows.empty.items() for _ in range(run.rows)]  # each at the place of the row after it
    if not rows.problems and not empty:
        return rows
    rows.empty = {}
    whole = concatenate([gaps(empty, True), gaps(list(rows.problems), False), rows.good()])
    return whole.take(np.argsort(whole.places, kind="stable"))
