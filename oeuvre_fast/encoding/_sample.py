"""Decide what each column is, from a sample of the first rows."""

import csv
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oeuvre_fast._inputs.arrow import distinct, integers_as_text, is_text, select
from oeuvre_fast._inputs.values import EXACT_INTEGERS, TRUTHS, column_names
from oeuvre_fast.encoding._cells import (
    Cells,
    cast,
    days,
    find_order,
    fold,
    is_number,
    number,
    plain_numbers,
    tidy,
    time_of_day,
)
from oeuvre_fast.encoding._errors import ReadError, listing, option, quote
from oeuvre_fast.encoding._fields import ColumnOptions, Field, position
from oeuvre_fast.encoding._rows import Hints, Origin, RawBlock, align, check_width, unnamed

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 1 << 21
_LOOKED_AT = 2_000  # cells of a column that decide its kind
_EXAMPLES = 20  # only so many cells are sure to have come as text; see `first_hints`
_PROOFREAD = 100  # cells of a column of numbers in which signs of identifiers are sought
_FEW_VALUES = 30
_SHOWS_REPEATS = 2_000  # values, of a column that has more to come
_ID_DIGITS = 5
_REASONS_GIVEN = 10
_FEW_WORDS = 200
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # may be a thousand and more
_ROW_NUMBERS = re.compile(r"(unnamed: ?0|column 0|id|idx|index|row[ _]?(id|no|number|names)?|no\.?|#|step)")

# Signs that a column which is mostly numbers holds identifiers, and not a quantity.
_RARE = 0.05  # a smaller share of words among numbers is taken for slips of the hand
_SEVERAL = 5
_LETTER_AND_DIGIT = re.compile(r"[^\W\d_].*\d|\d.*[^\W\d_]", re.DOTALL)
_PREFIXED = re.compile(r"[A-Z]+[0-9]{4,}")  # as a cancelled invoice has, among plain numbers
_ODD = re.compile(r"\n[+-]?(?:0\d|\d{16}|\d*[.,]\d*[1-9]0+\n|\d+[eE]\d)")
_LONG = re.compile(r"-?[0-9]{16,39}")
_PADDED = re.compile(r"0[0-9]{2,}")  # two digits are more often a month or an hour


def sample_rows(columns: int) -> int:
    """How many of a table's first rows make the sample."""
    return min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // max(columns, 1), 20))


