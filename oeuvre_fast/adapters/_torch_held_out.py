"""Drawing held-out batches from a loader, round and round, without touching training's random numbers."""

import random
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch

from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.adapters._torch_batches import Batch
from oeuvre_fast.adapters._torch_twin import RandomState

_END = object()


class HeldOut:
    """A place in a loader of `(inputs, target)` batches."""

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
