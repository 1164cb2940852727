"""The kernel that watches a log's whole and each of its segments against their own past, or against a limit.

Each is a *stream*. Every few rows, each window of its latest rows is tested, and the bar allows for all the tests that
there will ever be. The constants are heuristics, and docs/accuracy.md measures them. `Panel` in the reference is the
same method.
"""

import math
from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline, outline
from oeuvre_fast._jit.lanes import WIDTH, clip, maximum, minimum
from oeuvre_fast._jit.pointers import boolean, signed
from oeuvre_fast.estimators._design_effect import DesignEffect, bound, doubt, follow
from oeuvre_fast.estimators._keyed import record_in
from oeuvre_fast.monitoring._detector import (
    BLOCK_STEPS,
    CALM_AFTER_RISE,
    CAP_ERRORS,
    PEAK_ERRORS,
    WINDOWS,
    deposit_at,
    thin,
)
from oeuvre_fast.monitoring._excess import Span, add_row, boost, empty, evidence, join, noise_of, shape_of
from oeuvre_fast.monitoring._scatter import Scatter, Stretch, add_score, is_long_enough, raised, score_stretch
from oeuvre_fast.monitoring._usual import (
    ANY_DAYS,
    DAY,
    MOST_LEEWAY,
    NO_DAY,
    WEEK,
    WEEKDAYS,
    Usual,
    first_day_leeway,
    is_new_hour,
    keep_hour,
    learn,
    open_hour,
    start_past,
)

FEWEST_ROWS = 8  # of an hour that is tested at its end, and that starts a window
YOUNG_ROWS = 500.0  # until it has so many, a stream may lack rare losses, and borrows the whole's variance
ROUNDING = 1e-12  # a rise by which a mean of equal losses may differ from them
CERTAIN = 1e300  # the mass of a limit, as a past

# Earlier days know more than earlier weeks, but their evidence counts for at most this many times as much.
VETO, VETO_IF_WEEKLY = 3.0, 1.5
OVERLAP = 20.0  # a monitor's bar would be this many times too strict for these windows, by simulation
CLEAR = 8.0  # evidence of a lower loss, or of a weekly cycle. To take either for true raises no alert
FALL_WORTH = 0.25  # of each row that showed it, since they were picked for being low
FIRST_LINE = 1 / 3  # an episode ends clearly under this share of its alert's excess, which was picked for being high

POOLED_STRETCH = 64  # rows. Shorter ones would hide runs
OWN_SCATTER = 0.75  # a stream's own is noisy, so only this share of it counts

SHARED_MEMORY = 1024.0  # rows, of the whole's present rise
SHARED_TIMES = 2.0  # a segment stands out if it has risen by this many times as much
CROWD = 20  # among more segments than this, one with less than such a part of the rows must stand out

THIN_ROWS, THIN_MEMORY, MOST_THIN = 2000.0, 5000.0, 0.4  # see `_segments_speak_for_whole`


class Stream(Record):
    is_whole: bool
    rows: float
    variance: float  # of a loss about what is usual
    cap: float = math.inf  # on its distance from the mean
    depth: float  # how far one has been under the mean, which fades
    stretch: Span  # the open one
    last_stretch: Stretch
    scatter: Scatter
    is_suspect: bool  # whether any window has evidence of a rise
    may_be_weekly: bool  # whether it has differed from day to day
    alerting: bool
    line: float  # the excess under which its episode ends
    alert_hour: float = -math.inf
    renews_from: float  # the hours that replace their past
    renews_until: float
    used: int = 1
    block: Span  # the rows that are in no window yet
    windows: Annotated[Records[Span], Span, WINDOWS]
    usual: Usual


class Shared(Record):
    """The settings, and what all the streams have in common."""

    limit: float  # NaN to watch for a rise
    min_rise: float
    alpha: float  # for the whole, and again for the segments together
    warmup: float
    is_squared: bool  # whether the loss is the square of what a leeway is a share of
    is_signed: bool  # if so its size means little, and a leeway is a share of its standard deviation
    rows: float
    segments: float
    unspent: float = 1.0  # of the segments' alpha
    rise: float  # the whole's at present, in standard deviations of a loss
    thin: float  # the share of rows whose segment has too little past
    residuals: Annotated[np.ndarray, float, BLOCK_STEPS]
    runs: DesignEffect  # of those
    scatter: Scatter  # of all the streams


