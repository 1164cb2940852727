"""A study's peak memory as seeds and steps grow tenfold: python -m benchmarks.reports.study_memory"""

import subprocess
import sys

from benchmarks.common import sized

RUN = """
import resource, sys
from benchmarks.studies import make_study
make_study("regression", int(sys.argv[1]), int(sys.argv[2])).run(threads=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def peak(seeds, steps):
    return int(subprocess.check_output([sys.executable, "-c", RUN, str(seeds), str(steps)]))


def main():
    seeds, steps = sized(10_000, 2), sized(1000, 100)
    peak(1, 100)  # fills the disk cache, so that the compiler's memory is not counted
    print("| Seeds | Steps | Peak memory of the process |\n|---|---|---|")
    for size in (seeds, steps), (10 * seeds, steps), (seeds, 10 * steps):
        print(f"| {size[0]:,} | {size[1]:,} | {peak(*size) / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
