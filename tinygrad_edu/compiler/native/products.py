"""Matrix products. BLAS wins on large matrices, but on small ones it spends most of its time
rearranging them. Those are multiplied here, one tile of the result at a time, in registers.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

from llvmlite import ir

from tinygrad_edu.compiler.native.plan import Place, Plan
from tinygrad_edu.compiler.native.vectors import INT32, Code, Index, Vector, join

TILE_REGISTERS = 12  # of the processor's 16; the others hold the operands
BLAS_FROM = 100_000  # multiplications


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
        if plan.step.use_blas and m * k * n >= BLAS_FROM:
            return self._by_blas()
        if self.B.strides[1] == 1:
            return self._by_rows()
        # B's rows are scattered. Estimate in cycles whether copying them together pays.
        dots = m * n * (-(-k // lanes) / 2 + 1.5)
        rows = m * k * -(-n // lanes) / 2 + k * n
        if self.A.strides[1] == 1 == self.B.strides[0] and (dots <= rows or plan.step.use_blas):
            return self._by_dots()
        if m == 1 or n == 1 or plan.step.use_blas:
            return self._by_rows()
        copy = Place.dense(plan.scratch, self.B.shape)
        for j, width in self.code.steps(n, lanes):
            for i, _ in self.code.steps(k):
                self.code.store(copy, i, j, self.code.load(self.B, i, j, width))
        return replace(self, B=copy)._by_rows()

    def _finish(self, row: int, i: Index, j: Index, sums: Vector) -> None:
        out, result = self.out.moved(row), self.alpha.pick([0] * sums.width) * sums
        if self.adds:
            result += self.code.load(out, i, j, sums.width)
        self.code.store(out, i, j, result)

    def _by_rows(self) -> None:
        """A row of the result is a sum of B's rows, each times an entry of A."""
        code, (m, depth), n = self.code, self.A.shape, self.B.shape[1]
        needed = -(-n // code.lanes)
        most = {1: 8, 2: 4, 3: 3}.get(m, 3 if needed % 3 == 0 or needed % 2 else 2)
        for j, width in code.steps(n, _even_step(needed, most) * code.lanes):
            registers = -(-width // code.lanes)
            for i, height in code.steps(m, _even_step(m, TILE_REGISTERS // registers)):
                # A small tile keeps several sums, so that an addition need not wait for the last.
                ways = max(1, min(8 // (height * registers), depth // 2, 4))
                zero = code.full(-0.0, width)  # adding -0.0 changes nothing, so LLVM drops it
                sums = [[code.variable(zero) for _ in range(ways)] for _ in range(height)]
                for k, count in code.steps(depth, ways):
                    for way in range(count):
                        b = code.load(self.B.moved(way), k, j, width)
                        for row in range(height):
                            a = code.load(self.A.moved(row, way), i, k, 1).pick([0] * width)
                            sums[row][way].set(sums[row][way].get() + a * b)
                for row, parts in enumerate(sums):
                    self._finish(row, i, j, sum((part.get() for part in parts), zero))

    def _by_dots(self) -> None:
        """An entry of the result is a row of A times a column of B, both of them contiguous."""
        code, (m, depth), n, lanes = self.code, self.A.shape, self.B.shape[1], self.code.lanes
        for j, width in code.steps(n, 4):
            for i, height in code.steps(m, _even_step(m, TILE_REGISTERS // width)):
                tile = list(product(range(height), range(width)))
                sums = {entry: code.variable(code.full(-0.0, lanes)) for entry in tile}
                for k, count in code.steps(depth, lanes):
                    a = [code.load(self.A.moved(r), i, k, count) for r in range(height)]
                    b = [code.load(self.B.T.moved(c), j, k, count) for c in range(width)]
                    for (r, c), total in sums.items():
                        total.set(total.get() + a[r].padded(lanes) * b[c].padded(lanes))
                for r in range(height):
                    x = join([sums[r, c].get() for c in range(width)])
                    while x.width > width:  # add neighbours until each sum is one lane
                        x = x.pick(range(0, x.width, 2)) + x.pick(range(1, x.width, 2))
                    self._finish(r, i, j, x)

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
