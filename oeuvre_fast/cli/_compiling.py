"""A first run compiles its learner's loop in a second process, while this one compiles the other kernels."""

import contextlib
import os
import pickle
import subprocess
import sys

import numpy as np

from oeuvre_fast._core.component import clone
from oeuvre_fast._inputs.rows import no_samples
from oeuvre_fast._jit.cache import on_compile
from oeuvre_fast.encoding._kernel import row_writer
from oeuvre_fast.estimators._base import Recorder
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.runs._training import TrainingRun

_HELPER = "import pickle, sys; job, *arguments = pickle.load(sys.stdin.buffer); job(*arguments)"


def load_kernels(run: TrainingRun) -> None:
    """The helper only fills the cache. If it fails, the loop is compiled here when it is wanted."""
    features, pipes = run.encoder.features, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    shape = run.learning.engine.shape_for(features.width, features.sparse, features.numbers)

    def start_helper() -> None:
        command, paths = [sys.executable, "-P", "-c", _HELPER], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        helper = waits.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, env=paths, **pipes))  # type: ignore[call-overload]
        pickle.dump((_compile_loop, clone(run.learning.learner), shape), helper.stdin)
        helper.stdin.flush()

    with contextlib.ExitStack() as waits, on_compile(start_helper):
        Recorder(list(run.members.values()))
        if not run.encoder.takes_indices:
            row_writer()


def _compile_loop(learner: Learner, shape: Shape) -> None:
    rows = no_samples(shape.width, shape.sparse, np.float64).rows
    learner._engine.new_model(shape).prepare(rows, learner.traits.metric.kernel)
