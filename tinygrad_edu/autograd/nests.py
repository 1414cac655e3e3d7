"""Several arrays passed as one argument, such as `[V, W]` or `{"w": w, "b": b}`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_edu.autograd.tensor import Tensor


def is_nest(x: Any) -> bool:
    """A dict, or a list or tuple that holds arrays. A list of plain numbers is one array."""
    if isinstance(x, list | tuple):
        return any(isinstance(item, np.ndarray | Tensor) or is_nest(item) for item in x)
    return isinstance(x, dict)


def map_nest(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest with `function` applied to each array in it."""
    if not is_nest(nest):
        return function(nest)
    if isinstance(nest, dict):
        return {key: map_nest(function, item) for key, item in nest.items()}
    items = [map_nest(function, item) for item in nest]
    return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)


def flatten(nest: Any) -> list[Any]:
    """The arrays in a nest, in order."""
    arrays: list[Any] = []
    map_nest(arrays.append, nest)
    return arrays


def refill(nest: Any, arrays: Iterable[Any]) -> Any:
    """The same nest with other arrays in it."""
    remaining = iter(arrays)
    return map_nest(lambda _: next(remaining), nest)