def watch_rows(
    shared: Records[Shared],
    pages: np.ndarray,
    new: Records[Stream],
    slots: np.ndarray,
    losses: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    log: np.ndarray,
    start: int,
) -> int:
    """Take rows from `start`, up to and including the first that raises an alert, and return where to go on.

    `losses` and `log` have a row for the whole, whose slot is 0, and one for the segment. Times are in hours.
    `slots`, `weights` and `times` may be empty.
    """
    g, whole = shared[0], record_in(pages, new, signed(0))
    for i in range(start, losses.shape[1]):
        if math.isnan(losses[0, i]):
            continue
        g.rows += 1
        if g.rows <= g.warmup:
            continue
        weight, time = weights[i] if len(weights) else 1.0, times[i] if len(times) else math.nan
        has_segment = len(slots) > 0 and not math.isnan(losses[1, i])
        segment = record_in(pages, new, slots[i] if has_segment else signed(0))

        _prepare(g, whole, whole, time, log[0])
        like, loss = whole, losses[0, i]
        if has_segment:
            g.segments += segment.rows == 0
            _prepare(g, segment, whole, time, log[1])
            _compare(g, segment, segment, whole, losses[1, i], weight)
        if len(slots) and _segments_speak_for_whole(g, segment, whole, has_segment):
            like, loss = segment, losses[1, i]
        if not math.isnan(loss) and like.usual.known >= whole.usual.known:
            _compare(g, whole, like, whole, loss, weight)
        _note_residual(g, like, whole, loss, weight)

        _take(g, whole, whole, losses[0, i], weight, log[0])
        if has_segment:
            _take(g, segment, whole, losses[1, i], weight, log[1])
        if log[0, 0] or log[1, 0]:
            return i + 1
    return losses.shape[1]


# A row.


@inline
def _has_limit(g: Shared) -> bool:
    return not math.isnan(g.limit)


@inline
def _is_dated(s: Stream) -> bool:
    return not math.isnan(s.usual.hour)


@inline
def _is_first_day(s: Stream) -> bool:
    """For the open hour's time of day."""
    return _is_dated(s) and s.usual.known == NO_DAY


@inline
def _prepare(g: Shared, s: Stream, whole: Stream, time: float, log: np.ndarray) -> None:
    """Set the pasts that the row is to be compared with."""
    usual = s.usual
    if not math.isnan(time) and is_new_hour(usual, np.floor(time)):
        if s.block.count + s.windows[s.used - 1].count >= FEWEST_ROWS:
            _close_block(g, s, whole, boolean(True), log)
        renews = _renews(s, usual.hour) or _renews(whole, usual.hour)
        if renews or not s.alerting:
            keep_hour(usual, renews)
        open_hour(usual, np.floor(time))
    if usual.known == NO_DAY:
        mass, mean = (CERTAIN, g.limit) if _has_limit(g) else (usual.overall.mass, usual.overall.mean)
        start_past(usual.daily, mass, mean)
        start_past(usual.weekly, mass, mean)
        usual.leeway = first_day_leeway(usual, time) if _is_dated(s) else 0.0


@inline
def _renews(s: Stream, hour: float) -> bool:
    return s.renews_from <= hour < s.renews_until


@inline
def _capped(s: Stream, loss: float) -> float:
    mean = s.usual.overall.mean
    return loss if abs(loss - mean) <= s.cap else mean + clip(loss - mean, s.cap)


@inline
def _in_losses(g: Shared, s: Stream, leeway: float) -> float:
    size = math.sqrt(s.variance) if g.is_signed else abs(s.usual.weekly.mean)
    return size * (leeway * (2 + leeway) if g.is_squared else leeway)


@inline
def _compare(g: Shared, s: Stream, like: Stream, whole: Stream, loss: float, weight: float) -> None:
    """Add the row to the block of `s`, as against the pasts of `like`."""
    daily, weekly, loss = like.usual.daily, like.usual.weekly, _capped(like, loss)
    leeway, shared = _in_losses(g, like, s.usual.leeway), 0.0
    if not s.is_whole:
        with_whole = SHARED_TIMES * maximum(0.0, g.rise) * math.sqrt(s.variance or whole.variance)
        if s.usual.known == WEEKDAYS:  # where one weekday differs from another, it does so for the whole too
            leeway = minimum(leeway, with_whole)
        if whole.alerting and g.segments > CROWD and s.rows * CROWD < whole.rows:
            shared = with_whole
    rise = maximum(g.min_rise, ROUNDING)
    add_row(s.block.daily, daily, loss, weight, shared + rise * abs(daily.mean))
    add_row(s.block.weekly, weekly, loss, weight, shared + maximum(leeway, rise * abs(weekly.mean)))


