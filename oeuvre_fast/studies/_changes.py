"""What changed between two runs of a study, and whether anything is surely worse."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc, stdtrit

from oeuvre_fast._core.settings import number
from oeuvre_fast._display.tables import TextTable, as_text
from oeuvre_fast.studies._measures import FIRST_RUNS, standard_error
from oeuvre_fast.studies._plan import TUNED
from oeuvre_fast.studies._report import LABELS
from oeuvre_fast.studies._storage import Fields, Settings, seeds_of
from oeuvre_fast.studies._tables import LATE, Key, TableRow, key_of, runs_by_row

_ALPHA = 0.05  # that any interval misses. Only the half on the bad side can give a false verdict
_OUTLIER_SHARE = 0.2  # the tests that huge losses cannot hide from may add this share of it
TOLERANCE = 0.001  # runs in pairs are so alike that the least harmless change would surely show
_OTHER_STEPS = 0.05  # the share of a measure by which it may depend on the steps that are scored
_PERIODS = {"whole run": "", "second half": LATE}
_SCHEMA = pa.schema(
    dict.fromkeys(["stream", "learner", "estimator", "measure", "period"], pa.string())
    | dict.fromkeys(["old", "new", "change", "lower", "upper"], pa.float64())
    | {"paired": pa.bool_(), "runs": pa.int64(), "runs_worse": pa.int64(), "worse": pa.bool_()}
)


class Change(NamedTuple):
    measure: str
    period: str
    old: float
    new: float
    error: float  # the standard error of their difference
    runs: int
    differences: np.ndarray | None = None  # by seed, if the runs are paired
    is_retuned: bool = False  # whether a tuned estimator chose another setting
    old_error: float = np.inf  # the older mean's, were it of `runs` runs, if they are not paired


class Side:
    """One study's results, by name."""

    def __init__(self, results: Fields) -> None:
        summary, self.seeds = results["summary"], np.array(seeds_of(results["settings"]))
        self.rows = {key_of(row): row for row in summary.to_pylist()}
        late = {key_of(row): row for row in results["second_half"].to_pylist()}
        self.periods = dict(zip(_PERIODS, (self.rows, late), strict=True))
        runs = results.get("first_runs") if results.get("runs") is None else results["runs"]  # a pickle may lack either
        # Formats 1 and 2 have no run's true loss, and gave every scored step the same weight.
        self.runs = runs_by_row(summary, runs) if runs is not None and "true_loss" in runs.column_names else None
        self._over_time, self._diverged = results["over_time"], results["diverged"].to_pylist()

    def over_time(self, key: Key) -> pa.Table:
        points = len(self._over_time) // len(self.rows)
        return self._over_time.slice(list(self.rows).index(key) * points, points)

    def diverged(self, key: Key, seeds: np.ndarray) -> np.ndarray:
        """1 or 0 for each seed."""
        failed = [row["seed"] for row in self._diverged if (row["stream"], row["learner"]) == key[:2]]
        return np.isin(seeds, failed).astype(float)


def check_comparable(newer: Settings, older: Settings) -> None:
    for name in "steps", "burn_in", "level":
        if (old := older.get(name, 0)) != (new := newer.get(name, 0)):
            raise ValueError(f"the studies cannot be compared: {name} is {old} in the older, and {new} in the newer")


