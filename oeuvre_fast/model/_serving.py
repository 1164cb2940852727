"""What a model serves: its answers, and the events that then wait for their labels."""

from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from math import exp
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.classes import Classes
from oeuvre_fast.learners._base import probabilities
from oeuvre_fast.losses import MULTICLASS, REGRESSION, Objective

Id: TypeAlias = str | int | bytes | tuple[str | int | bytes, ...]

_LARGEST_LOG = 700.0  # of odds that a float can hold


class Answers:
    """From a learner's scores to quantities, labels and probabilities.

    A sequence of `classes` is in the order of the scores. Of two labels, one may be None, as it is yet to come.
    """

    def __init__(self, loss: Objective, task: str) -> None:
        self._task, self._loss = task, loss.name
        self._threshold = 0.5 if loss.task == REGRESSION else 0.0  # least squares takes two classes as 0 and 1
        self._has_one_score = loss.task != MULTICLASS
        self.has_probabilities = loss.gives_probabilities
        self._is_logistic = self.has_probabilities and self._has_one_score

    def check_probabilities(self) -> None:
        if not self.has_probabilities:
            raise ValueError(f"the loss {self._loss} gives no probabilities; predict a label or a quantity instead")

    def class_numbers(self, scores: np.ndarray, classes: Sequence[Hashable]) -> np.ndarray:
        if None in classes:
            return np.full(len(scores), int(classes[0] is None))
        return (scores > self._threshold).astype(np.intp) if self._has_one_score else scores.argmax(axis=1)

    def predictions(self, scores: np.ndarray, classes: Classes) -> np.ndarray:
        return scores if self._task == REGRESSION else classes.array[self.class_numbers(scores, classes.completed)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        self.check_probabilities()
        return probabilities(scores)

    def prediction(self, scores: Sequence[float], classes: Sequence[Hashable]) -> Hashable:
        """`predictions`, for one row."""
        if self._task == REGRESSION:
            return scores[0]
        number = scores[0] > self._threshold if self._has_one_score else max(range(len(scores)), key=scores.__getitem__)
        return classes[not number] if classes[number] is None else classes[number]

    def chances(self, scores: Sequence[float], classes: Sequence[Hashable]) -> dict[Hashable, float]:
        """`probabilities`, for one row, by label."""
        if self._is_logistic:
            negative, positive = classes
            odds = exp(score if (score := scores[0]) < _LARGEST_LOG else _LARGEST_LOG)
            chances = {negative: (unlikely := 1 / (1 + odds)), positive: odds * unlikely}
        else:
            self.check_probabilities()
            top = max(scores)
            total = sum(weights := [exp(score - top) for score in scores])
            chances = {label: weight / total for label, weight in zip(classes, weights, strict=True)}
        if None in chances:
            del chances[None]
        return chances


class IdError(ValueError, KeyError):
    """An id is already waiting for its label, or is not waiting for one."""

    __str__ = ValueError.__str__  # KeyError's would put the message in quotes


class Waiting:
    """It holds at most `most` events. To make room, the oldest expires."""

    def __init__(self, most: int) -> None:
        self.most, self.expired = most, 0
        self._events: OrderedDict[Id, array[float]] = OrderedDict()  # the count of its scores, those, and its cells

    def __len__(self) -> int:
        return len(self._events)

    def checked(self, id: object) -> Id:
        """An id that is not in use."""
        id = _plain(id)
        if id in self._events:
            raise IdError(f"the id {id!r} is already waiting for its label")
        return id

    def add(self, id: Id, scores: Sequence[float], cells: Sequence[float]) -> None:
        self._events[id] = array("d", [len(scores), *scores, *cells])
        if len(self._events) > self.most:
            self._events.popitem(last=False)
            self.expired += 1

    def find(self, id: Id) -> tuple[list[float], list[float]]:
        """The scores that were served, and the event's cells."""
        if (event := self._events.get(_plain(id))) is None:
            gone = f", or it is among the {self.expired:,} that expired (see max_waiting)" if self.expired else ""
            raise IdError(
                f"the id {id!r} is not waiting: no prediction was made with it, or it has had its label{gone}"
            )
        values, end = event.tolist(), 1 + int(event[0])
        return values[1:end], values[end:]

    def remove(self, id: Id) -> None:
        del self._events[id]

    def get_state(self) -> State:
        sizes, values = np.fromiter(map(len, self._events.values()), np.int64), b"".join(self._events.values())
        return {"ids": list(self._events), "sizes": sizes, "values": np.frombuffer(values), "expired": self.expired}

    def set_state(self, state: State) -> None:
        events = np.split(state["values"], np.cumsum(state["sizes"]))[:-1]
        self._events = OrderedDict(zip(state["ids"], (array("d", event.tobytes()) for event in events), strict=True))
        self.expired = state["expired"]


def _plain(id: object) -> Id:
    """As a checkpoint can hold it."""
    if type(id) is str or type(id) is int or type(id) is bytes:
        return id
    if isinstance(id, tuple):
        return tuple(map(_plain, id))  # type: ignore[arg-type]
    if isinstance(id, np.integer | np.str_):
        return id.item()
    raise TypeError(f"an id must be text, a whole number, bytes or a tuple of those, such as str(id); got {id!r}")
