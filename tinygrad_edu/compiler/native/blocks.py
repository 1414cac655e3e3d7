"""How a batch is cut up. It depends on sizes alone, so every run adds in the same order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

VECTOR_BYTES = 32  # one register
BLOCK_REGISTERS = 32  # the most that one column of a block fills, to stay in the cache
BLAS_BLOCK = 1024  # the most items in a block where BLAS multiplies
BLAS_FROM = 32_768, 1_500_000  # weights in one matrix, and that times the items of a block
# Times, counted in multiplications: a node's activation and slope; sending a weight to another
# core and its gradient back; and handing over a share.
NODE_COST, WEIGHT_COST, SHARE_COST = 30, 160, 60_000


class Blocks(NamedTuple):
    size: int  # items
    by_column: bool = False  # arrays are stored column by column, so vectors run across items
    use_blas: bool = False
    shares: int = 1  # 2 if a second core can take half of each batch

    def calls_blas(self, m: int, k: int, n: int) -> bool:
        """Whether an m x k matrix times a k x n one is large enough to wake BLAS's threads."""
        return self.use_blas and m * k * n >= BLAS_FROM[1] / 3


def choose_blocks(
    shapes: Sequence[tuple[int, ...]], batch: int, itemsize: int, can_share: bool
) -> Blocks:
    """The blocks for a network with parameters of these shapes."""
    largest = max(map(math.prod, shapes))
    size = math.ceil(batch / math.ceil(batch / BLAS_BLOCK))
    if largest >= BLAS_FROM[0] and largest * size >= BLAS_FROM[1] and size >= 16:
        return Blocks(size, use_blas=True)
    if batch < 3:
        return Blocks(batch)
    weights, nodes = (sum(math.prod(s) for s in shapes if len(s) == ndim) for ndim in (2, 1))
    saved = batch * (2.5 * weights + NODE_COST * nodes) / 2
    shares = 2 if can_share and saved > WEIGHT_COST * weights + SHARE_COST else 1
    # A block is whole registers, so the last may be padded. Take the size with the least work.
    lanes, items = VECTOR_BYTES // itemsize, math.ceil(batch / shares)
    sizes = [4, *(lanes * n for n in range(1, BLOCK_REGISTERS + 1) if n < 16 or n % 2 == 0)]
    size = min(sizes, key=lambda size: math.ceil(items / size) * (size + 3 * lanes))
    return Blocks(size, by_column=True, shares=shares)
