"""The default model's mean loss beside Vowpal Wabbit's and plain `OGD`'s, and its memory on a long stream of clicks.

The rows for public files need those files in the folder that OEUVRE_DATA names.
"""

import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv

import oeuvre_fast as of
from benchmarks.common import click_table, sized, vowpal_lines
from benchmarks.reports.held_out import FILES, read
from oeuvre_fast import io

MORE_FILES = {
    "flights": ("flights.csv.gz", "late", {}),
    "amazon_access, as categories": (
        "amazon_access.csv.gz",
        "ACTION",
        {"converters": dict.fromkeys(range(1, 10), "id{}".format)},
    ),
    "cdc": ("cdc_diabetes_binary.csv.gz", "Diabetes_binary", {}),
    "elec": ("elec.csv.gz", "class", {}),
}
PART, PARTS = sized(1_000_000, 200), sized(10, 2)
MEASURED = "import sys; from oeuvre_fast.cli import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"


def nearly_exact(rows):
    """An awkward case: there is so little noise that the first few hundred rows make most of the mean loss."""
    rng = np.random.default_rng(0)
    X, kinds = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x"), rng.zipf(1.3, rows) % 30
    return X.assign(kind=[f"k{k}" for k in kinds]), X.sum(axis=1).to_numpy() / 3 + np.sin(kinds) + rng.normal(
        0, 0.1, rows
    )


def vowpal_wabbit(X, y, classes, folder):
    try:
        from vowpalwabbit import Workspace
    except ModuleNotFoundError:  # only `make bench-setup` installs it
        return np.nan

    count, numbers = len(classes), pd.Categorical(y, classes).codes if classes else y
    (path := folder / "rows.vw").write_text(
        "\n".join(vowpal_lines(X, 2 * numbers - 1 if count == 2 else numbers + (count > 2))) + "\n"
    )
    flags = ["--loss_function", "logistic"] * (count > 0) + ["--oaa", str(count), "--probabilities"] * (count > 2)
    Workspace(arg_list=[*flags, "--quiet", "-d", str(path), "-p", str(folder / "served")]).finish()
    served = np.array(re.sub(r"\d+:", "", (folder / "served").read_text()).split(), float)
    if count > 2:
        return -np.log(served.reshape(-1, count)[np.arange(len(y)), numbers].clip(1e-15)).mean()
    return np.mean(np.logaddexp(0, served * (1 - 2 * numbers)) if count else (served - y) ** 2)


def one_hot(X, y, model, folder):
    """The default model for numbers, on the fixed layout that `io.read` gives."""
    X.assign(target=y).to_parquet(folder / "rows.parquet")
    loss, count = model.learner_.loss, len(model.classes_) if len(model.classes_) > 2 else None
    learner, mean = of.Standardised(of.OGD(loss=loss, classes=count, learning_rate="by_classes")), of.Prequential()
    for batch in io.read(folder / "rows.parquet", target="target"):
        of.evaluate(learner, batch.X, batch.y, estimator=mean)
    return mean.estimate


def losses(folder):
    clicks = click_table(sized(200_000, 300), most=sized(1_000_000, 100)).to_pandas()
    tables = {"clicks": (clicks.drop(columns="label"), clicks.label.to_numpy())}
    if data := sized(os.environ.get("OEUVRE_DATA"), None):
        tables |= {name: read(data, *file) for name, file in (MORE_FILES | FILES).items()}
    print("| Table | Default | Vowpal Wabbit | `OGD`, one-hot | Beside the better |\n" + "|---" * 5 + "|")
    for name, (X, y) in (tables | {"a nearly exact regression": nearly_exact(sized(30_000, 300))}).items():
        ours = (model := of.OnlineModel()).learn_many(X, y).current.mean()
        others = vowpal_wabbit(X, y, model.classes_, folder), one_hot(X, y, model, folder)
        print(
            f"| {name} | {ours:.4g} | {others[0]:.4g} | {others[1]:.4g} | {ours / np.nanmin(others) - 1:+.1%} |",
            flush=True,
        )


def memory(folder):
    """With IDs of up to 30 million values, the slots run out."""
    print("\n| Most values of an ID | Rows | Peak memory of `oeuvre run` |\n|---|---|---|")
    for most in sized((1_000_000, 30_000_000), (100,)):
        paths = [folder / f"{part}.csv" for part in range(PARTS)]
        for part, path in enumerate(paths):
            csv.write_csv(click_table(PART, part=part, most=most), path, csv.WriteOptions(quoting_style="none"))
        for count in 1, PARTS // 2, PARTS:
            words = [sys.executable, "-c", MEASURED, "run", *paths[:count], "--target", "label", "--quiet"]
            peak = re.search(r"VmHWM:\s*(\d+)", subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL))[1]
            print(f"| {most:,} | {count * PART:,} | {int(peak) * 1024 / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # some tables are in order, and one-hot slots run out
    with tempfile.TemporaryDirectory() as scratch:
        losses(Path(scratch))
        if sys.platform == "linux":
            memory(Path(scratch))