def changes(newer: Fields, older: Fields, tolerance: float) -> tuple[pa.Table, list[str]]:
    """The table of `Results.against`, and a note on each thing that it could not compare."""
    check_comparable(newer["settings"], older["settings"])
    slack = number("tolerance", tolerance)
    old, new = Side(older), Side(newer)
    notes = [*_unmatched("older", old, new), *_unmatched("newer", new, old)]
    seeds = np.intersect1d(old.seeds, new.seeds)
    if obstacle := _obstacle(old, new, seeds):
        notes.append(
            f"{obstacle}, so no run is paired, and the scores of the whole run and its second half are not compared. "
            "Only means over the steps that both scored are, with wider intervals"
        )
    elif len(seeds) > FIRST_RUNS and any(one["runs"] is None for one in (older, newer)):
        notes.append(f"only the first {FIRST_RUNS} runs of each study can be paired; keep_runs lets them all be")

    found: list[tuple[Key, Change]] = []
    compare = _unpaired if obstacle else _paired
    for cell, group in itertools.groupby((key for key in new.rows if key in old.rows), lambda key: key[:2]):
        first, *_ = keys = list(group)  # any estimator's rows hold what is known of the learner
        diverged = list(_divergence(old, new, first, None if obstacle else seeds))
        losses = list(compare(old, new, first, "true_loss"))
        found += [(first, one) for one in diverged + losses]
        if diverged and not losses:
            notes.append(f"so many runs of {_name(cell)} diverged that only their share is compared")
        for key in keys:
            found += [(key, one) for measure in ("rmse", "coverage") for one in compare(old, new, key, measure)]
            if losses and old.rows[key]["coverage"] is not None and new.rows[key]["coverage"] is None:
                notes.append(f"{_name(key)} has an interval only in the older study")
    if not found:
        advice = "Give the same names in both, and two seeds or more"
        raise ValueError(". ".join(["nothing can be compared", *notes[:4], advice]))
    same_steps = all(older["settings"].get(name) == newer["settings"].get(name) for name in ("every", "log_points"))
    if not same_steps and not obstacle and slack < _OTHER_STEPS:
        slack = _OTHER_STEPS
        notes.append(f"the studies score other steps, so a change of under {_OTHER_STEPS:.0%} is not counted as worse")
    level = newer["settings"]["level"]
    rows = [_judged(key, one, _ALPHA / len(found), slack, level) for key, one in found]
    return pa.Table.from_pylist(rows, _SCHEMA), notes


def _name(key: Collection[str]) -> str:
    stream, learner, *estimator = key
    return " for ".join([*estimator, f"{learner} on {stream}"])


def _unmatched(which: str, own: Side, other: Side) -> Iterator[str]:
    cells = {key[:2] for key in other.rows}
    names = [key[2] if key[:2] in cells else _name(key[:2]) for key in own.rows if key not in other.rows]
    if names:
        yield f"only the {which} study has {'; '.join(dict.fromkeys(names))}"
    seeds = np.setdiff1d(own.seeds, other.seeds)
    if len(seeds) > 3:
        yield f"{len(seeds):,} seeds, from {seeds[0]} to {seeds[-1]}, are only in the {which} study"
    elif len(seeds):
        yield f"only the {which} study has the seed{'s' * (len(seeds) > 1)} {' and '.join(map(str, seeds))}"


def _obstacle(old: Side, new: Side, seeds: np.ndarray) -> str | None:
    """Why runs cannot be paired."""
    for which, side in ("older", old), ("newer", new):
        if side.runs is None:
            return f"the {which} study is of format 1 or 2, which has no run's true loss and scored runs in another way"
    return "the studies share fewer than two seeds" if len(seeds) < 2 else None


def _paired(old: Side, new: Side, key: Key, measure: str) -> Iterator[Change]:
    assert old.runs is not None and new.runs is not None
    for period, prefix in _PERIODS.items():
        before, after = _shared(old.runs[key], new.runs[key], "seed", [prefix + measure])
        was, now = (side.periods[period][key] for side in (old, new))
        is_retuned = measure != "true_loss" and now["hindsight"] and was["setting"] != now["setting"]
        yield from (one._replace(is_retuned=is_retuned) for one in _by_seed(measure, period, before[0], after[0]))


def _by_seed(measure: str, period: str, before: np.ndarray, after: np.ndarray) -> Iterator[Change]:
    if len(before) > 1:
        old, new, differences = before.mean(), after.mean(), after - before
        if measure == "rmse":  # pooled, as in the summary, and with differences whose mean is new - old
            old, new = np.sqrt(np.mean(before**2)), np.sqrt(np.mean(after**2))
            differences = (after**2 - before**2) / (old + new or 1)
        yield Change(measure, period, old, new, standard_error(differences), len(before), differences)


def _unpaired(old: Side, new: Side, key: Key, measure: str) -> Iterator[Change]:
    """A mean's standard error is at most the mean of its terms', however those are correlated."""
    before, after = _shared(old.over_time(key), new.over_time(key), "step", [measure, f"{measure}_se"])
    if before.size:
        (was, old_error), (now, new_error) = before.mean(axis=1), after.mean(axis=1)
        runs = min(old.rows[key]["runs"], new.rows[key]["runs"])
        change = Change(measure, "shared steps", was, now, np.hypot(old_error, new_error), runs)
        yield change._replace(old_error=old_error * np.sqrt(old.rows[key]["runs"] / runs))


