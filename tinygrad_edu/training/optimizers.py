"""From `fit`'s arguments to an optimizer, and snapshots of what an optimizer changes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tinygrad_edu.autograd.tensor import Tensor
from tinygrad_edu.optim import SGD, Adam, Optimizer, State

_NAMED = {"sgd": SGD, "adam": Adam}


def choose_optimizer(
    optimizer: Any, params: list[Tensor], lr: float | None, momentum: float | None, share: float
) -> Optimizer:
    """The optimizer that the arguments ask for. A batch holds this `share` of the items."""
    if optimizer is None:
        optimizer = Adam if lr is None and momentum is None else SGD
    if isinstance(optimizer, str):
        if optimizer.lower() not in _NAMED:
            raise ValueError(f'Unknown optimizer {optimizer!r}. Choose "sgd" or "adam".')
        optimizer = _NAMED[optimizer.lower()]
    if optimizer is SGD:
        # Momentum makes the steps 1 / (1 - momentum) times as long.
        sgd = SGD(params, 0.1 if lr is None else lr, momentum or 0)
        sgd.lr *= 1 - sgd.momentum if lr is None else 1
        return sgd
    if isinstance(optimizer, type):
        if momentum:
            raise ValueError(f"momentum is a setting of SGD, and not of {optimizer.__name__}.")
        optimizer = optimizer(params, _adam_rate(params, share) if lr is None else lr)
    elif lr is not None or momentum is not None:
        raise ValueError(
            "fit got an optimizer, and lr or momentum too. Give those to the optimizer alone."
        )
    if not isinstance(optimizer, Optimizer):
        return _Foreign(params, optimizer)
    if set(params).isdisjoint(optimizer.params):
        raise ValueError(
            "The optimizer holds none of this network's parameters. Make it from net.parameters()."
        )
    return optimizer


def _adam_rate(params: list[Tensor], share: float) -> float:
    """A learning rate between 0.001 and 0.05 that suits the network's width and the batch."""
    # Adam moves every weight by about lr, so a node's sum moves by lr times its number of inputs.
    inputs = max((len(p) for p in params if p.ndim > 1), default=1)
    # Smaller batches give noisier steps, and more of them.
    return max(min(0.05, 1 / inputs) * math.pow(share, 0.25), 0.001)


class _Foreign(Optimizer):
    """A user's optimizer that has `step` and `zero_grad`, but is no subclass of `Optimizer`."""

    def __init__(self, params: list[Tensor], inner: Any) -> None:
        if not (hasattr(inner, "step") and hasattr(inner, "zero_grad")):
            raise TypeError(
                f'optimizer must be "sgd", "adam" or an object with step() and zero_grad(), such '
                f"as tg.optim.Adam(net.parameters(), 0.01), got {inner!r}."
            )
        super().__init__(params, 0)
        self.inner = inner

    def step(self) -> None:
        self.inner.step()
        self.inner.zero_grad()


class Snapshot(NamedTuple):
    """The weights and the optimizer's memory. Values are never written to, so none is copied."""

    values: list[Any]
    state: dict[Tensor, State]

    @classmethod
    def of(cls, optimizer: Optimizer) -> Snapshot:
        """As they are now."""
        return cls([p._current() for p in optimizer.params], optimizer.state.copy())

    def largest_weight(self) -> float:
        """The size of the weight that is farthest from 0."""
        return max(float(abs(value).max(initial=0)) for value in self.values)

    def restore(self, optimizer: Optimizer) -> None:
        """Put them back."""
        set_weights(optimizer, self.values)
        optimizer.state = self.state.copy()


def set_weights(optimizer: Optimizer, values: list[Any]) -> None:
    """Give the optimizer's parameters these values, which nobody may write to afterwards."""
    for p, value in zip(optimizer.params, values, strict=True):
        p._move_to(value)
        p.zero_grad()