@inline
def _segments_speak_for_whole(g: Shared, segment: Stream, whole: Stream, has_segment: bool) -> bool:
    """A change in their mix is then no rise. But where most are too thin to have a past, the whole goes by its own."""
    lacks_past = segment.usual.known < whole.usual.known or segment.rows == 0
    is_thin = not has_segment or (lacks_past and segment.rows < THIN_ROWS)
    g.thin += (is_thin - g.thin) / minimum(whole.rows + 1, THIN_MEMORY)
    return g.thin < MOST_THIN and not _has_limit(g)


@inline
def _note_residual(g: Shared, like: Stream, whole: Stream, loss: float, weight: float) -> None:
    """For the design effect, which must not take a cycle for a run. On a first day, it is about the hour's mean."""
    usual, place = like.usual, signed(whole.rows) % BLOCK_STEPS
    mass, mean = usual.daily.mass, usual.daily.mean
    if _is_first_day(like):
        mass, mean = usual.now.mass, usual.now.mean
    g.residuals[place] = weight * (_capped(like, loss) - mean) if mass and not math.isnan(loss) else 0.0
    if place == BLOCK_STEPS - 1:
        follow(g.runs, g.residuals, g.residuals, True)


@inline
def _take(g: Shared, s: Stream, whole: Stream, loss: float, weight: float, log: np.ndarray) -> None:
    usual, block, capped = s.usual, s.block, _capped(s, loss)
    s.depth = maximum(s.depth, usual.overall.mean - capped) if s.rows else 0.0
    learn(usual.now, weight, capped)
    learn(usual.daily, weight, capped)
    learn(usual.weekly, weight, capped)
    if not (s.alerting or (s.is_suspect and _is_dated(s))):  # a first day has little past, and would soon learn a rise
        learn(usual.overall, weight, capped)
    s.rows += 1
    block.count, block.mass, block.loss = block.count + 1, block.mass + weight, block.loss + weight * loss
    if block.count >= BLOCK_STEPS:
        _close_block(g, s, whole, usual.known == NO_DAY, log)


# A block.


@outline
def _close_block(g: Shared, s: Stream, whole: Stream, is_aligned: bool, log: np.ndarray) -> None:
    """Windows start where they are `aligned`. The past knows only whole hours, so that is where an hour does."""
    block, longest = s.block, s.windows[0]
    for i in range(s.used):
        join(s.windows[i], block)
    join(s.stretch, block)
    own = longest.daily.squares / longest.daily.noise if longest.daily.noise else 0.0
    s.variance = maximum(own, whole.variance * (1 - longest.count / YOUNG_ROWS))
    s.cap = CAP_ERRORS * math.sqrt(s.variance * s.rows) if s.variance and s.rows >= BLOCK_STEPS else math.inf
    s.depth *= 1 - block.count / s.rows
    if not s.is_whole:
        g.unspent *= 1 - WIDTH * deposit_at(s.rows) * block.count / g.segments
    elif block.weekly.signal and s.variance:
        rise = block.weekly.total / (block.weekly.signal * math.sqrt(s.variance))
        g.rise += (rise - g.rise) * block.count / SHARED_MEMORY
    empty(block)

    effect = raised(raised(bound(g.runs), g.scatter, 1.0), s.scatter, OWN_SCATTER) + doubt(g.runs)
    if not s.is_whole and g.segments == 1:  # it is the whole
        _start_afresh(s)
    elif s.alerting:
        _follow_episode(g, s, effect)
    else:
        if not _has_limit(g):
            _look_back(s, effect)
        _test(g, s, whole, effect, is_aligned, log)

    if is_aligned and is_long_enough(s.stretch.count, s.rows):
        _end_stretch(g, s)
    if is_aligned and s.windows[s.used - 1].count:
        if s.used == WINDOWS:
            thin(s.windows)
            s.used -= 1
        empty(s.windows[s.used])
        s.used += 1


@inline
def _end_stretch(g: Shared, s: Stream) -> None:
    if s.stretch.daily.signal and s.variance and not (s.alerting or _is_first_day(s)):
        score = score_stretch(s.last_stretch, s.stretch.daily, s.variance)
        add_score(s.scatter, score)
        if s.stretch.count >= POOLED_STRETCH:
            add_score(g.scatter, score)
    empty(s.stretch)


@inline
def _unfinished_hour(g: Shared, s: Stream) -> float:
    """The start of an hour may be more like the hour before it. This is how much that could add to each of its rows."""
    return _in_losses(g, s, MOST_LEEWAY) if math.isnan(s.usual.edge) else maximum(0.0, s.usual.edge)


@inline
def _start_afresh(s: Stream) -> None:
    s.used, s.is_suspect = 1, False
    empty(s.windows[0])


