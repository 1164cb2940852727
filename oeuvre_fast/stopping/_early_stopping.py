"""`EarlyStopping`: end a single pass with no validation set."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import number, positive_or_none, whole_number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum
from oeuvre_fast._jit.pointers import part
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._blend_kernel import BlendState
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._design_effect import bound, doubt, steady_steps
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._summaries import (
    Block,
    FullWindow,
    add_step,
    check_used,
    close_full_block,
    covering,
    drop_window,
)

WINDOWS = 48  # the longest is about 17/18 of the stream
SHORTEST_BLOCK = 8.0  # of the steps between two looks
RUNNING, TARGET, PLATEAU = range(3)  # the verdicts


class Criteria(Record):
    target: float  # NaN for none, as is the tolerance
    tolerance: float
    relative: float
    z_squared: float  # 2 log(1 / alpha)
    min_steps: float
    steps: float
    caution: float  # an upper bound on the design effect, by which each variance of a mean is multiplied
    range_caution: float  # the same for the range, with less doubt
    next_look: float = SHORTEST_BLOCK
    peak: float  # how high the loss has surely been
    verdict: float
    bound: float  # what the verdict rests on: the most that the loss, or the gain to come, can be
    used: int  # windows
    block: Block
    windows: Annotated[Records[FullWindow], FullWindow, WINDOWS]


# The upper bounds that the stopping rules act on: one on the current loss, and one on the gain still to come.
#
# Both take it that training does not make the model worse, so that a window's mean loss is no less than the current
# one. The constants are heuristics that carry no proof, and docs/accuracy.md measures the wrong stops that they give.

# The bound on the loss.
FEWEST_STEPS = 32  # in a window that is tested
LOOKS_PENALTY = 1.5  # added to z**2, since the bound is looked at many times
WINDOWS_PENALTY = 3.0  # so is this times log(steps / the window's steps), since there are more short windows
RANGE_FACTOR, RANGE_DOUBT = 0.8, 0.1
FLUCTUATION_MARGIN = 1.5  # a model that still learns moves about its level: in means of |current - previous|
RECENT_BLOCKS = 3  # over which that mean is taken

# The bound on the gain.
Z_FACTOR = 1.25  # makes about three standard errors at alpha = 0.05
LEAST_COVER = 0.7  # the share of the stream that a slope must rest on
DOUBLINGS = 3.0  # two lie ahead; the third allows for stopping at the look where the slope happens to be least

# A window has shown its tail once its losses add up to many times the largest.
TAIL_MULTIPLE = 16.5  # how many times, at most
TWO_VALUES_REBATE = 12.0  # how many fewer, if the losses take only two values
HEAVY_TAIL_WAIT = 10_000  # steps before trusting the largest loss, while a few make up the whole sum
EQUAL_LOSSES_WAIT = 1000  # steps before trusting losses that are all equal


@inline
def loss_bound(s: Criteria) -> float:
    """An upper bound on the current loss, meant to hold at all looks at once.

    It is the least, over windows of n steps, of a bound in the empirical Bernstein form:

        mean + sqrt(z**2 variance / n) + RANGE_FACTOR z**2 range / n
    """
    bound = np.inf
    for i in range(s.used):
        w = s.windows[i]
        if w.count >= FEWEST_STEPS:
            z2_per_n = (s.z_squared + LOOKS_PENALTY + WINDOWS_PENALTY * math.log(s.steps / w.count)) / w.count
            own = w.mean + math.sqrt(z2_per_n * s.caution * w.variance)
            own += RANGE_FACTOR * z2_per_n * s.range_caution * _upper_range(s, i)
            bound = minimum(bound, own)
    recent = s.windows[max(0, s.used - RECENT_BLOCKS)]
    return bound + FLUCTUATION_MARGIN * recent.abs_change / recent.count


@inline
def gain_bound(s: Criteria) -> float:
    """An upper bound on the fall in loss from training four times as long, unless progress speeds up.

    Regress the loss on u, the number of doublings of the stream since each block. The slope is the gain from one
    doubling, and the bound is the least, over long windows of n steps, of

        DOUBLINGS slope + z (the slope's standard error + range / n)
    """
    z, bound = Z_FACTOR * math.sqrt(s.z_squared), np.inf
    origin = s.windows[s.used - 1].mean  # losses are summed about it, so that an offset costs no digits
    n = loss_sum = u_sum = uu_sum = u_loss_sum = 0.0
    for i in range(s.used - 1, -1, -1):
        w = s.windows[i]  # one block longer than the last
        block_steps, block_sum = w.count - n, w.count * (w.mean - origin) - loss_sum
        u = math.log2(s.steps / (s.steps - n - (block_steps - 1) / 2))
        n, loss_sum = w.count, loss_sum + block_sum
        u_sum, uu_sum, u_loss_sum = u_sum + block_steps * u, uu_sum + block_steps * u * u, u_loss_sum + u * block_sum
        if n >= LEAST_COVER * s.steps:
            u_scatter = uu_sum - u_sum * u_sum / n
            slope = (u_loss_sum - u_sum * loss_sum / n) / u_scatter
            error = math.sqrt(s.caution * w.variance / u_scatter) + _upper_range(s, i) / n
            bound = minimum(bound, DOUBLINGS * maximum(slope, 0.0) + z * error)
    return bound


@inline
def _upper_range(s: Criteria, index: int) -> float:
    """How far above a window's mean a loss can be. A window is often low for lack of large ones, so look further."""
    w, wider = s.windows[index], s.windows[0]
    for i in range(covering(s.windows, index + 1, maximum(2 * w.count, s.steps / 2)), -1, -1):
        wider = s.windows[i]
        if _shows_its_tail(wider):
            return wider.high - w.mean
    if wider.variance > 0:
        # A few losses make up the whole sum. The next large one may be far larger, so wait a good while for it.
        return wider.high - w.mean if s.steps >= HEAVY_TAIL_WAIT else np.inf
    # All the losses are equal. After a while, take zeros for an error rate.
    return np.inf if s.steps < EQUAL_LOSSES_WAIT else abs(w.mean) if w.mean else 1.0


@inline
def _shows_its_tail(w: FullWindow) -> bool:
    span, height = w.high - w.low, w.mean - w.low
    if not height > 0:
        return False
    # Over the lowest loss, mean square / mean is the whole span if there are only two values, and less otherwise.
    return w.count * height / span > TAIL_MULTIPLE - TWO_VALUES_REBATE * (w.variance / height + height) / span


# The two stopping tests. They look each time the stream has grown by a sixteenth, at windows that end there.
#
# The constants are heuristics, as are those of the bounds.

GROWTH_PER_LOOK = 1 / 16
PEAK_ERRORS = 2.0  # the peak is the longest window's highest mean, less this many standard errors
LEVEL_SHARE = 0.25  # of the stream, whose mean is the present level of the loss
CLEAR_FALL = 2.0  # from the peak to that level, in tolerances
SHORT_STREAM = 3000.0  # with no clear fall, the bound on the gain is multiplied by sqrt(1 + this / steps)
PROGRESS_ERRORS = 0.5  # the standard errors by which current - previous must show a gain for it to count


@inline
def _judge(s: Criteria) -> None:
    if not math.isnan(s.target):
        s.bound = loss_bound(s)
        if s.bound < s.target:
            s.verdict = TARGET
            return
    if not math.isnan(s.tolerance) and not _is_speeding_up(s):
        level = s.windows[covering(s.windows, s.used, LEVEL_SHARE * s.steps)].mean
        s.bound, tolerance = gain_bound(s), s.tolerance * (abs(level) if s.relative else 1.0)
        if s.peak - level < CLEAR_FALL * tolerance:
            # With no clear fall behind it, a short stream may be at the start of a long one. Ask for more proof.
            s.bound *= math.sqrt(1 + SHORT_STREAM / s.steps)
        if s.bound < tolerance:
            s.verdict = PLATEAU


@inline
def _is_speeding_up(s: Criteria) -> bool:
    """Whether the stream's last doubling gained more than the one before, as while the loss falls in a straight line.

    That happens with small steps, for which the sum of current - previous shows it long before the losses do.
    """
    last = s.windows[covering(s.windows, s.used, s.steps / 2)]
    last_two = s.windows[covering(s.windows, s.used, 3 / 4 * s.steps)]
    return -last.change > maximum(PROGRESS_ERRORS * math.sqrt(last.change2), last.change - last_two.change)


@inline
def _close_block(s: Criteria) -> None:
    if s.used == WINDOWS:
        drop_window(s.windows, WINDOWS, 0)
        s.used -= 1
    close_full_block(s.block, s.windows, s.used)
    s.used += 1
    s.next_look = s.steps + maximum(SHORTEST_BLOCK, np.floor(GROWTH_PER_LOOK * s.steps))
    whole = s.windows[0]
    lower = whole.mean - PEAK_ERRORS * math.sqrt(s.caution * whole.variance / whole.count)
    s.peak = lower if s.used == 1 else maximum(s.peak, lower)


@inline
def steps_to_take(s: Criteria, current: np.ndarray, previous: np.ndarray) -> int:
    """Test these steps up to a verdict, and return how many that took."""
    for i in range(len(current)):
        if s.verdict != RUNNING:
            return i
        s.steps += 1
        add_step(s.block, current[i], current[i] - previous[i])
        if s.steps >= s.next_look:
            _close_block(s)
            if s.steps >= s.min_steps:
                _judge(s)
    return len(current)


class StoppingState(Record):
    blend: BlendState
    test: Criteria


def _update(
    s: StoppingState, memory: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    runs = s.blend.runs
    s.test.caution, s.test.range_caution = bound(runs) + doubt(runs), bound(runs) + RANGE_DOUBT * doubt(runs)
    taken = steps_to_take(s.test, part(current, 0, steady_steps(runs, len(current))), previous)
    if taken:
        blend.update(s.blend, memory, part(current, 0, taken), part(previous, 0, taken), weight, out)
    return taken


class EarlyStopping(BlendedOeuvre):
    """Stops when the loss is surely under a target, or when progress has levelled off, whichever comes first.

    Pass it to `evaluate` as `stop`, or `update` it in your own loop until it has `stopped`. From then on it takes no
    more steps. It is also an estimator, with the estimate and interval of `BlendedOeuvre`.

    Args:
        target: Stop once the loss is surely under this.
        tolerance: Stop once training four times as long would surely lower the loss by less than this.
        relative: Whether `tolerance` is a share of the loss, such as 0.02, and not in the loss's units.
        alpha: The chance of a wrong stop.
        min_steps: Never stop sooner. Raise it if large losses are rare, since none can be allowed for until seen.

    Examples:
        >>> rule = EarlyStopping(target=0.3)
        >>> _ = rule.update_many([0.1, 0.3] * 500, [0.1, 0.3] * 500)
        >>> rule.stopped, rule.reason, rule.steps
        (True, 'target', 162)
    """

    _migrations = older.EARLY_STOPPING

    def __init__(
        self,
        *,
        target: float | None = None,
        tolerance: float | None = None,
        relative: bool = False,
        alpha: float = 0.05,
        min_steps: int = 100,
    ) -> None:
        self.target = None if target is None else number("target", target, least=-LARGEST, most=LARGEST)
        self.tolerance = positive_or_none("tolerance", tolerance)
        self.relative = bool(relative)
        self.alpha = number("alpha", alpha, least=1e-15, most=0.5)
        self.min_steps = whole_number("min_steps", min_steps, least=FEWEST_STEPS)
        if target is None and tolerance is None:
            raise ValueError("give a target for the loss, a tolerance for its progress, or both")
        if relative and tolerance is None:
            raise ValueError("relative says how to read tolerance: give that too")
        test = Criteria.new(
            target=math.nan if self.target is None else self.target,
            tolerance=self.tolerance or math.nan,
            relative=self.relative,
            z_squared=-2 * math.log(self.alpha),
            min_steps=self.min_steps,
        )
        state = StoppingState.new(test=test)
        engine = EstimatorEngine(_update, state, columns=blend.COLUMNS, verdict=state["test"]["verdict"])
        self._start_watched(engine, state["blend"])
        self._test = self._engine.state[0]["test"]

    @property
    def stopped(self) -> bool:
        """Whether it is time to stop."""
        # Loops ask at every step, and the answer can change only at a look.
        if self._test["steps"] + self._written - self._fed >= self._test["next_look"]:
            self._flush()
        return bool(self._test["verdict"] != RUNNING)

    @property
    def reason(self) -> Literal["target", "plateau"] | None:
        """Which rule stopped the stream, or None if neither has."""
        if not self.stopped:
            return None
        return "target" if self._test["verdict"] == TARGET else "plateau"

    @property
    def message(self) -> str:
        """Why it stopped, in a sentence."""
        steps, verdict, bound = self.steps, self._test["verdict"], self._test["bound"]
        if verdict == TARGET:
            return f"stopped at step {steps:,}: the loss is at most {bound:.4g}, under the target of {self.target:g}"
        if verdict == PLATEAU:
            return (
                f"stopped at step {steps:,}: the loss has levelled off, and training four times as long would "
                f"lower it by at most {bound:.3g}"
            )
        return f"not stopped after {steps:,} steps"

    @contextmanager
    def _without_stopping(self) -> Iterator[None]:
        """The steps taken in this block move the estimate, but the rule does not stop at any of them."""
        with self._lock:
            self._flush()
            try:
                self._test["min_steps"] = math.inf
                yield
                self._flush()
            finally:
                self._test["min_steps"] = self.min_steps

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        check_used(self._engine.state["test"])
