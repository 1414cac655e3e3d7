"""`draw`: the computation graph as a picture."""

from __future__ import annotations

from tinygrad_edu.autograd.graph import nodes_behind
from tinygrad_edu.autograd.tensor import Tensor
from tinygrad_edu.viz import style
from tinygrad_edu.viz.notation import as_typed, counted, inline
from tinygrad_edu.viz.picture import Picture
from tinygrad_edu.viz.style import cell, table, text


def draw(root: Tensor) -> Picture:
    """The graph behind `root`, with names, ops, shapes, values and gradients."""
    nodes = {node: f"n{i}" for i, node in enumerate(nodes_behind([root]))}
    graph = style.digraph(rankdir="LR")
    for node, key in nodes.items():
        lines = [
            text(as_typed(node.name or ""), bold=True),
            text(f"{node.op.name if node.op else 'leaf'} {node.shape}", style.MUTED),
            text(inline(node._current()), style.FORWARD),
            text("" if node._grad is None else f"grad {inline(node._grad)}", style.BACKWARD),
        ]
        graph.node(key, style.label(table([[cell(x)] for x in lines], border=1, cellpadding=3)))
        graph.edges((nodes[parent], key) for parent in node.inputs)
    return Picture(graph, f"a graph of {counted(len(nodes), 'node')}")
