"""Ops and their rules as formulas.

No derivative is written here. A rule is run on stand-in Tensors while every op is recorded, and
the little graph that it leaves is printed: once with names, and once with numbers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_edu.autograd.backward import Piece, pull_back
from tinygrad_edu.autograd.graph import nodes_behind
from tinygrad_edu.autograd.op import OPS
from tinygrad_edu.autograd.ops.indexing import ARRAY
from tinygrad_edu.autograd.primitive import ArrayRule
from tinygrad_edu.autograd.tensor import Tensor, make_tensor
from tinygrad_edu.compiler.tracers import tracing
from tinygrad_edu.viz.notation import as_typed, bracketed, joined, number, operand, superscript

# How tightly an expression holds together. One that is looser than its place gets brackets.
PHRASE, COMPARISON, SUM, NEGATIVE, PRODUCT, FRACTION, POWER, ATOM = range(8)
MOST_OPS, LONGEST_RULE = 14, 80  # past so many ops or characters, a rule is too long to read
_INFIX = {
    "add": ("+", SUM), "subtract": ("−", SUM), "multiply": ("·", PRODUCT),
    "divide": ("/", PRODUCT), "matmul": ("@", PRODUCT), "floor_divide": ("//", PRODUCT),
    "remainder": ("%", PRODUCT), "less": ("<", COMPARISON), "less_equal": ("≤", COMPARISON),
    "greater": (">", COMPARISON), "greater_equal": ("≥", COMPARISON), "equal": ("==", COMPARISON),
    "not_equal": ("≠", COMPARISON), "bitwise_and": ("and", COMPARISON),
    "bitwise_or": ("or", COMPARISON),
}  # fmt: skip
_ONLY_MOVES = {"reshape", "broadcast_to", "identity", "astype", "check"}
_NOT_WORTH_SAYING = {"keepdims", "edges", "test", "layer", "places"}
_USUAL = {"axis": None, "count": 1, "ddof": 0}


class Term(NamedTuple):
    """A piece of a formula."""

    text: str
    binds: int = ATOM

    def within(self, binds: int) -> str:
        """The text for a place that binds so tightly."""
        return self.text if self.binds >= binds else f"({self.text})"


ONE, MINUS_ONE = Term("1"), Term("−1", NEGATIVE)


def named(name: str) -> Term:
    """A name as a term. One that is a formula itself, such as "a*b", gets brackets."""
    return Term(name if re.fullmatch(r"[\w#'.\[\]]+", name) else f"({name})")


def valued(value: Any, digits: int = 4) -> Term:
    """A number or an array as a term."""
    text = operand(value, digits)
    return Term(text, PHRASE if text.startswith("-") else ATOM)


def applied(node: Tensor, term_of: Callable[[int], Term]) -> Term:
    """`node`'s op on its inputs, where `term_of(i)` stands for input number i."""
    op: Any = node.op
    is_built_in = OPS.get(op.name) is op  # a primitive may have any name
    name, options = op.name if is_built_in else "", node.options
    if name in _INFIX:
        return _infix(node, term_of(0), term_of(1))
    match name:
        case "negative":
            return _negated(term_of(0))
        case "fixed_power" | "square":
            return _power(term_of(0), options.get("p", 2))
        case "power":
            return Term(f"{term_of(0).within(ATOM)}^{term_of(1).within(ATOM)}", POWER)
        case "transpose" if node.ndim == 2 and options["axes"] == (1, 0):
            return Term(f"{term_of(0).within(ATOM)}ᵀ", POWER)
        case "einsum":
            operands = ", ".join(term_of(i).text for i in range(len(node.inputs)))
            return Term(f"einsum('{','.join(options['terms'])}->{options['output']}', {operands})")
        case "linear":
            X, W, b = (term_of(i).within(POWER) for i in range(3))
            return Term(f"{X} @ {W} + {b}", SUM)
        case "getitem" | "gather" | "scatter":
            arrays = [term_of(i).text for i in range(1, len(node.inputs))]
            if name == "scatter":
                return _placed(term_of(0), options["index"], arrays)
            return Term(term_of(0).within(ATOM) + _index(options["index"], arrays))
    order = (2, 0, 1) if name == "where" else range(len(node.inputs))
    arguments = joined(order, lambda i: term_of(i).text, ", ", most=4)
    return Term(f"{as_typed(op.name)}({', '.join([arguments, *_settings(name, options)])})")


def _infix(node: Tensor, left: Term, right: Term) -> Term:
    symbol, binds = _INFIX[node.op.name]  # type: ignore[union-attr]
    if symbol == "·" and all(value.size > 1 for value in node.input_values):
        symbol = "⊙"  # between two arrays, a dot would read as their dot product
    # A sum or a product may start with a minus sign, but none may follow an operator.
    first = {COMPARISON: SUM, SUM: SUM, PRODUCT: NEGATIVE}[binds]
    second = {COMPARISON: SUM, SUM: PRODUCT, PRODUCT: FRACTION}[binds]
    if symbol in ("/", "//", "%"):
        second = POWER
    if symbol == "/" and left.binds == FRACTION:
        first = POWER
    starts_negative = binds == PRODUCT and left.binds == NEGATIVE
    text = f"{left.within(first)} {symbol} {right.within(second)}"
    return Term(text, NEGATIVE if starts_negative else binds)