class Sample:
    """The first rows, by column. `complete` says that there are no others."""

    def __init__(self, blocks: list[RawBlock], complete: bool, source: Origin, options: ColumnOptions):
        self._is_typed, self.listed, self.target = blocks[0].is_typed, blocks[0].listed, blocks[0].target
        self.rows = sum(len(block.lines) for block in blocks)
        self.complete = complete
        self.source, self.options = source, options
        self.header, self.keyed, self.sparse = blocks[0].header, blocks[0].keyed, blocks[0].sparse is not None
        self._cells = Cells(options.missing, options.is_legacy)
        self._arrays: dict[str, list[pa.Array]] = {}
        for block in blocks:
            for name, array in zip(align(block.table.schema.names, self._arrays), block.table.columns, strict=True):
                if self.keyed or block is blocks[0] or name in self._arrays:
                    self._arrays.setdefault(name, []).append(array)
            check_width(len(self._arrays), source, self.rows if self.keyed else 0)
        self._keys = column_names(self._arrays) if self.keyed else {}
        self._arrays = {name: self._arrays[key] for name, key in self._keys.items()} or self._arrays
        self._declared = blocks[0].declared
        self.names = list(self._arrays)

    def find(self, column: str, flag: str, may_come: bool = False, otherwise: str = "") -> str:
        """The column that the user means, by name in any letter case or by position. A JSON key `may_come` later.

        `otherwise` ends the message if there is none.
        """
        found = [name for name in self.names if name == column] or [n for n in self.names if fold(n) == fold(column)]
        index = position(column)
        if not found and index is not None:
            names = self.filled_names()
            hint = "" if self.header else "; if it is a name in the first line, use " + option("header")
            if not -len(names) <= index < len(names):
                raise self.source.error(
                    option(flag, index) + f" is out of range: there are {len(names):,} columns" + hint
                )
            return names[index]
        if not found and may_come and self.keyed:
            self.names.append(column)
            self._arrays[column] = []
            return column
        if not found:
            raise self.source.error(
                f"there is no column {quote(column)} for " + option(flag, ...) + "; " + self.advice() + otherwise
            )
        if len(found) > 1 or any(name.startswith(f"{found[0]} (column ") for name in self.names):
            raise self.source.error(
                f"several columns are called {quote(column)}; give " + option(flag, ...) + " a position"
            )
        return found[0]

    def find_all(self, columns: str, flag: str) -> list[str]:
        """The column of this very name, or else those that it lists as a line of CSV does."""
        is_one = fold(columns) in map(fold, self.names)
        listed = [] if is_one else next(csv.reader([tidy(columns)], skipinitialspace=True))
        return [self.find(column, flag) for column in listed or [columns]]

    def column(self, name: str, like: Field | None = None) -> np.ndarray:
        """Its cells as numbers, or as the codes of labels `like` those of this field."""
        cells, arrays = self._cells, self._arrays[name]
        if like and like.kind == "label":
            return np.concatenate([cells.codes(array, like.decimal, like.match) for array in arrays])
        return np.concatenate([cells.numbers(array, like.decimal if like else None) for array in arrays])

    def values(self, name: str) -> list[str]:
        """Its distinct cells, as text."""
        return list(self._texts(name, self.rows, floats=True))

    def filled_names(self) -> list[str]:
        """Those of the columns, less any that a separator at the end of each line makes."""
        names = list(self.names)
        while len(names) > 1 and names[-1] == unnamed(len(names) - 1) and self.is_empty(names[-1]):
            names.pop()
        return names

    def advice(self) -> str:
        if not self.header:
            return "no header with it was found, so give a position from 0 (-1 is the last) or " + option("header")
        advice = f"the columns are {listing(self.names, 30)}"
        return advice + ("; if those are several, use " + option("delimiter", ...) if len(self.names) == 1 else "")

    def is_empty(self, name: str) -> bool:
        return not any(self._tally(name)[1:])

    def _tally(self, name: str) -> tuple[list[str], int, Counter[str]]:
        """Some of a column's plain numbers as text, how many it has, and a count of its other cells."""
        examples: list[str] = []
        words: Counter[str] = Counter()
        numbers = rows = 0
        for part in _in_steps(self._arrays[name]):
            rows += len(part)
            if known := _among(words, part):
                words.update(known)
                part = part[:0]
            elif (values := cast(part)) is not None and (part.type != pa.string() or not np.isnan(values).any()):
                numbers += int(np.count_nonzero(~np.isnan(values)))
            else:
                texts, indices = distinct(part)
                texts = pc.ascii_trim_whitespace(texts)
                plain, counts = np.append(plain_numbers(texts), False), np.bincount(indices, minlength=len(texts) + 1)
                for text, count in zip(select(texts, ~plain[:-1]).to_pylist(), counts[~plain].tolist(), strict=False):
                    words[text] += count
                numbers += int(counts[plain].sum())
                part = pc.ascii_trim_whitespace(select(part, plain[indices])) if plain.any() else part[:0]
            if part.type == pa.string():
                examples += part.slice(0, _EXAMPLES - len(examples)).to_pylist()
            if rows % _LOOKED_AT == 0 and (2 * numbers >= _LOOKED_AT or len(words) >= _FEW_WORDS):
                break
        return examples, numbers, Counter({text: n for text, n in words.items() if not self._cells.is_missing(text)})

    def respell(self, fields: list[Field], names: list[str]) -> list[Field]:
        """Another table's fields, with the decimal marks and the order of dates that these columns show."""
        tallies = [self._tally(name) if name in self._arrays else ([], 0, Counter()) for name in names]
        votes = [_vote(examples, list(filter(is_number, words))) for examples, _, words in tallies]
        votes = [vote if spec.kind in ("number", "mixed") else None for spec, vote in zip(fields, votes, strict=True)]
        respelt = []
        for spec, name, decimal in zip(fields, names, self._decimals(votes), strict=True):
            shown = find_order(self._arrays.get(name, ())) if spec.order not in (None, "ymd") else None
            order = spec.order and (self.options.date_order or (shown if shown != "either" else None) or spec.order)
            respelt.append(replace(spec, decimal=decimal, order=order))
        return respelt

    def _decimals(self, shown: list[str | None]) -> list[str | None]:
        """Each column's decimal mark. One that shows none has that of most of the others."""
        usual = next(iter(Counter(filter(None, shown)).most_common(1)), [None])[0]
        return ["." if self.sparse else self.options.decimal or mark or usual for mark in shown]

    def numeric_names(self) -> list[str]:
        """The columns of numbers, less any that counts the rows."""
        tallies = {name: self._tally(name) for name in self.names}
        names = [name for name, (_, n, words) in tallies.items() if n or any(map(is_number, words))]
        return [name for name in names if not self._counts_rows(Field(name, "number"))] or names

    def fields(self, roles: dict[str, str], features: bool = True, grows: bool = False) -> list[Field]:
        """A field for each column. `roles` names those that are not features. What `grows` has room for any IDs."""
        options, self._grows = self.options, grows
        told = {} if features else {name: "ignored" for name in self.names if name not in roles}
        for flag, kind in (("numeric", "number"), ("categorical", "category"), ("ignore", "ignored")):
            for column in getattr(options, flag):
                name = self.find(column, flag, may_come=True)
                if kind == "ignored" and name in roles:
                    raise ReadError(f"column {quote(name)} is the {roles[name]}, so it cannot be ignored")
                told[name] = kind
        for name in self.names:  # pandas writes an index under this name if a column has its own
            if name.startswith("__index_level_") and any(self._arrays[name] == self._arrays[other] for other in roles):
                told.setdefault(name, "ignored")
        fields = [self._field(name, roles.get(name, "feature"), told.get(name)) for name in self.names]
        for field, decimal in zip(fields, self._decimals([field.decimal for field in fields]), strict=True):
            field.key, field.decimal = self._keys.get(field.name), decimal
            field.is_text = self._is_typed and field.role == "target" and self._has_text(field.name)
        used = [field for field in fields if field.used and field.role == "feature"]
        spare = len(used) - 1  # an only feature is kept, whatever it looks like
        for field in used:
            if spare and field.name not in told and self._counts_rows(field):
                field.kind, field.remark = "ignored", "row numbers; keep them with " + option("numeric", field.name)
                spare -= 1
        return fields

    def check_has_features(self, fields: list[Field]) -> None:
        if not any(spec.used and spec.role == "feature" for spec in fields):
            reasons = [f"{quote(spec.name)} is left out (" + spec.why_unused + ")" for spec in fields if not spec.used]
            why = reasons[0] if reasons else self.advice()
            for reason in reasons[1:_REASONS_GIVEN]:
                why += ", " + reason
            if (more := len(reasons) - _REASONS_GIVEN) > 0:
                why += f", and so are {more:,} more"
            raise self.source.error("no column is left to predict the target from; " + why)

    def _field(self, name: str, role: str, told: str | None) -> Field:
        if told == "ignored":
            return Field(name, told)
        examples, numbers, words = self._tally(name)
        typed = [text for text in words if is_number(text)]
        decimal = _vote(examples, typed)
        numbers += sum(words.pop(text) for text in typed)
        if role not in ("feature", "target"):
            return Field(name, "number", role, decimal)
        task = self.options.task if role == "target" else None
        kind = told or ("number" if task == "regression" else self._declared.get(name))
        if kind == "category" or (role == "target" and self.options.classes):
            return self._coded(name, role, decimal)
        if role == "feature" and words and all(fold(word) in TRUTHS for word in words):
            return Field(name, "number", role, decimal)
        if task in ("binary", "multiclass") and not told and numbers > words.total():
            if _are_common(words, numbers):
                return self._coded(name, role, decimal)
            return Field(name, "label", role, decimal, match="numeral")
        if kind or (self.sparse and numbers > words.total()):
            return Field(name, "number", role, decimal)
        has_typed_labels = role == "target" and self._is_typed and _are_common(words, numbers)
        if numbers > words.total() and not has_typed_labels:
            return self._mostly_numbers(Field(name, "number", role, decimal), numbers, words)
        if role == "target":
            return self._coded(name, role)
        if not numbers and not words and not (self._is_typed and self._texts(name, _LOOKED_AT)):
            is_spare = name == unnamed(self.names.index(name)) and (self.header or name == self.names[-1])
            return Field(name, "empty", remark="empty") if self.complete or is_spare else Field(name, "mixed")
        return self._text_field(name, words)

    def _mostly_numbers(self, field: Field, numbers: int, words: Counter[str]) -> Field:
        """`field` is for a quantity, and stands unless the cells prove to be identifiers."""
        name = field.name
        if _are_common(words, numbers) and _look_like_codes(words) and self._is_whole(field):
            if field.role == "feature" and self._is_too_varied(name, self._texts(name, _LOOKED_AT, floats=True)):
                return _too_varied(name)
            return self._as_codes(field, f"many of its cells are not numbers, such as {quote(min(words))}")
        texts = self._texts(name, _PROOFREAD)
        if field.role == "feature" and (unsettled := self._unsettled(field, texts)):
            return unsettled
        if not _any_odd(texts):
            return field
        first = self._texts(name, _EXAMPLES)
        if long := _rounded(first):
            counts = self._texts(name, _LOOKED_AT)
            if 2 * len(counts) <= counts.total():
                return self._as_codes(field, f"its values repeat, and a float would round {long}")
        seems_binary = field.role == "target" and len({number(text, field.decimal) for text in first}) <= 2
        if seems_binary and (pair := _merged(first, field.decimal, self._cells)):
            return self._as_codes(field, f"it has both {quote(pair[0])} and {quote(pair[1])}")
        if doubt := self._doubt(texts, field.decimal):
            remedy = "for identifiers use " + option("categorical", name)
            field.remark = f"{quote(name)} is read as numbers, {doubt}; " + remedy
        return field

    def _doubt(self, texts: Counter[str], decimal: str | None) -> str | None:
        """What is lost by reading these cells as numbers, if anything."""
        if long := _rounded(texts):
            return f"so {long} is rounded"
        if len(texts) <= _FEW_VALUES and (pair := _merged(texts, decimal, self._cells)):
            return f"so {quote(pair[0])} and {quote(pair[1])} are the same"
        code = _padded(texts)
        return code and f"though {quote(code)} starts with a zero"

    def _is_whole(self, field: Field) -> bool:
        return not np.any(self._numbers(field) % 1)

    def _numbers(self, field: Field) -> np.ndarray:
        values = self.column(field.name, field)
        return values[np.isfinite(values)]

    def _texts(self, name: str, rows: int, floats: bool = False) -> Counter[str]:
        """A count of the cells in the first `rows`. Floats have lost their spelling, so they count only if asked."""
        texts: Counter[str] = Counter()
        for array in self._arrays[name]:
            part, rows = integers_as_text(array[:rows]), rows - len(array)
            if is_text(part) or floats:
                cells = (part if is_text(part) else part.cast(pa.string())).to_pylist()
                texts.update(map(str.strip, filter(None, cells)))
            if rows <= 0:
                break
        return texts

    def _text_field(self, name: str, words: Counter[str]) -> Field:
        some = list(words)[:100]
        if 2 * sum(time_of_day(text) is not None for text in some) > len(some):
            return Field(name, "time")
        orders = [self.options.date_order] if self.options.date_order else ["dmy", "mdy"]
        if 2 * sum(any(days(text, order) is not None for order in orders) for text in some) > len(some):
            order = self.options.date_order or find_order(self._arrays[name])
            if order is None:
                example = next((text for text in words if days(text, "dmy") != days(text, "mdy")), some[0])
                raise ReadError(
                    f"{self.source.name}, column {quote(name)}: {quote(example)} could have the day or the month "
                    "first; use " + option("date_order", "dmy") + " or " + option("date_order", "mdy"),
                    self.source.name,
                    column=name,
                )
            return Field(name, "date", order=order)
        return _too_varied(name) if self._is_too_varied(name, words) else self._coded(name, "feature")

    def _is_too_varied(self, name: str, texts: Counter[str]) -> bool:
        """A few slots cannot hold values that seldom repeat. With a slot for each, it is enough that some do."""
        seldom_repeat = texts.total() >= 100 and len(texts) > 0.95 * texts.total()
        if not (seldom_repeat and self._grows):
            return seldom_repeat
        codes = np.concatenate([self._cells.codes(array, None, "key") for array in self._arrays[name]])
        codes = codes[~np.isnan(codes)]
        return (self.complete or len(codes) >= _SHOWS_REPEATS) and len(np.unique(codes)) == len(codes)

    def _unsettled(self, field: Field, texts: Counter[str]) -> Field | None:
        """A few cells of text that happen to be all digits may be IDs, whose next one has a letter."""
        if self.complete or self.rows >= _EXAMPLES or not texts or not all(map(str.isdecimal, texts)):
            return None
        is_long = min(map(len, texts)) >= _ID_DIGITS
        has_numbers = self._is_typed and not all(map(self._has_text, self.names))  # so its text is meant as text
        if has_numbers and (is_long or _padded(texts)):
            return self._coded(field.name, field.role)
        return replace(field, kind="mixed") if is_long or self.keyed else None

    def _has_text(self, name: str) -> bool:
        return any(map(is_text, self._arrays[name])) and name not in self.listed

    def _coded(self, name: str, role: str, decimal: str | None = None, remark: str = "") -> Field:
        is_exact = self._is_typed or name in self.listed
        if role != "target":
            return Field(name, "category", role, decimal, remark=remark, match="exact" if is_exact else "key")
        codes = [Cells([]).code(label, None, "label") for label in self.options.classes]
        is_exact |= len(set(codes)) < len(codes) or bool(np.isnan(codes).any())
        return Field(name, "label", role, decimal, remark=remark, match="verbatim" if is_exact else "label")

    def _as_codes(self, field: Field, reason: str) -> Field:
        remedy = "for a quantity use " + option("numeric", field.name)
        return self._coded(
            field.name, field.role, field.decimal, f"{quote(field.name)} is read as text, since {reason}; " + remedy
        )

    def _counts_rows(self, field: Field) -> bool:
        """An index: it counts up from 0 or 1 in the first column, or has an index's name and never repeats."""
        named = self.header and bool(_ROW_NUMBERS.fullmatch(fold(field.name)) or field.name == "__index_level_0__")
        if field.kind != "number" or not (named or field.name == self.names[0]) or not self._arrays[field.name]:
            return False
        values = self._numbers(field)
        if named:
            return bool(np.all(values % 1 == 0)) and len(np.unique(values)) > 0.99 * len(values)
        steps = np.diff(values)  # a few may be larger, where a row is bad or was deleted
        return len(values) >= 10 and values[0] in (0, 1) and bool(steps.min() == 1 and np.mean(steps == 1) > 0.9)


