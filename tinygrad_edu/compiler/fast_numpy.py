"""NumPy code that nobody reads, so each op is spelled in the way that NumPy runs fastest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tinygrad_edu.autograd.op import Op
from tinygrad_edu.autograd.ops.products import is_tall
from tinygrad_edu.autograd.tensor import Tensor
from tinygrad_edu.compiler.graph import Node
from tinygrad_edu.compiler.numpy_source import TEMPLATES, VIEWS, Writer

_IN_PLACE = {"add": "iadd", "subtract": "isub", "multiply": "imul", "divide": "itruediv"}
_by_column = Op("by_column", np.asfortranarray)


def by_column(x: Tensor) -> Tensor:
    """An untracked matrix, stored as the products that it will meet are."""
    return _by_column.apply((x,)) if x.ndim == 2 and is_tall(*x.shape) else x


class FastWriter(Writer):
    """For graphs of matrices, such as a network's training step."""

    def template(self, node: Node) -> str | None:
        kind = node.kind
        if kind == "matmul":
            return "{1}.T.dot({0}.T).T" if is_tall(*node.shape) else "{0}.dot({1})"
        if kind == "sum" and len(node.inputs[0].shape) == 2 and node.options["axis"] in (0, -1):
            return self._sum_as_product(node)
        if kind in ("sum", "max"):
            ufunc = "add" if kind == "sum" else "maximum"
            return f"np.{ufunc}.reduce({{0}}, {{axis}}, None, None, {{keepdims}})"
        if kind in _IN_PLACE:
            for i in (0, 1) if kind in ("add", "multiply") else (0,):
                if self._can_overwrite(node.inputs[i], node):
                    return f"{{{i}}}.__{_IN_PLACE[kind]}__({{{1 - i}}})"
        return None if kind == "where" else TEMPLATES.get(kind)  # where's own forward is faster

    def use(self, node: Node, beside: Sequence[Node] = ()) -> str:
        if node.is_constant and not node.shape and any(x.shape for x in beside):
            return self.bind(np.asarray(node.example), "number")  # saves a conversion in each op
        return super().use(node, beside)

    def _sum_as_product(self, node: Node) -> str:
        axis, keepdims = node.options["axis"], node.options["keepdims"]
        ones = np.ones(node.inputs[0].shape[axis], node.dtype)
        name = self.bind(np.expand_dims(ones, axis) if keepdims else ones, "ones")
        return f"{name}.dot({{0}})" if axis == 0 else f"{{0}}.dot({name})"

    def _can_overwrite(self, x: Node, result: Node) -> bool:
        is_temporary = bool(x.kind) and x.kind not in VIEWS and self.uses[x] == 1
        return (
            is_temporary
            and x.example.size > 1
            and (x.shape, x.dtype) == (result.shape, result.dtype)
        )
