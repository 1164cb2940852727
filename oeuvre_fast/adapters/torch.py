"""The current loss of a PyTorch model, from inside an ordinary training loop."""

import copy
from collections.abc import Callable, Mapping

import numpy as np

from oeuvre_fast._inputs.columns import Column, UserData
from oeuvre_fast.adapters._pairing import Estimating, needing
from oeuvre_fast.estimators._base import Estimator

with needing("torch", "torch"):
    import torch

__all__ = ["Tracker"]


class Tracker(Estimating):
    """Watches a model that your own loop trains. Call `update` on each batch before training on it.

    It scores a private copy of the model in evaluation mode, and puts the random state back, so training goes exactly
    as it would without it.

    Args:
        model: The module. The copy follows its parameters and buffers.
        loss: A function of the output and the target, which gives the batch's mean loss or each row's loss.
        estimator: A new `Oeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        loss: Callable[[UserData, UserData], torch.Tensor | float],
        *,
        estimator: Estimator | None = None,
    ) -> None:
        if not isinstance(model, torch.nn.Module) or not callable(loss):
            raise TypeError(f"Tracker takes a torch.nn.Module and then a loss function; got {model!r} and {loss!r}")
        self.model, self.loss = model, loss
        self._twin: torch.nn.Module | None = None  # the model as it was at the last step
        self._start(estimator)

    def update(self, inputs: UserData, target: UserData, *, sample_weight: UserData = None) -> None:
        """Take one step, on a batch that the model has not yet seen.

        Args:
            inputs: The model's argument. A tuple or list is spread over its arguments, and a dict over its keywords.
            target: The second argument of the loss.
            sample_weight: A weight for each row. The loss must then give each row's, as with `reduction="none"`.
        """
        weights = None if sample_weight is None else _checked_weights(sample_weight)
        weight = None if weights is None else self._checked_weight(weights.mean())
        with torch.no_grad():
            tensors = _tensors(self.model)
            kept = [] if self._twin is None else _tensors(self._twin)
            if self._twin is None or list(map(_layout, kept)) != list(map(_layout, tensors)):
                if any(map(torch.nn.parameter.is_lazy, tensors)):
                    raise ValueError("the model has lazy layers: run it on one batch before the first update")
                self._twin = copy.deepcopy(self.model).eval()
                current = previous = self._score("current", inputs, target, weights, tensors)
            else:
                previous = self._score("previous", inputs, target, weights, tensors)
                for old, new in zip(kept, tensors, strict=True):
                    old.copy_(new)
                current = self._score("current", inputs, target, weights, tensors)
        self.estimator.update(current, previous, weight=weight)

    def _score(
        self, name: str, inputs: UserData, target: UserData, weights: np.ndarray | None, tensors: list[torch.Tensor]
    ) -> float:
        assert self._twin is not None
        # Some models draw random numbers even in evaluation mode. Both scorings then get the same ones.
        state, devices = torch.get_rng_state(), {t.device for t in tensors if not t.is_cpu}
        states = {device: torch.get_device_module(device).get_rng_state(device) for device in devices}
        try:
            if isinstance(inputs, Mapping):
                output = self._twin(**{key: _copied(value) for key, value in inputs.items()})
            else:
                output = self._twin(*map(_copied, inputs if isinstance(inputs, tuple | list) else [inputs]))
            losses = torch.as_tensor(self.loss(output, target))
        finally:
            torch.set_rng_state(state)
            for device, saved in states.items():
                torch.get_device_module(device).set_rng_state(saved, device)
        if weights is None and not losses.ndim:
            return self._checked_loss(name, losses.item())
        values = losses.cpu().double().numpy()
        if weights is not None and values.shape[:1] != weights.shape:
            raise ValueError(f'sample_weight needs a loss for each of its {len(weights)} rows: use reduction="none"')
        if weights is None or not weights.any():
            return self._checked_loss(name, values.mean())
        return self._checked_loss(name, weights @ values.reshape(len(weights), -1).mean(axis=1) / weights.sum())


def _tensors(module: torch.nn.Module) -> list[torch.Tensor]:
    """Parameters and buffers. Their public iterators build every name, which costs as much as a small forward pass."""
    found = [t for t in (*module._parameters.values(), *module._buffers.values()) if t is not None]
    for child in module._modules.values():
        if child is not None:
            found += _tensors(child)
    return found


def _layout(tensor: torch.Tensor) -> tuple[torch.Size, torch.dtype, torch.device] | None:
    return None if torch.nn.parameter.is_lazy(tensor) else (tensor.shape, tensor.dtype, tensor.device)


def _copied(value: UserData) -> UserData:
    """A copy, since a model may work on its input in place."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def _checked_weights(sample_weight: UserData) -> np.ndarray:
    if isinstance(sample_weight, torch.Tensor):
        sample_weight = sample_weight.detach().cpu().double().numpy()
    column = Column("sample_weight", sample_weight)
    weights, error = column.checked(0, column.length, low=0)
    if error:
        raise error
    return weights
