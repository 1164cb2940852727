"""`select`: candidates learn side by side on one pass, and are compared on paired differences."""

import logging
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.component import Component, State, rebuild
from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.locking import Locks
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._display.tables import as_html, as_text
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._inputs.data import Data
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._base import Recorder, Trace
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import LossLike, as_metric
from oeuvre_fast.selection._candidates import Candidates, Failure
from oeuvre_fast.selection._ranking import Losses, Ranking
from oeuvre_fast.selection._standings import Standing, plot_gaps, table_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_logger = logging.getLogger("oeuvre_fast.select")

Learners: TypeAlias = Iterable[Learner] | Mapping[Any, Learner]

_NEVER = 2**62  # a step that no stream reaches


class _Figures(NamedTuple):
    """What a `Standing` is worked out from, at any level."""

    status: str
    steps: int
    loss: float = math.nan
    variance: float = math.inf
    gap: float = math.nan
    gap_variance: float = math.inf


class Selection(Component):
    """Candidates that learn side by side, and the choice among them. `select` makes one, and has the arguments.

    Attributes:
        learners: The candidates, as a list or a dict. They are the objects given, and are trained in place.
        trace: The loss of the served model, whichever candidate led at each step, over the last call.
    """

    _migrations = older.SELECTION

    def __init__(
        self,
        learners: Learners,
        *,
        metric: LossLike | None = None,
        drop: bool = False,
        alpha: float = 0.05,
        min_steps: int = 1000,
    ) -> None:
        if not isinstance(learners, Iterable) or isinstance(learners, str):
            raise TypeError(f"learners must be a list or a dict of learners such as OGD(); got {learners!r}")
        self.learners: dict[Hashable, Learner] | list[Learner]
        self.learners = dict(learners) if isinstance(learners, Mapping) else list(learners)
        self.metric, self.drop, self.alpha = metric, bool(drop), number("alpha", alpha, least=1e-15, most=0.5)
        self.min_steps = whole_number("min_steps", min_steps, least=200)
        self._all = _checked(list(self.learners.values() if isinstance(self.learners, dict) else self.learners))
        traits = [one.traits for one in self._all]
        self._metrics = [one.metric if metric is None else as_metric(metric, one.loss) for one in traits]
        if len(sizes := sorted({one.batch for one in traits})) > 1:
            raise ValueError(f"the candidates must take the same number of rows in a step, but they take {sizes}")
        if len({(one.name, one.function or one.kernel) for one in self._metrics}) > 1:
            names = ", ".join(dict.fromkeys(one.name for one in self._metrics))
            raise ValueError(f"the candidates are scored in different ways ({names}); choose one for all with metric=")
        self._ranking = Ranking(len(self._all), self._metrics[0].name == "error_rate")
        self._served = BlendedOeuvre()
        self._offsets = [one.steps for one in self._all]  # the steps that each took before it came here
        self._looks = 0  # for candidates to drop
        self._switches = [(0, 0)]  # from which step, counted from 0, each leader was the choice
        self._out: dict[int, _Figures] = {}  # of each candidate that is out, at its last step
        self.trace: Trace = self._served.update_many([], [])

    def update_many(
        self, X: UserData, y: UserData = None, *, sample_weight: UserData = None, every: int = 1
    ) -> "Selection":
        """Continue the stream, and return this selection. However the stream is cut, the numbers are the same.

        Raises:
            ValueError: At a row that any candidate cannot take.
            DivergenceError: If the last candidates blow up. Both errors carry the `.row`, the `.trace` and this
                `.selection`, which is as it was after the last good row.
        """
        with self._lock, Locks(self._all), Locks([self._served]):
            self._update(X, y, sample_weight, Recorder([self._served], whole_number("every", every)))
        return self

    def _update(self, X: UserData, y: UserData, sample_weight: UserData, recorder: Recorder) -> None:
        running = {k: self._all[k] for k in self._ranking.alive}
        self._check_in_step(running)
        failure = None
        try:
            data = Data(X, y, sample_weight)
            recorder.start(data.length // self._all[0].traits.batch + 1, self._metrics[0].range)
            self._run(Candidates(running, self._metrics, data), data.length, recorder)
        except (DataError, DivergenceError) as error:
            failure = error
            raise
        finally:
            self.trace = recorder.traces()[0]
            if failure:
                vars(failure).update(trace=self.trace, selection=self)

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return self._ranking.steps

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, in the gap between the leader and its closest rival."""
        return self._ranking.design_effect

    @property
    def best(self) -> Learner:
        """The learner to serve now."""
        return self._all[self.best_index]

    @property
    def best_index(self) -> int:
        """The leader's position."""
        return self._ranking.leader

    @property
    def best_name(self) -> Hashable:
        """The leader's key in a dict of candidates, or else its `repr`."""
        return self._name(self.best_index)

    @property
    def leader(self) -> np.ndarray:
        """The position of the candidate chosen after each step, from the start of the stream."""
        return self.leader_after(np.arange(1, self.steps + 1))

    def leader_after(self, steps: np.ndarray) -> np.ndarray:
        """The same as `leader[steps - 1]`, without making an array as long as the stream."""
        starts, leaders = np.array(self._switches).T
        return leaders[np.searchsorted(starts, steps) - 1]

    def table(self, level: float = 0.95) -> list[Standing]:
        """A row for each candidate: the leader, the rest by their gaps, and then those that are out.

        Each interval is for one candidate at one step. `pandas.DataFrame(selection.table())` makes a frame.
        """
        alpha, rows, (low, high) = intervals.error_rate(level), [], self._metrics[0].range
        with self._lock:
            figures = self._figures() | self._out
        for k, (status, steps, loss, variance, gap, gap_variance) in figures.items():
            losses = _with_bounds(min(max(loss, low), high), variance, alpha, (low, high))
            gaps = _with_bounds(gap, gap_variance, alpha, (low - high, high - low))
            rows.append(Standing(k, self._name(k), status, steps, *losses, *gaps))
        return sorted(rows, key=lambda row: (row.status != "leader", -row.steps, row.status != "running", row.gap))

    def plot(self, ax: "Axes | None" = None, *, level: float = 0.95) -> "Axes":
        """Draw the gaps of the table's first 20 rows on Matplotlib axes (new ones by default), and return them."""
        return plot_gaps(self.table(level), ax, level)

    def _repr_html_(self) -> str:
        return as_html(table_of(self.table(), f"Selection of {len(self._all):,} candidates"))

    def __str__(self) -> str:
        return as_text(table_of(self.table()))

    def __repr__(self) -> str:
        return f"<Selection of {len(self._all):,} candidates: after {self.steps:,} steps, {self.best_name} leads>"

    def _name(self, k: int) -> Hashable:
        return list(self.learners)[k] if isinstance(self.learners, dict) else repr(self._all[k])

    def _figures(self) -> dict[int, _Figures]:
        gap, variance = (column.tolist() for column in self._ranking.gaps())
        loss, loss_variance = self._served.estimate, self._served._variance
        status = {self.best_index: "leader"}
        return {
            k: _Figures(
                status.get(k, "running"), self.steps, loss + gap[k], loss_variance + variance[k], gap[k], variance[k]
            )
            for k in self._ranking.alive
        }

    def _check_in_step(self, running: dict[int, Learner]) -> None:
        for k, learner in running.items():
            if learner.steps != self._offsets[k] + self.steps:
                raise ValueError(f"{self._name(k)} has been trained outside this selection; train a copy of it instead")
        if len({one.rows_seen_ % one.traits.batch for one in running.values()}) > 1:
            raise ValueError("the candidates are at different places in a batch, so their steps cannot be paired")

    @property
    def _next_look(self) -> int:
        # Spans double. The first look only ends the start-up, and a drop needs two more.
        return self.min_steps * 2**self._looks // 4 if self.drop else _NEVER

    def _run(self, candidates: Candidates, length: int, recorder: Recorder) -> None:
        start = 0
        try:
            while start < length:
                stop, error = candidates.next_chunk(start, self._next_look - self.steps)
                if start < stop:
                    with Uninterrupted():
                        self._take(candidates, *candidates.run(start, stop), recorder)
                    recorder.notify()  # only now, since a warning may be raised as an error
                if error:
                    raise error
                start = stop
        finally:
            with Uninterrupted():
                candidates.close()

    def _take(
        self, candidates: Candidates, losses: Losses, steps: int, failures: dict[int, Failure], recorder: Recorder
    ) -> None:
        """Compare on a chunk, taking each candidate that failed out at its own step."""
        done, errors = 0, [error for _, error in failures.values() if not isinstance(error, DivergenceError)]
        for k, (taken, error) in sorted(failures.items(), key=lambda item: item[1].steps):
            if taken == steps and len(failures.keys() & candidates.running.keys()) == len(candidates.running):
                errors.append(error)  # the last ones stay, since the cause may be this one row
                break
            self._compare(losses, done, taken, recorder)
            status, done = "diverged" if isinstance(error, DivergenceError) else "failed", taken
            self._remove(candidates, k, _Figures(status, self.steps))
            _logger.warning("%s %s at step %d, and is out of the selection", self._name(k), status, self.steps + 1)
        self._compare(losses, done, steps, recorder)
        if self.steps == self._next_look:
            self._looks += 1
            spent = self._looks - 1  # the shares 1 / (n (n + 1)) add up to 1
            for k in self._ranking.look(self.alpha / (spent * self._looks) if spent else 0.0):
                self._remove(candidates, k, _Figures("dropped", *self._figures()[k][1:]))
        if errors:
            raise errors[0]

    def _compare(self, losses: Losses, start: int, stop: int, recorder: Recorder) -> None:
        first = self.steps
        (current, previous), leaders = self._ranking.take(losses, start, stop)
        changes = np.flatnonzero(np.diff(leaders, prepend=self._switches[-1][1]))
        self._switches += zip((first + changes).tolist(), leaders[changes].tolist(), strict=True)
        recorder.feed_quietly(current, previous, losses.weight[start:stop])

    def _remove(self, candidates: Candidates, k: int, figures: _Figures) -> None:
        candidates.remove(k)
        self._ranking.remove(k)
        self._out[k] = figures

    def _get_state(self) -> State:
        return {
            "standings": self._ranking.get_state(),
            "served": self._served.__getstate__()["state"],
            "offsets": self._offsets,
            "looks": self._looks,
            "switches": np.array(self._switches, np.int64),
            "out": {k: tuple(figures) for k, figures in self._out.items()},
        }

    def _set_state(self, state: State) -> None:
        self._ranking.set_state(state["standings"])
        self._served = rebuild(BlendedOeuvre, {}, state["served"])
        self.trace = self._served.update_many([], [])
        self._offsets = list(state["offsets"])
        self._out = {k: _Figures(*figures) for k, figures in state["out"].items()}
        self._looks = whole_number("looks", state["looks"], least=0)
        self._switches = [(int(step), int(leader)) for step, leader in state["switches"]]
        everyone = sorted([*self._out, *self._ranking.alive])
        if everyone != list(range(len(self._offsets))) or len(everyone) != len(self._all) or self._looks > 62:
            raise ValueError("the saved state does not fit these candidates")
        if self.steps >= self._next_look or self.steps != self._served.steps:
            raise ValueError("the saved state is damaged: its counts of steps disagree")


def select(
    learners: Learners,
    X: UserData,
    y: UserData = None,
    *,
    metric: LossLike | None = None,
    sample_weight: UserData = None,
    drop: bool = False,
    alpha: float = 0.05,
    min_steps: int = 1000,
    every: int = 1,
) -> Selection:
    """Train candidates side by side in one pass, and find the one with the lowest current loss at each step.

    Candidates are compared on the same samples, so the noise that they share cancels. One that diverges is taken
    out, logged to "oeuvre_fast.select" and marked in the table. `update_many` on the result continues the stream.

    With `drop`, a candidate goes if its gap was surely above zero in each of the last two spans between reviews, and
    still is. It stays if its own progress could close the gap within ten times the steps so far.

    Args:
        learners: The candidates, of any kinds, in a list or in a dict by name. They are trained in place.
        X: Rows by features, as for `evaluate`.
        y: The target or label of each row.
        metric: What to score all the candidates by. Needed if their own metrics differ.
        sample_weight: A weight for each row, as for `evaluate`.
        drop: Whether to stop training candidates that are surely worse and show no sign of catching up.
        alpha: The chance of ever dropping a candidate that was not worse than the leader.
        min_steps: The first step at which one may be dropped. The next chances come at each doubling.
        every: Record the served model's loss in `.trace` every this many steps.

    Examples:
        >>> from oeuvre_fast import OGD
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> candidates = {rate: OGD(learning_rate=rate) for rate in (0.001, 0.1)}
        >>> select(candidates, X, X @ [1, 2, 3]).best_name
        0.1
    """
    selection = Selection(learners, metric=metric, drop=drop, alpha=alpha, min_steps=min_steps)
    return selection.update_many(X, y, sample_weight=sample_weight, every=every)


def _checked(learners: list[Learner]) -> list[Learner]:
    if not learners:
        raise ValueError("there are no candidates to select from")
    for one in learners:
        if not isinstance(one, Learner):
            raise TypeError(f"each candidate must be a learner such as OGD(); got {one!r}")
    if len(set(map(id, learners))) < len(learners):
        raise ValueError("one learner is given twice, and would take each step twice")
    return learners


def _with_bounds(value: float, variance: float, alpha: float, within: Range) -> tuple[float, float, float]:
    lower, upper = intervals.bounds(np.array(value), intervals.skewed(np.array(variance), 0.0, alpha), within)
    return value, float(lower), float(upper)
