"""A process that holds one commit of the package, and takes a sample of a benchmark for each key that it is sent."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.compare.catalogue import ROOT, sample, set_up


class Failed(Exception):
    """The benchmark raised an error on this commit."""


class Worker:
    def __init__(self, tree, scratch):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tree), str(ROOT.parent)])}
        env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.launch = partial(subprocess.Popen, [sys.executable, "-m", __spec__.name], cwd=scratch, env=env, **pipes)
        self.process = self.launch()

    def sample(self, key):
        """One measurement, or None if the benchmark skips itself."""
        try:
            print(key, file=self.process.stdin, flush=True)
            reply = json.loads(self.process.stdout.readline())
        except (OSError, ValueError):
            self.process.communicate()
            self.process, reply = self.launch(), "the process died"  # the other benchmarks must still be compared
        if isinstance(reply, str):
            raise Failed(reply)
        return reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a benchmark prints must not pass for a reply
    scratch, ready, benchmark = Path.cwd(), None, None
    for key in map(str.strip, sys.stdin):
        try:
            if key != ready:
                if benchmark:
                    benchmark.do_teardown()
                ready = benchmark = None
                ready, benchmark = key, set_up(key, scratch)
            reply = sample(benchmark) if benchmark else None
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
