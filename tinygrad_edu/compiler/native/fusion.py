"""Which ops share a loop."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tinygrad_edu.compiler.graph import Node

REDUCTIONS = {"sum", "max"}


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """A scalar or a vector counts as one row, as in broadcasting."""
    rows, columns = (1, 1, *shape)[-2:]
    return rows, columns


@dataclass(eq=False)
class Kernel:
    """One loop nest. It stores `root`, and computes the `fused` nodes on the way, in registers."""

    root: Node
    shape: tuple[int, int]  # what it loops over
    fused: set[Node] = field(default_factory=set)
    product: Node | None = None  # a matrix product: the root, or fused into it

    def reads(self) -> set[Node]:
        return {x for node in (self.root, *self.fused) for x in node.inputs} - self.fused


def is_view(node: Node) -> bool:
    """Whether a node is its input's memory, read in another way."""
    if node.kind in REDUCTIONS:
        return math.prod(node.shape) == math.prod(node.inputs[0].shape)
    return node.kind in ("transpose", "reshape", "broadcast_to")


def is_product(node: Node) -> bool:
    """With one item, XᵀΔ sums nothing, and is done entry by entry."""
    return node.kind == "matmul" and node.inputs[0].shape[1] > 1


def fuse(nodes: list[Node], results: set[Node]) -> list[Kernel]:
    """From the results backwards: an op joins the loop that uses it, if only one loop does."""
    users: dict[Node, set[Kernel | None]] = defaultdict(set)  # None: it must be in memory
    kernels = []
    for node in reversed(nodes):
        if not node.op:
            continue
        kernel = next(iter(users[node])) if len(users[node]) == 1 and node not in results else None
        if is_view(node):
            kernel = None
        elif kernel and _can_join(kernel, node):
            kernel.fused.add(node)
        else:
            looped = node.inputs[0] if node.kind in REDUCTIONS else node
            kernel = Kernel(node, as_matrix(looped.shape))
            kernels.append(kernel)
        if kernel and is_product(node):
            kernel.product, kernel = node, None
        for x in node.inputs:
            users[x].add(kernel)
    return kernels[::-1]


def _can_join(kernel: Kernel, node: Node) -> bool:
    if as_matrix(node.shape) != kernel.shape or node.kind in REDUCTIONS:
        return False
    return not is_product(node) or added_product(kernel.root, node) is not None


def added_product(root: Node, product: Node) -> tuple[Node | None, Node] | None:
    """(alpha, C) if root is C + alpha * product, which costs no more than the product alone."""
    if root.kind != "add":
        return None
    for term, C in (root.inputs, root.inputs[::-1]):
        if not C.op and C.shape == product.shape:
            if term is product:
                return None, C
            if term.kind == "multiply" and term.inputs[1] is product and not term.inputs[0].shape:
                return term.inputs[0], C
    return None
