"""The "numpy" back end: the plain training loop, with each step replayed as NumPy code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu.autograd.functional import gradients
from tinygrad_edu.autograd.op import as_tensor
from tinygrad_edu.compiler.graph import COMPOSITES, Graph, forward_functions
from tinygrad_edu.compiler.numpy_source import TEMPLATES, Writer
from tinygrad_edu.nn.layers import product
from tinygrad_edu.training.eager import EagerRunner
from tinygrad_edu.training.job import Job
from tinygrad_edu.training.optimizers import Snapshot
from tinygrad_edu.training.recording import Learner, recording

# Nobody reads this code, so it spells ops in the fastest way.
_FAST_TEMPLATES = {
    **TEMPLATES,
    "matmul": product,
    "sum": "np.add.reduce({0}, {axis}, None, None, {keepdims})",
    "max": "np.maximum.reduce({0}, {axis}, None, None, {keepdims})",
    "argmax": "{0}.argmax({axis})",
}


class ReplayRunner(EagerRunner):
    """Trains a network of the library's own layers with no graph, and needs no compiler."""

    name = "numpy"

    def __init__(self, job: Job) -> None:
        self.learner = Learner(job)
        self.values = self.learner.start()
        self.programs: dict[Any, Callable[..., Any]] = {}
        super().__init__(job)

    def batch(self, X: Any, T: Any, weights: Any, learn: bool) -> tuple[Any, Any]:
        key = len(X), weights is None, learn
        if key not in self.programs:
            self.programs[key] = self._program(X, T, weights, learn)
        loss, right, *self.values = self.programs[key](X, T, weights, *self.values)
        return loss, right

    def snapshot(self) -> Any:
        return _LazySnapshot(self.learner, self.values)

    def _program(self, X: Any, T: Any, weights: Any, learn: bool) -> Callable[..., Any]:
        job, learner = self.job, self.learner
        unchecked = {"check": lambda x, test: x}  # fit has checked all the data before it starts
        graph = Graph({**forward_functions(set(COMPOSITES) - {"linear"}), **unchecked})
        data = [graph.input(x) for x in (X, T, weights)]
        new = old = learner.inputs(graph)
        with recording(job):
            loss, right = job.measure(data[0], data[1], None if weights is None else data[2])
            if learn:
                new = learner.updated(job.optimizer, old, gradients(loss, learner.params))
        outputs = graph.nodes([loss, as_tensor(0 if right is None else right), *new])
        inputs = graph.nodes([*data, *old])
        for node in graph.captured.values():  # weights that are not trained
            node.is_constant = node not in inputs
        return Writer(_FAST_TEMPLATES).compile("step", inputs, outputs)[0]


class _LazySnapshot:
    """Most snapshots are never looked at."""

    def __init__(self, learner: Learner, values: list[Any]) -> None:
        self.learner, self.flat = learner, values

    @property
    def values(self) -> list[Any]:
        return self.learner.snapshot(self.flat).values

    def restore(self, optimizer: Any) -> None:
        self.learner.snapshot(self.flat).restore(optimizer)
