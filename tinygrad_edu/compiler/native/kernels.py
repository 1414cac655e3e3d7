"""The loops of a step, in vector instructions. Only forward formulas stand here: the backward pass
is already in the graph, put there by the ops' own rules.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from tinygrad_edu.compiler.graph import Node
from tinygrad_edu.compiler.native import elementary, layout, products
from tinygrad_edu.compiler.native.fusion import REDUCTIONS, Kernel, added_product, is_view
from tinygrad_edu.compiler.native.plan import Place, Plan, is_number
from tinygrad_edu.compiler.native.vectors import INDEX, Code, Index, Vector, join

REGISTERS_AT_ONCE = 4  # independent work hides the time that each instruction takes


def _comparison(test: str) -> Callable[[Vector, Vector], Vector]:
    return lambda a, b: a.choose(test, b, 1, 0)


def _power(x: Vector, p: float) -> Vector:
    return x.call("sqrt") if p == 0.5 else x.call("pow", x.like(p))


# Masks are floats, 0 or 1.
FORMULAS: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "matmul": operator.mul,  # a column times a row
    "divide": operator.truediv,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "abs": lambda x: x.call("fabs"),
    "sqrt": lambda x: x.call("sqrt"),
    "fixed_power": _power,
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "tanh": elementary.tanh,
    "maximum": Vector.at_least,
    "minimum": Vector.at_most,
    "where": lambda a, b, mask: mask.choose("!=", 0, a, b),
    "astype": lambda x, dtype: x,
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "greater": _comparison(">"),
    "greater_equal": _comparison(">="),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "isnan": lambda x: x.choose("!=", x, 1, 0),
    "isinf": lambda x: x.call("fabs").choose("==", math.inf, 1, 0),
    "bitwise_and": Vector.at_most,
    "bitwise_or": Vector.at_least,
    "invert": lambda mask: 1 - mask,
}
COMBINE = {"sum": (operator.add, 0.0), "max": (Vector.at_least, -math.inf)}


def write_step(plan: Plan) -> str:
    """LLVM's code for step(memory, addresses, rows, task), where task is one of `layout`'s three.

    `addresses` points to the data arrays, and `rows` to the numbers of the block's items.
    """
    for node in plan.nodes:  # a rule that a user has replaced may use any op
        if node.op and not (node.kind in FORMULAS or node.kind in COMBINE or is_view(node)):
            raise TypeError(f'backend="native" cannot compile {node.op}. Use backend="numpy".')
    module, pointer = ir.Module(), ir.PointerType()
    kind = ir.FunctionType(ir.VoidType(), [pointer, pointer, pointer, INDEX])
    function = ir.Function(module, kind, "entry")
    memory, addresses, rows, task = function.args
    memory.add_attribute("noalias")
    b = ir.IRBuilder(function.append_basic_block())
    code = Code(b, memory, plan.dtype)
    conditions = [("!=", layout.UPDATE), ("==", layout.BACKWARD), ("==", layout.UPDATE)]
    for (test, value), kernels, copies in zip(conditions, plan.parts, plan.copies, strict=True):
        with b.if_then(b.icmp_signed(test, task, INDEX(value))):
            for k, node in enumerate(plan.step.data if kernels is plan.parts[0] else []):
                block = plan.place(node) if len(node.shape) > 1 else plan.place(node).T
                source = b.load(code.after(addresses, k, INDEX), typ=pointer)
                _gather(code, block, source, rows, INDEX if node.dtype.kind == "i" else code.float)
            for kernel in kernels:
                _write_kernel(code, plan, kernel)
            for target, node in copies:
                Loop(code, plan, target.shape, set(), [node]).store(node, target)
    b.ret_void()
    return str(module)


def _gather(code: Code, block: Place, source: ir.Value, rows: ir.Value, kind: ir.Type) -> None:
    """Copy the chosen rows of a data array, whose entries are of this `kind`, into the block."""
    b, (items, columns) = code.builder, block.shape
    across_items = block.strides[0] == 1
    for i, count in code.steps(items, code.lanes if across_items else 1):
        numbers = [code.after(code.after(rows, i, INDEX), k, INDEX) for k in range(count)]
        offsets = [b.mul(b.load(number, typ=INDEX), INDEX(columns)) for number in numbers]
        starts = [code.after(source, offset, kind) for offset in offsets]
        for j, width in code.steps(columns, code.lanes):
            read = [code.read(code.after(start, j, kind), width, kind) for start in starts]
            if not across_items:
                code.store(block, i, j, read[0])
                continue
            square = join(read)
            for k in range(width):
                code.store(block.T.moved(k), j, i, square.pick(range(k, square.width, width)))


def _write_kernel(code: Code, plan: Plan, kernel: Kernel) -> None:
    root, target = kernel.root, plan.place(kernel.root)
    if kernel.product:
        A, B = map(plan.place, kernel.product.inputs)
        alpha, C = added_product(root, kernel.product) or (None, None)
        loop = Loop(code, plan, target.shape, kernel.fused, list(kernel.reads()))
        if C and plan.place(C) != target:
            loop.store(C, target)
        factor = loop.value(alpha, 0, 0, 1) if alpha else code.full(1, 1)
        products.Product(code, target, A, B, factor, adds=C is not None).write(plan)
    elif root.kind in REDUCTIONS:
        Loop(code, plan, kernel.shape, kernel.fused, list(kernel.reads())).reduce(root, target)
    else:
        fused = {root, *kernel.fused}
        Loop(code, plan, kernel.shape, fused, list(kernel.reads())).store(root, target)


class Loop:
    """Rows on the outside and vectors along them. It turns matrices so that rows are contiguous."""

    def __init__(
        self, code: Code, plan: Plan, shape: tuple[int, int], fused: set[Node], reads: list[Node]
    ) -> None:
        self.code, self.fused = code, fused
        self.is_turned = shape[0] > 1 and (plan.step.blocks.by_column or shape[1] == 1)
        self.shape = shape[::-1] if self.is_turned else shape
        self.places = {x: self._turn(plan.place(x)) for x in reads if not is_number(x)}
        self.width = REGISTERS_AT_ONCE * code.lanes

    def _turn(self, place: Place) -> Place:
        return place.T if self.is_turned else place

    def value(self, node: Node, i: Index, j: Index, width: int) -> Vector:
        """Write the code that computes a piece of a node's row."""
        known: dict[Node, Vector] = {}

        def compute(x: Node) -> Vector:
            if x not in known:
                if is_number(x):
                    known[x] = self.code.full(x.example, width)
                elif x in self.fused:
                    known[x] = FORMULAS[x.kind](*map(compute, x.inputs), **x.options)
                else:
                    known[x] = self.code.load(self.places[x], i, j, width)
            return known[x]

        return compute(node)

    def store(self, node: Node, target: Place) -> None:
        (rows, columns), target = self.shape, self._turn(target)
        if all(place.strides in (target.strides, (0, 0)) for place in self.places.values()):
            rows, columns = 1, rows * columns  # nothing tells the rows apart: one long loop
        for i, _ in self.code.steps(rows):
            for j, width in self.code.steps(columns, self.width):
                self.code.store(target, i, j, self.value(node, i, j, width))

    def reduce(self, node: Node, target: Place) -> None:
        code, (rows, columns), x = self.code, self.shape, node.inputs[0]
        combine, neutral = COMBINE[node.kind]
        flat = Place(target.offset, (1, math.prod(target.shape)), (0, 1))

        def accumulate(total: Any, i: Index, j: Index, width: int) -> None:
            piece = self.value(x, i, j, width).padded(total.get().width, neutral)
            total.set(combine(total.get(), piece))

        axis = node.options["axis"]
        axes = (axis,) if isinstance(axis, int) else axis
        is_whole = flat.shape[1] == 1
        if not is_whole and (axes[0] % 2 == 0) != self.is_turned:  # down the columns
            for j, width in code.steps(columns, self.width):
                total = code.variable(neutral, width)
                for i, _ in code.steps(rows):
                    accumulate(total, i, j, width)
                code.store(flat, 0, j, total.get().pick(range(width)))
            return
        for result, _ in code.steps(1 if is_whole else rows):  # along each row, or all of them
            total = code.variable(neutral, min(self.width, columns))
            for i, _ in code.steps(rows) if is_whole else [(result, 1)]:
                for j, width in code.steps(columns, self.width):
                    accumulate(total, i, j, width)
            code.store(flat, 0, result, total.get().fold(combine))
