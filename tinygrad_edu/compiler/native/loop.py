"""The loop over epochs, batches and blocks. Numba compiles it once, for all networks.

A large batch is cut in two shares, each with a workspace of its own. A helper thread takes the
second share if it gets there first, so the result is the same with one core or two.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from tinygrad_edu.compiler.native.layout import (
    BACKWARD,
    COUNT,
    FORWARD,
    FREE,
    JOB,
    KEPT,
    LEARNS,
    LOSS,
    PENALTY,
    POSTED,
    RIGHT,
    SCALE,
    STOP,
    TAKEN,
    UPDATE,
)  # fmt: skip


def run(
    job: Any,
    step: Any,  # the network's machine code
    draw: Any,  # NumPy's next random number, from a generator's state
    memory: Any,
    second: Any,  # the second share's workspace
    training: Any,  # the addresses of the data arrays
    validation: Any,
    orders: Any,
    rows: Any,
    second_rows: Any,
    noise: Any,  # for each dropout layer: its generator, offset, columns and two strides
    flag: Any,  # who has the second share
    scores: Any,
    snapshots: Any,
    is_helper: int,
) -> None:
    shared = (job, step, draw, training, validation, orders, noise)
    while is_helper and not swap(flag, STOP, STOP):
        if swap(flag, POSTED, TAKEN):
            second_share(shared, memory, second, second_rows)
            swap(flag, TAKEN, FREE)

    while not is_helper and job.epoch < job.epochs and job.blocks_left > 0:
        n = job.validation_items if job.validating else job.items
        batch = n if job.validating else job.batch
        start = job.position - job.position % batch
        size = min(batch, n - start)
        job.scale = 1 / size if job.is_mean else 1.0
        job.stop = job.middle = min(start + size, job.position + job.round_items)
        job.blocks_left -= 1 + (job.stop - job.position - 1) // job.block
        if job.shares == 2:
            job.middle = job.position + (job.stop - job.position + 1) // 2
            swap(flag, FREE, POSTED)
        loss, right = share(shared, memory, rows, job.position, job.middle)
        if job.shares == 2:
            if swap(flag, POSTED, FREE):
                second_share(shared, memory, second, second_rows)
            while not swap(flag, FREE, FREE):
                pass
            loss, right = loss + job.second_loss, right + job.second_right
            for k in range(job.gradients_from, job.gradients_from + job.weights):
                memory[k] += second[k]
        if job.stop == start + size and not job.validating:
            step(memory, training, rows, UPDATE)
            loss += memory[PENALTY] * (size if job.is_mean else 1)

        scores[5 * job.epoch + 2 * job.validating] += loss
        scores[5 * job.epoch + 2 * job.validating + 1] += right
        job.position = job.stop
        if job.position == n:
            job.position, job.validating = 0, job.validation_items > 0 and not job.validating
            if not job.validating:
                for k in range(job.kept):
                    snapshots[job.epoch * job.kept + k] = memory[KEPT + k]
                job.epoch += 1


@register_jitable  # type: ignore[untyped-decorator]
def share(shared: Any, memory: Any, rows: Any, start: int, stop: int) -> tuple[float, float]:
    """The summed loss and right answers of some items. In training their gradients add up too."""
    job, step, draw, training, validation, orders, noise = shared
    learns = not job.validating
    memory[SCALE], memory[LEARNS] = job.scale, learns
    loss = right = 0.0
    while start < stop:
        memory[COUNT] = count = min(job.block, stop - start)
        for r in range(job.block):
            item = start + min(r, count - 1)
            rows[r] = orders[job.epoch * job.items + item] if job.shuffled and learns else item
        for k in range(0, 5 * job.dropouts * learns, 5):
            for r in range(count):
                for j in range(noise[k + 2]):
                    memory[noise[k + 1] + r * noise[k + 3] + j * noise[k + 4]] = draw(noise[k])
        step(memory, training if learns else validation, rows, BACKWARD if learns else FORWARD)
        loss, right, start = loss + memory[LOSS], right + memory[RIGHT], start + count
    return loss, right


@register_jitable  # type: ignore[untyped-decorator]
def second_share(shared: Any, memory: Any, second: Any, rows: Any) -> None:
    job = shared[0]
    for k in range(job.weights):
        second[KEPT + k] = memory[KEPT + k]
        second[job.gradients_from + k] = 0
    job.second_loss, job.second_right = share(shared, second, rows, job.middle, job.stop)


@intrinsic  # type: ignore[untyped-decorator]
def swap(context: Any, flag: Any, old: Any, new: Any) -> Any:
    """If the flag is `old`, make it `new` and say so, in one step that no thread can split."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "seq_cst", "seq_cst"), 1)

    return types.boolean(flag, types.int64, types.int64), write


def write_loop(dtype: np.dtype[Any]) -> str:
    """LLVM's code for `run`, as a C function named entry."""
    floats, integers = types.CPointer(numba.from_dtype(dtype)), types.CPointer(types.int64)
    step = types.ExternalFunctionPointer(types.void(floats, integers, integers, types.int64), id)
    draw = types.ExternalFunctionPointer(types.float64(types.int64), id)
    arrays = [floats, floats, *[integers] * 7, types.CPointer(types.float64), floats]
    signature = types.void(numba.from_dtype(JOB), step, draw, *arrays, types.int64)
    function = numba.cfunc(signature, error_model="numpy")(run)
    return str(function.inspect_llvm()).replace(function.native_name, "entry")
