"""Batches for a PyTorch model: a fingerprint of each row, the test for a second epoch, and held-out ones."""

import math
import random
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.adapters._torch_twin import RandomState

Array: TypeAlias = torch.Tensor | np.ndarray

# The places in a row that are read: each of the first few, and then ever fewer. They do not depend on the row's width,
# so padding it with zeros changes nothing.
_READ_IN_FULL = 64
_PLACES = np.r_[:_READ_IN_FULL, np.geomspace(_READ_IN_FULL, 2**32, 512).astype(np.int64)]
_FACTORS = np.random.PCG64(0).random_raw(len(_PLACES) + 1) | np.uint64(1)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Batch(NamedTuple):
    inputs: UserData
    target: UserData
    weights: np.ndarray | None = None

    @property
    def rows(self) -> int:
        """As the target counts them, since some models take their inputs with time as the first axis."""
        if isinstance(self.target, PackedSequence):  # its loss is a mean over the elements of the sequences
            return len(self.target.data)
        arrays = _arrays(self.target) or _arrays(self.inputs)
        return arrays[0].shape[0] if arrays else 1

    def fingerprints(self) -> np.ndarray:
        """64 bits for each row, whatever batch it comes in. There are none if the rows cannot be read."""
        inputs, targets = _arrays(self.inputs), _arrays(self.target)
        arrays = inputs + targets
        if not inputs or not all(map(_is_readable, arrays)):
            return np.empty(0, np.uint64)
        # A target may be flattened, with several entries for each row.
        rows = math.gcd(inputs[0].shape[0], (targets or inputs)[0].shape[0])
        fingerprints = np.zeros(rows, np.uint64)
        for array in arrays:
            if rows and array.shape[0] % rows == 0:
                words = _words(array, rows)
                fingerprints *= _FACTORS[-1]
                fingerprints += words.dot(_FACTORS[: words.shape[1]])
        return fingerprints


def _arrays(value: UserData) -> list[Array]:
    """Those in any nest of tuples, lists and dicts, apart from single numbers."""
    if isinstance(value, Array):
        return [value] if value.ndim and not getattr(value, "is_nested", False) else []
    if isinstance(value, PackedSequence):
        return [pad_packed_sequence(value, batch_first=True)[0]]
    if isinstance(value, Mapping):
        value = list(value.values())
    return [array for part in value for array in _arrays(part)] if isinstance(value, tuple | list) else []