def _divergence(old: Side, new: Side, key: Key, seeds: np.ndarray | None) -> Iterator[Change]:
    """Runs that diverge are in no other measure, so without this a learner could pass by diverging."""
    before, after = (side.diverged(key, side.seeds if seeds is None else seeds) for side in (old, new))
    if (runs := min(len(before), len(after))) < 2 or not (before.any() or after.any()):
        return
    if seeds is None:
        error = np.hypot(standard_error(before), standard_error(after))
        yield Change("diverged", "whole run", before.mean(), after.mean(), error, runs)
    else:
        yield from _by_seed("diverged", "whole run", before, after)


def _shared(old: pa.Table, new: pa.Table, index: str, columns: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """These columns of each, at the values of `index` for which both have them all."""
    _, *places = np.intersect1d(old[index].to_numpy(), new[index].to_numpy(), return_indices=True)
    before, after = (
        np.array([table[name].to_numpy()[own] for name in columns])
        for table, own in zip((old, new), places, strict=True)
    )
    known = ~np.isnan(before + after).any(axis=0)
    return before[:, known], after[:, known]


def _judged(key: Key, one: Change, alpha: float, slack: float, level: float) -> TableRow:
    """`alpha` is this row's share."""
    quantile = -stdtrit(one.runs - 1, alpha / 2)
    change, margin = one.new - one.old, quantile * one.error
    sign, slack = -1 if one.measure == "coverage" else 1, slack * abs(one.old)
    is_worse, runs_worse = sign * change - margin > slack, None
    if one.differences is not None:
        # A few huge losses widen an interval however bad the other runs are. A sign test is blind to their size.
        runs_worse, runs_better = (int(np.sum(side * one.differences > slack)) for side in (sign, -sign))
        # It would also tell apart two settings of equal RMSE, between which tuning chooses by chance.
        if sign * change > slack and not one.is_retuned:
            is_worse |= bdtrc(runs_worse - 1, runs_worse + runs_better, 0.5) < _OUTLIER_SHARE * alpha
    elif one.measure != "coverage" and (old_margin := quantile * one.old_error) < abs(one.old) / 2:
        # Without pairs, Chebyshev's inequality says how far chance could take runs as steady as the older ones.
        # If those were wild too, their standard error is no guide.
        is_worse |= change - old_margin / np.sqrt(_OUTLIER_SHARE * alpha) > slack
    names = {"stream": key[0], "learner": key[1], "estimator": key[2] if one.measure in ("rmse", "coverage") else None}
    return (
        names
        | one._asdict()
        | {"change": change, "lower": change - margin, "upper": change + margin, "paired": runs_worse is not None}
        | {"runs_worse": runs_worse, "worse": bool(is_worse and (one.measure != "coverage" or one.new < level))}
    )


def describe(table: pa.Table, notes: list[str]) -> str:
    """A table for each stream and learner, and then the verdict."""
    parts, rows = [], table.to_pylist()
    for cell, group in itertools.groupby(rows, lambda row: key_of(row)[:2]):
        lines = [_line(row) for row in group]
        parts.append(as_text(TextTable(["", "over the", "old", "new", "change", "interval", ""], lines, _name(cell))))
    worse = [row for row in rows if row["worse"]]
    verdict = f"Nothing is surely worse, in {len(rows):,} comparisons."
    if worse:
        cells = dict.fromkeys(_name(key_of(row)[:2]) for row in worse)
        verdict = f"Surely worse in {len(worse):,} of {len(rows):,} comparisons: {'; '.join(cells)}"
    partly = " Not all could be compared, as the warnings say." * bool(notes)
    return "\n\n".join([*parts, f"The intervals all hold together, at {1 - _ALPHA:.0%}.{partly}\n{verdict}"])


def _line(row: TableRow) -> list[str]:
    what = "diverged" if row["measure"] == "diverged" else LABELS[row["measure"]]
    if row["estimator"]:
        what += f" of {row['estimator'].replace(TUNED, '*')}"
    plain, signed = (".1%", "+.1%") if row["measure"] in ("coverage", "diverged") else (".4g", "+.3g")
    values = [format(row[name], plain) for name in ("old", "new")] + [format(row["change"], signed)]
    verdict = f"WORSE, in {row['runs_worse']:,} of {row['runs']:,} runs" if row["paired"] else "WORSE"
    return [what, row["period"], *values, f"{row['lower']:{signed}} to {row['upper']:{signed}}", verdict * row["worse"]]
