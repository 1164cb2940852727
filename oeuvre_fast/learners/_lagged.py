"""`LaggedModel`: a learner's kernel, kept one step behind its stream, with any `Anchors`."""

import contextlib
import copy
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Records, misfit, quick_view, restore_arrays
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.classes import Classes
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.rows import Rows, Samples, SparseRows, as_rows, copy_of, from_state, join, no_samples, to_state
from oeuvre_fast._inputs.transposing import Columns
from oeuvre_fast._jit.cache import Compiled, specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import Bound
from oeuvre_fast.kernels._anchors import AnchoredLoop, AnchorPair, AnchorTimes, anchored_loop, next_snapshot
from oeuvre_fast.kernels._by_columns import loop_by_columns, prepare_columns
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._feed import Outlet, outlet_to
from oeuvre_fast.kernels._loop import Parts, compile_loop, fused_loop, make_tile
from oeuvre_fast.kernels._reading import catch_up, losses_of, score_rows
from oeuvre_fast.learners._rollback import Rollback, arrays_of, copy_state
from oeuvre_fast.learners._scalers import WildLog
from oeuvre_fast.learners._stepper import Stepper
from oeuvre_fast.learners._tray import SMALL, Tray, has_numbers_for_labels
from oeuvre_fast.losses import BINARY, NO_TARGET, Objective

_COPIED_PER_LEARNT = 16  # a kernel copies about this many weights in the time that it learns one sparse entry
_NO_WILD_VALUES = WildLog.new()


class Anchors:
    """Both start as copies of `kernel`, which has taken `steps` steps. `new` builds another like it."""

    def __init__(self, kernel: LearnerKernel, new: Callable[[], LearnerKernel], steps: int, batch: int) -> None:
        self._kernels, self._tile = (new(), new()), make_tile(batch)
        self.schedule = AnchorTimes.new(steps=steps, due=next_snapshot(steps))
        self._arrays, own = [arrays_of(one) for one in self._kernels], arrays_of(kernel)
        if not all(array.flags.forc for array in own.values()):
            raise ValueError("anchors are made by copying a learner's arrays, so each must be contiguous")
        for one in self._kernels:
            copy_state(one, kernel)
        rows = [[*(arrays[name].ctypes.data for arrays in (*self._arrays, own)), own[name].nbytes] for name in own]
        self._copies = np.array(rows, np.int64).reshape(-1, 4)

    def take_over(self, other: "Anchors") -> None:
        """Go on from the anchors of a model with fewer features."""
        self.schedule[:] = other.schedule
        for own, old in zip(self._kernels, other._kernels, strict=True):
            copy_state(own, old)

    def pair(self, metric: LossKernel, checks_rows: bool = False) -> AnchorPair:
        return AnchorPair(*self._kernels, metric, self._tile, self.schedule, self._copies, checks_rows)

    def loop(self, parts: Bound[Parts], example: Samples, checks_rows: bool) -> tuple[Compiled, Bound[AnchoredLoop]]:
        """What to run in place of `fused_loop` on rows like the example's, and its first argument."""
        plain, (_, _, metric, tile) = compile_loop(fused_loop, parts, example), parts.value
        bound = Bound(AnchoredLoop(self.pair(metric, checks_rows), plain.address, int(parts), tile))
        return compile_loop(anchored_loop, bound, example), bound

    def changes_before(self, steps: int) -> bool:
        """Whether a snapshot falls due before the learner has taken this many steps."""
        return bool(self.schedule["due"][0] < steps)

    def get_state(self) -> State:
        """Arrays are not copied."""
        schedule = {name: int(self.schedule[name][0]) for name in ("due", "snapshots")}
        return schedule | dict(zip(("even", "odd"), self._arrays, strict=True))

    def set_state(self, state: State) -> None:
        for name in "due", "snapshots":
            self.schedule[name] = whole_number(name, state[name], least=0)
        for name, arrays in zip(("even", "odd"), self._arrays, strict=True):
            restore_arrays(arrays, state[name])


class Shape(NamedTuple):
    """What the first rows settle, and a kernel is built for."""

    width: int
    sparse: bool = False
    classes: int | None = None  # how many scores a row has, if it has one for each class
    numbers: int | None = None  # if its sparse rows are indexed ones, how many numbers come before the categories


