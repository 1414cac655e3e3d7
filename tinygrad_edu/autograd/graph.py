"""Walking a recorded graph."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from tinygrad_edu.autograd.tensor import Tensor


def nodes_behind(roots: Iterable[Tensor], oldest: int = 0) -> list[Tensor]:
    """The roots and all that they were computed from, each after its inputs.

    A tensor made before `oldest` is listed, but not looked into.
    """
    seen = set(roots)
    stack = list(seen)
    while stack:
        node = stack.pop()
        if node.order >= oldest:
            for parent in node.inputs:
                if parent not in seen:
                    seen.add(parent)
                    stack.append(parent)
    return sorted(seen, key=attrgetter("order"))
