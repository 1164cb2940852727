"""The design effect: how many rows of this stream are worth one independent row, from earlier rows only.

x = previous - last current compares one model on two samples, so a learning curve does not show in it. Summed under
a triangular window, it gives the change in the mean loss from one span of steps to the next. The same steps give the
variance that this sum would have on independent rows, so a wild loss or a rare error raises both alike. Then

    score = (this change - the last change)**2 / its variance

averages 1 on independent rows, even if the loss drifts steadily, and more if they come in runs. Each lane keeps the
mean score of spans of another length. `reference.design_effects` is the same method.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    fma,
    lagged,
    lane_numbers,
    lanes,
    largest,
    load_whole,
    maximum,
    minimum,
    smallest,
    sqrt,
    store_whole,
    total,
    totals,
    where,
    with_lane,
)
from oeuvre_fast._jit.pointers import rarely, signed

# Short spans show runs soonest, and cost the most. So each gives its lane to a long one once it has done its work.
FIRST_SPANS = 32 * 2.0 ** np.arange(WIDTH)
SPANS_TO_RETIRE, LAST_SHORTEST = 128, 512
READINGS_TO_DOUBLE, LAST_GAP = 32, 1024  # the gap between readings grows in the same way

# These are heuristics, and docs/accuracy.md measures them.
LONGEST_RUNS = 2048  # a change over longer spans is drift, which is to be followed
MEMORY = 256.0  # scores in a lane's mean
MOST_SCORE = 8.0  # times the mean at half the span: runs show at every length, and a step in the loss only at long ones
SURPRISE = 6.0  # times the usual score. A step gives three such in a row, so the next two count as usual ones
FEW = 5.0  # scores behind a mean that is read
CLIP = 4.0  # runs raise most scores, and a step only three, so it is the mean of clipped ones that shows them
SCORE_VARIANCE, CLIPPED_VARIANCE = 3.5, 2.1  # on independent rows, with the overlap between scores
PAIRED = 0.65  # makes the sum of two neighbouring lanes' z-scores one too
SURE, STILL_SURE = 3.0, 2.0  # z-scores that show runs, and that go on showing them
HINT, STRONG_HINT = 0.9, 2.2  # those at which a verdict starts to heed runs, and does so in full
HINTS_FADE = 12_000.0  # steps, by which any runs that matter have done more than hint
LEVELLED = 2.5  # times the mean at half the span. Runs end, so their means level off, and a wave's go on rising
MOST_UNLEVELLED = 3.0  # a verdict also heeds those that still rise, by a standard error more, up to this multiple
NEIGHBOURS = 1.1  # a variance within spans of more than this times b2 shows that neighbours are alike
DOUBT, DOUBT_STEPS = 3500.0, 700.0  # a young stream cannot yet show long runs
SLACK, THRESHOLD, GROWTH = 3.0, 22.0, 3.5  # of the test for drift. Its bar rises with log(steps), for endless streams
SHORTEST_DRIFT = 128.0

# Sums of x, of those sums, of x**2 and of d**2. Step i is in lane i % WIDTH.
Sums: TypeAlias = tuple[Real, Real, Real, Real]
PerSpan: TypeAlias = Annotated[np.ndarray, float, WIDTH]


class DesignEffect(Record):
    """All zeros is the starting state."""

    steps: float
    last_current: float
    origin: float  # the loss before the unfinished shortest span. Sums are about it, so an offset costs no digits
    pending: Annotated[np.ndarray, float, 4 * WIDTH]  # that span's `Sums`
    losses: Annotated[np.ndarray, float, WIDTH]  # and those of its losses and their squares
    squares: Annotated[np.ndarray, float, WIDTH]
    within: float  # the variance of a loss within such a span, over b2 = mean x**2 / 2
    # The readings, which the functions of these names give.
    inflation: float
    effect: float
    bound: float
    doubt: float
    has_runs: bool
    drift_step: float  # at which the test for drift failed, or 0; negative once the user has been told
    span: PerSpan
    filled: PerSpan  # the unfinished span's steps, and its sums of x, x times its position, x**2 and d**2
    x: PerSpan
    moment: PerSpan
    x2: PerSpan
    d2: PerSpan
    spans: PerSpan  # how many have finished
    rise: PerSpan  # the last one's half of the next triangle
    change: PerSpan  # the last whole triangle
    last_x2: PerSpan
    last_d2: PerSpan
    older_variance: PerSpan  # what the span before that adds
    scores: PerSpan  # how many are in the mean
    mean: PerSpan
    clipped: PerSpan
    echoes: PerSpan  # how many more scores overlap a surprise
    evidence: PerSpan  # of drift


@inline
def effect(s: DesignEffect) -> float:
    """The variance of a long mean, over what it would be on independent rows."""
    return maximum(1.0, s.effect)


def read_effects(states: np.ndarray) -> np.ndarray:
    """The `effect` of each of these states, from outside a kernel."""
    return np.maximum(1.0, states["effect"])


@inline
def inflation(s: DesignEffect) -> float:
    """The same for a noise level that comes from successive differences, which runs also shrink."""
    return maximum(1.0, s.inflation)


@inline
def bound(s: DesignEffect) -> float:
    """An upper bound on the effect, for a verdict. That must also add some of the `doubt`."""
    return maximum(1.0, s.bound)


@inline
def doubt(s: DesignEffect) -> float:
    """About runs that are too long to have shown yet."""
    return s.doubt or _doubt(s)


@inline
def _doubt(s: DesignEffect) -> float:
    return (DOUBT / (s.steps + DOUBT_STEPS)) ** 2


@inline
def _at_half_the_span(x: Lanes) -> Lanes:
    return lagged(x, x[WIDTH - 1])


@inline
def _doubled(steps: float, every: int, last: int) -> int:
    """A length that starts as the shortest span, and doubles once the stream is `every` times as long."""
    length = last if steps >= every * last else signed(FIRST_SPANS[0])
    while length < last and steps >= every * length:
        length *= 2
    return length


@inline
def _left(steps: float, length: int) -> int:
    return length - (signed(steps) & (length - 1))


@inline
def steady_steps(s: DesignEffect, most: int) -> int:
    """How many of the next steps share the present readings. A kernel takes only these, and then calls `follow`."""
    return min(most, _left(s.steps, _doubled(s.steps, READINGS_TO_DOUBLE, LAST_GAP)))


@inline
def follow(s: DesignEffect, current: np.ndarray, previous: np.ndarray, allows_runs: bool) -> None:
    """Take at least one step, and no more than `steady_steps`. Unless it `allows_runs`, they count as drift."""
    if s.steps == 0:
        s.last_current = s.origin = previous[0]
    i, pending, span = signed(0), s.pending, _doubled(s.steps, SPANS_TO_RETIRE, LAST_SHORTEST)
    is_due = len(current) == steady_steps(s, LAST_GAP)
    while i < len(current):
        origin, left, j = s.origin, _left(s.steps, span), signed(s.steps) % WIDTH
        count = min(left, len(current) - i) & -WIDTH
        if count and not j:
            sums = _load(pending)
            for k in range(i, i + count, WIDTH):
                a, p = load_whole(current, k), load_whole(previous, k)
                last = load_whole(current, k - 1) if k else _prefixed(s.last_current, current)
                sums = _add(sums, p - last, a - p)
            _store(pending, sums)
            losses, squares = load_whole(s.losses, 0), load_whole(s.squares, 0)
            for k in range(i, i + count, WIDTH):  # in one loop, the sums would not fit in the registers
                a = load_whole(current, k) - origin
                losses, squares = losses + a, fma(a, a, squares)
            store_whole(s.losses, 0, losses)
            store_whole(s.squares, 0, squares)
        else:
            count, one, loss = 1, pending[j::WIDTH], current[i] - origin
            x, d = previous[i] - s.last_current, current[i] - previous[i]
            one[0], one[1], one[2], one[3] = _add((one[0], one[1], one[2], one[3]), x, d)
            s.losses[j], s.squares[j] = s.losses[j] + loss, fma(loss, loss, s.squares[j])
        i += count
        s.steps += count
        s.last_current = current[i - 1]
        if count == left:
            _score_spans(s, float(span), allows_runs)
    if is_due:
        _read(s)


@inline
def _score_spans(s: DesignEffect, shortest: float, allows_runs: bool) -> None:
    """Hand a finished shortest span to every lane, and score the lanes whose own span it finishes."""
    new, zero = _load(s.pending), lanes(0.0)
    _store(s.pending, (zero, zero, zero, zero))
    new_x, new_moment = totals(new[0], fma(lane_numbers() + shortest, new[0], -WIDTH * new[1]))
    new_x2, new_d2 = totals(new[2], new[3])
    losses, squares = totals(load_whole(s.losses, 0), load_whole(s.squares, 0))
    store_whole(s.losses, 0, zero)
    store_whole(s.squares, 0, zero)
    if new_x2 > SMALLEST_SQUARE:
        within = minimum(shortest, 2 * (squares - losses * losses / shortest) / new_x2)
        s.within += (within - s.within) / minimum(MEMORY, s.steps / shortest)
    s.origin = s.last_current

    span = load_whole(s.span, 0) if s.steps > shortest else load_whole(FIRST_SPANS, 0)
    filled, x2, d2 = load_whole(s.filled, 0), load_whole(s.x2, 0) + new_x2, load_whole(s.d2, 0) + new_d2
    x, moment = load_whole(s.x, 0) + new_x, load_whole(s.moment, 0) + fma(filled, new_x, new_moment)
    done, per_span = filled + shortest == span, 1.0 / span
    spans, last_x2, last_d2 = load_whole(s.spans, 0) + done, load_whole(s.last_x2, 0), load_whole(s.last_d2, 0)

    # A span is the falling half of one triangle, and then the rising half of the next. A third is its mean square.
    rise, of_x = moment * per_span, 0.5 * per_span * per_span
    change = load_whole(s.rise, 0) + (x - rise)
    own, last = fma(x2, of_x, d2 * (1 / 3)), fma(last_x2, of_x, last_d2 * (1 / 3))
    bend, variance = change - load_whole(s.change, 0), fma(3.0 * last_x2, of_x, own + last)
    variance += load_whole(s.older_variance, 0)

    # A loss often falls steeply at the very start, so only the shortest lane scores its first span.
    mean, scored = load_whole(s.mean, 0), done * (spans > 2.0 + (span > FIRST_SPANS[0])) * (variance > SMALLEST_SQUARE)
    scores = minimum(load_whole(s.scores, 0) + scored, MEMORY)
    score, share = where(scored, bend * bend / variance, 0.0), scored / maximum(scores, 1.0)
    usual, echoes = maximum(1.0, where(span == shortest, mean, _at_half_the_span(mean))), load_whole(s.echoes, 0)
    score = where(echoes, usual, score)
    _keep(s.echoes, done, where(score > SURPRISE * maximum(usual, mean), 2.0, maximum(echoes - 1.0, 0.0)))
    mean, clipped = fma(share, minimum(score, MOST_SCORE * usual) - mean, mean), load_whole(s.clipped, 0)
    store_whole(s.clipped, 0, fma(share, minimum(score, CLIP) - clipped, clipped))

    tested = done * (spans > 1.0) * (span >= SHORTEST_DRIFT) * (own + last > SMALLEST_SQUARE)
    allowed = maximum(inflation(s), total(mean * (span == shortest))) * (1 + _doubt(s)) if allows_runs else 1.0
    _test_for_drift(s, where(tested, change * change / (allowed * (own + last)) - SLACK, 0.0))

    kept = lanes(1.0)
    if rarely(shortest < LAST_SHORTEST) and s.steps == SPANS_TO_RETIRE * shortest:
        kept = span > shortest
        s.within += total((1.0 - kept) * mean) / (2 * shortest)
    going = 1.0 - done
    store_whole(s.span, 0, where(kept, span, span * 2**WIDTH))
    store_whole(s.filled, 0, going * (filled + shortest))
    store_whole(s.x, 0, going * x)
    store_whole(s.moment, 0, going * moment)
    store_whole(s.x2, 0, going * x2)
    store_whole(s.d2, 0, going * d2)
    store_whole(s.spans, 0, kept * spans)
    store_whole(s.scores, 0, kept * scores)
    store_whole(s.mean, 0, kept * mean)
    _keep(s.rise, done, rise)
    _keep(s.change, done, change)
    _keep(s.last_x2, done, x2)
    _keep(s.last_d2, done, d2)
    _keep(s.older_variance, done, last)


@inline
def _test_for_drift(s: DesignEffect, surplus: Lanes) -> None:
    """A CUSUM test for changes that neither the model's updates nor the runs explain."""
    evidence = maximum(load_whole(s.evidence, 0) + surplus, 0.0)
    store_whole(s.evidence, 0, evidence)
    most = largest(evidence)
    if rarely(most > THRESHOLD) and not s.drift_step and most > THRESHOLD + GROWTH * math.log(s.steps / SHORTEST_DRIFT):
        s.drift_step = s.steps


