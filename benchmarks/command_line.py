"""Each command that reads a file, without its start-up."""

import contextlib
import io
import os
import re
from pathlib import Path

from benchmarks.common import census_table, loss_pairs, sized
from benchmarks.files import write_table
from benchmarks.memory import kept_memory, peak_memory
from benchmarks.races.scoring import METRICS, write_log

ROWS = sized(500_000, 300)
COMMANDS = {
    "run": "run numbers.csv --target y --json",
    "run, trace and checkpoint": "run numbers.csv --target y --trace trace.csv --every 100 --checkpoint run.ckpt",
    "run, metrics and predictions": "run text.csv --target y --metrics auc,f1 --predictions served.csv",
    "predict": "predict model.oeuvre text.csv",
    "estimate": "estimate losses.csv",
    "score": "score log.csv --label y --prediction p",
    "score by segment": f"score log.csv --label y --prediction p --metrics {METRICS} --by shop",
}


def oeuvre(command):
    from oeuvre_fast.cli import main

    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(io.StringIO()) as messages,
    ):
        failed = main(command.split())
    if failed:
        is_lacking = re.search("no such (command|option)", messages.getvalue(), re.IGNORECASE)
        raise (NotImplementedError if is_lacking else RuntimeError)(messages.getvalue())


class Command:
    params = (tuple(COMMANDS),)
    param_names = ("command",)

    def setup_cache(self):
        import pyarrow as pa
        from pyarrow import csv

        folder = Path().resolve()
        write_table(folder / "numbers.csv", "csv")
        write_log(folder / "log.csv", 2 * ROWS)
        csv.write_csv(census_table(ROWS // 2), folder / "text.csv")
        csv.write_csv(pa.table(list(loss_pairs(2 * ROWS)), names=["current", "previous"]), folder / "losses.csv")
        return folder

    def setup(self, folder, name):
        if name == "predict":
            self.run(folder, "run text.csv --target y --save model.oeuvre")
        self.time_command(folder, name)

    def run(self, folder, command):
        with contextlib.chdir(folder):
            Path("run.ckpt").unlink(missing_ok=True)
            oeuvre(command)

    def time_command(self, folder, name):
        self.run(folder, COMMANDS[name])

    track_peak_memory = peak_memory(time_command)
    track_kept_memory = kept_memory(time_command)
