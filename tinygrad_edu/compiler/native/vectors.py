"""Vector instructions with Python's operators: `a * b + 1` on Vectors writes the code for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tinygrad_edu.compiler.native.blocks import VECTOR_BYTES
from tinygrad_edu.compiler.native.plan import Place

INDEX, INT32 = ir.IntType(64), ir.IntType(32)
Index = Any  # a Python integer, or a loop's counter


class Code:
    """Writes the body of one function, whose arrays all lie in the workspace `memory`."""

    def __init__(self, builder: ir.IRBuilder, memory: ir.Value, dtype: np.dtype[Any]) -> None:
        self.builder, self.memory, self.dtype = builder, memory, dtype
        self.float = ir.DoubleType() if dtype == np.float64 else ir.FloatType()
        self.lanes = VECTOR_BYTES // dtype.itemsize

    def steps(self, n: int, size: int = 1) -> Iterator[tuple[Index, int]]:
        """Cover range(n) with (start, length): a loop of whole steps, and then what is left.

        The body of `for ... in steps(...)` runs once for each of those two, and writes their code.
        """
        whole, b = n - n % size, self.builder
        if whole > size:
            before, body = b.block, b.append_basic_block()
            b.branch(body)
            b.position_at_end(body)
            i = b.phi(INDEX)
            i.add_incoming(INDEX(0), before)
            yield i, size
            following, after = b.add(i, INDEX(size), flags=["nsw"]), b.append_basic_block()
            i.add_incoming(following, b.block)
            b.cbranch(b.icmp_signed("<", following, INDEX(whole)), body, after)
            b.position_at_end(after)
        elif whole:
            yield 0, size
        if whole < n:
            yield whole, n - whole

    def address(self, place: Place, i: Index = 0, j: Index = 0) -> ir.Value:
        b, pointer, offset = self.builder, self.memory, place.offset
        for index, stride in zip((i, j), place.strides, strict=True):
            if isinstance(index, int):
                offset += index * stride
            elif stride:
                pointer = self.after(pointer, b.mul(index, INDEX(stride)) if stride > 1 else index)
        return self.after(pointer, offset)

    def after(self, pointer: ir.Value, entries: Index, kind: ir.Type | None = None) -> ir.Value:
        entries = INDEX(entries) if isinstance(entries, int) else entries
        return self.builder.gep(pointer, [entries], True, source_etype=kind or self.float)

    def read(self, pointer: ir.Value, width: int, kind: ir.Type | None = None) -> Vector:
        """Some floats or, if `kind` is INDEX, some integers turned into floats."""
        b, floats = self.builder, ir.VectorType(self.float, width)
        if kind is INDEX:
            integers = b.load(pointer, typ=ir.VectorType(INDEX, width), align=8)
            return Vector(self, b.sitofp(integers, floats))
        return Vector(self, b.load(pointer, typ=floats, align=self.dtype.itemsize))

    def load(self, place: Place, i: Index, j: Index, width: int) -> Vector:
        """`width` entries of row i, from column j on."""
        if place.strides[1] == 1:
            return self.read(self.address(place, i, j), width)
        if place.strides[1] == 0:
            return self.read(self.address(place, i, j), 1).pick([0] * width)
        return join([self.read(self.address(place.moved(0, k), i, j), 1) for k in range(width)])

    def store(self, place: Place, i: Index, j: Index, vector: Vector) -> None:
        assert place.strides[1] == 1 or vector.width == 1
        self.builder.store(vector.value, self.address(place, i, j), align=self.dtype.itemsize)

    def full(self, number: float, width: int) -> Vector:
        return Vector(self, ir.VectorType(self.float, width)([float(number)] * width))

    def variable(self, start: float, width: int) -> Variable:
        """A vector that a loop changes. LLVM keeps it in registers if its width is a power of 2."""
        vector = self.full(start, 1 << (width - 1).bit_length())
        with self.builder.goto_entry_block():
            variable = Variable(self, self.builder.alloca(vector.value.type))
        variable.set(vector)
        return variable

    def function(self, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.Function:
        module = self.builder.module
        return module.globals.get(name) or ir.Function(
            module, ir.FunctionType(result, arguments), name
        )


class Variable:
    def __init__(self, code: Code, slot: ir.Value) -> None:
        self.code, self.slot = code, slot

    def get(self) -> Vector:
        return Vector(self.code, self.code.builder.load(self.slot))

    def set(self, vector: Vector) -> None:
        self.code.builder.store(vector.value, self.slot)

    def add_product(self, a: Vector, b: Vector) -> None:
        total = self.get()
        self.set(total + a.padded(total.width) * b.padded(total.width))


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[Vector, Any], Vector]:
    def operator(self: Vector, other: Any) -> Vector:
        operands = (self.value, self.like(other).value)[:: -1 if reflected else 1]
        # "contract" lets a * b + c be one instruction. No flag may assume away NaN or inf.
        return self.new(getattr(self.code.builder, instruction)(*operands, flags=["contract"]))

    return operator


class Vector:
    """Some floats side by side. It may be of any width: LLVM splits it over registers."""

    def __init__(self, code: Code, value: ir.Value) -> None:
        self.code, self.value, self.width = code, value, int(value.type.count)

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)

    def __neg__(self) -> Vector:
        return self.new(self.code.builder.fneg(self.value))

    def new(self, value: ir.Value) -> Vector:
        return Vector(self.code, value)

    def like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else self.code.full(other, self.width)

    def choose(self, test: str, other: Any, then: Any, otherwise: Any) -> Vector:
        """`then if self <test> other else otherwise`, in each lane. Only != is true of a NaN."""
        b = self.code.builder
        compare = b.fcmp_unordered if test == "!=" else b.fcmp_ordered
        holds = compare(test, self.value, self.like(other).value)
        return self.new(b.select(holds, self.like(then).value, self.like(otherwise).value))

    def at_least(self, low: Any) -> Vector:
        """The maximum. A NaN in `self` stays, so divergence is never hidden."""
        return self.choose("<", low, low, self)

    def at_most(self, high: Any) -> Vector:
        return self.choose(">", high, high, self)

    def call(self, intrinsic: str, *others: Vector) -> Vector:
        """One of LLVM's own functions, such as sqrt."""
        kind, arguments = self.value.type, [x.value for x in (self, *others)]
        name = f"llvm.{intrinsic}.v{self.width}f{8 * self.code.dtype.itemsize}"
        function = self.code.function(name, kind, [kind] * len(arguments))
        return self.new(self.code.builder.call(function, arguments))

    def bits(self, *operations: tuple[str, int]) -> Vector:
        """Integer operations on each float's bits, such as ("shl", 52)."""
        b = self.code.builder
        kind = ir.VectorType(ir.IntType(8 * self.code.dtype.itemsize), self.width)
        value = b.bitcast(self.value, kind)
        for instruction, operand in operations:
            value = getattr(b, instruction)(value, kind([operand] * self.width))
        return self.new(b.bitcast(value, self.value.type))

    def pick(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """These lanes, in this order. Those of `other`, of the same width, follow our own."""
        if list(lanes) == list(range(self.width)):
            return self
        mask = ir.VectorType(INT32, len(lanes))(list(lanes))
        return self.new(self.code.builder.shuffle_vector(self.value, (other or self).value, mask))

    def padded(self, width: int, filler: float = 0.0) -> Vector:
        return self.pick([min(k, self.width) for k in range(width)], self.like(filler))

    def fold(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """All lanes, a power of 2 of them, combined into one."""
        x = self
        while x.width > 1:
            x = combine(x.pick(range(x.width // 2)), x.pick(range(x.width // 2, x.width)))
        return x


def join(vectors: Sequence[Vector]) -> Vector:
    """Vectors of one width, end to end."""
    if len(vectors) == 1:
        return vectors[0]
    half = (len(vectors) + 1) // 2
    left, right = join(vectors[:half]), join(vectors[half:])
    return left.pick(range(left.width + right.width), right.padded(left.width))