def _is_readable(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "biuf" and array.itemsize in _UNSIGNED
    return array.layout is torch.strided and not (array.dtype.is_complex or array.is_quantized)


def _words(array: Array, rows: int) -> np.ndarray:
    """The bits of each row's values at `_PLACES`."""
    if isinstance(array, torch.Tensor):
        if array.dtype.is_floating_point and array.dtype.itemsize < 4:  # NumPy lacks most of these
            array = array.float()
        array = array.numpy(force=True)
    table = array.reshape(rows, -1)
    if table.shape[1] > _READ_IN_FULL:
        table = table.take(_PLACES[: _PLACES.searchsorted(table.shape[1])], axis=1)
    if table.dtype == np.float64:  # a round number's bits are all at the top, where a product would lose them
        table = table.byteswap()
    return table.view(_UNSIGNED[table.itemsize])


# Telling a second epoch from fresh rows, some of which may be equal by chance.
#
# In rows that come in random order, the odds that the next is a second sighting and not a first are about 2 N2 to N1,
# where Nk rows have been seen exactly k times (Good and Turing). That holds however many duplicates there are. When a
# second epoch begins, first sightings cease. A CUSUM test weighs each first or second sighting between the two
# accounts.

MOST_KEPT = 4096  # distinct rows
# These are heuristics, which trade false notices against delay.
COPIED_SHARE = 0.9  # of the rows of a second epoch; not all, since the first may have dropped its last batch
LEAST_CHANCE = 0.25  # of a second sighting in fresh rows, so that a rise in honest duplicates is no evidence
DOUBT = 2.0  # the evidence at which no decision should be made
DOUBT_LASTS = 1 / 16  # of the stream, unless more evidence comes
PROOF, PROOF_PER_ROW = 20.0, 0.1  # the bar rises with N1, so that one batch that is sent twice is no epoch
FEWEST_IN_TURN = 64  # repeats in strict turn, which give away a data set too small for the CUSUM


class Repeats:
    """Watches the fingerprints of a stream's rows, which are spread evenly over 64 bits.

    It counts only those under a ceiling, which falls as the stream grows. They are a random sample of the distinct
    rows, and each is counted every time that it comes.
    """

    def __init__(self) -> None:
        self.found = False
        self._sightings: dict[int, int] = {}
        self._ceiling = 2**64 - 1
        self._once = self._twice = 0  # N1 and N2
        self._evidence = 0.0
        self._rows, self._doubt_until = 0, 0.0
        self._in_turn = 0  # rows, while none has come again before all the others have; then -1

    @property
    def suspected(self) -> bool:
        """Whether the rows repeat, or the latest ones may be the start of that."""
        return self.found or (self._evidence > DOUBT and self._rows <= self._doubt_until)

    def watch(self, fingerprints: np.ndarray) -> None:
        """Take a batch."""
        self._rows += len(fingerprints)
        sightings, new = self._sightings, set()
        for row in fingerprints[fingerprints <= self._ceiling].tolist():
            before = sightings.get(row, 0)
            sightings[row] = before + 1
            if before == 0:
                new.add(row)
                self._once += 1
                if self._evidence:
                    self._evidence = max(0.0, self._evidence + math.log(1 - COPIED_SHARE))
            elif before == 1:
                if row not in new:  # the model has not yet learnt from this batch
                    self._weigh_second_sighting()
                self._once -= 1
                self._twice += 1
            elif before == 2:
                self._twice -= 1
            if self._in_turn >= 0:
                self._in_turn = self._in_turn + 1 if before == self._in_turn // len(sightings) else -1
        self.found |= 1 < len(sightings) <= self._in_turn - FEWEST_IN_TURN and not new
        while len(self._sightings) > MOST_KEPT:
            self._thin()

    def _weigh_second_sighting(self) -> None:
        chance = max(LEAST_CHANCE, 2 * self._twice / (self._once + 2 * self._twice))
        self._evidence += math.log(COPIED_SHARE / chance + 1 - COPIED_SHARE)
        self._doubt_until = self._rows * (1 + DOUBT_LASTS)
        self.found |= self._evidence > PROOF + PROOF_PER_ROW * self._once

    def _thin(self) -> None:
        self._ceiling //= 2
        self._sightings = {row: count for row, count in self._sightings.items() if row <= self._ceiling}
        counts = list(self._sightings.values())
        self._once, self._twice, self._in_turn = counts.count(1), counts.count(2), -1


_END = object()


class HeldOut:
    """Goes round and round a loader of `(inputs, target)` batches, without touching training's random numbers."""

    def __init__(self, loader: Iterable[UserData]) -> None:
        if not isinstance(loader, Iterable) or isinstance(loader, torch.Tensor | np.ndarray | Mapping | str):
            raise TypeError(
                f"validation must be a DataLoader or a list of (inputs, target) batches; got {type(loader).__name__}"
            )
        self._loader = loader
        self._rest: Iterator[UserData] = iter(())  # of this pass
        self._seeds = random.Random(0)

    def __getstate__(self) -> dict[str, object]:
        """A loader's iterator cannot be pickled, so the copy begins a new pass."""
        return vars(self) | {"_rest": iter(())}

    def draw(self, count: int) -> list[Batch]:
        with self._own_random_numbers():
            return [self._next() for _ in range(count)]

    def _next(self) -> Batch:
        item = next(self._rest, _END)
        if item is _END:
            self._rest = iter(self._loader)
            item = next(self._rest, _END)
        if item is _END:
            raise ValueError(
                "validation has run out, and an iterator cannot start again: pass the DataLoader itself, or a list"
                if isinstance(self._loader, Iterator)
                else "validation gives no batches: it is empty, can be read only once, or drops its only batch"
            )
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TypeError(
                "each batch of validation must be a pair (inputs, target), with several inputs in a tuple or a dict. "
                f"For one batch, pass [(inputs, target)]; for a DataLoader, set collate_fn. Got {reprlib.repr(item)}"
            )
        batch = Batch(*item)
        if not batch.rows:
            raise ValueError("a batch of validation has no rows: leave it out")
        return batch

    @contextmanager
    def _own_random_numbers(self) -> Iterator[None]:
        """Seed every generator that the loader may use, and put them all back afterwards.

        Putting them back is not enough: if training drew no numbers, every pass would be shuffled alike.
        """
        states = {generator: generator.get_state() for generator in _generators(self._loader)}
        seed = self._seeds.getrandbits(32)
        with RandomState([], outside=True):
            try:
                for seed_with in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                    seed_with(seed)
                for generator in states:
                    generator.manual_seed(seed)
                yield
            finally:
                for generator, state in states.items():
                    generator.set_state(state)


def _generators(source: object) -> Iterator[torch.Generator]:
    """Those of a loader and its samplers, which the training loader often shares."""
    if isinstance(generator := getattr(source, "generator", None), torch.Generator):
        yield generator
    for name in "sampler", "batch_sampler":
        if (sampler := getattr(source, name, None)) is not None:
            yield from _generators(sampler)