@inline
def _is_clear(s: Stream, window: Span, evidence: float) -> bool:
    return evidence > CLEAR and evidence > CLEAR + math.log(s.rows / window.count)


@inline
def _look_back(s: Stream, effect: float) -> None:
    """Note a sign of a weekly cycle, and take a clearly lower loss as the new best."""
    shape = shape_of(s.variance, s.depth) / effect
    # Later on, a segment's own fall would pass for such a sign.
    shows_weeks = s.usual.known == ANY_DAYS or (s.is_whole and s.usual.known != NO_DAY)
    for i in range(s.used):
        w = s.windows[i]
        if _is_clear(s, w, evidence(abs(w.daily.total), noise_of(w.daily, s.variance, effect), shape * w.count)):
            s.may_be_weekly |= shows_weeks
            fall = evidence(-w.weekly.total, noise_of(w.weekly, s.variance, effect), shape * w.count)
            if w.daily.total < 0 and _is_clear(s, w, fall):
                _settle(s, w, WEEK)
                return


@inline
def _test(g: Shared, s: Stream, whole: Stream, effect: float, is_aligned: bool, log: np.ndarray) -> None:
    """Raise an alert if any window is clearly high."""
    newest, shape = s.windows[s.used - 1], shape_of(s.variance, s.depth) / effect
    unfinished = 0.0 if is_aligned else _unfinished_hour(g, s)
    veto = VETO_IF_WEEKLY if s.may_be_weekly or whole.may_be_weekly else VETO
    clearest, found, excess = -math.inf, newest, newest.daily
    for i in range(s.used):
        w = s.windows[i]
        gap = w.weekly.total - w.weekly.allowed - unfinished * newest.weekly.signal
        by_weeks = evidence(gap, noise_of(w.weekly, s.variance, effect), shape * w.count)
        if by_weeks:
            times = boost(gap / w.weekly.signal, s.variance)
            gap = w.daily.total - w.daily.allowed - unfinished * newest.daily.signal
            by_days = evidence(gap, noise_of(w.daily, s.variance, effect), shape * w.count)
            clearness = times * maximum(by_weeks, minimum(by_days, veto * by_weeks)) + math.log(w.count)
            if clearness > clearest:
                clearest, found, excess = clearness, w, w.daily if by_days > by_weeks else w.weekly

    # As in a monitor, each row has a share of alpha, and a window has those of its rows.
    alpha = g.alpha if s.is_whole else g.alpha * g.unspent / g.segments
    s.is_suspect = clearest > -math.inf
    if s.is_suspect and clearest >= -math.log(OVERLAP * alpha * deposit_at(s.rows)):
        mean, over = found.loss / found.mass, (excess.total - excess.allowed) / excess.signal
        error = math.sqrt(noise_of(excess, s.variance, effect)) / excess.signal
        log[0], log[1], log[2], log[3], log[4] = 1.0, s.rows, mean, error, mean - over
        _begin_episode(s, found.daily.allowed / found.daily.signal + FIRST_LINE * over)


# An episode. Its hours are not learnt, unless it lasts for a week or soon comes again. They are then the usual ones.


@inline
def _begin_episode(s: Stream, line: float) -> None:
    hour = s.usual.hour
    s.renews_from, s.renews_until = hour if hour <= s.alert_hour + WEEK + DAY else hour + WEEK, math.inf
    s.alerting, s.line, s.alert_hour = True, line, hour
    _start_afresh(s)


@inline
def _follow_episode(g: Shared, s: Stream, effect: float) -> None:
    longest = s.windows[0].weekly
    if longest.signal:
        surely = longest.total - PEAK_ERRORS * math.sqrt(noise_of(longest, s.variance, effect))
        s.line = maximum(s.line, surely / longest.signal / 2)
    for i in range(s.used):
        w = s.windows[i]
        room = s.line * w.weekly.signal - w.weekly.total
        if room > 0 and not (_has_limit(g) and w.weekly.total > 0):
            z_squared = CALM_AFTER_RISE + 2 * math.log(s.windows[0].count / w.count)
            if room * room >= z_squared * noise_of(w.weekly, s.variance, effect):
                _settle(s, w, 0)
                return


@inline
def _settle(s: Stream, window: Span, hours: int) -> None:
    """Take the loss from this window on as the usual one. With dates, the next `hours` replace their past."""
    if not _is_dated(s):
        s.usual.overall.mass, s.usual.overall.mean = FALL_WORTH * window.mass, window.loss / window.mass
    s.alerting, s.renews_from, s.renews_until = False, s.usual.hour, s.usual.hour + hours
    _start_afresh(s)
