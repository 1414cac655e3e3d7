"""Matrix products. BLAS wins on large matrices, but on small ones it spends most of its time
rearranging them. Those are multiplied here, one tile of the result at a time, in registers.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir

from tinygrad_edu.compiler.native.plan import Place, Plan
from tinygrad_edu.compiler.native.vectors import INT32, Code, Index, Vector, join

TILE_REGISTERS = 12  # of the processor's 16; the others hold the operands


def _even_step(n: int, most: int) -> int:
    """The step that covers n in as few steps as `most` does, with the smallest step left over."""
    return -(-n // -(-n // most))


@dataclass
class Product:
    """out = alpha * A @ B, or out += alpha * A @ B."""

    code: Code
    out: Place
    A: Place
    B: Place
    alpha: Vector
    adds: bool

    def write(self, plan: Plan) -> None:
        (m, k), n, lanes = self.A.shape, self.B.shape[1], self.code.lanes
        if self.out.strides[0] == 1:  # stored by column, and (AB)ᵀ = BᵀAᵀ
            return replace(self, out=self.out.T, A=self.B.T, B=self.A.T).write(plan)
        if plan.step.blocks.calls_blas(m, k, n):
            return self._by_blas()
        if self.B.strides[1] == 1:
            return self._by_rows()
        # B's rows are scattered. Estimate in cycles whether copying them together pays.
        dots = m * n * (-(-k // lanes) / 2 + 1.5)
        rows = m * k * -(-n // lanes) / 2 + k * n
        if self.A.strides[1] == 1 == self.B.strides[0] and dots <= rows:
            return self._by_dots()
        if m == 1 or n == 1:
            return self._by_rows()
        copy = Place.dense(plan.scratch, self.B.shape)
        for j, width in self.code.steps(n, lanes):
            for i, _ in self.code.steps(k):
                self.code.store(copy, i, j, self.code.load(self.B, i, j, width))
        return replace(self, B=copy)._by_rows()

    def _finish(self, row: int, column: int, i: Index, j: Index, sums: Vector) -> None:
        out, result = self.out.moved(row, column), self.alpha.pick([0] * sums.width) * sums
        if self.adds:
            result += self.code.load(out, i, j, sums.width)
        self.code.store(out, i, j, result)

    def _by_rows(self) -> None:
        """A row of the result is a sum of B's rows, each times an entry of A."""
        code, m, n = self.code, self.A.shape[0], self.B.shape[1]
        needed = -(-n // code.lanes)
        most = {1: 8, 2: 4, 3: 3}.get(m, 3 if needed % 3 == 0 or needed % 2 else 2)
        for j, width in code.steps(n, _even_step(needed, most) * code.lanes):
            registers = [(c, min(code.lanes, width - c)) for c in range(0, width, code.lanes)]
            for i, height in code.steps(m, _even_step(m, TILE_REGISTERS // len(registers))):
                self._tile_of_rows(i, j, height, registers)

    def _tile_of_rows(self, i: Index, j: Index, height: int, registers: list[Any]) -> None:
        code, depth = self.code, self.A.shape[1]
        tile = list(product(range(height), registers))
        # A small tile keeps several sums of each entry, so that no addition waits for the last.
        ways = max(1, min(8 // len(tile), depth // 2, 4))
        sums = {at: [code.variable(-0.0, at[1][1]) for _ in range(ways)] for at in tile}
        for k, count in code.steps(depth, ways):
            for way in range(count):
                b = {c: code.load(self.B.moved(way, c), k, j, width) for c, width in registers}
                for row in range(height):
                    a = code.load(self.A.moved(row, way), i, k, 1)
                    for c, width in registers:
                        sums[row, (c, width)][way].add_product(a.pick([0] * width), b[c])
        for (row, (c, width)), parts in sums.items():
            total = reduce(operator.add, [part.get() for part in parts])
            self._finish(row, c, i, j, total.pick(range(width)))

    def _by_dots(self) -> None:
        """An entry of the result is a row of A times a column of B, both of them contiguous."""
        code, (m, depth), n, lanes = self.code, self.A.shape, self.B.shape[1], self.code.lanes
        for j, width in code.steps(n, 4):
            for i, height in code.steps(m, _even_step(m, TILE_REGISTERS // width)):
                tile = list(product(range(height), range(width)))
                sums = {entry: code.variable(-0.0, lanes) for entry in tile}
                for k, count in code.steps(depth, lanes):
                    a = [code.load(self.A.moved(r), i, k, count) for r in range(height)]
                    for c in range(width):
                        b = code.load(self.B.T.moved(c), j, k, count)
                        for r in range(height):
                            sums[r, c].add_product(a[r], b)
                for r in range(height):
                    x = join([sums[r, c].get() for c in range(width)])
                    while x.width > width:  # add neighbours until each sum is one lane
                        x = x.pick(range(0, x.width, 2)) + x.pick(range(1, x.width, 2))
                    self._finish(r, 0, i, j, x)

    def _by_blas(self) -> None:
        """Call gemm. It thinks in columns, so it is asked for outᵀ = BᵀAᵀ."""
        code, b, (m, k), n = self.code, self.code.builder, self.A.shape, self.B.shape[1]

        def by_reference(value: ir.Value) -> ir.Value:
            with b.goto_entry_block():
                slot = b.alloca(value.type)
            b.store(value, slot)
            return b.bitcast(slot, ir.PointerType())

        def matrix(place: Place) -> list[ir.Value]:
            pitch = place.shape[0] if place.strides[1] > 1 else place.shape[1]
            return [code.address(place), by_reference(INT32(pitch))]

        turned = [ir.IntType(8)(ord("T" if x.strides[1] > 1 else "N")) for x in (self.B, self.A)]
        arguments = [
            *map(by_reference, [*turned, INT32(n), INT32(m), INT32(k), self.alpha.value]),
            *matrix(self.B),
            *matrix(self.A),
            by_reference(code.float(float(self.adds))),
            *matrix(self.out),
        ]
        gemm = code.function(f"gemm_{code.dtype}", ir.VoidType(), [ir.PointerType()] * 13)
        b.call(gemm, arguments)
