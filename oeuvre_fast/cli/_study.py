"""`oeuvre study` and `oeuvre experiments`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oeuvre_fast._core.errors import warn
from oeuvre_fast._core.files import replacing
from oeuvre_fast._display.tables import printable
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli._errors import ALERTED, CommandError, UsageError, require
from oeuvre_fast.cli._flags import amount, with_groups
from oeuvre_fast.cli._outputs import check_apart
from oeuvre_fast.cli._terminal import as_json, progress
from oeuvre_fast.runs._choices import choose, value_of

if TYPE_CHECKING:
    import pyarrow as pa

    from oeuvre_fast.studies import Results, Study

_NAMES = "stream", "learner", "estimator"
_EXPERIMENT = "rmse_ratio", "second_half_ratio", "coverage", "error_slope", "theory_slope"
_TABLE_WRITERS = {".md": "to_markdown", ".tex": "to_latex"}


@dataclass
class RunFlags:
    format: Annotated[str, typer.Option(metavar="F", help="Of the tables: parquet or csv.")] = "parquet"
    figures: Annotated[bool, typer.Option(help="Draw summary.png and over_time.png.")] = True
    json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False
    threads: Annotated[int | None, typer.Option(metavar="N", min=1, help="By default, one for each processor.")] = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, in place of threads.")
    ] = None


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="To publish", show_default=False)


@dataclass
class PublishFlags:
    """What to make of the results: a part of them, a paired comparison, a table and figures."""

    select: Annotated[
        list[str] | None,
        _option("Show only this stream, learner, estimator or swept value. Repeat it for more.", metavar="KEY=VALUE"),
    ] = None
    paired: Annotated[
        tuple[str, str] | None,
        _option("Compare two estimators seed by seed. B can be best, for the best tuned one.", metavar="A B"),
    ] = None
    second_half: Annotated[bool, _option("Take that period, for --paired or --x.", "--second-half")] = False
    measure: Annotated[str, _option("For --paired and the figures. By default rmse.", metavar="M")] = "rmse"
    table: Annotated[Path | None, _option("Write the summary to a .md or .tex file.", metavar="FILE")] = None
    columns: Annotated[str | None, _option("Those of --table, such as rmse,coverage.", metavar="NAMES")] = None
    plot: Annotated[Path | None, _option("Draw lines to a .pdf, .svg or .png file.", metavar="FILE")] = None
    plot_summary: Annotated[Path | None, _option("Draw the summary to such a file.", metavar="FILE")] = None
    x: Annotated[str, _option("The axis of --plot: step, or a swept setting.", "--x", metavar="NAME")] = "step"
    width: Annotated[str | None, _option("A figure's: column, page, or inches.", metavar="W")] = None
    log_x: Annotated[bool | None, _option("By default, whichever suits.", "--log-x/--linear-x")] = None
    log_y: Annotated[bool | None, _option("By default, whichever suits.", "--log-y/--linear-y")] = None
    bands: Annotated[bool, _option("Shade 95% bands, as by default.")] = True


@with_groups
def study(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="STUDY.toml", help="The streams, learners, estimators and seeds. Or a folder of finished results."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For the results. By default STUDY-results, beside the file.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of the file's. More seeds extend a finished study.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Show what has changed since these results, and exit with 3 if anything is surely worse. "
            "The study runs afresh, and is kept only with --out.",
        ),
    ] = None,
    tolerance: Annotated[
        str | None, typer.Option(metavar="SHARE", help="For --against: let a change this small pass. By default 0.1%.")
    ] = None,
    *,
    flags: RunFlags,
    wanted: PublishFlags,
) -> int:
    """Compare estimators with the true loss, over many seeds. Run it again to resume it.

    Example: oeuvre study examples/study.toml --format csv
    """
    from oeuvre_fast.studies import Results, Study
    from oeuvre_fast.studies._changes import TOLERANCE, check_comparable
    from oeuvre_fast.studies._file import read_study
    from oeuvre_fast.studies._storage import settings_of

    outputs = {"table": wanted.table, "plot": wanted.plot, "plot_summary": wanted.plot_summary}
    if tolerance is not None and not against:
        raise UsageError("--tolerance needs --against")
    slack = TOLERANCE if tolerance is None else amount("--tolerance", tolerance)[0]
    with _ready(flags):
        older = Results.load(against) if against else None
        if against and any(place and place.exists() and place.samefile(against) for place in (file, out)):
            raise UsageError(f"--against {against} would compare those results with themselves; give another folder")
        if file.is_dir():
            if out or seeds:
                raise UsageError(f"--out and --seeds need a study file, and {file} is a folder of results")
            results, out = Results.load(file), file
            _check(wanted, results.runs is not None)
            check_apart([], **outputs)
        else:
            plan, inputs = read_study(Study, file, {} if seeds is None else {"seeds": seeds})
            _check(wanted, plan.keep_runs)
            if older:  # the usual folder may be the very one that holds them
                check_comparable(settings_of(plan._plan), older.settings)
            elif not out:
                out = file.with_name(f"{file.stem}-results")
            check_apart(inputs, out=out, **outputs)
            results = _run(plan, out, flags, afresh=older is not None)
        report = _report(results, out, flags, wanted, older=older, tolerance=slack)
    if flags.json:
        terminal.write(as_json(report))
    return ALERTED if any(row["worse"] for row in report.get("changes", ())) else 0


@with_groups
def experiments(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="It gets a folder for each.")] = Path("experiments"),
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Train a network on this table too.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's column to predict. By default the last.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="T", help="The table's: regression, binary or multiclass. By default guessed.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="linear-regression, expert-advice, neural-networks or network-on-table."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="In place of each one's own number.")] = None,
    *,
    flags: RunFlags,
) -> int:
    """Run the three experiments: linear regression, expert advice and neural networks.

    Example: oeuvre experiments --table mnist_5k.csv.gz
    """
    from oeuvre_fast import io, studies

    if table is None and (target or task):
        raise UsageError("--target and --task need --table")
    with _ready(flags):
        rows = None
        if table is not None:
            try:
                rows = studies.Table.read(table, target=target, task=task, standardise=True)
            except io.ReadError:  # only svmlight can do without a target
                if target is not None:
                    raise
                rows = studies.Table.read(table, target=-1, task=task, standardise=True)
        plans = studies.experiments(table=rows, seeds=seeds)
        typed = {name.replace("-", "_"): name for name in plans}
        reports: Any = {}
        names = dict.fromkeys(typed[choose("--only", one, typed)] for one in only or plans)
        for name in names:
            check_apart([table] if table else [], out=out / name)
        for name in names:
            if not flags.json:
                terminal.write("\n" * bool(reports) + f"== {name} ==\n")
            results = _run(plans[name], out / name, flags)
            reports[name] = _report(results, out / name, flags, PublishFlags(), _EXPERIMENT)
    if flags.json:
        terminal.write(as_json(reports))
    return 0


@contextlib.contextmanager
def _ready(flags: RunFlags) -> Iterator[None]:
    """Check the flags before any work, and show warnings as the command's own meanwhile."""
    flags.format = choose("--format", flags.format, ("parquet", "csv"))
    if flags.scheduler is not None:
        if flags.threads:
            raise UsageError("--threads does not go with --scheduler; give --nthreads to dask worker")
        require("dask", "--scheduler")
    if flags.figures:
        try:
            require("plot", "drawing figures")
        except CommandError as error:
            flags.figures = False
            terminal.say(f"{error}. Only the tables will be written.", label="warning")
    with terminal.showing_warnings():
        yield


