"""`Stream`: the base class for users' streams."""

from collections.abc import Mapping

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.mistakes import describe, mistake
from oeuvre_fast._jit.own_code import assigns_to_argument
from oeuvre_fast.extend._settings import OwnSettings, set_by_init
from oeuvre_fast.extend._state import first_state
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.losses import MULTICLASS, NO_TARGET, REGRESSION
from oeuvre_fast.studies._check_stream import check_true_loss
from oeuvre_fast.studies.streams import _base as base
from oeuvre_fast.studies.streams._contracts import StreamKernel
from oeuvre_fast.studies.streams._kernel import StreamByAddress, blank_distribution
from oeuvre_fast.studies.streams._own_kernels import compile_own_stream
from oeuvre_fast.studies.streams._tasks import class_codes, require_classes, require_task

_TRIAL_STEPS = 10


class Stream(OwnSettings, base.Stream):
    """Subclass this and give `draw` and `true_loss`. Keep each argument of `__init__` in an attribute of its name.

    Numba compiles those functions. They may use `np.random`, which is seeded afresh for each run.

    Args:
        probes: Rows on which the current model is scored, for `true_loss`. Their width is the stream's.
        targets: One for each probe. With them, `true_loss` is given the model's losses in place of its scores.
        state: The name and first value of each number that the functions read or keep.
        memory: The length of an array that they may use too, which is zeros at the start of each run.
        classes: For classification, how many there are. Labels are whole numbers from 0.
    """

    _width = set_by_init()

    def __init__(
        self,
        *,
        probes: UserData,
        targets: UserData = None,
        state: Mapping[str, float] | None = None,
        memory: int = 0,
        classes: int | None = None,
    ) -> None:
        self._probes = np.array(probes, dtype=np.float64, order="C")
        if self._probes.ndim != 2 or not self._probes.size or not np.isfinite(self._probes).all():
            raise ValueError("probes must be a table of finite numbers, with a row for each probe")
        self._probe_count, self._width = self._probes.shape
        self._labels = np.arange(0 if classes is None else whole_number("classes", classes, least=2))
        self._targets = np.empty(0) if targets is None else np.array(targets, dtype=np.float64)
        if targets is not None:
            fits = np.isin(self._targets, self._labels) if classes else np.isfinite(self._targets)
            if fits.shape != (self._probe_count,) or not fits.all():
                raise ValueError(f"targets must have a {'label' if classes else 'finite number'} for each probe")
        record, kind = first_state(state), type(self)
        self._state_and_memory = np.append(record.view(np.float64), np.zeros(whole_number("memory", memory, 0)))
        for name in "draw", "true_loss":
            if getattr(kind, name) is getattr(Stream, name):
                raise TypeError(f"{kind.__name__} must define {name}, as a staticmethod")
        self._addresses, self._has_target, self._functions = compile_own_stream(
            kind.start, kind.draw, kind.true_loss, record.dtype
        )
        self._first_state = record

    @staticmethod
    def start(state: np.record, memory: np.ndarray) -> None:
        """Begin a run: draw its concept, say. By default it does nothing."""

    @staticmethod
    def draw(state: np.record, memory: np.ndarray, step: int, x: np.ndarray) -> float | None:
        """Fill x, which is zeros, for this step (from 1), and return its target. For experts' losses, return none."""
        raise NotImplementedError

    @staticmethod
    def true_loss(state: np.record, memory: np.ndarray, step: int, scores: np.ndarray) -> float:
        """The expected loss, on this step's samples, of a model with these scores (or losses) on the probes."""
        raise NotImplementedError

    def check(self, learner: Learner | None = None) -> None:
        """Raise `ContractError` unless `true_loss` agrees with the losses that a learner meets, over many short runs.

        By default the learner is `OGD` with the squared, logistic or softmax loss, or `Hedge` for experts.
        """
        if learner is None:
            loss = {0: "squared", 2: "logistic"}.get(len(self._labels), "softmax")
            learner = OGD(loss=loss) if self._has_target else Hedge()
        check_true_loss(self, learner)

    def _check(self, learner: LearnerEngine) -> None:
        if len(self._labels):
            require_classes(learner, len(self._labels))
        else:
            require_task(learner, REGRESSION if self._has_target else NO_TARGET)
        if learner.loss.task == MULTICLASS and not len(self._targets):
            raise ValueError("the model has a score for each class, so the stream's probes need targets")

    def _decode(self, y: np.ndarray) -> np.ndarray | None:
        return y.astype(np.int64) if len(self._labels) else y if self._has_target else None

    def _try_first_steps(self, steps: int) -> None:
        """Call the functions from Python, since within a run no error can say which of them it came from."""
        start, draw, true_loss = self._functions
        state, rows, scores = self._first_state.copy(), np.zeros((steps, self._width)), np.zeros(self._probe_count)
        memory = np.zeros(len(self._state_and_memory) - state.view(np.float64).size)

        def call(function: Function, sizes: str, *rest: object) -> None:
            try:
                function(state[0], memory, *rest)
            except Exception as error:  # one that the user raises is left for the run, where its cause is real
                if isinstance(error, IndexError) and "out of bounds" in str(error):
                    fault = f"indexes past the end of an array; the length of memory is {len(memory)}{sizes}"
                    raise IndexError(describe(function, fault)) from None

        call(start, "")
        for step, x in enumerate(rows, 1):
            call(draw, f", and of x {self._width}, the width of the probes", step, x)
            call(true_loss, f", and of scores {len(scores)}, one for each probe", step, scores)
        if not rows.any() and assigns_to_argument(draw, position=3):
            raise mistake(draw, "gives the name x a new value, which leaves the row all zeros; write x[:] = ...")

    def _build(self, steps: int, learner: LearnerEngine | None) -> StreamKernel:
        self._try_first_steps(min(steps, _TRIAL_STEPS))
        codes = class_codes(learner, self._labels) if len(self._labels) else np.empty(0)
        targets = codes[self._targets.astype(np.intp)] if len(codes) else self._targets
        source = blank_distribution(concept=np.tile(self._state_and_memory, (2, 1)), codes=codes, probes=self._probes)
        return StreamByAddress(self._addresses, source, self._probes, targets)
