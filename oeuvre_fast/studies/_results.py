"""`Results`: a study's tables, with the settings and versions that made them."""

import itertools
import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from oeuvre_fast.studies._storage import Folder, Settings, checked_format
from oeuvre_fast.studies._tables import SCHEMAS, TableRow

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Path = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Results:
    """What `Study.run` gives. Printing it shows the summary. The tables are Arrow's, and have `.to_pandas()`.

    Attributes:
        summary: A row for each stream, learner and estimator: RMSE, MAE, bias, coverage and width, each with its
            standard error across runs.
        second_half: The same over the second half of each run, with baselines tuned afresh for that.
        over_time: The same at each scored step, with the mean true loss.
        tuning: The summary for every candidate of each tuned estimator.
        diverged: The seed and step of each run that diverged. No other table takes in those runs.
        settings: Everything that decides the numbers, as plain data.
        versions: Those of Python, this package and its libraries.
    """

    summary: pa.Table
    second_half: pa.Table
    over_time: pa.Table
    tuning: pa.Table
    diverged: pa.Table
    settings: Settings
    versions: dict[str, str]

    @classmethod
    def load(cls, folder: Path) -> "Results":
        """Read a finished study's folder."""
        place = Folder(folder)
        record = place.record()
        if not record["tables"]:
            raise ValueError(f"the study in {place.path} is unfinished; run it again with that folder to resume it")
        tables = {name: place.read_table(name, record["tables"]) for name in SCHEMAS}
        return cls(**tables, settings=record["settings"], versions=record["versions"])

    def save(self, folder: Path, *, format: str = "parquet") -> None:
        """Write the tables, as "parquet" or "csv", and study.json. It refuses a folder that holds another study."""
        place, format = Folder(folder), checked_format(format)
        with place.claimed(self.settings):
            self._write(place, format)

    def _write(self, place: Folder, format: str) -> None:
        place.write_results(self.settings, self.versions, {name: getattr(self, name) for name in SCHEMAS}, format)

    def plot(self, path: Path | None = None, *, measure: str = "rmse") -> "Figure":
        """Draw "rmse", "mae", "bias", "coverage" or "width" over time. Return the figure, saved if a path is given."""
        from oeuvre_fast.studies._figures import draw_over_time

        return draw_over_time(self.over_time, measure, path)

    def plot_summary(self, path: Path | None = None) -> "Figure":
        """Draw each RMSE, over the whole run and its second half. Return the figure, saved if a path is given."""
        from oeuvre_fast.studies._figures import draw_summary

        return draw_summary(self.summary, self.second_half, path)

    def __repr__(self) -> str:
        pairs = zip(self.summary.to_pylist(), self.second_half.to_pylist(), strict=True)
        cells = [
            _describe_cell(*names, list(rows))
            for names, rows in itertools.groupby(pairs, lambda pair: (pair[0]["stream"], pair[0]["learner"]))
        ]
        notes = f"± is one standard error. Coverage and width are of {100 * self.settings['level']:g}% intervals."
        if any(self.summary["hindsight"].to_pylist()):
            notes += "\n* Tuned with hindsight, on the true loss of these runs, and afresh for the second half."
        return "\n\n".join([*cells, notes])


def _describe_cell(stream: str, learner: str, pairs: list[tuple[TableRow, TableRow]]) -> str:
    runs, diverged = pairs[0][0]["runs"], pairs[0][0]["diverged"]
    title = f"{learner} on {stream}: {runs:,} run{'s' * (runs != 1)}"
    if diverged:
        title += f", and {diverged:,} that diverged, which are left out"
    if not runs:
        return title
    lines = [["estimator", "RMSE", "second half", "bias", "coverage", "width"]]
    for row, late in pairs:
        name = f"{row['setting']}*" if row["hindsight"] else row["estimator"]
        interval = ["", ""] if row["coverage"] is None else [f"{row['coverage']:.1%}", f"{row['width']:.3g}"]
        lines.append([name, plus_minus(row, "rmse"), plus_minus(late, "rmse"), plus_minus(row, "bias"), *interval])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([title, *("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)])


def plus_minus(row: TableRow, measure: str) -> str:
    """A measure and its standard error, to three figures or as far as the error's first."""
    value, error = row[measure], row[f"{measure}_se"]
    if value is None:
        return "NaN"
    if not error or not 1e-5 < max(abs(value), error) < 1e6:
        return f"{value:.3g}" if error is None else f"{value:.3g} ± {error:.1g}"
    exponent = math.floor(math.log10(max(abs(value), error)))
    decimals = max(0, min(3 - exponent, max(1 - exponent, -math.floor(math.log10(error)))))
    return f"{value:.{decimals}f} ± {max(error, 10.0**-decimals):.{decimals}f}"