def _run(plan: "Study", folder: Path | None, flags: RunFlags, afresh: bool = False) -> "Results":
    results, has_run = _with_progress(plan, folder, flags)
    if folder:
        if afresh and not has_run:  # the folder's results may be those of other code
            results, has_run = _with_progress(plan, None, flags)
            results.save(folder, format=flags.format)
        if flags.figures:
            results.plot_summary(folder / "summary.png")
            results.plot(folder / "over_time.png")
        what = "Tables and figures" if flags.figures else "Tables"
        terminal.say(f"{what} are in {folder}" + ("" if has_run else ", where this study had already finished"))
    return results


def _report(
    results: "Results",
    folder: Path | None,
    flags: RunFlags,
    wanted: PublishFlags,
    columns: Sequence[str] | None = None,
    older: "Results | None" = None,
    tolerance: float = 0.0,
) -> Any:
    """Print the summary, or the changes since older results, unless JSON is wanted. Return what the JSON holds."""
    from oeuvre_fast.studies._changes import changes, describe

    shown, paired = _publish(results, wanted)
    tables = {"summary": shown.summary, "second_half": shown.second_half, "paired": paired}
    report: dict[str, object] = {"folder": folder and str(folder), "diverged": shown.diverged.num_rows}
    texts = [] if older else [shown._report(columns).text()]
    if paired is not None:
        texts.append(_describe_pairs(paired, wanted))
    if older:
        with contextlib.suppress(ValueError):  # if they lack that part, a note will say so
            older = older.select(**_selection(wanted))
        table, notes = changes(vars(shown), vars(older), tolerance)
        tables["changes"], report["not_compared"] = table, notes
        texts.append(describe(table, notes))
        for note in notes:
            warn(note)
    if not flags.json:
        terminal.write("\n\n".join(texts))
    return report | {name: table.to_pylist() for name, table in tables.items() if table is not None}


