"""The loop over epochs, batches and blocks. Numba compiles it once, for all networks."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_edu.compiler.native.plan import ALIGNMENT

# Where the plan puts the scalars that the loop and the step exchange.
COUNT, SCALE, LEARNS, LOSS, RIGHT, PENALTY = range(0, 6 * ALIGNMENT, ALIGNMENT)
KEPT = 6 * ALIGNMENT


def run_blocks(
    step: Any,  # the network's machine code
    draw: Any,  # NumPy's next random number, from a generator's state
    memory: Any,
    cursor: Any,  # the epoch, 1 while validating, and the next item: a later call goes on here
    sets: Any,  # the number of items and the batch size, for training and then for validation
    training: Any,  # the addresses of the data arrays
    validation: Any,
    orders: Any,
    rows: Any,
    noise: Any,  # for each dropout layer: its generator, offset, columns and two strides
    scores: Any,
    snapshots: Any,
    block: int,
    layers: int,
    kept: int,
    is_shuffled: int,
    is_mean: int,
    epochs: int,
    blocks: int,  # the most to do in this call, so that Python can answer Ctrl-C
) -> None:
    epoch, validating, position = cursor[0], cursor[1], cursor[2]
    while epoch < epochs and blocks > 0:
        blocks -= 1
        n, batch = sets[2 * validating], sets[2 * validating + 1]
        start = position - position % batch
        stop = min(start + batch, n)
        count = min(block, stop - position)
        for r in range(block):
            item = position + min(r, count - 1)
            rows[r] = orders[epoch * n + item] if is_shuffled and not validating else item
        for k in range(0, 0 if validating else 5 * layers, 5):
            for r in range(count):
                for j in range(noise[k + 2]):
                    memory[noise[k + 1] + r * noise[k + 3] + j * noise[k + 4]] = draw(noise[k])

        memory[COUNT], memory[LEARNS] = count, 1 - validating
        memory[SCALE] = 1 / (stop - start) if is_mean else 1.0
        position += count
        parts = 1 if validating else 3 if position == stop else 2
        step(memory, validation if validating else training, rows, parts)

        row = 5 * epoch + 2 * validating
        scores[row] += memory[LOSS]
        scores[row + 1] += memory[RIGHT]
        if parts == 3:
            scores[row] += memory[PENALTY] * (stop - start if is_mean else 1)
        if position == n:
            position, validating = 0, 1 if sets[2] and not validating else 0
            if not validating:
                for k in range(kept):
                    snapshots[epoch * kept + k] = memory[KEPT + k]
                epoch += 1
    cursor[0], cursor[1], cursor[2] = epoch, validating, position


def write_loop(dtype: np.dtype[Any]) -> str:
    """LLVM's code for `run_blocks`, as a C function named entry."""
    import numba
    from numba import types

    floats, integers = types.CPointer(numba.from_dtype(dtype)), types.CPointer(types.int64)
    step = types.ExternalFunctionPointer(types.void(floats, integers, integers, types.int64), id)
    draw = types.ExternalFunctionPointer(types.float64(types.int64), id)
    arrays = [floats, *[integers] * 7, types.CPointer(types.float64), floats]
    signature = types.void(step, draw, *arrays, *[types.int64] * 7)
    function = numba.cfunc(signature, error_model="numpy", forceinline=True)(run_blocks)
    return str(function.inspect_llvm()).replace(function.native_name, "entry")
