"""`Stream`: the base class for users' streams, the kernels that join one to a study, and its check."""

import functools
import math
import random
from collections.abc import Mapping

import numpy as np

from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._jit.compose import (
    INTEGER,
    VECTOR,
    Function,
    assigns_to_argument,
    compile_own,
    is_none,
    is_number,
    number_function,
    record_kind,
)
from oeuvre_fast._jit.mistakes import describe, mistake, wrong_result
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.estimators._means import SlidingWindow
from oeuvre_fast.extend._checking import ContractError
from oeuvre_fast.extend._parts import OwnSettings, first_state, set_by_init
from oeuvre_fast.learners._base import Learner, LearnerEngine
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.losses import MULTICLASS
from oeuvre_fast.studies._sampling import Addresses, Distribution, RunState, Sampler, compile_stream
from oeuvre_fast.studies._streams import AnyStream, class_codes
from oeuvre_fast.studies._study import Study

_TRIAL_STEPS = 10

# Of the check.
_SEEDS, _STEPS = 1000, 200
_MOST_BIAS = 5.0  # standard errors, which chance alone almost never reaches
_ROUNDING = 1e-9  # of the greatest true loss, for a stream with no noise


class Stream(OwnSettings, AnyStream):
    """Subclass this and give `draw` and `true_loss`. Keep each argument of `__init__` in an attribute of its name.

    Numba compiles those functions. They may use `np.random`, which is seeded afresh for each run.

    Args:
        probes: Rows on which the current model is scored, for `true_loss`. Their width is the stream's.
        targets: One for each probe. With them, `true_loss` is given the model's losses in place of its scores.
        state: The name and first value of each number that the functions read or keep.
        memory: The length of an array that they may use too, which is zeros at the start of each run.
        classes: For classification, how many there are. Labels are whole numbers from 0.
    """

    _probe_shape, _class_count = set_by_init(), set_by_init()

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
        self._probe_shape = self._probes.shape
        self._class_count = 0 if classes is None else whole_number("classes", classes, least=2)
        self._targets = np.empty(0) if targets is None else np.array(targets, dtype=np.float64)
        if targets is not None:
            fits = np.isin(self._targets, np.arange(classes)) if classes else np.isfinite(self._targets)
            if fits.shape != (len(self._probes),) or not fits.all():
                raise ValueError(f"targets must have a {'label' if classes else 'finite number'} for each probe")
        self._first_state, self._memory_size, kind = first_state(state), whole_number("memory", memory, 0), type(self)
        for name in "draw", "true_loss":
            if getattr(kind, name) is getattr(Stream, name):
                raise TypeError(f"{kind.__name__} must define {name}, as a staticmethod")
        self._addresses, self._has_target, self._functions = _compiled(
            kind.start, kind.draw, kind.true_loss, self._first_state.dtype
        )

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
            loss = {0: "squared", 2: "logistic"}.get(self._class_count, "softmax")
            learner = OGD(loss=loss) if self._has_target else Hedge()
        _check_true_loss(self, learner)

    def _check(self, learner: LearnerEngine) -> None:
        super()._check(learner)
        if learner.traits.task == MULTICLASS and not len(self._targets):
            raise ValueError("the model has a score for each class, so the stream's probes need targets")

    def _try_first_steps(self, steps: int) -> None:
        """Call the functions from Python, since within a run no error can say which of them it came from."""
        start, draw, true_loss = self._functions
        state, memory = self._first_state.copy(), np.zeros(self._memory_size)
        rows, scores = np.zeros((steps, self._probe_shape[1])), np.zeros(len(self._probes))

        def call(function: Function, sizes: str, *rest: object) -> None:
            try:
                function(state[0], memory, *rest)
            except Exception as error:  # one that the user raises is left for the run, where its cause is real
                if isinstance(error, IndexError) and "out of bounds" in str(error):
                    fault = f"indexes past the end of an array; the length of memory is {len(memory)}{sizes}"
                    raise IndexError(describe(function, fault)) from None

        call(start, "")
        for step, x in enumerate(rows, 1):
            call(draw, f", and of x {len(x)}, the width of the probes", step, x)
            call(true_loss, f", and of scores {len(scores)}, one for each probe", step, scores)
        if not rows.any() and assigns_to_argument(draw, position=3):
            raise mistake(draw, "gives the name x a new value, which leaves the row all zeros; write x[:] = ...")

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        self._try_first_steps(min(steps, _TRIAL_STEPS))
        codes = class_codes(learner, np.arange(self._class_count))
        targets = codes[self._targets.astype(np.intp)] if len(codes) else self._targets
        concept = np.tile(np.append(self._first_state.view(np.float64), np.zeros(self._memory_size)), (2, 1))
        return Sampler(self._addresses, Distribution(RunState.new(), self._probes, targets, concept, codes))


