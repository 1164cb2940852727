"""The one reader. It plans from a sample, passes over or stops at bad rows, shuffles, and resumes."""

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from oeuvre_fast._core.ahead import one_ahead
from oeuvre_fast._core.component import State
from oeuvre_fast._core.locking import Lock
from oeuvre_fast._core.settings import first_difference
from oeuvre_fast.encoding._errors import Message, ReadError, ResumeError, StoppedError, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._rows import Converter, EmptyRows, Problem, RawBlock, Rows, align, concatenate
from oeuvre_fast.io._files import Head, Inputs, Paths, Share
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._pieces import Located, Piece, bad_row, file_and_line, place, where
from oeuvre_fast.io._roles import Assignment, Roles

STATE_VERSION = 1

_BATCH_CELLS = 1 << 19
_MOST_WARNINGS = 50
_SKIPS_NAMED = 5
_COLUMN_OPTIONS = "target", "weight", "current", "previous", "ignore", "categorical", "numeric", "by"
_SETTINGS = {*asdict(Options()), "paths", "options", "resume", "append", "stop", "progress"}

B = TypeVar("B", bound=Located)
Parsed = tuple[Piece, Rows]
Event = Problem | EmptyRows | str


class BaseReader(Generic[B]):
    """An iterator of batches. Its counts, warnings and state always describe the batches given so far.

    Its `_assignment` gives the columns their `roles`, from which all else follows.
    """

    _assignment: Assignment

    def __init__(
        self,
        paths: Paths,
        options: Options,
        resume: Mapping[str, Any] | None = None,
        append: bool = False,
        stop: Callable[[], bool] | None = None,
        progress: Callable[[int, int | None], None] | None = None,
        share: Share | None = None,
    ):
        self.rows = 0
        self.skipped = 0
        self.stopped = False
        if resume is not None:
            options = replace(options, is_legacy=resume.get("options", {}).get("is_legacy", True))
        self._options = options
        self._lock = Lock()
        self._messages: dict[str, Message] = {}  # the warnings, each under a key by which it is given once
        self._has_named_a_skip = False
        self.roles = Roles(self._assignment, options, self._warn)
        self._inputs = Inputs(paths, options, stop, progress)
        if share:
            self._inputs.narrow_to(share)
        self._pieces, self._is_share = self._inputs.pieces(), bool(share)
        self._ready: deque[Parsed] = deque()  # read ahead
        self._failure: ReadError | None = None  # met while reading ahead, and raised in its turn
        self._piece: Piece | None = None
        self._place = 0  # everything up to here has been dealt with
        # Once it has reached an end, such as half a line, that may read otherwise later: its state from before that.
        self.settled: State | None = None
        self._shuffled: Rows | None = None
        self._order = np.empty(0, np.int64)  # the shuffled rows that are yet to be given
        try:
            saved = None if resume is None else self._checked(resume, append)
            if saved is None or options.shuffle:
                self._start(saved)
            elif append:
                self._load(saved)
            else:
                self._resume(saved)
        except BaseException:
            self._pieces.close()
            raise
        self._batches = self._run()

    def column(self, role: str) -> str | None:
        """The name of the column that has a role such as "weight" or "by", if there is one."""
        return self.roles.column(role)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> B:
        with self._lock:
            return next(self._batches)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _SETTINGS:
            raise AttributeError(f"a reader's {name} cannot be changed; make a new reader with the one you want")
        super().__setattr__(name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._inputs.live:
            raise TypeError("a reader of a pipe cannot be pickled, since a pipe cannot be read again")
        return type(self), (self._inputs.paths, self._options, self.state())

    def close(self) -> None:
        """Close the input. Counts, warnings and `state` stay as they are."""
        self._batches.close()
        self._pieces.close()

    @property
    def warnings(self) -> list[str]:
        """What the user should know, each thing once. The list grows at its end as rows are read."""
        return list(map(str, self.messages))

    @property
    def messages(self) -> list[Message]:
        """`warnings`, in each spelling."""
        return list(self._messages.values())

    @property
    def bytes_total(self) -> int | None:
        """The size of the files as stored, or None for a pipe."""
        return self._inputs.bytes_total

    @property
    def bytes_done(self) -> int:
        """Progress towards `bytes_total`. When shuffling, the share of rows that have been given."""
        share = 1.0 if self._shuffled is None else 1 - len(self._order) / max(len(self._shuffled), 1)
        return int(self._inputs.bytes_done * share)

    def state(self) -> State:
        """All that is needed to go on after the last batch given: JSON's types and NumPy arrays, in dicts and lists."""
        return self.roles.state() | {
            "version": STATE_VERSION,
            "reader": self._assignment.name,
            "options": asdict(self._options),
            "position": list(file_and_line(self._place)),
            "fingerprint": self._fingerprint(),
            "rows": self.rows,
            "skipped": self.skipped,
            "warnings": [[key, message.spellings] for key, message in self._messages.items()],
            "has_named_a_skip": self._has_named_a_skip,
            "settled": self.settled,
        }

    def plan(self) -> list[object]:
        """What it has made of its sample, to be compared with another reader's."""
        roles = self.roles
        learnt = roles.encoder and roles.encoder.columns(), roles.predictions and roles.predictions.current
        return [roles.converter.fields, roles.target and roles.target.names, *learnt]

    def _fingerprint(self) -> int:
        return self._piece.fingerprint(file_and_line(self._place)[1]) if self._piece else 0

    def _warn(self, text: str, at: int | None = None, key: str | None = None) -> None:
        key = key or str(text)
        if len(self._messages) >= _MOST_WARNINGS:
            self._messages.setdefault("", Message("there are more warnings, which are not shown"))
        elif key not in self._messages:
            self._messages[key] = Message(text if at is None else f"{where(self._inputs.files, at)}: " + text)

    def check_whole(self) -> None:
        """Call this once all the files have been read."""
        if self.roles.labels:
            self.roles.labels.check_matched()
        if not self.rows:
            raise self._inputs.sources[0].error("no row can be used; " + self.messages[-1])

    # Reading on several workers. Each appends one share to this reader's first state, so all keep to one plan.

    def shares(self) -> list[Share]:
        return self._inputs.shares()

    def count_share(self, state: State) -> None:
        """Take in what a worker's reader ended with."""
        self.rows, self.skipped = self.rows + state["rows"], self.skipped + state["skipped"]
        for key, message in state["warnings"]:
            self._warn(Message.restore(message), key=key)
        self.roles.count_share(state["learnt"])

    # Starting

    def _start(self, saved: State | None) -> None:
        head = Head(self._inputs, self._pieces)
        self._failure, sample = head.failure, head.sample()
        self.roles.assign(sample, saved)
        reusable = head.suits(self.roles.converter.hints)
        self._ready.extend(
            self._convert(piece, block) if reusable else self._parsed(piece) for piece, block in head.blocks
        )
        if self._options.shuffle:
            self._shuffle(saved)
            return
        last = np.concatenate([rows.places for _, rows in self._ready])[sample.rows - 1]
        parts = [rows.take(slice(np.searchsorted(rows.places, last, "right"))).good() for _, rows in self._ready]
        self.roles.fit(concatenate(parts), sample.complete, None if self._inputs.live else self._read_ahead)

    def _read_ahead(self, roles: Collection[str] = ("target",)) -> Iterator[Rows]:
        """Every row's values in these roles, from a second reading."""
        inputs, whole = self._inputs.again(), self.roles.converter
        fields = [spec if spec.role in roles else Field(spec.name, "ignored", key=spec.key) for spec in whole.fields]
        converter = Converter(fields, whole.sparse, self._options)
        try:
            with closing(inputs.pieces()) as pieces:
                for piece in filter(None, pieces):
                    yield converter.convert(piece.parse(converter.hints), 0, inputs.sources[piece.file])
        except StoppedError:
            raise
        except ReadError:
            return  # the run itself will meet this, after the rows before it

    def _shuffle(self, saved: State | None) -> None:
        self._ready = deque(list(self._converted()))
        everything = concatenate([rows.good() for _, rows in self._ready], "C")  # to be taken row by row
        self.roles.fit(everything, True, None)
        kept = [rows.places for rows in self._good_rows(1 << 62)]
        self._shuffled = everything
        order = np.searchsorted(everything.places, np.concatenate(kept)) if kept else self._order
        # RandomState's sequence is frozen, so a seed gives the same order under every NumPy.
        self._order = np.random.RandomState(self._options.seed).permutation(order)
        if saved is not None:
            if saved["fingerprint"] != self._fingerprint():
                raise ResumeError("cannot resume: the data is not the same as in the saved run")
            self._load(saved)
            self._order = self._order[self.rows :]

    # Resuming

    def _checked(self, state: Mapping[str, Any], append: bool) -> State:
        if state.get("version") != STATE_VERSION or state.get("reader") != self._assignment.name:
            raise ResumeError("cannot resume: the state is from another kind of reader, or from a later release")
        if append and self._options.shuffle:
            raise ResumeError(option("append") + " does not go with " + option("shuffle"))
        now = asdict(self._options)
        was = {name: state["options"].get(name, default) for name, default in asdict(type(self._options)()).items()}
        was["is_legacy"] = now["is_legacy"]
        was["skip_bad_rows"] = now["skip_bad_rows"] or was["skip_bad_rows"]  # it may be turned on, to get past a row
        columns = [spec["name"] for spec in state["fields"]]
        if found := first_difference(_respelt(was, columns), _respelt(now, columns)):
            name = str(found.path[0])
            old, new = ("not given" if side[name] is None else repr(side[name]) for side in (was, now))
            raise ResumeError("cannot resume: " + option(name, ...) + f" was {old} in the saved run, and is {new} now")
        return copy.deepcopy(dict(state))

    def _load(self, saved: State) -> None:
        self.rows, self.skipped = saved["rows"], saved["skipped"]
        self._messages = {key: Message.restore(message) for key, message in saved["warnings"]}
        # An earlier release's state shows it only by the keys of its warnings.
        self._has_named_a_skip = saved.get("has_named_a_skip", any(key.startswith("skipped") for key in self._messages))
        self.roles.restore(saved)

    def _resume(self, saved: State) -> None:
        settled, ahead = saved.get("settled"), deque[Piece]()
        if not self._finds(settled or saved, ahead, keep=False):
            cause = f"cannot resume: the data does not start with the {saved['rows']:,} rows of the saved run"
            advice = "; if these rows follow on from those, use " + option("append") if self._inputs.live else ""
            raise ResumeError(cause + advice)
        if settled and saved["rows"] > settled["rows"] and self._finds(saved, ahead, keep=True):
            self.settled = settled
        elif settled:
            if given := saved["rows"] - settled["rows"]:
                again = f"the file has grown from half a line, so the last {given:,} of the rows given come again"
                settled["warnings"].append([again, Message(again).spellings])
            saved = settled
        self._load(saved)
        file, line = saved["position"]
        if line:
            self._piece = next(piece for piece in ahead if (piece.file, piece.last) >= (file, line))
            self._place = place(file, line)
        self._ready.extend(map(self._parsed, ahead))

    def _finds(self, saved: State, ahead: deque[Piece], keep: bool) -> bool:
        """Whether the input starts as the saved run's did. `ahead` gets the last piece read, or with `keep` all."""
        file, line = saved["position"]
        if not line:
            return True
        while not ahead or (ahead[-1].file, ahead[-1].last) < (file, line):
            if not keep:
                ahead.clear()
            if not (piece := next(filter(None, self._pieces), None)):
                return False
            ahead.append(piece)
        piece = ahead[-1]
        return piece.file == file and line >= piece.first and piece.fingerprint(line) == saved["fingerprint"]

    # Reading

    def _convert(self, piece: Piece, block: RawBlock) -> Parsed:
        rows = self.roles.convert(block, place(piece.file, 0), self._inputs.sources[piece.file])
        rows.notes += [(place(piece.file, line), note) for line, note in piece.notes]
        return piece, rows

    def _converted(self) -> Iterator[Parsed]:
        while self._ready:
            yield self._ready.popleft()
        if self._failure:
            raise self._failure
        pieces = filter(None, self._pieces)
        yield from map(self._parsed, pieces) if self._inputs.live else one_ahead(self._parsed, pieces)

    def _parsed(self, piece: Piece) -> Parsed:
        return self._convert(piece, piece.parse(self.roles.converter.hints))

    def _good_rows(self, size: int) -> Iterator[Rows]:
        """Runs of at most `size` usable rows. Whatever lies before a run's end is dealt with before it is given."""
        for piece, rows in self._converted():
            if place(piece.file, piece.last) > self._place:
                self._mark_settled(piece)
            good = self.roles.screen(rows, is_first=not self.rows + self.skipped)
            events: list[tuple[int, Event]] = [*rows.empty.items(), *rows.notes, *rows.problems.items()]
            pending = deque(sorted((event for event in events if event[0] > self._place), key=lambda event: event[0]))
            fatal = next((at for at, event in pending if self._is_fatal(event)), None)
            end = place(piece.file, piece.last) if fatal is None else fatal - 1
            first, last = np.searchsorted(good.places, [self._place, end], "right").tolist()
            for start in range(first, last, size):
                run = good.take(slice(start, min(start + size, last)))
                self._advance(piece, int(run.places[-1]), pending)
                if len(run := self.roles.labels.use(run) if self.roles.labels else run):
                    yield run
            if end >= max(place(piece.file, piece.first), self._place):
                self._advance(piece, end, pending)
            if fatal is not None:
                raise bad_row(
                    self._inputs.files, fatal, rows.problems[fatal], [note for at, note in rows.notes if at == fatal]
                )

    def _mark_settled(self, piece: Piece) -> None:
        self.settled = None
        if piece.unsettled and piece.file == len(self._inputs.sources) - 1 and not self._options.shuffle:
            self.settled = self.state()

    def _is_fatal(self, event: Event) -> bool:
        return isinstance(event, Problem) and (event.ends_run or not (event.expected or self._options.skip_bad_rows))

    def _advance(self, piece: Piece, to: int, pending: deque[tuple[int, Event]]) -> None:
        while pending and pending[0][0] <= to:
            at, event = pending.popleft()
            if isinstance(event, str):
                self._warn(event, at, key=f"{piece.file} {event}")
            elif isinstance(event, Problem):
                self._skip(event, at)
            elif self.column("current"):
                missing = Problem("the row is empty, so a loss is missing", expected=True)
                self._skip(missing, place(piece.file, event.first), event.rows)
            else:
                self._warn("the row is empty; such rows are passed over", place(piece.file, event.first))
        self._piece, self._place = piece, to

    def _skip(self, problem: Problem, at: int, rows: int = 1) -> None:
        self.skipped += rows
        if problem.expected:
            self._warn(problem.cause + "; such rows are skipped and counted", at)
        elif self.skipped <= _SKIPS_NAMED or not self._has_named_a_skip:
            self._has_named_a_skip = True
            column = f" in column {quote(problem.column)}" if problem.column else ""
            self._warn(f"skipped, because{column} " + problem.cause, at, key=f"skipped {self.skipped}")

    def _shuffled_rows(self, everything: Rows, size: int) -> Iterator[Rows]:
        while len(self._order):
            index, self._order = self._order[:size], self._order[size:]
            yield everything.take(index)

    def _run(self) -> Any:
        size = max(_BATCH_CELLS // max(self.roles.row_entries, 8), 16)
        try:
            for rows in self._good_rows(size) if self._shuffled is None else self._shuffled_rows(self._shuffled, size):
                batch = self._assignment.batch.of(rows.places, self._inputs.files, self.roles.read(rows))
                self.rows += len(rows)
                yield batch
                self._inputs.check_stop()
            for name in self._inputs.empty:
                self._warn(f"{name} is empty")
            if not self._is_share:
                self.check_whole()
        except StoppedError:
            self.stopped = True
        finally:
            self._pieces.close()


def _respelt(options: State, columns: list[str]) -> State:
    """The options, with each column that they name spelt as the file spells it."""

    def respell(given: str | list[str] | None) -> object:
        return [respell(name) for name in given] if isinstance(given, list) else given and align([given], columns)[0]

    return options | {name: respell(options[name]) for name in _COLUMN_OPTIONS}
