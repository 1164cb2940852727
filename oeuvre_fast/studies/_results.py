"""`Results`: a study's tables, with the settings and versions that made them."""

import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from oeuvre_fast._core.errors import warn
from oeuvre_fast.studies._changes import TOLERANCE, changes
from oeuvre_fast.studies._figures import draw_lines, draw_summary
from oeuvre_fast.studies._paired import BEST, paired
from oeuvre_fast.studies._report import Report
from oeuvre_fast.studies._storage import Folder, Settings, checked_format, read_results
from oeuvre_fast.studies._tables import TABLES, SweptColumn, selected

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Path = str | os.PathLike[str]
Names = str | Sequence[str] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What `Study.run` gives. Printing it shows the summary. The tables are Arrow's, and have `.to_pandas()`.

    Attributes:
        summary: A row for each stream, learner and estimator: RMSE, MAE, bias, coverage and width, each with its
            standard error across runs. They are means over every step after the burn-in.
        second_half: The same over the second half of each run, with baselines tuned afresh for that.
        over_time: The same at each scored step, with the mean true loss.
        tuning: The summary for every candidate of each tuned estimator.
        diverged: The seed and step of each run that diverged. No other table takes in those runs.
        settings: Everything that decides the numbers, as plain data.
        versions: Those of Python, this package and its libraries.
        runs: With `keep_runs=True`, a row for each run and estimator.
        first_runs: Without it, the same for the first 300 runs, which `against` needs.
    """

    summary: pa.Table
    second_half: pa.Table
    over_time: pa.Table
    tuning: pa.Table
    diverged: pa.Table
    settings: Settings
    versions: dict[str, str]
    runs: pa.Table | None = None
    _totals: bytes | None = dataclasses.field(default=None, compare=False)  # so that a saved study can be extended
    first_runs: pa.Table | None = None

    @classmethod
    def load(cls, folder: Path) -> "Results":
        """Read a finished study's folder."""
        return cls(**read_results(folder))

    def save(self, folder: Path, *, format: str = "parquet") -> None:
        """Write the tables, as "parquet" or "csv", and study.json. It refuses a folder that holds another study."""
        place, format = Folder(folder, self.settings), checked_format(format)
        with place.claimed():
            place.write_results(vars(self), format)

    def select(
        self, /, *, stream: Names = None, learner: Names = None, estimator: Names = None, **swept: object
    ) -> "Results":
        """The part of the results with these names, and these values of swept settings. Each is one, or a list."""
        names = {"stream": stream, "learner": learner, "estimator": estimator}
        wanted = {role: given for role, given in names.items() if given is not None} | swept
        # The mark keeps a saved part from passing for the whole study.
        settings = self.settings | {"selected": [*self.settings.get("selected", []), repr(wanted)]}
        tables = {name: table for name in TABLES if (table := getattr(self, name)) is not None}
        return Results(**selected(tables, self._sweeps, wanted), settings=settings, versions=self.versions)

    def paired(self, a: str, b: str = BEST, *, measure: str = "rmse", second_half: bool = False) -> pa.Table:
        """Compare two estimators seed by seed, with a row for each stream and learner. It needs `keep_runs=True`.

        `difference` is the mean of a's measure less b's, and `difference_se` its standard error. `won` is the share of
        runs in which a's was lower, and `tied` the share in which they were equal.

        Args:
            a: An estimator's name, or a sweep's for each of its members.
            b: The same. "best" is the tuned estimator with the least RMSE, for each stream and learner.
            measure: "rmse", "mae", "width", "anytime_width" or "delay". Runs that lack it are left out.
            second_half: Compare over that period, with baselines tuned afresh for it.
        """
        if self.runs is None:
            raise ValueError("a paired comparison needs the measures of each run; run the study with keep_runs=True")
        return paired(self._summary(second_half), self.runs, self._sweeps, a, b, measure, second_half)

    def against(self, older: "Results | Path", *, tolerance: float = TOLERANCE) -> pa.Table:
        """What has changed since older results of this study, or those in a folder.

        Streams, learners and estimators are matched by name, and runs by seed. A warning names whatever is left out.
        There is a row for each learner's `true_loss` and each estimator's `rmse` and `coverage`, over the whole run and
        over its second half, and one for the share of runs that `diverged`, if any did.

        Args:
            older: The results, or their folder.
            tolerance: A measure must be worse by more than this share of its old value. By default it is 0.1%.

        Returns:
            For each, `old`, `new` and `change`; `lower` and `upper`, of intervals that all hold together at 95%;
            whether it is `paired`, in how many `runs`, with how many `runs_worse`; and whether it is surely `worse`.
            Between studies that differ only by chance, the chance that any row is `worse` is at most 5%.

        Raises:
            ValueError: If the studies differ in `steps`, `burn_in` or `level`, or nothing in them matches.
        """
        table, notes = changes(
            vars(self), vars(older if isinstance(older, Results) else Results.load(older)), tolerance
        )
        for note in notes:
            warn(note)
        return table

    def to_markdown(self, columns: Sequence[str] | None = None) -> str:
        """The summary as a Markdown table.

        `columns` are measures or findings, "second_half", "rmse_ratio", "second_half_ratio", "error_slope" or
        "theory_slope".
        """
        return self._report(columns).markdown()

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        """The summary for LaTeX's booktabs, with a column for each estimator and the best of each row in bold.

        `columns` is as in `to_markdown`, but each is a block of rows. A table too large for a page is cut into several.
        """
        return self._report(columns).latex()

    def plot(
        self,
        path: Path | None = None,
        *,
        measure: str = "rmse",
        x: str = "step",
        width: str | float | None = None,
        log_x: bool | None = None,
        log_y: bool | None = None,
        bands: bool = True,
        second_half: bool = False,
    ) -> "Figure":
        """Draw a line for each estimator, and return the Matplotlib figure.

        Args:
            path: Where to save it. The ending gives the format, such as .pdf, .svg or .png.
            measure: A column such as "rmse", "mae", "bias", "coverage" or "width".
            x: "step", or a swept setting.
            width: "column" or "page", for a paper in two columns, or a number of inches.
            log_x: By default, whether the steps or the swept values are spaced so.
            log_y: By default, for errors and widths.
            bands: Whether to shade a 95% confidence band around each line.
            second_half: Over a swept setting, draw that period and not the whole run.
        """
        if x == "step" and log_x is None:
            log_x = bool(self.settings.get("log_points"))
        if x == "step" and second_half:
            raise ValueError("second_half is for a plot over a swept setting; give that as x")
        table = self.over_time if x == "step" else self._summary(second_half)
        return draw_lines(table, self._sweeps, path, measure, x, width, log_x, log_y, bands, second_half)

    def plot_summary(
        self,
        path: Path | None = None,
        *,
        measure: str = "rmse",
        width: str | float | None = None,
        log_x: bool | None = None,
    ) -> "Figure":
        """Draw each estimator's measure over the whole run and its second half. The arguments are as in `plot`."""
        return draw_summary(self.summary, self.second_half, path, measure, width, log_x)

    def __repr__(self) -> str:
        return self._report(None).text()

    def _summary(self, second_half: bool) -> pa.Table:
        return self.second_half if second_half else self.summary

    @property
    def _sweeps(self) -> dict[str, SweptColumn]:
        return self.settings.get("sweeps", {})

    def _report(self, columns: Sequence[str] | None) -> Report:
        return Report(self.summary, self.second_half, self.settings["level"], columns)