@functools.cache
def _compiled(
    start: Function, draw: Function, true_loss: Function, record: np.dtype
) -> tuple[Addresses, bool, tuple[Function, ...]]:
    """The kernels, whether `draw` gives a target, and the three functions for Python to call.

    `concept` holds the state and then the memory: in its first row as they are, in its second as they began.
    """
    kinds, fields = {"state": record_kind(record), "memory": VECTOR}, len(record.names or ())
    own_start, _ = compile_own(start, boundscheck=True, **kinds)
    own_draw, target = compile_own(draw, boundscheck=True, **kinds, step=INTEGER, x=VECTOR)
    own_truth = number_function(true_loss, boundscheck=True, **kinds, step=INTEGER, scores=VECTOR)
    has_target = not is_none(target)
    if has_target and not is_number(target):
        raise wrong_result(draw, "a number or nothing, having filled x", target)

    def begin(source: Distribution, seed: int) -> int:
        values = source.concept[0]
        for j in range(len(values)):
            values[j] = source.concept[1, j]
        # In compiled code these generators belong to the thread, and a run stays on one thread.
        np.random.seed(seed)
        random.seed(seed + 2**31)
        own_start(values[:fields].view(record)[0], values[fields:])
        return signed(0)

    def fill(source: Distribution, first_row: int, batch: int, X: np.ndarray, y: np.ndarray) -> int:
        values, width, classes = source.concept[0], source.probes.shape[1], len(source.codes)
        state, memory = values[:fields].view(record)[0], values[fields:]
        for i in range(len(y)):
            x = part(X, i * width, width)
            x[:] = 0.0
            drawn = own_draw(state, memory, (first_row + i) // batch + 1, x)
            y[i] = checksum = 0.0 if drawn is None else 1.0 * drawn
            for j in range(width):
                checksum += x[j]
            if not math.isfinite(checksum):
                raise ValueError("a stream's draw must give finite features and a finite target")
            if classes:
                if not (0 <= y[i] < classes and y[i] == int(y[i])):
                    raise ValueError("a stream's draw must return a whole number from 0 to classes - 1")
                y[i] = source.codes[int(y[i])]
        return signed(0)

    def set_probes(source: Distribution, step: int) -> int:
        return signed(0)

    def truth(source: Distribution, step: int, scores: np.ndarray) -> int:
        values = source.concept[0]
        source.run[0].true_loss = own_truth(values[:fields].view(record)[0], values[fields:], step, scores)
        return signed(0)

    for kernel in begin, fill, set_probes, truth:
        kernel.from_user = True  # type: ignore[union-attr]
    return compile_stream(Distribution, begin, fill, set_probes, truth), has_target, (own_start, own_draw, own_truth)


def _check_true_loss(stream: Stream, learner: Learner) -> None:
    # A window of one is the step's own loss, whose expectation is the true loss.
    own_loss = SlidingWindow(1)
    try:
        study = Study(streams=stream, learners=learner, estimators=own_loss, seeds=_SEEDS, steps=_STEPS, every=1)
        results = study.run()
    except (ValueError, ArithmeticError, LookupError) as error:
        raise ContractError(f"A stream must get through a run. {type(error).__name__}: {error}") from error
    if failed := results.diverged.num_rows:
        cause = f"In {failed} of {_SEEDS} runs it was not, or {learner!r} diverged"
        raise ContractError(f"A stream's true loss must be finite. {cause}")
    rounding = _ROUNDING * max(results.over_time["true_loss"].to_pylist())
    for row in results.summary.to_pylist() + results.second_half.to_pylist():
        if abs(row["bias"]) > _MOST_BIAS * row["bias_se"] + rounding:
            cause = f"The losses of {learner!r} were out by {row['bias']:+.3g} ± {row['bias_se']:.1g} on average"
            raise ContractError(f"A stream's true loss must be the mean of the losses that it gives. {cause}")