def _negated(term: Term) -> Term:
    return MINUS_ONE if term is ONE else Term(f"−{term.within(PRODUCT)}", NEGATIVE)


def _power(base: Term, p: float) -> Term:
    exponent = superscript(int(p)) if float(p).is_integer() else f"^{bracketed(number(p))}"
    return Term(base.within(ATOM) + exponent, POWER)


def _index(index: Sequence[Any], arrays: Sequence[str] = ()) -> str:
    remaining = iter(arrays)

    def part(x: Any) -> str:
        if isinstance(x, slice):
            ends = ["" if end is None else str(end) for end in (x.start, x.stop, x.step)]
            return ":".join(ends if x.step is not None else ends[:2])
        return "..." if x is ... else next(remaining) if x == ARRAY else str(x)

    return f"[{', '.join(map(part, index))}]"


def _placed(gradient: Term, index: Sequence[Any], arrays: Sequence[str] = ()) -> Term:
    return Term(f"{gradient.text} at {_index(index, arrays)}, 0 elsewhere", PHRASE)


def _settings(built_in: str, options: Mapping[str, Any]) -> list[str]:
    """The options that a reader needs, as keyword arguments."""
    usual = {"axis": -1} if built_in.endswith("softmax") else _USUAL
    return [
        f"{key}={_setting(value)}"
        for key, value in options.items()
        if not built_in or not (key in _NOT_WORTH_SAYING or value == usual.get(key, ...))
    ]


def _setting(value: Any) -> str:
    if isinstance(value, float):
        return number(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return operand(value)
    # An object's own text may hold its address, which differs from run to run.
    return as_typed(re.sub(r" at 0x\w+", "", str(value)))


class Rule(NamedTuple):
    """What a node's rule sends back to one input, with names and with numbers."""

    formula: Term
    numbers: Term
    shape: tuple[int, ...]  # before broadcasting is undone


def rule_of(
    node: Tensor, i: int, upstream: Any, names: Mapping[int | str, Term], digits: int
) -> Rule | None:
    """The rule for input i, or None if it cannot run on Tensors or is too long to read.

    `names` has terms for "upstream", "output", and the inputs by number.
    """
    g, y, inputs = make_tensor(upstream), make_tensor(node._value), list(node.input_values)
    symbols = {g: names["upstream"], y: names["output"]}
    for k, name in names.items():
        if isinstance(k, int):
            inputs[k] = make_tensor(inputs[k])
            symbols[inputs[k]] = name
    try:
        with tracing():
            result = pull_back(node, i, g, y, tuple(inputs))
    except Exception:  # a user's rule may do anything that works on arrays
        return None
    if isinstance(result, Tensor) and isinstance(result.op, ArrayRule):
        return None
    result, index = result if isinstance(result, Piece) else (result, None)
    root = result if isinstance(result, Tensor) else make_tensor(np.asarray(result))
    graph = nodes_behind([root])
    if sum(bool(x.inputs) and not _only_moves(x) for x in graph) > MOST_OPS:
        return None
    if len(_printed(graph, dict.fromkeys(symbols, Term("x")), digits).text) > LONGEST_RULE:
        return None

    numbers = {x: ONE if name is ONE else valued(x._value, digits) for x, name in symbols.items()}
    terms = [_printed(graph, leaves, digits) for leaves in (symbols, numbers)]
    if index is not None:
        return Rule(_placed(terms[0], index), _placed(terms[1], index), inputs[i].shape)
    return Rule(terms[0], terms[1], root.shape)


def _printed(graph: list[Tensor], leaves: dict[Tensor, Term], digits: int) -> Term:
    terms = dict(leaves)
    for node in graph:
        if node.inputs:
            terms[node] = _simplified(node, [terms[x] for x in node.inputs])
        elif node not in terms:
            terms[node] = _constant(node._value, digits)
    return terms[graph[-1]]


def _constant(value: Any, digits: int) -> Term:
    if value.size and np.all(value == value.flat[0]):
        value = value.flat[0]
    return ONE if not value.ndim and value == 1 else valued(value, digits)


def _simplified(node: Tensor, terms: list[Term]) -> Term:
    """`applied`, less what changes no number. A value that happens to be 1 is not `ONE`."""
    if _only_moves(node):
        return terms[0]
    if node.op in (OPS["multiply"], OPS["divide"]) and terms[1] is ONE:
        return terms[0]
    if node.op is OPS["multiply"] and terms[0] is ONE:
        return terms[1]
    if node.op is OPS["multiply"] and terms[0] is MINUS_ONE:
        return _negated(terms[1])
    if node.op is OPS["fixed_power"] and node.options["p"] in (0, 1):
        return terms[0] if node.options["p"] else ONE
    return applied(node, terms.__getitem__)


def _only_moves(node: Tensor) -> bool:
    if node.op is OPS["sum"]:
        return bool(node.input_values[0].size == node.size)
    return any(node.op is OPS[name] for name in _ONLY_MOVES)
