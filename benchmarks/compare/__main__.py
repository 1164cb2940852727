"""Compare two commits in time, memory and accuracy. The exit code is 1 if the newer is worse at anything."""

import argparse
import io
import os
import re
import subprocess
import sys
import zipfile

from benchmarks.compare.catalogue import ROOT, catalogue
from benchmarks.compare.judging import judge_all
from benchmarks.compare.subsets import SUBSETS

ROW = "{:7} {:>13} {:>13} {:>6}  {}  {}"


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


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default="HEAD")
    parser.add_argument("--bench", default="", metavar="REGEX", help="compare only the benchmarks that match")
    parser.add_argument("--subset", choices=SUBSETS, help="compare only a named set of benchmarks")
    arguments = parser.parse_args()
    chosen = [entry for entry in catalogue() if re.search(arguments.bench, entry.name)]
    if arguments.subset:
        chosen = [entry for entry in chosen if entry.name in SUBSETS[arguments.subset]]
    if not chosen:
        parser.error(f"no benchmark matches {arguments.bench}")
    trees, worse, skipped = (export(arguments.old), export(arguments.new)), [], 0
    if trees[0] == trees[1]:
        parser.error(
            f"oeuvre_fast/ is the same at {arguments.old} and {arguments.new}, so nothing could be worse. Only that "
            "folder is compared, as committed. For a model of your own, use oeuvre study --against"
        )
    if hasattr(os, "sched_setaffinity"):  # cores differ in speed from moment to moment, so both sides share one
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print(ROW.format("", "old", "new", "ratio", "benchmark", "").rstrip())
    for entry, outcome in judge_all(chosen, trees):
        row = ROW.format(outcome.verdict, *outcome.cells(entry.unit), entry.name, outcome.note)
        print(row.rstrip(), flush=True)
        worse += [entry.name] * (outcome.verdict == "WORSE")
        skipped += outcome.verdict == "skipped"
    print(f"{len(worse)} of {len(chosen)} benchmarks regressed, and {skipped} were skipped", *worse, sep="\n  ")
    sys.exit(bool(worse))


if __name__ == "__main__":
    main()
