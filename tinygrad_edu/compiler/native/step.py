"""What the native back end compiles: a training step on one block of items, in a few simple ops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_edu.autograd.ops.reductions import axes_of
from tinygrad_edu.compiler.graph import (
    COMPOSITES,
    WITHOUT_CHECKS,
    Expansions,
    Node,
    forward_functions,
)
from tinygrad_edu.compiler.native.blocks import Blocks

Assignment = tuple[Node, Node]  # a value that lasts from block to block, and what it becomes


@dataclass
class Step:
    """A batch is worked through in blocks of a fixed size, so one program serves every batch.

    A block that is not full repeats its first item, and `count` tells the graph to ignore those.
    """

    data: list[Node]  # the block's rows of X, of T, and of the weights if there are any
    noise: list[Node]  # uniform random numbers, one array for each dropout layer
    given: list[Node]  # from the loop: count, the loss's scale, and 1 if it learns
    scores: list[Node]  # for the loop: the loss, the right answers, the penalty
    after_block: list[Assignment]  # gradients that add up, where a batch has several blocks
    after_batch: list[Assignment]  # the optimizer's update
    kept: list[Node]  # the weights and the optimizer's state: copied out after each epoch
    blocks: Blocks


def _argmax(x: Any, axis: int) -> Any:
    """The first place of the largest entry, as a float."""
    n = x.shape[axis]
    places = np.arange(n).reshape([-1 if i in axes_of(x, axis) else 1 for i in range(x.ndim)])
    is_largest = x == np.max(x, axis, keepdims=True)
    return -np.max(np.where(is_largest, -places.astype(x.dtype), -n), axis)


def expansions() -> Expansions:
    """Every other op that the library's networks use, in terms of those that `kernels` knows."""
    return {
        **forward_functions([*COMPOSITES, "logsumexp"]),
        **WITHOUT_CHECKS,
        "one_hot": lambda labels, classes: labels.reshape(-1, 1) == np.arange(classes),
        "argmax": _argmax,
        "all": lambda mask, axis: ~np.max(~mask, axis),
    }
