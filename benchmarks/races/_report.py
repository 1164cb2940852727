"""The manual's table of peers, with the versions and the processor."""

import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from benchmarks.races import Race

PACKAGES = "numba", "numpy", "scikit-learn", "river", "polars", "pyarrow", "torch", "vowpalwabbit"

# The races of the manual's table. Each is beside a real peer, or a limit that no code could pass.
PUBLISHED = (
    "`OnlineModel` on clicks beside Vowpal Wabbit from its text: pandas",
    "`OnlineModel` on clicks beside Vowpal Wabbit from its cache: pandas",
    "`oeuvre run` on clicks beside Vowpal Wabbit from its text: CSV, once started",
    "`oeuvre run` on clicks beside Vowpal Wabbit from its text: CSV, from launch",
    "`OnlineModel`, one click beside Vowpal Wabbit's `predict` and `learn`: a dict of 39",
    "Sparse FTRL from a file beside Vowpal Wabbit's --ftrl: 32 real values a row",
    "The default model beside scikit-learn's SGD, training only: squared, d = 8",
    "The default model beside scikit-learn's SGD, training only: logistic, d = 256",
    "`evaluate(OGD)` beside a plain Numba loop, training only: logistic, d = 8",
    "`evaluate(OGD)` beside only reading X: logistic, d = 256",
    "`evaluate(OGD)` beside River's `progressive_val_score`: logistic, d = 32",
    "Batches of 16 rows beside River's predict, metric and learn: the default model, squared, d = 32",
    "`OnlineModel`, one event beside River's scaler, one-hot, logistic regression and metric: a dict of 14",
    "select, 16 step sizes beside River's GreedyRegressor: d = 32",
    "A study on one thread beside a River loop: 10 features, 4 estimators",
    "AUC from `Scorecard.update_many` beside River's `RollingROCAUC`: River is read only at the end",
    "oeuvre score beside Arrow's parse alone: 5 metrics by 1,000 segments",
    "A whole run on a numeric CSV beside Arrow's parse alone: d = 32",
    "A whole run on Parquet beside Arrow's read alone: like adult",
    "`Oeuvre.update_many` beside Polars' `ewm_mean`: noisy updates",
    "`update` and then `estimate` beside River's `stats.Mean`: `BlendedOeuvre`",
    "MLP beside PyTorch: 16-32-1, batches of 32",
    "MLP beside PyTorch: 16-256-256-1, batches of 128",
    "An adapter beside the plain test-then-train loop: River Hoeffding tree, also serving",
    'A warm start to a first result beside `python -c "import numba"`: ',
)
MARK = "<!-- python -m benchmarks.races --publish docs -->"  # before and after the part of the page that is written

TABLE = """
Measured on {processor}, with Python {python}, {versions}.

| Ours | Ratio | Beside | Our time | Theirs |
|---|--:|---|--:|--:|
{rows}
"""


class Result(NamedTuple):
    race: Race
    ours: float  # seconds for each unit
    peer: float

    @property
    def ratio(self):
        return self.peer / self.ours

    @property
    def met(self):
        return self.ratio >= self.race.target


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    scale, name = next((s, n) for s, n in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "ns")) if seconds >= s)
    return f"{figure(seconds / (scale or 1e-9))} {name}"


def processor():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name, family, model = (re.search(rf"^{key}\s*: (.*)", text, re.M) for key in ("model name", "cpu family", "model"))
    if name and family and model:
        return f"{name[1]} (family {family[1]}, model {model[1]})"
    return platform.processor() or platform.machine()


def versions():
    for name in PACKAGES:
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            continue


def publish(results, page):
    rows = []
    for result in sorted(results, key=lambda result: PUBLISHED.index(result.race.name)):
        race, ratio = result.race, figure(result.ratio)
        times = f"{duration(result.ours)}/{race.unit}", duration(result.peer)
        ours = f"{race.ours} ({race.case})" if race.case else race.ours
        rows.append(f"| {' | '.join([ours, ratio if result.ratio >= 1 else f'**{ratio}**', race.peer, *times])} |")
    facts = {"processor": processor(), "python": platform.python_version(), "versions": ", ".join(versions())}
    before, _, after = page.read_text("utf-8").split(MARK)
    page.write_text(MARK.join([before, "\n" + TABLE.format(rows="\n".join(rows), **facts) + "\n", after]), "utf-8")
