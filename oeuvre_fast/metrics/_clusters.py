"""The design effect of clusters, such as users, whose rows are alike and may lie anywhere in a stream.

Clusters are hashed into a fixed number of *random groups*. Those are independent of one another, so the spread of their
sums shows the variance of a mean, in constant memory. The sums of shards add up.
`reference.cluster_effect` is the same method.
"""

import functools
import zlib
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.values import EXACT_INTEGERS, Coded, as_key
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.lanes import clip
from oeuvre_fast.estimators._keyed import KeyColumn, Pages, record_in
from oeuvre_fast.metrics._linearised import Groups, whole

GROUPS = 128
_ROUNDING = 1e-10  # below this share of the mean square, rounding may be all there is to a variance


def random_groups(codes: np.ndarray, rows_before: int) -> np.ndarray:
    """A code is a float that stands for a cluster. A row with NaN is a cluster of its own."""
    if (is_alone := np.isnan(codes)).any():
        codes = np.where(is_alone, rows_before + np.arange(len(codes)) + np.pi, codes)
    mixed = (codes + 0.0).view(np.uint64)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # those of SplitMix64
        mixed = (mixed ^ mixed >> 31) * np.uint64(factor)
    return (mixed >> 48).astype(np.int64) % GROUPS


def code_of(cell: UserData) -> float:
    """The same in every process, as Python's own hash is not."""
    if isinstance(cell, float | np.floating):
        return float(cell)
    if (key := cell if type(cell) in (str, int) else as_key(cell)) is None:
        return np.nan
    if isinstance(key, int) and abs(key) < EXACT_INTEGERS:
        return float(key)
    return zlib.crc32(str(key).encode(errors="surrogatepass")) + 0.5


class ClusterColumn(KeyColumn):
    def codes(self, start: int, stop: int) -> np.ndarray:
        kind = (values := self.raw(start, stop)).dtype.kind
        if kind == "f" or (kind in "iu" and np.abs(values).max(initial=0) < EXACT_INTEGERS):
            return values.astype(np.float64)
        if isinstance(cells := self.cells(start, stop), Coded):
            return np.fromiter(map(code_of, cells.keys), np.float64)[cells.indices]
        return np.fromiter(map(code_of, cells), np.float64, len(cells))


class GroupSums(Record):
    masses: Annotated[np.ndarray, float, GROUPS]
    sums: Annotated[np.ndarray, float, GROUPS]  # of weight times loss
    squares: Annotated[np.ndarray, float, 3]  # over all the rows, of weight squared times 1, loss and loss squared


def _add(
    pages: np.ndarray, new: Records[GroupSums], by: Groups, losses: np.ndarray, weight: np.ndarray, group: np.ndarray
) -> None:
    for k in range(len(by.slots)):
        s = record_in(pages, new, by.slots[k])
        for i in range(by.starts[k], by.starts[k + 1]):
            if losses[i] == losses[i]:
                w, loss = weight[i] if len(weight) else 1.0, clip(losses[i], LARGEST)
                s.masses[group[i]] += w
                s.sums[group[i]] += w * loss
                s.squares[0] += w * w
                s.squares[1] += w * w * loss
                s.squares[2] += (w * loss) ** 2


@functools.cache
def _adder() -> Callable[..., None]:
    return specialise(_add, NO_INTEGERS, GroupSums.new(), whole(0), NOTHING, NOTHING, NO_INTEGERS)


def add_rows(table: Pages, by: Groups, losses: np.ndarray, weight: np.ndarray, group: np.ndarray) -> None:
    """`by` has the rows' slots, and `group` their `random_groups`. A row whose loss is NaN does not count."""
    _adder()(table.addresses, table.new, by, losses, weight, group)


class Clustering(NamedTuple):
    """For each slot, the design effect, and the degrees of freedom that it rests on."""

    effect: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, records: np.ndarray) -> "Clustering":
        masses, sums, (w2, w2_loss, w2_square) = records["masses"], records["sums"], records["squares"].T
        with np.errstate(all="ignore"):
            shares, mean = masses / masses.sum(axis=1, keepdims=True), sums.sum(axis=1) / masses.sum(axis=1)
            # A large group pulls the mean towards itself, which the divisor makes up for.
            between = ((sums - masses * mean[:, None]) ** 2 / (1 - shares)).sum(axis=1)
            alone, groups = w2_square - mean * (2 * w2_loss - mean * w2), 1 / (shares * shares).sum(axis=1)
            # Equal losses cannot show how alike a cluster's rows are, so its rows then count as one.
            rows_in_each = np.where(groups < GROUPS / 2, (masses * masses).sum(axis=1) / w2, 1)
            effect = np.where(alone > _ROUNDING * w2_square, between / alone, rows_in_each)
        # One group of nearly all the rows still leaves a second to compare it with.
        return cls(
            np.fmax(effect, 1), np.where(w2 > 0, np.maximum(groups - 1, masses.astype(bool).sum(axis=1) > 1), np.inf)
        )

    def widening(self, z: float) -> np.ndarray:
        """What makes this normal quantile Student's, as a factor on a variance. It is infinite for one cluster."""
        from scipy.special import ndtr, stdtrit

        return np.where(self.freedom > 0, (stdtrit(self.freedom, ndtr(-z)) / z) ** 2, np.inf)

    def with_runs(self, runs: np.ndarray | float, z: float | None) -> np.ndarray:
        """The joint effect. It lies between the greater, for runs within clusters, and the sum, for two that cross.

        With a normal quantile `z`, it also allows for how few the clusters are.
        """
        return np.sqrt(self.effect * self.effect + runs * runs - 1) * (self.widening(z) if z else 1)
