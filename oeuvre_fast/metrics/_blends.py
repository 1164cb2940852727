"""A blend for each slot: feeding them all in one call, and pooling those of shards."""

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.lanes import WIDTH, clip
from oeuvre_fast._jit.pointers import call, floats_at, part, prefetch_far
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._keyed import address_in
from oeuvre_fast.kernels._feed import (
    ESTIMATE,
    LEDGER_SIZE,
    STEPS,
    TILE,
    WEIGHT,
    Outlet,
    Sink,
    Skips,
    make_sinks,
    outlet_to,
)
from oeuvre_fast.metrics._linearised import Groups, whole
from oeuvre_fast.metrics._totals import Shards

TABLE = np.empty((2, 2))  # an example, for which kernels are compiled


class Blend(Record):
    """The arrays of a `BlendedOeuvre`, in one record."""

    state: blend.BlendState
    ledger: Annotated[np.ndarray, float, LEDGER_SIZE]
    skips: Skips


_STATE, _LEDGER, _SKIPS = (Blend.dtype.fields[name][1] for name in ("state", "ledger", "skips"))  # type: ignore[index]
_SIZE = Blend.dtype.itemsize
_ENGINE = EstimatorEngine(blend.update, blend.BlendState.new(), columns=blend.COLUMNS)