Build = Callable[[Shape], LearnerKernel]


def _dtype_and_size(rows: Rows | Columns) -> tuple[np.dtype, int]:
    """The type in which the loop will see the values, and how many there are."""
    if isinstance(rows, Columns):
        return NOTHING.dtype, rows.width * (rows.stop - rows.start)
    return rows.values.dtype, rows.values.size


class LaggedModel:
    """The kernel learns a step's rows only once it has scored the next step's, so it is also the previous model.

    This object owns all that follows from that: the rows that are held back, the copy of the kernel that has caught
    up, which is what predicts, and the way back from rows that the loop refuses.

    Attributes:
        stepper: What has taken rows one at a time since the last `advance`, if anything has.
        refused: The current and the previous loss at which the loop last stopped short.
        wild_log: That of the kernel's scaler, or an empty one.
    """

    def __init__(self, build: Build, shape: Shape, loss: LossKernel, batch: int) -> None:
        self._build, self.kernel, self.shape, self.batch = build, build(shape), shape, batch
        self.wild_log: Records[WildLog] = getattr(self.kernel, "wild_log", _NO_WILD_VALUES)
        self._wild, self._told = quick_view(self.wild_log["size"]), quick_view(self.wild_log["told"])
        self._steps, self._held = 0, no_samples(shape.width, shape.sparse)
        self.stepper: Stepper | None = None
        self._served: tuple[np.ndarray, int] | None = None  # where scores are kept, and the step that comes first
        self.refused: tuple[float, ...] = ()
        self._loss, self._tile, self._rollback = loss, make_tile(batch), Rollback(self.kernel)
        self._caught_up: LearnerKernel | None = None
        self._was_read = False  # whether that has been used since the last `advance`
        self._metric: LossKernel | None = None  # the one in `_parts`
        self._readers: dict[object, Function] = {}
        self._anchors: Anchors | None = None
        self._may_raise = False

    @property
    def steps(self) -> int:
        return self.stepper.steps if self.stepper else self._steps

    @property
    def held(self) -> Samples:
        """The last step's rows, and then any of a step that is not yet whole."""
        return self.stepper.held() if self.stepper else self._held

    @property
    def has_wild_values(self) -> bool:
        """Whether its scaler has set aside a value that the user has not been told of."""
        return self._wild[0] != self._told[0]

    def start_stepping(self, metric: LossKernel, outlet: Outlet, row: Rows) -> Stepper:
        """For built-in parts, and steps of one row, each of which is to be written in `row`."""
        lead, objectives = self.caught_up(), (self._loss, metric)
        anchors = self.anchors().pair(metric) if outlet.anchors else None
        self.stepper = Stepper(
            lead, self.kernel, objectives, outlet, row, self.held, self.steps, self.shape.classes, anchors
        )
        return self.stepper

    def anchors(self) -> Anchors:
        """They are made when an estimator first asks for them."""
        if self._anchors is None:
            self._anchors = Anchors(self.kernel, lambda: self._build(self.shape), self.steps, self.batch)
        return self._anchors

    def widened(self, width: int) -> "LaggedModel":
        """A copy with more features, of which it has learnt nothing. It is for a learner that `grows`."""
        new = LaggedModel(self._build, self.shape._replace(width=width), self._loss, self.batch)
        new.move_to(self.steps, self.held)
        copy_state(new.kernel, self.kernel)
        self.stepper = None  # so that whoever steps with it knows
        if self._anchors:
            new.anchors().take_over(self._anchors)
        return new

    def serve_into(self, scores: np.ndarray | None) -> None:
        """Keep the current and the previous scores from now on, each as steps by rows by scores; or stop."""
        self._served, self._tile.served[0] = None if scores is None else (scores, self.steps), 0

    @property
    def waiting(self) -> int:
        """How many rows wait for their step to fill."""
        return len(self.held.y) % self.batch

    def prepare(
        self, rows: Rows | Columns, metric: LossKernel, anchored: bool = False, may_raise: bool = False
    ) -> None:
        """Get ready to `advance` over such rows. The first time, this compiles.

        It is `anchored` if the outlet takes anchors, and `may_raise` if a user's code will run.
        """
        if metric is not self._metric or may_raise > self._may_raise:
            self._parts, self._metric = Bound(Parts(self.kernel, self._loss, metric, self._tile)), metric
            self._loops: dict[tuple[np.dtype, bool], tuple[Compiled, int]] = {}
            self._may_raise = may_raise
        self._loop(rows, anchored)
        if isinstance(rows, Columns) and _dtype_and_size(rows)[1] > SMALL:
            prepare_columns()

    def advance(self, new: Samples, outlet: Outlet) -> int:
        """Take rows until the outlet refuses a step, and return how many. If anything raises, none is taken."""
        if self.stepper:
            self._steps, self._held, self.stepper = self.steps, self.held, None
        count, batch, held = len(new.y), self.batch, len(self._held.y)
        if not count:
            return 0
        waiting = held % batch
        # The loop wants the held rows just before the new ones. Copy only enough of those to get it started.
        head = count if _dtype_and_size(new.rows)[1] <= SMALL else min(count, 2 * batch - waiting)
        joined = join(self._held, new if head == count else new.cut(0, head))
        due = (waiting + count) // batch * batch  # the rows of whole steps, counted from the first that waits

        if isinstance(joined.rows, SparseRows) and isinstance(new.rows, SparseRows):
            snapshot = self._rollback.save_features(
                [joined.rows.indices, new.rows.indices[: None if head < count else 0]]
            )
        else:
            snapshot = self._rollback.save()
        anchors, old_anchors = self._anchors if outlet.anchors else None, None
        if anchors:
            anchors.schedule["steps"] = self._steps
            if self._may_raise and anchors.changes_before(self._steps + due // batch):
                old_anchors = copy.deepcopy(anchors.get_state())
        try:
            # A snapshot is taken only once all the steps before it are accepted, so a refusal leaves the anchors right.
            done = self._run(joined, new, due, outlet)
            if done < due:
                self.refused = self._tile.current[0], self._tile.previous[0]
                self._rollback.restore(snapshot)
                self._run(joined, new, done, outlet_to())
        except BaseException:  # a user's part has raised
            self._rollback.restore(snapshot)
            if anchors and old_anchors:
                anchors.set_state(old_anchors)
            raise

        taken = count if done == due else max(0, done - waiting)
        steps, lead = self._steps + done // batch, self._caught_up
        kept = (batch if steps else 0) + (waiting + taken) % batch
        if taken <= head:
            self.move_to(steps, joined.cut(held + taken - kept, held + taken))
        else:
            self.move_to(steps, copy_of(new.cut(taken - kept, taken)))
        if lead and self._was_read and self._is_cheaper_than_a_copy(new):
            with contextlib.suppress(Exception):  # a user's code will raise again when its turn comes
                self._call(catch_up, lead, new, taken, self._loss)
                self._caught_up = lead
        self._was_read = False
        return taken

    def new_tray(self, metric: Objective, classes: Classes | None, outlet: Outlet, limits: Range) -> Tray | None:
        """For built-in parts, and an outlet that takes any losses within these limits. None if it cannot use one."""
        has_targets = metric.task != NO_TARGET and has_numbers_for_labels(classes)
        if self.shape.sparse or self.batch > 1 or not self.steps or not has_targets:
            return None
        parts = Parts(self.kernel, self._loss, metric.kernel, self._tile)
        return Tray(parts, as_rows(self.held.rows).values, classes, metric.task == BINARY, outlet, limits)

    def advance_by(self, tray: Tray, count: int) -> bool:
        """Take all the rows that have been loaded, or none."""
        steps, snapshot = self.steps, self._rollback.save()
        with Uninterrupted():
            if is_taken := tray.take(count) == count:
                self.move_to(steps + count, tray.samples(count, count + 1))
            else:
                self._rollback.restore(snapshot)
        return is_taken

    def _is_cheaper_than_a_copy(self, new: Samples) -> bool:
        """Whether to teach these rows to the copy that has caught up, for one who predicts between short batches."""
        is_short = isinstance(new.rows, SparseRows) and len(new.rows.values) < self.shape.width // _COPIED_PER_LEARNT
        return is_short and self.batch == 1

    def move_to(self, steps: int, held: Samples) -> None:
        """Record that the kernel has been trained up to the step before `steps`, whose rows are `held`."""
        self._steps, self._held, self._caught_up, self.stepper = steps, held, None, None

    def _run(self, joined: Samples, new: Samples, due: int, outlet: Outlet) -> int:
        """Run `due` rows from the first that waits, first in `joined` and then in `new`. Return how many were taken."""
        start, held = self.batch if self._steps else 0, len(self._held.y)
        if self._served:
            scores, first = self._served
            self._tile.served[:] = *(side[self._steps - first :].ctypes.data for side in scores), scores.shape[3]
        stop = min(start + due, len(joined.y))
        loop, parts = self._loop(joined.rows, outlet.anchors != 0)
        reached = loop.run(parts, joined, start, stop, outlet)
        if stop <= reached < start + due:
            loop, parts = self._loop(new.rows, outlet.anchors != 0)
            rest = new, reached - held, start + due - held, outlet
            if isinstance(new.rows, Columns):
                return loop_by_columns(loop.address, int(parts), *rest) + held - start
            return loop.run(parts, *rest) + held - start
        return reached - start

    def _loop(self, rows: Rows | Columns, anchored: bool) -> tuple[Compiled, int]:
        """The loop for such rows, and its first argument."""
        key = _dtype_and_size(rows)[0], anchored
        if key not in self._loops:
            example = no_samples(1, self.shape.sparse, key[0])
            if anchored:
                self._loops[key] = self.anchors().loop(self._parts, example, self._may_raise)
            else:
                self._loops[key] = compile_loop(fused_loop, self._parts, example), self._parts
        return self._loops[key]

    def _call(self, function: Function, kernel: LearnerKernel, samples: Samples, *rest: object) -> None:
        dtype = _dtype_and_size(samples.rows)[0]
        key = function, dtype, *map(type, rest)
        if key not in self._readers:
            self._readers[key] = specialise(function, kernel, no_samples(1, self.shape.sparse, dtype), *rest)
        self._readers[key](kernel, samples, *rest)

    def caught_up(self) -> LearnerKernel:
        """A copy of the kernel that has learnt from every whole step."""
        if self._caught_up is None:
            lead = self._build(self.shape)
            copy_state(lead, self.kernel)
            if self.steps:
                self._call(catch_up, lead, self.held, self.batch, self._loss)
            self._caught_up = lead
        self._was_read = True
        return self._caught_up

    def score(self, rows: Rows, out: np.ndarray) -> None:
        """Write each row's score under the model that has caught up."""
        self._call(score_rows, self.caught_up(), Samples(rows, NOTHING), out)

    def losses_in_step(self, new: Samples, metric: LossKernel) -> np.ndarray:
        """The current and the previous loss of each row of the step that the first of `new` would finish."""
        held = len(self.held.y)
        step = join(self.held.cut(held - self.waiting, held), new.cut(0, self.batch - self.waiting))
        losses = np.empty((2, self.batch))
        for kernel, out in zip((self.caught_up(), self.kernel), losses, strict=True):
            self._call(losses_of, kernel, step, metric, out)
        return losses

    def drop_waiting(self, places: np.ndarray) -> None:
        """Forget some of the rows that wait, by their places among those."""
        old, held = self.held, self.held.cut(0, 0)
        for after, stop in pairwise([-1, *(places + len(old.y) - self.waiting), len(old.y)]):
            held = join(held, old.cut(after + 1, stop))
        self._held = held

    def get_state(self) -> State:
        anchors = {"anchors": self._anchors.get_state()} if self._anchors else {}
        return {"steps": self.steps, "held": to_state(self.held), "arrays": arrays_of(self.kernel)} | anchors

    def set_state(self, state: State) -> None:
        self.move_to(whole_number("steps", state["steps"], least=0), from_state(state["held"], self.shape.width))
        if (
            len(self.held.y) // self.batch != min(1, self.steps)
            or isinstance(self.held.rows, SparseRows) != self.shape.sparse
            or (
                self.shape.numbers is not None
                and not (self.shape.sparse and np.all(np.diff(state["held"]["starts"]) >= self.shape.numbers))
            )
        ):
            raise misfit("its last rows are not one step")
        restore_arrays(arrays_of(self.kernel), state["arrays"])
        if "anchors" in state:
            self.anchors().set_state(state["anchors"])
