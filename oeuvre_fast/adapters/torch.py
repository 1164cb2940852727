"""The current loss of a PyTorch model, from inside an ordinary training loop."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._naming import publish
from oeuvre_fast.adapters._pairing import Adapter, Anchors, checked_weights, mean_loss, needing
from oeuvre_fast.adapters._predictions import Rows, Scored, check_metrics, classes_of
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.metrics._definitions import PROBABILITIES, VALUES
from oeuvre_fast.metrics._outcomes import as_probability
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.stopping._early_stopping import EarlyStopping

with needing("torch", "torch"):
    import torch

    from oeuvre_fast.adapters._torch_batches import Batch, HeldOut, Repeats
    from oeuvre_fast.adapters._torch_twin import RandomState, Twin, apart_from_training, survey

__all__ = ["Tracker"]

LossFunction: TypeAlias = Callable[[UserData, UserData], torch.Tensor | float]
Output: TypeAlias = str | Callable[[UserData, UserData], tuple[UserData, UserData]]

_KINDS = {"logits": PROBABILITIES, "probabilities": PROBABILITIES, "quantities": VALUES}
_FUNCTION = "a function of the output and the target that returns (labels, predictions)"


class Tracker(Adapter):
    """Watches a model that your own loop trains. Call `update` on each batch before training on it.

    It scores a private copy of the model in evaluation mode, and puts the random state back, so training goes exactly
    as it would without it.

    From the second epoch on, the loss on those batches is a training loss. The tracker warns when it notices that rows
    repeat, and lets no `EarlyStopping` rule stop on them. To train for several epochs, give it `validation`.

    Args:
        model: The module. The copy follows its parameters, buffers, layers, hooks and simple attributes.
        loss: A function of the output and the target, which gives the batch's mean loss or each row's loss.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        validation: A loader or a list of held-out `(inputs, target)` batches, best shuffled. The tracker goes round
            and round it, and scores these batches and not the training ones. The estimate is of the loss on that set.
        validation_batches: How many of them to score at each step.
        scorecard: A `Scorecard`, which is given the target and the predictions of each row that is scored.
        output: For the scorecard, what the model gives: "logits", "probabilities" or "quantities". Or a function of
            the output and the target that returns `(labels, predictions)`, as `Scorecard.update_many` takes them.
    """

    _saved = ("held_out", "repeats", "twin")

    def __init__(
        self,
        model: torch.nn.Module,
        loss: LossFunction,
        *,
        estimator: Estimator | None = None,
        validation: Iterable[UserData] | None = None,
        validation_batches: int = 2,
        scorecard: Scorecard | None = None,
        output: Output | None = None,
    ) -> None:
        if not isinstance(model, torch.nn.Module) or not callable(loss):
            raise TypeError(f"Tracker takes a torch.nn.Module and then a loss function; got {model!r} and {loss!r}")
        super().__init__(estimator, scorecard)
        _check_output(scorecard, output)
        self.model, self.loss, self.validation, self.output = model, loss, validation, output
        self.validation_batches = whole_number("validation_batches", validation_batches)
        self._held_out = None if validation is None else HeldOut(validation)
        self._repeats = Repeats()
        self._twin: Twin | None = None  # the model as it was at the last step

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if isinstance(self._twin, torch.nn.Module):  # the first release kept the bare copy
            self._twin = Twin(self.model, self._twin)

    def update(self, inputs: UserData = None, target: UserData = None, *, sample_weight: UserData = None) -> None:
        """Take one step, on a batch that the model has not yet seen. With `validation`, the arguments are not used.

        Args:
            inputs: The model's argument. A tuple or list is spread over its arguments, and a dict over its keywords.
                A named tuple, such as a `PackedSequence`, is one argument unless `forward` asks for its parts.
            target: The second argument of the loss.
            sample_weight: A weight for each row. The loss must then give each row's, as with `reduction="none"`.
        """
        with self._lock:
            if self._held_out is not None:
                current, previous, anchors = self._losses(self._held_out.draw(self.validation_batches))
                self._step(current, previous, None, anchors)
            elif inputs is None and target is None:
                raise TypeError("update needs a batch's inputs and target, unless the Tracker is given validation=")
            else:
                weights = _array(sample_weight) if isinstance(sample_weight, torch.Tensor) else sample_weight
                self._take(Batch(inputs, target, checked_weights(weights)))

    def _take(self, batch: Batch) -> None:
        """Take a step on a training batch."""
        weight = None if batch.weights is None else self._checked_weight(batch.weights.mean())
        if batch.weights is not None and weight == 0:
            return self._pass_over(len(batch.weights))
        current, previous, anchors = self._losses([batch])
        estimator, repeats, already_found = self.estimator, self._repeats, self._repeats.found
        if not already_found:
            repeats.watch(batch.fingerprints())
        rule = estimator if repeats.suspected and isinstance(estimator, EarlyStopping) else None
        with nullcontext() if rule is None else rule._without_stopping():
            self._step(current, previous, weight, anchors)
        if repeats.found and not already_found:
            warn(
                f"the rows repeat, as in a second epoch (seen by step {estimator.steps}). The estimate is now of the "
                "training loss, which can be far below the loss on new rows, so EarlyStopping will not stop on it. "
                "To follow the loss on held-out rows, make the Tracker with validation=loader."
            )

    def _losses(self, batches: list[Batch]) -> tuple[float, float, Anchors | None]:
        """The current and the previous model's loss on these batches, and the anchors' if they are wanted."""
        outline, tensors = survey(self.model)
        twin, previous, anchors = self._twin, None, None
        follower = twin if twin is not None and twin.outline == outline else None
        random_state = RandomState(tensors, outside=follower is None or follower.draws_outside)

        def score(name: str, twin: Twin) -> float:
            # Some models draw random numbers even in evaluation mode. Both scorings then get the same ones.
            with random_state, twin.in_use() as module:
                losses = [self._score(name, module, batch) for batch in batches]
            if len(batches) == 1:
                return losses[0]
            loss = mean_loss(np.array(losses), np.array([batch.rows for batch in batches]))
            parts = [part.rows for part in losses if isinstance(part, Scored)]
            return Scored.of(loss, _joined(parts)) if parts else loss

        def score_if_able(twin: Twin) -> float | None:
            with suppress(RuntimeError, IndexError):  # the batch may suit only the model's new type or shape
                return score("previous", twin)
            return None

        def score_anchor(twin: Twin) -> float | None:
            with suppress(DataError):  # its loss is out of range
                return score_if_able(twin)
            return None

        with apart_from_training():
            if follower is not None:
                previous = score("previous", follower)
                self._twin = None  # a model that has diverged must not become the next step's previous one
                follower.follow(tensors)
            else:
                previous = None if twin is None else score_if_able(twin)
                follower = Twin.of(self.model)
            current = score("current", follower)
            if self.estimator.traits.needs_anchors:
                anchors = self._snapshots.step(score_anchor, current, lambda: Twin.of(self.model))
        self._twin, follower.draws_outside = follower, random_state.drew_outside
        return current, current if previous is None else previous, anchors

    def _score(self, name: str, module: torch.nn.Module, batch: Batch) -> float:
        inputs, card, kind = batch.inputs, self.scorecard, self.output
        if isinstance(inputs, Mapping):
            output = module(**{key: _copied(value) for key, value in inputs.items()})
        else:
            output = module(*map(_copied, inputs if _is_spread(inputs, module) else [inputs]))
        if card is None or kind is None:
            return self._checked_loss(name, self._mean_loss(output, batch))
        loss = self._checked_loss(name, self._mean_loss(_copied(output), batch))
        return Scored.of(loss, _rows_of(card, kind, output, batch))

    def _mean_loss(self, output: UserData, batch: Batch) -> float:
        losses, weights = torch.as_tensor(self.loss(output, batch.target)), batch.weights
        if weights is None and not losses.ndim:
            return losses.item()
        if weights is not None and losses.shape[:1] != weights.shape:
            raise ValueError(f'sample_weight needs a loss for each of its {len(weights)} rows: use reduction="none"')
        return mean_loss(losses.cpu().double().numpy(), weights)


def _is_spread(inputs: UserData, module: torch.nn.Module) -> bool:
    """A named tuple is spread only if `forward` has parameters of its names, or cannot do with one argument."""
    if not (isinstance(inputs, tuple) and hasattr(inputs, "_fields")):
        return isinstance(inputs, tuple | list)
    try:
        signature = inspect.signature(module.forward)
        signature.bind(inputs)
    except TypeError:
        return True
    except ValueError:  # TorchScript's methods have no signature
        return False
    return tuple(signature.parameters)[: len(inputs)] == inputs._fields


def _copied(value: UserData) -> UserData:
    """A copy, since a model or a loss may work on its input in place."""
    if isinstance(value, torch.Tensor):
        return value.clone()
    return value._make(map(_copied, value)) if isinstance(value, tuple) and hasattr(value, "_make") else value


def _check_output(card: Scorecard | None, kind: Output | None) -> None:
    if card is None:
        if kind is not None:
            raise ValueError("output= says what a scorecard is given: give scorecard= too")
    elif isinstance(kind, str) and kind in _KINDS:
        check_metrics(card, _KINDS[kind])
    elif not callable(kind):
        choices = ", ".join(map(repr, _KINDS))
        raise ValueError(f"a scorecard must know what the model gives: set output= to {choices}, or {_FUNCTION}")


def _rows_of(card: Scorecard, kind: Output, output: UserData, batch: Batch) -> Rows:
    if callable(kind):
        y, predictions = map(_array, kind(output, batch.target))
    else:
        y, predictions = _read(kind, output, batch.target)
        if kind != "quantities":
            classes_of(card, range(2 if predictions.ndim == 1 else predictions.shape[1]))
    if batch.weights is not None and not len(batch.weights) == len(y) == len(predictions):
        raise ValueError(f"sample_weight has {len(batch.weights)} rows, and output= must give the scorecard as many")
    return Rows.checked(card, y, predictions, batch.weights)


def _joined(parts: list[Rows]) -> Rows:
    """Held-out batches as one. They have no weights."""
    return Rows(np.concatenate([rows.y for rows in parts]), np.concatenate([rows.predictions for rows in parts]), None)


def _read(kind: str, output: UserData, target: UserData) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(output, torch.Tensor):
        raise TypeError(f"the model gives a {type(output).__name__}, and not a tensor, so output= must be {_FUNCTION}")
    y, values = _by_rows(target), _by_rows(output)
    if y.ndim != 1 or len(y) != len(values) or values.ndim > (1 if kind == "quantities" else 2):
        raise ValueError(
            f"a scorecard takes one target and one prediction for each row, but the target's shape is {y.shape} and "
            f"the output's {values.shape}. Set output= to {_FUNCTION}"
        )
    if kind == "logits":
        values = values[:, 1] - values[:, 0] if values.shape[1:] == (2,) else values
        values = as_probability(values) if values.ndim == 1 else torch.from_numpy(values).double().softmax(1).numpy()
    return y, values


def _by_rows(values: UserData) -> np.ndarray:
    array = np.atleast_1d(_array(values))
    return array[:, 0] if array.shape[1:] == (1,) else array


def _array(values: UserData) -> np.ndarray:
    """A copy, since a model or a loss may use its tensor again."""
    if isinstance(values, torch.Tensor):
        values = (values.cpu().double() if values.is_floating_point() else values).numpy(force=True)
    return np.array(values)


publish(__name__, HeldOut, Repeats, Twin)
