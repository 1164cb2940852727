"""`Labels`: a file of labels, held in memory and joined by id to the rows of a log as they stream past."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oeuvre_fast._core.ahead import one_ahead
from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.arrow import floats, texts
from oeuvre_fast.encoding._cells import fold
from oeuvre_fast.encoding._errors import ReadError, ResumeError, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._keys import id_codes, taken
from oeuvre_fast.encoding._rows import Converter, Problem, RawBlock, Rows, concatenate
from oeuvre_fast.encoding._sample import Sample
from oeuvre_fast.io._files import Head, Inputs
from oeuvre_fast.io._options import PredictionOptions
from oeuvre_fast.io._pieces import Piece, bad_row, place, where

_ABSENT = -1  # the entry of an id that the file lacks
_OPPOSITES = {"0": "1", "-1": "1", "false": "true", "no": "yes"}


class Labels:
    """Its entries are in the order of their ids' hashes. Call `load` or `restore` before any row is joined.

    Attributes:
        sample, column: Where the kind of label is to be found.
        all: Every label, with any that the other rows take. They tell the task, as a log's first rows may have none.
        default: The label of the rows that have none in the file, if they are to take one.
        unlabelled: How many of the log's rows have had no label in the file.
    """

    def __init__(self, options: PredictionOptions, stop: Callable[[], bool] | None) -> None:
        assert options.labels and options.id
        # The flags for a file's layout are the log's.
        self._options = options = replace(options, format=None, delimiter=None, header=None, skip_lines=0)
        self._inputs = Inputs(str(options.labels), options, stop, None)
        self._pieces = self._inputs.pieces()
        self._head = Head(self._inputs, self._pieces)
        self.sample = self._head.sample()
        self.name, self._id = str(options.labels), self.sample.find(str(options.id), "id")
        self._others = [Field(spec.name, "ignored", key=spec.key) for spec in self.sample.fields({}, features=False)]
        is_list = self.sample.filled_names() == [self._id] or fold(options.target) == fold(self._id)
        if listed := self._label_of_listed() if is_list else None:
            self.sample = Sample([_block(options.target, listed)], True, self.sample.source, options)
        advice = ". If it only lists the positive rows, give " + option("label", self._id)
        self._listed, self.column = listed, self.sample.find(options.target, "label", otherwise=advice)
        self.warnings: dict[str, str] = {}  # each once, by its cause
        self.default, self.unlabelled, self._first_of_log = options.unlabelled, 0, ""

    def _label_of_listed(self) -> str:
        """A file of ids alone lists the rows of one class, and all other rows are of the other."""
        other, classes = fold(self._options.unlabelled or ""), self._options.classes
        rest = [name for name in classes if fold(name) != other]
        if label := rest[0] if (len(classes), len(rest)) == (2, 1) else _OPPOSITES.get(other):
            return label
        raise self.sample.source.error(
            f"it has only the ids in {quote(self._id)}. If those are of the positive rows, give "
            + option("unlabelled", "0")
            + ", or another label with "
            + option("classes", ...)
        )

    def load(self, spec: Field) -> None:
        """Read the whole file. `spec` is the field of its labels."""
        self.spec = spec
        rows, ids = self._read()
        if self._listed:
            rows.roles["target"] = self._given(self._listed, rows) * np.ones(len(rows))
        codes, labels = rows.roles["code"], rows.roles["target"]
        order = np.argsort(codes)[: np.count_nonzero(codes == codes)]  # NaN sorts last
        # The last entry is that of an absent id.
        self._codes, self._labels = np.append(codes[order], np.inf), np.append(labels[order], np.nan)
        self._ids, self._is_used = taken(ids, order), np.zeros(len(self._codes), bool)
        self._refuse_repeats(rows.places[order])
        self._checksum = zlib.crc32(self._labels.data, zlib.crc32(self._codes.data))
        self._default = np.nan if self.default is None else self._given(self.default, rows)
        others = np.full(0 if self.default is None else len(labels) + 1, self._default)  # too many to pass for a slip
        self.all = replace(rows, roles={"target": np.append(labels, others)})

    def _read(self) -> tuple[Rows, pa.Array]:
        parts, ids = [], []
        for part in self._parts():
            ids.append(part.roles.pop("id").cast(pa.large_string()))
            parts.append(part)
        return concatenate(parts), pa.concat_arrays(ids)

    def _parts(self) -> Iterator[Rows]:
        fields = [self.spec if one.name == self.spec.name and not self._listed else one for one in self._others]
        converter, files = Converter(fields, False, self._options, keys={"id": self._id}), self._inputs.files

        def convert(piece: Piece) -> Rows:
            origin, source = place(piece.file, 0), self._inputs.sources[piece.file]
            rows = converter.convert(piece.parse(converter.hints), origin, source)
            rows.notes += [(origin + line, note) for line, note in piece.notes]
            rows.roles["code"] = id_codes(rows.roles["id"])
            rows.refuse(np.isnan(rows.roles["code"]), Problem("the id is missing", self._id))
            return rows

        skipped = 0
        with closing(self._pieces):
            for rows in one_ahead(convert, chain((one for one, _ in self._head.blocks), filter(None, self._pieces))):
                if rows.problems and not self._options.skip_bad_rows:
                    raise bad_row(files, at := min(rows.problems), rows.problems[at], [])
                for at, note in rows.notes:
                    self.warnings.setdefault(note, f"{where(files, at)}: " + note)
                skipped += len(rows.problems)
                yield rows
        if self._head.failure:
            raise self._head.failure
        self._head.blocks.clear()
        if skipped:
            self.warnings["skipped"] = f"{self.name}: skipped {skipped:,} of its rows, which cannot be used"

    def _given(self, label: str, rows: Rows) -> float:
        """The code of a label from a flag. The `rows` take its spelling, if they have none."""
        converter = Converter([replace(self.spec, key=None)], False, replace(self._options, missing=[]))
        given = converter.convert(_block(self.spec.name, label), 0, self.sample.source)
        if not np.isfinite(code := given.roles["target"][0]):
            cause = f" cannot be one of the labels in {self.name}; name them all with "
            raise ReadError(option("unlabelled", label) + cause + option("classes", ...))
        rows.spellings = given.spellings | rows.spellings
        return float(code)

    def _refuse_repeats(self, places: np.ndarray) -> None:
        is_tied = self._codes[1:] == self._codes[:-1]
        tied = np.flatnonzero(is_tied | np.roll(is_tied, 1))
        tied = tied[np.argsort(places[tied])]
        entries = self._find(taken(self._ids, tied), self._codes[tied])
        if (again := _comes_again(entries)).any():
            entry = entries[again.argmax()]
            first, second = places[tied[entries == entry]][:2]
            cause = f"the id {quote(self._ids[entry].as_py())} is repeated from {where(self._inputs.files, first)}"
            raise bad_row(self._inputs.files, second, Problem(cause, self._id, ends_run=True), [])

    def _find(self, ids: pa.Array, codes: np.ndarray) -> np.ndarray:
        """Each id's entry. Its hash finds it, and its text confirms that, since two ids may share a hash."""
        entries, rows = np.full(len(codes), _ABSENT), np.argsort(codes)  # in order, the search stays in the cache
        at = np.searchsorted(self._codes[:-1], codes[rows])
        while (is_near := self._codes[at] == codes[rows]).any():
            rows, at = rows[is_near], at[is_near]
            is_same = floats(pc.equal(taken(self._ids, at), taken(ids, rows))) == 1
            entries[rows[is_same]] = at[is_same]
            rows, at = rows[~is_same], at[~is_same] + 1
        return entries

    # The log's rows, in the order of these calls

    def join(self, rows: Rows) -> None:
        """Give each row its label, or NaN."""
        ids = rows.roles.pop("id")
        if len(ids) and not self._first_of_log:
            self._first_of_log = ids[0].as_py() or ""
        rows.roles["entry"] = entries = self._find(ids, id_codes(ids))
        labels = self._labels[entries]
        rows.roles["target"] = np.where(np.isnan(labels), self._default, labels)
        rows.spellings = self.all.spellings | rows.spellings

    def screen(self, rows: Rows) -> None:
        """Call this after all other checks, so that a row that is skipped does not use up its label."""
        rows.refuse(np.isinf(rows.roles["target"]), Problem(f"its label in {self.name} cannot be read"))
        good = rows.good()
        found = np.flatnonzero(good.roles["entry"] != _ABSENT)
        entries = good.roles["entry"][found]
        again = self._is_used[entries] | _comes_again(entries)
        names = taken(self._ids, entries[again]).to_pylist()
        for at, name in zip(good.places[found[again]].tolist(), names, strict=True):
            rows.problems[at] = Problem(f"the id {quote(name)} is repeated from an earlier row", self._id)

    def use(self, rows: Rows) -> Rows:
        """Count these rows as read, and return those that have a label."""
        entries, has_label = rows.roles["entry"], ~np.isnan(rows.roles["target"])
        self._is_used[entries] = True
        self.unlabelled += int(np.isnan(self._labels[entries]).sum())
        return rows if has_label.all() else rows.take(has_label)

    def check_matched(self) -> None:
        """Call this at the end of the log."""
        if self.unlabelled and np.isnan(self._labels[self._is_used]).all():
            cause = f"no id in the log has a label in {self.name}"
            if self._first_of_log and len(self._ids):
                ours, theirs = quote(self._ids[0].as_py()), quote(self._first_of_log)
                cause += f". Ids must have the same text; the log has such as {theirs}, and that file such as {ours}"
            raise ReadError(cause)

    def count_share(self, state: State) -> None:
        """Take in the `state` that a worker ended with."""
        is_used = np.unpackbits(state["used"], count=len(self._is_used)).astype(bool)
        if len(again := np.flatnonzero((is_used & self._is_used)[:_ABSENT])):
            raise ReadError(f"the id {quote(self._ids[again[0]].as_py())} is repeated, in two of the log's files")
        self._is_used |= is_used
        self.unlabelled += state["unlabelled"]

    def state(self) -> State:
        used = np.packbits(self._is_used)
        return {"field": self.spec.state(), "checksum": self._checksum, "used": used, "unlabelled": self.unlabelled}

    def restore(self, state: State) -> None:
        if self._head.blocks:  # or else it is loaded, as it is for a shuffled log
            self.load(Field.restore(state["field"]))
        if self._checksum != state["checksum"]:
            raise ResumeError(
                f"cannot resume: the labels in {self.name} have changed since the saved run, "
                "so its rows may have other labels now. Start afresh, with another checkpoint"
            )
        self._is_used = np.unpackbits(state["used"], count=len(self._is_used)).astype(bool)
        self.unlabelled = state["unlabelled"]


def _block(column: str, label: str) -> RawBlock:
    return RawBlock(pa.RecordBatch.from_arrays([texts([label])], [column]), np.array([1]))


def _comes_again(values: np.ndarray) -> np.ndarray:
    """Whether each is the same as an earlier one."""
    again = np.zeros(len(values), bool)
    if not np.diff(np.sort(values)).all():  # far quicker than finding the places
        again[:] = True
        again[np.unique(values, return_index=True)[1]] = False
    return again