def _too_varied(name: str) -> Field:
    return Field(name, "ignored", remark="different in every row; keep it with " + option("categorical", name))


def _among(words: Counter[str], part: pa.Array) -> Counter[str]:
    """A count of the cells, if they are all among a few known words. That spares trying them as numbers."""
    if not 0 < len(words) < _FEW_WORDS or part.type != pa.string():
        return Counter()
    texts, indices = distinct(part)
    counts: Counter[str] = Counter()
    for text, count in zip(texts.to_pylist(), np.bincount(indices).tolist(), strict=False):
        counts[text.strip(string.whitespace)] += count
    return counts if counts.keys() <= words.keys() else Counter()


def _in_steps(arrays: list[pa.Array]) -> Iterator[pa.Array]:
    """The arrays, cut at each multiple of `_LOOKED_AT` rows, so that a tally stops at one row however they came."""
    done = 0
    for array in arrays:
        while len(array):
            size = _LOOKED_AT - done % _LOOKED_AT
            yield array[:size]
            done, array = done + min(size, len(array)), array[size:]


def first_hints(block: RawBlock, hints: Hints) -> Hints:
    """The columns that start with enough plain numbers for the rest of the sample to be parsed as numbers."""
    if len(block.lines) < _EXAMPLES:
        return hints
    starts = zip(block.table.schema.names, map(cast, block.table.slice(0, _EXAMPLES).columns), strict=True)
    exact = (name for name, values in starts if values is not None and np.abs(values).max() < EXACT_INTEGERS)
    return hints._replace(numeric=frozenset(map(fold, exact)))


