"""A compiled step with its memory and its data, ready to run epochs."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tinygrad_edu.compiler.graph import Node
from tinygrad_edu.compiler.native import cache, loop
from tinygrad_edu.compiler.native.plan import Plan
from tinygrad_edu.compiler.native.step import Step
from tinygrad_edu.inputs import Array

WORK_PER_CALL = 2**26  # about this many multiplications pass before Python can answer Ctrl-C
_RunBlocks = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 12, *[ctypes.c_int64] * 7)


class Machine:
    """Trains on `training` and scores on `validation`: arrays that match the step's `data`."""

    def __init__(
        self,
        step: Step,
        training: Sequence[Array],
        validation: Sequence[Array],
        batch_size: int,
        is_mean: bool,
        generators: Sequence[np.random.Generator],
    ) -> None:
        self.plan = plan = Plan(step)
        self.memory = plan.workspace()
        self.is_mean, self.block = is_mean, step.data[0].shape[0]
        if step.use_blas:
            _link_blas(plan.dtype)
        self._step = cache.load(plan.signature(), lambda: _write_step(plan))
        self._run = _RunBlocks(
            cache.load(f"loop {plan.dtype}", lambda: loop.write_loop(plan.dtype))
        )

        # Machine code is given bare addresses, so the arrays behind them are held here.
        self._data = [[np.require(x, plan.dtype, "CA") for x in s] for s in (training, validation)]
        self._generators = [generator.bit_generator for generator in generators]
        self.counts = [len(arrays[0]) if arrays else 0 for arrays in self._data]
        self._sets = _integers([self.counts[0], batch_size, self.counts[1], self.counts[1]])
        self._addresses = [_integers([x.ctypes.data for x in arrays]) for arrays in self._data]
        places = map(plan.place, step.noise)
        self._noise = _integers(
            [
                (bits.ctypes.state_address, place.offset, place.shape[1], *place.strides)
                for bits, place in zip(self._generators, places, strict=True)
            ]
        )

    def snapshot(self) -> Array:
        """A copy of the step's kept values as they are now."""
        return np.array(self.memory[loop.KEPT : loop.KEPT + self.plan.kept_size])

    def value(self, snapshot: Array, node: Node) -> Any:
        """A copy of one kept value."""
        return np.array(self.plan.view(snapshot, node, loop.KEPT), order="C")[()]

    def run(self, epochs: int, orders: Array | None) -> tuple[Array, Array]:
        """For each epoch: the summed loss and right answers of both sets, and a snapshot."""
        kept = self.plan.kept_size
        scores, snapshots = np.zeros((epochs, 5)), np.empty((epochs, kept), self.plan.dtype)
        cursor, rows = _integers([0, 0, 0]), np.empty(self.block, np.int64)
        order = _integers([] if orders is None else orders)
        arrays = [self.memory, cursor, self._sets, *self._addresses, order, rows, self._noise]
        addresses = [x.ctypes.data for x in (*arrays, scores, snapshots)]
        draw = self._generators[0].ctypes.next_double if self._generators else None
        flags = (len(self._generators), kept, orders is not None, self.is_mean)
        blocks = math.ceil(WORK_PER_CALL / (self.block * (kept + 500)))
        while cursor[0] < epochs:
            self._run(self._step, draw, *addresses, self.block, *flags, epochs, blocks)
        return scores, snapshots


def _integers(values: Any) -> Array:
    return np.ascontiguousarray(values, np.int64)


def _write_step(plan: Plan) -> str:
    from tinygrad_edu.compiler.native.kernels import write_step  # not needed if the cache has it

    return write_step(plan)


def _link_blas(dtype: np.dtype[Any]) -> None:
    from numba.extending import get_cython_function_address

    name = "dgemm" if dtype == np.float64 else "sgemm"
    llvm.add_symbol(f"gemm_{dtype}", get_cython_function_address("scipy.linalg.cython_blas", name))
