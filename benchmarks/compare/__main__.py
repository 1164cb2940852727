"""Compare two commits in time, peak memory and accuracy. The exit code is 1 if the newer is worse at anything."""

import argparse
import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.compare.catalogue import ROOT, catalogue
from benchmarks.compare.verdict import is_worse, median_ratio
from benchmarks.compare.worker import Failed, Worker

CONFIRMATIONS = 2  # a process can be unlucky in its memory layout, so a suspect is tried again in new ones


def export(revision):
    """The package at a revision, in a folder that is kept so that its kernels compile only once."""

    def git(*words):
        done = subprocess.run(["git", *words], cwd=ROOT.parent, capture_output=True)
        if done.returncode:
            print(f"cannot read the package at {revision}: {done.stderr.decode().strip()}", file=sys.stderr)
            sys.exit(2)
        return done.stdout

    tree = ROOT.parent / ".asv" / "trees" / git("rev-parse", f"{revision}:oeuvre_fast").decode().strip()
    if not tree.exists():
        zipfile.ZipFile(io.BytesIO(git("archive", "--format=zip", revision, "oeuvre_fast"))).extractall(tree)
    return tree


@contextlib.contextmanager
def workers(sides):
    with Worker(*sides[0]) as old, Worker(*sides[1]) as new:
        yield old, new


def measure(name, kind, pair):
    """The old and the new value, or None if there is nothing to compare. A time is scaled so that the old is 1."""
    old, new = pair
    second = new.sample(name)
    try:
        first = old.sample(name)
    except Failed:  # the older commit lacks the feature
        return None
    if first is None or second is None:
        return None
    if kind == "time":
        return 1.0, median_ratio(lambda: old.sample(name), lambda: new.sample(name), seconds=3)
    return first, second


def judge(name, kind, pair, sides):
    """Whether the benchmark has regressed, and a few words on it."""
    if kind == "time":
        values = measure(name, kind, pair)
    elif kind == "track":
        return verdict(kind, measure(name, kind, pair))
    else:  # a process has only one peak, and the first may include the compiler's
        with workers(sides) as fresh:
            values = measure(name, kind, fresh)
    for _ in range(CONFIRMATIONS):
        if verdict(kind, values)[0]:
            with workers(sides) as fresh:
                values = measure(name, kind, fresh)
    return verdict(kind, values)


def verdict(kind, values):
    if values is None:
        return False, "skipped"
    old, new = values
    return is_worse(kind, old, new), f"{old:.4g} to {new:.4g}" if kind == "track" else f"x{new / old:.2f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default="HEAD")
    parser.add_argument("--bench", default="", metavar="REGEX", help="compare only the benchmarks that match")
    arguments = parser.parse_args()
    chosen = {name: entry[0].type for name, entry in catalogue().items() if re.search(arguments.bench, name)}
    if not chosen:
        parser.error(f"no benchmark matches {arguments.bench}")
    if hasattr(os, "sched_setaffinity"):  # cores differ in speed from moment to moment, so both sides share one
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    worse = []
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        sides = (export(arguments.old), Path(one)), (export(arguments.new), Path(other))
        with workers(sides) as pair:
            for name, kind in chosen.items():
                try:
                    regressed, words = judge(name, kind, pair, sides)
                except Failed as error:
                    regressed, words = True, f"fails: {error}"
                worse += [name] * regressed
                print(f"{'WORSE' if regressed else 'ok':6}{words:22} {name}", flush=True)
    print(f"{len(worse)} of {len(chosen)} benchmarks regressed", *worse, sep="\n  ")
    sys.exit(bool(worse))


if __name__ == "__main__":
    main()