def _feed(
    sink: Sink,
    outlet: Outlet,
    tile: np.ndarray,
    pages: np.ndarray,
    groups: Groups,
    pairs: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Point the sink at each group's blend in turn, so that weights are treated as for any estimator."""
    slots, starts = groups
    for k in range(len(slots)):
        record = address_in(pages, slots[k], _SIZE)
        ahead = floats_at(address_in(pages, slots[min(k + 1, len(slots) - 1)], _SIZE), _SIZE // 8)
        for i in range(0, len(ahead), 8):  # a segment has few rows at a time, and its blend is far from the cache
            prefetch_far(ahead, i)
        sink.state, sink.ledger, sink.skips = record + _STATE, record + _LEDGER, record + _SKIPS
        for first in range(starts[k], starts[k + 1], TILE):
            n = 0
            for i in range(first, min(first + TILE, starts[k + 1])):
                tile[0, n], tile[1, n] = clip(pairs[0, i], LARGEST), clip(pairs[1, i], LARGEST)
                tile[2, n] = weight[i] if len(weight) else 1.0
                n += pairs[0, i] == pairs[0, i]  # a row whose loss is NaN does not count
            weights = part(tile, 2 * TILE, n if len(weight) else 0)
            call(outlet.feed, (outlet.sinks, part(tile, 0, n), part(tile, TILE, n), weights))


@functools.cache
def _feeder() -> Callable[..., None]:
    return specialise(_feed, Sink.new()[0], Outlet(0, 0), TABLE, NO_INTEGERS, whole(0), TABLE, NOTHING)


class Feeder:
    """Making one loads the kernels. One thread at a time may call it."""

    def __init__(self) -> None:
        self._sinks = make_sinks(1, -LARGEST, LARGEST)  # the outlet has only their address
        sink = self._sinks.value.table[0]
        sink["kernel"], sink["columns"], sink["takes"] = _ENGINE.address, _ENGINE.columns, _ENGINE.takes
        self.feed = functools.partial(_feeder(), sink, outlet_to(self._sinks), np.empty((3, TILE)))


# Pooling. Both the shards' estimates and each of their filters are averaged. A change that is lost in one shard's noise
# shows in those means, as a gap between a filter with a short memory and the estimate, which then moves to that filter.

# These were set by simulation: the log odds of a change, how soon its chance widens the interval, and the share of a
# move by which the filter may itself lag.
_PRIOR, _SPREAD, _LAG = -4.0, 15.0, 0.5
_LEVELS, _VARIANCES, _WEIGHTS = (slice(start, start + WIDTH) for start in (0, blend.LL, blend.WEIGHT))


def pooled(blends: np.ndarray, masses: np.ndarray, shards: Shards) -> np.ndarray:
    """For each target, the blend of its largest shard, moved to the mean of them all by their `masses`.

    A target that has only one shard gets that blend as it is.
    """
    new, counts = blends[shards.greatest(masses)], masses > 0
    several, shares = shards.sum(1 * counts) > 1, masses / shards.sum(masses)[shards.targets]

    def total(values: np.ndarray, power: int = 0) -> np.ndarray:
        return shards.sum(np.where(counts, shares**power * values.T, 0).T)[several]

    def extreme(values: np.ndarray, sign: int) -> np.ndarray:
        return values[shards.greatest(np.where(counts, sign * values, -np.inf))]

    # A shard with too few rows for a variance of its own is as noisy as the noisiest.
    s, b2 = blends["state"], blends["state"]["last_b2"] * np.maximum(blends["state"]["runs"]["inflation"], 1)
    noisiest, is_known = extreme(b2, 1)[shards.targets], s["variance"] < np.inf
    variance = np.where(is_known | (noisiest == 0), s["variance"], noisiest * s["scarcity"])
    shown = s["centre"] + s["huge"]["mean"]

    mine = new[several]
    state, filters, estimate = mine["state"], mine["state"]["filters"], total(shown + s["offset"], 1)
    state["centre"] = estimate - state["huge"]["mean"] - state["offset"]
    filters[:, _LEVELS] = total(shown[:, None] + s["filters"][:, _LEVELS], 1) - (estimate - state["offset"])[:, None]
    filters[:, _VARIANCES] = total(s["filters"][:, _VARIANCES], 2)
    state["variance"], state["more_above"], state["scarcity"] = (
        total(values, 2) for values in (variance, s["more_above"], s["scarcity"])
    )
    state["floor"], state["last_b2"] = extreme(s["floor"], -1)[several], total(s["last_b2"], 1)
    for name in "effect", "inflation":
        state["runs"][name] = total(np.maximum(s["runs"][name], 1), 1)
    others = total(s["steps"]) - state["steps"]
    state["last_update"] *= 1 + others / state["steps"]
    for clock in "steps", "block_start", "block_end":
        state[clock] += others

    book, skips = mine["ledger"], blends["skips"]
    book[:, STEPS], book[:, WEIGHT] = total(blends["ledger"][:, STEPS]), total(blends["ledger"][:, WEIGHT])
    book[:, ESTIMATE : ESTIMATE + blend.COLUMNS] = _with_changes(state, estimate)
    mine["skips"]["frozen_steps"] = total(skips["frozen_steps"])
    mine["skips"]["low"], mine["skips"]["high"] = extreme(skips["low"], -1)[several], extreme(skips["high"], 1)[several]
    new[several] = mine
    return new


def _with_changes(state: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """The blend's columns. The state keeps the plain means, so that shards may be pooled a few at a time."""
    filters, runs = state["filters"], state["runs"]
    own, variances = (state["scarcity"] / runs["effect"])[:, None], filters[:, _VARIANCES]
    gaps, b2 = filters[:, _LEVELS] - state["offset"][:, None], (state["last_b2"] * runs["inflation"])[:, None]
    odds = _PRIOR + np.log(own / variances) + gaps * gaps / (2 * b2 * (variances - own))
    chances = np.where((variances > 1.5 * own) & (b2 > 0), 1 / (1 + np.exp(-odds)), 0)
    # The shortest memory that shows a change is the one to read.
    is_shorter = variances[:, None, :] > variances[:, :, None]
    weights = chances * (1 - chances[:, None, :] * is_shorter).prod(axis=2)
    rest, move = (1 - weights.sum(axis=1)).clip(min=0), (weights * gaps).sum(axis=1)
    filters[:, _WEIGHTS] = filters[:, _WEIGHTS] * rest[:, None] + weights

    apart = np.column_stack([gaps, 0 * move]) - move[:, None]
    squares = np.minimum(_SPREAD * np.column_stack([weights, rest]), 1) * apart * apart
    noise = state["variance"] + (weights * weights * variances * b2).sum(axis=1)
    below, above = (
        (squares * (side * apart > 0)).sum(axis=1) + (_LAG * move) ** 2 * (side * move > 0) for side in (-1, 1)
    )
    return np.column_stack(
        [np.maximum(estimate + move, state["floor"]), noise + below, state["more_above"] + above - below]
    )