def _with_progress(plan: "Study", folder: Path | None, flags: RunFlags) -> tuple["Results", bool]:
    """The results, and whether anything was left to do."""
    counts: list[int] = []
    try:
        with progress(f"Running {folder.name if folder else 'the study'}") as update:

            def tell(done: int, total: int) -> None:
                if done and not counts:
                    terminal.say(f"Resuming after {done:,} of {total:,} runs.")
                counts[:] = done, total
                update(done, total)

            results = plan.run(
                folder, format=flags.format, threads=flags.threads, scheduler=flags.scheduler, progress=tell
            )
    except KeyboardInterrupt:
        if counts and folder:
            terminal.say(f"Interrupted after {counts[0]:,} of {counts[1]:,} runs. The same command resumes.")
        raise
    return results, bool(counts)


def _check(flags: PublishFlags, keeps_runs: bool) -> None:
    """Refuse what can be refused before any work."""
    _selection(flags)
    if flags.paired and not keeps_runs:
        raise UsageError("--paired needs the measures of each run; put keep_runs = true at the top of the study file")
    if flags.table and flags.table.suffix not in _TABLE_WRITERS:
        raise UsageError(f"--table must end in .md or .tex; got {flags.table}")
    draws = flags.plot or flags.plot_summary
    needs = [
        ("--second-half", flags.second_half, "--paired, or --plot with --x", flags.paired or flags.x != "step"),
        ("--columns", flags.columns, "--table", flags.table),
        ("--measure", flags.measure != "rmse", "--paired, --plot or --plot-summary", flags.paired or draws),
        ("each of --width and --log-x", flags.width or flags.log_x is not None, "--plot or --plot-summary", draws),
        (
            "each of --x, --log-y and --no-bands",
            flags.x != "step" or flags.log_y is not None or not flags.bands,
            "--plot",
            flags.plot,
        ),
    ]
    for flag, is_given, other, other_is_given in needs:
        if is_given and not other_is_given:
            raise UsageError(f"{flag} needs {other}")
    if draws:
        require("plot", "drawing a figure")


def _publish(results: "Results", flags: PublishFlags) -> tuple["Results", "pa.Table | None"]:
    """Write the files that the flags ask for. Return the selected results, and any paired comparison."""
    if flags.select:
        results = results.select(**_selection(flags))
    paired = None
    if flags.paired:
        paired = results.paired(*flags.paired, measure=flags.measure, second_half=flags.second_half)
    if flags.table:
        columns = [name.strip() for name in flags.columns.split(",")] if flags.columns else None
        with replacing(flags.table) as file:
            file.write(getattr(results, _TABLE_WRITERS[flags.table.suffix])(columns).encode())
    shared: dict[str, Any] = {
        "measure": flags.measure,
        "width": flags.width and value_of(flags.width),
        "log_x": flags.log_x,
    }
    if flags.plot:
        is_late = flags.second_half and flags.x != "step"  # over steps, the flag is for --paired alone
        results.plot(flags.plot, x=flags.x, log_y=flags.log_y, bands=flags.bands, second_half=is_late, **shared)
    if flags.plot_summary:
        results.plot_summary(flags.plot_summary, **shared)
    return results, paired


def _describe_pairs(paired: "pa.Table", flags: PublishFlags) -> str:
    from oeuvre_fast.studies._report import plus_minus

    lines, last, measure = [], None, "second half's " * flags.second_half + flags.measure
    for row in sorted(paired.to_pylist(), key=lambda row: (row["a"], row["b"])):
        if (pair := (row["a"], row["b"])) != last:
            lines.append(f"{measure} of ({row['a']}) less that of ({row['b']}), on the same seeds:")
        found = "no run has both"
        if row["runs"]:
            found = f"{plus_minus(row, 'difference')}, lower in {row['won']:.1%} of {row['runs']:,} runs"
        lines.append(f"  {row['learner']} on {row['stream']}: {found}")
        last = pair
    return "\n".join(map(printable, lines))


def _selection(flags: PublishFlags) -> dict[str, Any]:
    wanted: dict[str, list[object]] = {}
    for text in flags.select or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--select takes KEY=VALUE, such as estimator=blend or features=5; got {text!r}")
        wanted.setdefault(key, []).append(value if key in _NAMES else value_of(value))
    return wanted
