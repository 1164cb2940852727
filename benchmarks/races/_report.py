"""The docs' page of peers: a table and a chart, with the versions and the processor."""

import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from benchmarks.races import Race

PACKAGES = "numba", "numpy", "scikit-learn", "river", "polars", "pyarrow", "torch", "vowpalwabbit"

PAGE = """\
# Speed beside peers

`python -m benchmarks.races --publish docs` writes this page. [Benchmarks](benchmarks.md) has the method, and says why
we lose where we do. The ratio is how many times as fast ours is. It is in bold where ours is slower.

Measured on {processor}, with Python {python}, {versions}.

![The ratios of the table](img/peers.png)

| Ours | Beside | Case | Ours | Peer | Ratio |
|---|---|---|--:|--:|--:|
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


def publish(results, docs):
    groups = {}
    for result in results:
        groups.setdefault((result.race.ours, result.race.peer), []).append(result)
    rows = []
    for names, group in groups.items():
        for result in group:
            race, ratio = result.race, figure(result.ratio)
            times = f"{duration(result.ours)} a {race.unit}", duration(result.peer)
            shown = names if result is group[0] else ("", "")
            cells = *shown, race.case, *times, ratio if result.ratio >= 1 else f"**{ratio}**"
            rows.append(f"| {' | '.join(cells)} |")
    (docs / "img").mkdir(parents=True, exist_ok=True)
    facts = {"processor": processor(), "python": platform.python_version(), "versions": ", ".join(versions())}
    (docs / "peers.md").write_text(PAGE.format(rows="\n".join(rows), **facts), "utf-8")
    chart(groups, docs / "img" / "peers.png")


def chart(groups, path):
    from matplotlib.figure import Figure

    fig = Figure(figsize=(10, 1.3 + 0.3 * len(groups)), layout="constrained")
    ax = fig.subplots()
    points = [(result, row) for row, group in enumerate(groups.values()) for result in group]
    for wins, label, colour, marker in (True, "ours is faster", "tab:blue", "o"), (False, "slower", "tab:red", "X"):
        if chosen := [(result.ratio, row) for result, row in points if (result.ratio >= 1) == wins]:
            ax.scatter(*zip(*chosen, strict=True), 30, colour, marker, alpha=0.8, label=label)
    ax.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(groups)), [f"{ours} / {peer}".replace("`", "") for ours, peer in groups], fontsize=8)
    ax.set(xscale="log", xlabel="times as fast as the peer (one mark for each case)", ylim=(len(groups) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    fig.legend(loc="outside upper right", ncols=2, frameon=False)
    fig.savefig(path, dpi=110)
