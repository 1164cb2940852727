"""`compare`: the paired gap between two models' losses, and a verdict that may be read after every row."""

import math
from typing import Annotated

import numpy as np

from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST, SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import number
from oeuvre_fast._display.tables import with_interval
from oeuvre_fast._inputs.columns import NOTHING, UserColumn, UserData
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, load_whole, maximum, minimum, smallest, sqrt, store_whole
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast._older import blends as older
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._base import Recorder
from oeuvre_fast.estimators._blend_kernel import BlendState
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._design_effect import DesignEffect, bound, doubt
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._intervals import error_rate, normal_quantile
from oeuvre_fast.estimators._keyed import Pages
from oeuvre_fast.kernels._feed import TILE
from oeuvre_fast.metrics._clusters import ClusterColumn, Clustering, GroupSums, add_rows, random_groups
from oeuvre_fast.metrics._linearised import WHOLE, whole

# Which of two models is better, by tests on the gaps that may be read after every row.
#
# The first verdict usually comes from the paired t statistic of the whole stream. A z statistic that is watched all the
# time crosses a high level z at the rate z phi(z) for each unit of log(rows). So a level that rises very slowly can
# spread alpha over a stream of any length.
#
# Eight fading sums notice a gap that opens late, and only they can overturn a verdict. One with a short memory gets
# many more chances to cross, and its level is higher by as much.
#
# Every variance is multiplied by an upper bound on the design effect. A verdict stands only while the blend's estimate
# of the current gap supports it. All this rests on the normal approximation, and docs/accuracy.md measures it.

NOBODY = -1

# Set by simulation, with benchmarks/reports/comparing.py.
FEWEST_ROWS = 100  # before any verdict, so that rare large losses have had a chance to show
# z^2 = 2 log(LEVEL_SCALE (1 + (log(rows / YOUNG_ROWS) / HORIZON)^2) / alpha). Before that, doubt about runs raises it.
LEVEL_SCALE, YOUNG_ROWS, HORIZON = 11.0, 3200.0, 5.0
# A model that wins on nearly every row may lose it all on a kind of row that has yet to come. So it needs this many
# rows, times the cube of its lead in rows won, as a share of them all.
ROWS_FOR_A_SWEEP = 3000.0
TO_NAME = 1.0  # standard errors by which the current gap must favour a model. It stays the winner until the gap turns
DOUBT_SHARE, MOST_DOUBT, DOUBT_SCALE = 0.5, 2.2, 10.0  # see `_caution`
# A model that mostly wins a little and sometimes loses a lot looks too good until enough of its losses are in. So t
# must pass z by (UNSEEN_SKEW + SEEN_SKEW z^2 (the skewness against the leader)) / sqrt(rows), as in Cornish-Fisher.
UNSEEN_SKEW, SEEN_SKEW = 2.8, 0.16
MEMORIES = 32.0 * 4.0 ** np.arange(WIDTH)  # of the fading sums, in rows on which the models differ
FADING_PENALTY = 50.0  # each fading sum spends about this many times less of alpha than the t statistic
FADING_STRIDE = 16  # they are tested once in this many rows, to save time
_KEPT = 1 - 1 / MEMORIES
_ROUNDING = 1e-6  # below this share of the mean square, rounding may be all there is to a variance

_CHUNK = 8192  # rows, few enough to stay in the cache
_LOOKS, _LEAST_GAP = 8, 32  # at the clusters: so many each time that the rows double, and so many rows apart
_VERDICT_Z, _MOST_EFFECT = 3.3, 1e12


class Span(Record):
    """Sums over some rows, for the noise of a gap."""

    untied: float  # rows on which the models differ
    squares: float


class Evidence(Record):
    alpha: float
    winner: int = NOBODY
    clusters: float  # their design effect as of earlier rows, with room for error; or 0 if there are none
    rows: int  # since the last verdict was withdrawn
    lead: float  # how many more of them the second model won
    sum: float  # of their gaps, and of the squares and cubes of those
    squares: float
    cubes: float
    level: float  # z^2
    span_end: int  # a span ends each time that the rows double, so a wild start is forgotten
    span: Span
    last_span: Span
    fading_sum: Annotated[np.ndarray, float, WIDTH]
    fading_squares: Annotated[np.ndarray, float, WIDTH]
    fading_rows: Annotated[np.ndarray, float, WIDTH]  # its variance, for gaps of variance 1
    fading_level: Annotated[np.ndarray, float, WIDTH]


