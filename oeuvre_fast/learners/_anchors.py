"""`Anchors`: the two snapshots that a learner keeps for an anchored estimator."""

from collections.abc import Callable

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import restore_arrays
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.binding import Bound
from oeuvre_fast._jit.cache import Compiled
from oeuvre_fast.kernels._anchors import AnchoredLoop, AnchorPair, Schedule, anchored_loop, next_snapshot
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._loop import Parts, compile_loop, fused_loop, make_tile
from oeuvre_fast.learners._rollback import arrays_of, copy_state


class Anchors:
    """Both start as copies of `kernel`, which has taken `steps` steps. `new` builds another like it."""

    def __init__(self, kernel: LearnerKernel, new: Callable[[], LearnerKernel], steps: int, batch: int) -> None:
        self._kernels, self._tile = (new(), new()), make_tile(batch)
        self.schedule = Schedule.new(steps=steps, due=next_snapshot(steps))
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