@inline
def _read(s: DesignEffect) -> None:
    span, scores = load_whole(s.span, 0), load_whole(s.scores, 0)
    is_known = (scores >= FEW) * (span <= LONGEST_RUNS)
    mean, error = load_whole(s.mean, 0) * is_known, sqrt(SCORE_VARIANCE / maximum(scores, 1.0))
    z = is_known * (load_whole(s.clipped, 0) - 1.0) * sqrt(scores * (1 / CLIPPED_VARIANCE))
    surety = largest(maximum(z, (z + _at_half_the_span(z)) * PAIRED))
    s.has_runs = surety > (STILL_SURE if s.has_runs else SURE)
    hinted = minimum(1.0, maximum(0.0, (surety - HINT) / (STRONG_HINT - HINT))) * minimum(1.0, HINTS_FADE / s.steps)
    belief = 1.0 if s.has_runs else hinted

    # The variance of a loss is that within the shortest spans, and half of each length's variance between spans.
    per_variance = 1 / maximum(1.0, s.within + total(mean / span) / 2)
    levelled = largest(mean * maximum(mean < LEVELLED * _at_half_the_span(mean), span == smallest(span)))
    s.inflation = levelled if s.has_runs else 1.0
    s.effect, s.doubt = s.inflation * per_variance, _doubt(s)
    most = minimum(largest(fma(mean, error, mean)), MOST_UNLEVELLED * levelled) * per_variance
    # Runs that have shown make longer ones likely. The first to show are those between neighbours.
    shown = maximum(belief * (largest(mean) * per_variance - 1), 2 * (s.within - NEIGHBOURS))
    s.bound = 1 + belief * maximum(0.0, most - 1) + s.doubt * maximum(0.0, shown)


@inline
def _add(sums: Sums[Real], x: Real, d: Real) -> Sums[Real]:
    total_x = sums[0] + x
    return total_x, sums[1] + total_x, fma(x, x, sums[2]), fma(d, d, sums[3])


@inline
def _load(array: np.ndarray) -> Sums[Lanes]:
    return load_whole(array, 0), load_whole(array, WIDTH), load_whole(array, 2 * WIDTH), load_whole(array, 3 * WIDTH)


@inline
def _store(array: np.ndarray, sums: Sums[Lanes]) -> None:
    store_whole(array, 0, sums[0])
    store_whole(array, WIDTH, sums[1])
    store_whole(array, 2 * WIDTH, sums[2])
    store_whole(array, 3 * WIDTH, sums[3])


@inline
def _keep(array: np.ndarray, done: Lanes | bool, value: Lanes) -> None:
    store_whole(array, 0, where(done, value, load_whole(array, 0)))


@inline
def _prefixed(first: float, rest: np.ndarray) -> Lanes:
    x = lanes(first)
    for j in range(1, WIDTH):
        x = with_lane(x, j, rest[j - 1])
    return x
