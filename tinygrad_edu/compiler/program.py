"""`trace`: record a function once, and replay it as plain NumPy."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_edu.autograd.mode import current_mode
from tinygrad_edu.autograd.nests import flatten, is_nest, map_nest, refill
from tinygrad_edu.autograd.op import as_tensor
from tinygrad_edu.autograd.tensor import Tensor
from tinygrad_edu.compiler.graph import Graph, tracing
from tinygrad_edu.compiler.numpy_source import VIEWS, Writer
from tinygrad_edu.inputs import FLOAT32, FLOAT64, as_floats

MAX_VERSIONS = 32  # a program keeps the code for this many shapes and dtypes


class Program:
    """A recorded function. Call it with arrays; `source` is its NumPy code.

    Arguments of another shape or dtype are recorded anew.
    """

    def __init__(self, f: Callable[..., Any], *examples: Any) -> None:
        self._f = f
        self._versions: dict[Any, _Version] = {}
        self.source = self._version(examples)[0].source

    def __call__(self, *args: Any) -> Any:
        if current_mode().nested:  # inside grad or another trace, the ops must be recorded
            return self._f(*(map_nest(as_tensor, arg) for arg in args))
        version, arrays = self._version(args)
        return version.run(arrays)

    def _version(self, args: Sequence[Any]) -> tuple[_Version, list[Any]]:
        arrays: list[Any] = []

        def describe(x: Any) -> Any:
            arrays.append(_as_argument(x))
            return arrays[-1].shape, arrays[-1].dtype.char

        key = tuple(
            [repr(map_nest(describe, arg)) if is_nest(arg) else describe(arg) for arg in args]
        )
        if key not in self._versions:
            if len(self._versions) >= MAX_VERSIONS:
                self._versions.clear()
            self._versions[key] = _Version(self._f, args, arrays)
        return self._versions[key], arrays

    def __repr__(self) -> str:
        return self.source


class _Version:
    """The code for one set of shapes and dtypes."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], arrays: list[Any]) -> None:
        graph = Graph()
        names = _argument_names(f, args)
        inputs = [graph.input(x, name) for x, name in zip(arrays, names, strict=True)]
        remaining = iter(inputs)
        with tracing():
            result = f(*(refill(arg, remaining) for arg in args))
        if result is None:
            raise TypeError("The traced function returned None. Return what it computes.")
        outputs = graph.nodes([as_tensor(x) for x in flatten(result)])

        self.layout = map_nest(lambda _: np.empty(0), result) if is_nest(result) else None
        self.captured = list(graph.captured)
        listed = Counter(outputs)
        self.needs_copy = [not x.op or x.kind in VIEWS or listed[x] > 1 for x in outputs]
        self.function, self.source = Writer().compile(
            getattr(f, "__name__", "program").replace("<lambda>", "program"),
            [*graph.nodes(inputs), *graph.captured.values()],
            outputs,
        )

    def run(self, arrays: list[Any]) -> Any:
        results = self.function(*arrays, *[leaf._current() for leaf in self.captured])
        if len(self.needs_copy) == 1:
            results = (results,)
        owned = [
            np.array(x)[()] if copy or not np.ndim(x) else x
            for x, copy in zip(results, self.needs_copy, strict=True)
        ]
        return owned[0] if self.layout is None else refill(self.layout, owned)


def _as_argument(x: Any) -> Any:
    if type(x) is np.ndarray and x.ndim and x.dtype in (FLOAT64, FLOAT32, bool):
        return x
    if isinstance(x, Tensor):
        return x._read()
    return as_floats(x, what="An argument of a traced function")[()]


def _argument_names(f: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    """A name for each array among the arguments: the tensor's own, or that of f's parameter."""
    code = getattr(inspect.unwrap(f), "__code__", None)
    parameters = list(code.co_varnames[inspect.ismethod(f) : code.co_argcount]) if code else []
    names = []
    for i, arg in enumerate(args):
        parameter = parameters[i] if i < len(parameters) else f"x{i + 1}"
        keys = list(arg) if isinstance(arg, dict) and len(arg) == len(flatten(arg)) else None
        for k, x in enumerate(flatten(arg)):
            given = keys[k] if keys else f"{parameter}_{k}" if is_nest(arg) else parameter
            names.append(str(x.name if isinstance(x, Tensor) and x.name else given))
    return names


def trace(f: Callable[..., Any], *examples: Any) -> Program:
    """Record `f` at the examples, `tg.grad` and all, as a straight-line NumPy function.

    Tensors that f captures, such as a network's weights, are read at each call. Other Python
    values, NumPy arrays among them, are constants. f must not read or branch on a tensor's value.

    >>> import tinygrad_edu as tg
    >>> slope = tg.trace(tg.grad(lambda x: tg.sin(x) * x), 1.0)
    >>> print(slope.source.split("\\n\\n\\n")[-1])
    def gradient(x):
        d_x = np.sin(x) + x * np.cos(x)
        return d_x
    <BLANKLINE>
    >>> print(slope(0.0))
    0.0
    """
    return Program(f, *examples)
