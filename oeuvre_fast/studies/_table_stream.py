"""`Table`: a stream of a real table's rows."""

import os
import warnings
from typing import Any

import numpy as np

from oeuvre_fast._core.component import Component
from oeuvre_fast._core.settings import number
from oeuvre_fast._inputs.columns import UserColumn, UserData
from oeuvre_fast._inputs.data import features_of, warn_if_misaligned
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, child, load, store, uniform
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._base import LearnerEngine
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET
from oeuvre_fast.studies._sampling import Distribution, Sampler, built_in_sampler, mean, pick
from oeuvre_fast.studies._streams import Classification, Drifting, Experts, LinearRegression, class_codes

_CLIP = 8.0  # standard deviations, as `Standardised` has by default
_MOST_VALUES = 1 << 30  # 8 GB of float64


@inline
def _part_of(count: int, parts: int, index: int) -> tuple[int, int]:
    """The first of a part's rows, and their number. Under drift a table has two parts."""
    first = count * index // parts
    return first, count * (index + 1) // parts - first


@inline
def _copy_row(table: np.ndarray, i: int, x: np.ndarray) -> None:
    for k in range(0, len(x), WIDTH):
        store(x, k, load(table, i * len(x) + k))


class TableRows(Distribution):
    """The probes are the table. Under drift, `drifted` is the chance that a row comes from its second half."""

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        first, count = 0, len(self.probes)
        if self.drift_size:
            first, count = _part_of(count, 2, int(uniform(child(key, -1), 0)[0] < drifted))
        i = first + pick(key, count)
        _copy_row(self.probes, i, x)
        return self.targets[i]

    def true_loss(self, drifted: float, losses: np.ndarray) -> float:
        if not self.drift_size:
            return mean(losses)
        half = len(losses) // 2
        return (1 - drifted) * mean(part(losses, 0, half)) + drifted * mean(part(losses, half, len(losses) - half))


class HeldOutRows(TableRows):
    """`concept` and `codes` are the table. A run shuffles each part, makes probes of some rows and deals the rest."""

    def choose_concept(self, key: int) -> None:
        parts, width = len(self.dealt), self.probes.shape[1]
        self.run[0].drawn_key = key
        for index in range(parts):
            first, count = _part_of(len(self.order), parts, index)
            for i in range(count):
                j = first + pick(child(key, first + i), i + 1)
                self.order[first + i] = self.order[j]
                self.order[j] = first + i
            first_probe, held = _part_of(len(self.probes), parts, index)
            for i in range(held):
                _copy_row(self.concept, self.order[first + i], part(self.probes, (first_probe + i) * width, width))
                self.targets[first_probe + i] = self.codes[self.order[first + i]]
            self.dealt[index] = 0

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        index, run = int(uniform(child(key, -1), 0)[0] < drifted), self.run[0]
        first, count = _part_of(len(self.order), len(self.dealt), index)
        held = _part_of(len(self.probes), len(self.dealt), index)[1]
        self.dealt[index] += key != run.drawn_key  # a correlated row that repeats the last has its key
        run.drawn_key = key
        i = self.order[first + held + self.dealt[index] % (count - held)]
        _copy_row(self.concept, i, x)
        return self.codes[i]