def _vote(plain: list[str], typed: list[str]) -> str | None:
    """The decimal mark that reads more of these numbers, if either does."""
    votes = sum("." in text and not _GROUPED.fullmatch(text) for text in plain)
    votes += sum((number(text, ".") is not None) - (number(text, ",") is not None) for text in typed)
    return "." if votes > 0 else "," if votes < 0 else None


def _are_common(words: Counter[str], numbers: int) -> bool:
    """Whether there are too many `words` beside so many numbers, or too many alike, for them to be slips."""
    is_series = sum(bool(_PREFIXED.fullmatch(word)) for word in words) >= _SEVERAL
    return is_series or words.total() >= max(_SEVERAL, _RARE * (numbers + words.total()))


def _look_like_codes(words: Iterable[str]) -> bool:
    """A few words with no digit, such as "unknown", more likely stand for missing numbers."""
    return any(count >= _SEVERAL or _LETTER_AND_DIGIT.search(word[:100]) for count, word in enumerate(words, 1))


def _any_odd(texts: Iterable[str]) -> bool:
    """Whether a number is spelt as 007, 3.10 or 1e5 is, or is long. This quickly clears most quantities."""
    return bool(_ODD.search("\n".join(["", *texts, ""])))


def _rounded(texts: Iterable[str]) -> str | None:
    """A whole number that a float cannot hold, if there is one."""
    return next((text for text in filter(_LONG.fullmatch, texts) if int(text) != float(text)), None)


def _padded(texts: Iterable[str]) -> str | None:
    """A whole number with a leading zero, as a postcode may have, if there is one."""
    return next(filter(_PADDED.fullmatch, texts), None)


def _merged(texts: Iterable[str], decimal: str | None, cells: Cells) -> tuple[str, str] | None:
    """Two labels that are one number, as 3.1 and 3.10 are, if there are such."""
    seen: dict[float, str] = {}
    for text in texts:
        if not cells.is_missing(text) and (value := number(text, decimal)) is not None:
            first = seen.setdefault(value, text)
            if first != text and cells.code(first, decimal, "label") != cells.code(text, decimal, "label"):
                return first, text
    return None