class VerdictState(Record):
    blend: BlendState
    evidence: Evidence


def _update(
    state: VerdictState, memory: np.ndarray, gaps: np.ndarray, same: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    """An estimator's kernel. A gap is the first model's loss less the second's."""
    s, effect = state.evidence, _caution(state.blend.runs, state.evidence.clusters)
    size = blend.update(state.blend, memory, gaps, same, weight, out)
    for i in range(size):
        if s.rows >= s.span_end:
            _start_span(s)
        s.rows += 1
        if gaps[i] != 0:
            _add(s, gaps[i])
        results, model = part(out, i, 0), NOBODY
        if s.winner != NOBODY and not _is_supported(s.winner, results, 0.0):
            _withdraw(s)
        if s.rows < FEWEST_ROWS:
            continue
        if s.winner == NOBODY and _whole_stream_decides(s, effect):
            model = signed(s.sum > 0)
        elif s.rows % FADING_STRIDE == 0:
            model = _faded_winner(s, effect)
        if model != NOBODY and _has_met_rare_rows(s, model) and _is_supported(model, results, TO_NAME):
            s.winner = model
            store_whole(s.fading_sum, 0, lanes(0.0))  # only later rows can speak for the other model
    return size


@inline
def _caution(runs: DesignEffect, clusters: float) -> float:
    """Short runs show soon, and long ones mislead these tests most at a few thousand rows, so doubt lingers there."""
    young, known = doubt(runs), bound(runs)
    if clusters:
        known = math.sqrt(known * known + clusters * clusters - 1)  # as in `Clustering.with_runs`
    return known + maximum(DOUBT_SHARE * young, minimum(MOST_DOUBT, DOUBT_SCALE * young * young))


@inline
def _is_supported(model: int, results: np.ndarray, errors: float) -> bool:
    """By the blend's results at one step. Equal gaps have no interval, and then the sign is enough."""
    gap, variance = results[blend.ESTIMATE * TILE], results[blend.VARIANCE * TILE]
    if not model:
        gap, variance = -gap, variance + results[blend.MORE_ABOVE * TILE]
    return gap > 0 and (gap * gap > errors * errors * variance or variance == np.inf)


@inline
def _whole_stream_decides(s: Evidence, effect: float) -> bool:
    if s.sum * s.sum * (s.rows + s.level * effect) <= s.level * effect * s.squares * s.rows:  # |t| <= z, undivided
        return False
    mean = s.sum / s.rows
    squares = maximum(s.squares - mean * s.sum, _ROUNDING * s.squares)
    if squares < SMALLEST_SQUARE:
        return False
    cubes = s.cubes - mean * (3 * s.squares - 2 * mean * s.sum)
    skew = -math.copysign(1.0, s.sum) * cubes / squares / math.sqrt(squares / s.rows)
    allowance = (UNSEEN_SKEW + SEEN_SKEW * s.level * maximum(skew, 0.0)) / math.sqrt(s.rows)
    return abs(s.sum) / math.sqrt(effect * squares) > math.sqrt(s.level) + allowance


@inline
def _faded_winner(s: Evidence, effect: float) -> int:
    # A short memory may hold none of the rare large gaps, so the variance is at least what the last two spans show.
    mean_square = (s.span.squares + s.last_span.squares) / maximum(s.span.untied + s.last_span.untied, 1.0)
    variance = maximum(load_whole(s.fading_squares, 0), mean_square * load_whole(s.fading_rows, 0))
    reach = sqrt(load_whole(s.fading_level, 0) * effect * maximum(variance, SMALLEST_SQUARE))
    if s.winner != 0 and smallest(reach + load_whole(s.fading_sum, 0)) < 0:
        return 0
    return 1 if s.winner != 1 and smallest(reach - load_whole(s.fading_sum, 0)) < 0 else NOBODY


@inline
def _has_met_rare_rows(s: Evidence, model: int) -> bool:
    share = (s.lead if model else -s.lead) / s.rows
    return s.rows >= ROWS_FOR_A_SWEEP * share * share * share


@inline
def _withdraw(s: Evidence) -> None:
    """The rows that gave the verdict are out of date, and must not give it again."""
    sums = load_whole(s.fading_sum, 0)
    store_whole(s.fading_sum, 0, minimum(sums, 0.0) if s.winner else maximum(sums, 0.0))
    s.winner, s.rows, s.lead, s.sum, s.squares, s.cubes = NOBODY, 0, 0.0, 0.0, 0.0, 0.0


@inline
def _add(s: Evidence, x: float) -> None:
    s.sum, s.squares, s.cubes = s.sum + x, s.squares + x * x, s.cubes + x * x * x
    s.lead, s.span.untied, s.span.squares = s.lead + math.copysign(1.0, x), s.span.untied + 1, s.span.squares + x * x
    kept = load_whole(_KEPT, 0)
    store_whole(s.fading_sum, 0, fma(kept, load_whole(s.fading_sum, 0), x))
    store_whole(s.fading_squares, 0, fma(kept * kept, load_whole(s.fading_squares, 0), x * x))
    store_whole(s.fading_rows, 0, fma(kept * kept, load_whole(s.fading_rows, 0), 1.0))


@inline
def _start_span(s: Evidence) -> None:
    old, new = s.last_span, s.span
    old.untied, old.squares, new.untied, new.squares = new.untied, new.squares, 0.0, 0.0
    s.span_end = max(2 * s.rows, FEWEST_ROWS)
    s.level = 2 * math.log(LEVEL_SCALE * (1 + (math.log(max(1.0, s.span_end / YOUNG_ROWS)) / HORIZON) ** 2) / s.alpha)
    for j in range(WIDTH):
        s.fading_level[j] = s.level + 2 * math.log(FADING_PENALTY * (1 + s.span_end / MEMORIES[j]))


class _Gaps(BlendedOeuvre):
    """The blend of a frozen model, whose loss is the gap, with the tests for a verdict."""

    def __init__(self, alpha: float) -> None:
        state = VerdictState.new()
        state["evidence"]["alpha"], state["blend"]["floor"] = alpha, -LARGEST  # so that neither model is favoured
        self._start_watched(EstimatorEngine(_update, state, columns=blend.COLUMNS), state["blend"])
        self.named, self.caution = state["evidence"]["winner"], state["evidence"]["clusters"]
        self.clusters: Pages | None = None

    def sums(self) -> Pages:
        if self.clusters is None:
            self.clusters = Pages(GroupSums.new())
            self.clusters.grow(1)
        return self.clusters

    def effect(self, z: float | None = None) -> float:
        """With a normal quantile `z`, it also allows for how few the clusters are."""
        if self.clusters is None:
            return self.design_effect
        return float(Clustering.of(self.clusters.at(WHOLE)).with_runs(self.design_effect, z)[0])

    def note_clusters(self) -> None:
        """Their effect grows with their rows, by at most as much as the stream does before the next look."""
        clusters = Clustering.of(self.sums().at(WHOLE))
        self.caution[:] = np.minimum(clusters.effect * (1 + 1 / _LOOKS) * clusters.widening(_VERDICT_Z), _MOST_EFFECT)


class Comparison(Component):
    """Two models, compared by their losses on the same rows. `compare` makes one and feeds it.

    Args:
        alpha: A bound on the chance of ever naming a winner between equal models, however often you look.
    """

    _migrations = older.COMPARISON

    def __init__(self, *, alpha: float = 0.05) -> None:
        self.alpha = number("alpha", alpha, least=1e-15, most=0.5)
        self._gaps = _Gaps(self.alpha)
        self._recorder: Recorder | None = None  # which loads the kernel

    def update(self, loss_a: float, loss_b: float, weight: float | None = None, *, cluster: UserData = None) -> None:
        """Take one row: each model's loss on a sample that neither has learnt from."""
        try:
            weights, clusters = (None if cell is None else [cell] for cell in (weight, cluster))
            self.update_many([loss_a], [loss_b], sample_weight=weights, cluster=clusters)
        except DataError as error:
            raise DataError(error.cause, self.steps) from None

    def update_many(
        self, losses_a: UserData, losses_b: UserData, *, sample_weight: UserData = None, cluster: UserData = None
    ) -> "Comparison":
        """Continue the stream, and return this comparison. However the stream is cut, the numbers are the same.

        Raises:
            ValueError: At a loss or weight that cannot be used. The error has `.row`, and the rows before it are kept.
        """
        a = UserColumn("losses_a", losses_a)
        b = UserColumn("losses_b", losses_b, a.length)
        w = None if sample_weight is None else UserColumn("sample_weight", sample_weight, a.length)
        clusters = None if cluster is None else ClusterColumn("cluster", cluster, a.length)
        warn_if_misaligned(losses_a, losses_b, sample_weight, cluster)
        with self._lock:
            for start in range(0, a.length, _CHUNK):
                stop = min(a.length, start + _CHUNK)
                (first, a_error), (second, b_error) = a.checked(start, stop), b.checked(start, stop)
                weights, w_error = (NOTHING, None) if w is None else w.checked(start, stop, low=0)
                error = min(filter(None, (a_error, b_error, w_error)), key=lambda one: one.row, default=None)
                good = (error.row if error else stop) - start
                gaps = np.clip(first[:good] - second[:good], -LARGEST, LARGEST)
                self._take(gaps, weights, clusters.codes(start, start + good) if clusters else None)
                if error:
                    raise error
        return self

    def _take(self, gaps: np.ndarray, weights: np.ndarray, codes: np.ndarray | None) -> None:
        recorder = self._recorder = self._recorder or Recorder([self._gaps])
        if codes is None and self._gaps.clusters is None:
            recorder.feed_quietly(gaps, gaps, weights)
            return
        groups, start = random_groups(np.full(len(gaps), np.nan) if codes is None else codes, self.steps), 0
        weights = np.array(weights)
        while start < len(gaps):  # the looks are at fixed steps, so that it does not matter where the stream is cut
            gap = max(_LEAST_GAP, (1 << self.steps.bit_length()) // (2 * _LOOKS))
            rows = slice(start, start := start + gap - self.steps % gap)
            recorder.feed_quietly(gaps[rows], gaps[rows], weights[rows])
            add_rows(self._gaps.sums(), whole(len(gaps[rows])), gaps[rows], weights[rows], groups[rows])
            if not self.steps % gap:
                self._gaps.note_clusters()

    @property
    def steps(self) -> int:
        """How many rows it has taken."""
        return self._gaps.steps

    @property
    def gap(self) -> float:
        """The first model's current loss less the second's, or NaN before any data."""
        return self._gaps.estimate

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the current gap, which is (-inf, inf) until the data can support one.

        It is for one step, chosen in advance. To stop as soon as there is an answer, read `winner`.
        """
        with self._lock:
            lower, upper = self._gaps.interval(level)
            if self._gaps.clusters is None or math.isinf(lower):
                return lower, upper
            z = normal_quantile(error_rate(level))
            gap, stretch = self.gap, math.sqrt(self._gaps.effect(z) / self._gaps.design_effect)
        return gap - stretch * (gap - lower), gap + stretch * (upper - gap)

    @property
    def winner(self) -> int | None:
        """0 or 1 for the model that has been shown to have the lower loss, while the current gap supports that."""
        named = int(self._gaps.named[0])
        return None if named == NOBODY else named

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, in the gap between the models."""
        return self._gaps.effect()

    def __repr__(self) -> str:
        if not self.steps:
            return super().__repr__()
        outcome = {None: "no winner", 0: "a wins", 1: "b wins"}[self.winner]
        gap = with_interval(self.gap, *self.interval())
        return f"<Comparison after {self.steps:,} steps: {outcome}; a less b is {gap}>"

    def _get_state(self) -> State:
        clusters = self._gaps.clusters
        return self._gaps._get_state() | ({"clusters": clusters.joined()} if clusters else {})

    def _set_state(self, state: State) -> None:
        self._gaps._set_state({name: part for name, part in state.items() if name != "clusters"})
        if "clusters" in state:
            self._gaps.sums().restore("clusters", state["clusters"])


def compare(
    losses_a: UserData,
    losses_b: UserData,
    *,
    sample_weight: UserData = None,
    cluster: UserData = None,
    alpha: float = 0.05,
) -> Comparison:
    """Compare two models by their losses on the same rows, in the order in which the rows came.

    The result has the current `.gap` (a less b), its `.interval()`, and a `.winner` (0, 1 or None) that may be read
    after every row. Its `update` and `update_many` continue the stream.

    Args:
        losses_a: The first model's loss on each row, from before it learnt that row. Lower is better.
        losses_b: The same for the second model.
        sample_weight: A weight for each row.
        cluster: Each row's user, or whatever else makes rows alike wherever they lie.
        alpha: A bound on the chance of ever naming a winner between equal models.

    Examples:
        >>> a, b = np.random.default_rng(0).exponential([1.0, 1.5], size=(2000, 2)).T
        >>> compare(a, b).winner
        0
    """
    return Comparison(alpha=alpha).update_many(losses_a, losses_b, sample_weight=sample_weight, cluster=cluster)