class Table(Drifting):
    """The rows of a table, sampled with replacement. The mean loss over all of them is the exact true loss.

    That is a loss on rows that the model trains on. For its loss on new rows, give `hold_out`.

    Args:
        X: Rows by features, in any form that `evaluate` takes. They are copied, and held dense.
        y: The target or label of each row. Without it, the rows are experts' losses.
        standardise: Scale each feature beforehand to mean 0 and variance 1, and keep it within ±8.
        hold_out: The share of the rows that each run sets aside at random, and on which the true loss is the mean.
            The others come in random order, and none comes again until all have come.

    Under `drift`, rows come from the table's first half, and then from its second. See `LinearRegression` for that,
    and `correlation`.
    """

    def __init__(
        self,
        X: UserData,
        y: UserData = None,
        *,
        standardise: bool = False,
        drift: str | None = None,
        drift_at: float | None = None,
        drift_size: float = 1.0,
        drift_every: float | None = None,
        correlation: float = 0.0,
        hold_out: float = 0.0,
    ) -> None:
        super().__init__(drift, drift_at, drift_size, drift_every, correlation)
        features, self.hold_out = features_of(X), number("hold_out", hold_out, most=1)
        if features.length < 2:
            raise ValueError(f"a Table needs two rows or more; got {features.length}")
        held, least = round(self.hold_out * features.length), 2 if drift else 1
        if self.hold_out and not least <= held <= features.length - least:
            raise ValueError(f"hold_out={hold_out} takes {held:,} of {features.length:,} rows; each side needs {least}")
        self._probe_shape = held or features.length, features.width
        _check_size(features.length, features.width)
        rows, error = features.rows(0, features.length, sparse=False)
        if error := features.error_in(rows, 0) or error:
            raise error
        self.X = np.array(rows.values, dtype=np.float64, order="C")
        self.y = None if y is None else np.array(UserColumn("y", y, features.length).raw(0, features.length))
        warn_if_misaligned(X, y)
        self.standardise, self._has_target = bool(standardise), y is not None
        self._rows = _standardised(self.X) if standardise else self.X

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        target: str | int | None = None,
        standardise: bool = False,
        drift: str | None = None,
        drift_at: float | None = None,
        drift_size: float = 1.0,
        drift_every: float | None = None,
        correlation: float = 0.0,
        hold_out: float = 0.0,
        **options: Any,
    ) -> "Table":
        """Read a file as `oeuvre_fast.io.read` does, with its options. Classes become numbers from 0."""
        from oeuvre_fast import io

        X, y = [], []
        with io.read(path, target=target, **options) as reader:
            for batch in reader:
                _check_size(reader.rows, reader.n_features)
                if batch.weight is not None:
                    raise ValueError("a Table's rows are equally likely, so it takes no weight")
                X.append(batch.X.toarray() if reader.sparse else batch.X)
                y.append(batch.y)
        for message in reader.warnings:
            warnings.warn(message, stacklevel=2)
        if not X:
            raise ValueError(f"{path} has no rows")
        labels = np.concatenate(y).astype(np.float64 if reader.task == "regression" else np.int64)
        return cls(
            np.concatenate(X),
            labels,
            standardise=standardise,
            drift=drift,
            drift_at=drift_at,
            drift_size=drift_size,
            drift_every=drift_every,
            correlation=correlation,
            hold_out=hold_out,
        )

    def __repr__(self) -> str:
        names = "drift", "drift_every", "correlation", "hold_out"
        given = "".join(f", {name}={value!r}" for name in names if (value := getattr(self, name)))
        return f"Table({len(self.X)} x {self.X.shape[1]}{given})"

    def _check(self, learner: LearnerEngine) -> None:
        if self.y is None:
            super()._check(learner)
        elif learner.traits.task == NO_TARGET:
            raise ValueError('the table has targets, so the learner needs a loss: Hedge(loss="squared"), say')
        self._targets(learner)

    def _targets(self, learner: LearnerEngine | None) -> np.ndarray:
        if learner is None or self.y is None:
            return np.arange(len(self.X), dtype=np.float64)
        if learner.traits.task in (BINARY, MULTICLASS):
            return class_codes(learner, self.y)
        targets, error = UserColumn("y", self.y).checked(0, len(self.y))
        if error:
            raise ValueError(str(error))
        return np.array(targets, dtype=np.float64)

    def _decode(self, y: np.ndarray) -> np.ndarray | None:
        return None if self.y is None else self.y[y.astype(np.intp)]

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        if not self.hold_out:
            source = self._distribution(steps, self._rows)._replace(targets=self._targets(learner))
            return built_in_sampler(TableRows, source, normals_per_row=0)
        source = self._distribution(steps, np.empty(self._probe_shape))
        source = source._replace(
            targets=np.empty(len(source.probes)),
            concept=self._rows,
            codes=self._targets(learner),
            order=np.empty(len(self.X), np.int64),
            dealt=np.empty(2 if source.drift_size else 1, np.int64),
        )
        return built_in_sampler(HeldOutRows, source, normals_per_row=0)


def _check_size(rows: int, width: int) -> None:
    if rows * width > _MOST_VALUES:
        raise ValueError(f"a Table is held dense, and {rows:,} rows of {width:,} features would take over 8 GB")


def _standardised(X: np.ndarray) -> np.ndarray:
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    return np.clip((X - X.mean(axis=0)) / spread, -_CLIP, _CLIP)


STREAMS: dict[str, type[Component]] = {cls.__name__: cls for cls in (LinearRegression, Experts, Classification, Table)}
