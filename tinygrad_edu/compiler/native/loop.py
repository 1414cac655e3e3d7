"""The loop over epochs, batches and blocks. Numba compiles it once, for all networks.

A large batch is cut in two shares, each with a workspace of its own. A helper thread takes the
second share if it gets there first, so the result is the same with one core or two.

Users wait for this file to compile. So it does without `min`, which Numba would compile apart, and
`run` is given the address of `share` and not a copy of it.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from tinygrad_edu.compiler.native import layout
from tinygrad_edu.compiler.native.layout import FREE, KEPT, POSTED, STOP, TAKEN


def run(
    job: Any,
    share: Any,
    step: Any,  # the network's machine code
    draw: Any,  # NumPy's next random number, from a generator's state
    memory: Any,
    second: Any,  # the second share's workspace
    flag: Any,  # who has the second share
    scores: Any,
    snapshots: Any,
    is_helper: int,
) -> None:
    """Train until the epochs are done, or it is time to let Python look for Ctrl-C."""
    while is_helper and not swap(flag, STOP, STOP):
        if swap(flag, POSTED, TAKEN):
            share(job, step, draw, second, memory, 1)
            swap(flag, TAKEN, FREE)

    while not is_helper and job.epoch < job.epochs and job.blocks_left > 0:
        n = job.validation_items if job.validating else job.items
        batch = n if job.validating else job.batch
        start = job.position - job.position % batch
        size = batch if start + batch < n else n - start
        left = start + size - job.position
        items = left if left < job.round_items else job.round_items
        job.scale = 1 / size if job.is_mean else 1.0
        job.stop = job.middle = job.position + items
        job.blocks_left -= 1 + items // job.block
        if job.shares == 2:
            job.middle -= items // 2
            swap(flag, FREE, POSTED)
        share(job, step, draw, memory, memory, 0)
        loss, right = job.loss, job.right
        if job.shares == 2:
            if swap(flag, POSTED, FREE):
                share(job, step, draw, second, memory, 1)
            while not swap(flag, FREE, FREE):
                pass
            loss, right = loss + job.second_loss, right + job.second_right
            for k in range(job.gradients_from, job.gradients_from + job.weights):
                memory[k] += second[k]
        if items == left and not job.validating:
            step(memory, job.training, integers_at(job.rows), layout.UPDATE)
            loss += memory[layout.PENALTY] * (size if job.is_mean else 1)

        scores[5 * job.epoch + 2 * job.validating] += loss
        scores[5 * job.epoch + 2 * job.validating + 1] += right
        job.position = job.stop
        if job.position == n:
            job.position, job.validating = 0, job.validation_items > 0 and not job.validating
            if not job.validating:
                for k in range(job.kept):
                    snapshots[job.epoch * job.kept + k] = memory[KEPT + k]
                job.epoch += 1


def share(job: Any, step: Any, draw: Any, memory: Any, first: Any, is_second: int) -> None:
    """Add up the loss, the right answers and, in training, the gradients of a share's items."""
    start, stop, rows = job.position, job.middle, integers_at(job.rows)
    if is_second:
        start, stop, rows = job.middle, job.stop, integers_at(job.second_rows)
        for k in range(job.weights):
            memory[KEPT + k] = first[KEPT + k]
            memory[job.gradients_from + k] = 0
    learns, orders, noise = not job.validating, integers_at(job.orders), integers_at(job.noise)
    data, task = (job.training, layout.BACKWARD) if learns else (job.validation, layout.FORWARD)
    memory[layout.SCALE], memory[layout.LEARNS] = job.scale, learns
    loss = right = 0.0
    while start < stop:
        memory[layout.COUNT] = count = job.block if start + job.block < stop else stop - start
        for r in range(job.block):
            item = start + r if r < count else start
            rows[r] = orders[job.epoch * job.items + item] if job.shuffled and learns else item
        for k in range(0, 5 * job.dropouts * learns, 5):
            for r in range(count):
                for j in range(noise[k + 2]):
                    memory[noise[k + 1] + r * noise[k + 3] + j * noise[k + 4]] = draw(noise[k])
        step(memory, data, rows, task)
        loss, right, start = loss + memory[layout.LOSS], right + memory[layout.RIGHT], start + count
    if is_second:
        job.second_loss, job.second_right = loss, right
    else:
        job.loss, job.right = loss, right


@intrinsic  # type: ignore[untyped-decorator]
def integers_at(context: Any, address: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), write


@intrinsic  # type: ignore[untyped-decorator]
def swap(context: Any, flag: Any, old: Any, new: Any) -> Any:
    """If the flag is `old`, make it `new` and say so, in one step that no thread can split."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "seq_cst", "seq_cst"), 1)

    return types.boolean(flag, types.int64, types.int64), write


def write_loop(name: str, dtype: np.dtype[Any]) -> str:
    """LLVM's code for "run" or "share", as a C function named entry."""
    integer, job = types.int64, numba.from_dtype(layout.JOB)
    floats, integers = types.CPointer(numba.from_dtype(dtype)), types.CPointer(integer)
    step = types.ExternalFunctionPointer(types.void(floats, integer, integers, integer), id)
    draw = types.ExternalFunctionPointer(types.float64(integer), id)
    function: Any = share
    signature = types.void(job, step, draw, floats, floats, integer)
    if name == "run":
        arrays = [floats, floats, integers, types.CPointer(types.float64), floats]
        by_address = types.ExternalFunctionPointer(signature, id)
        function, signature = run, types.void(job, by_address, step, draw, *arrays, integer)
    compiled = numba.cfunc(signature, error_model="numpy")(function)
    return str(compiled.inspect_llvm()).replace(compiled.native_name, "entry")
