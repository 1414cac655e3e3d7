"""How a Tensor behaves in NumPy: `np.f(tensor)` runs the op of that name, or refuses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tinygrad_edu.autograd.mode import current_mode, refuse_while_tracing

F = TypeVar("F", bound=Callable[..., Any])
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # what `x.f()` and `np.f(x)` call, by name

_OTHER_NAMES = {"absolute": "abs", "fabs": "abs", "amax": "max", "amin": "min", "copy": "positive"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_UNSUPPORTED_ARGUMENTS = {"out", "where", "dtype", "initial", "order", "casting"}
# No gradient flows through these functions' results, so they cut no graph.
_NEED_ONLY_THE_SHAPE = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like}
_NEED_NO_GRADIENT = {
    np.allclose, np.array_equal, np.array_equiv, np.nonzero, np.flatnonzero, np.argwhere,
    np.count_nonzero, np.nanargmax, np.nanargmin, np.searchsorted, np.array2string,
}  # fmt: skip


def public(function: F) -> F:
    """Make a function of Tensors answer to `x.f()` and, if NumPy has its name, to `np.f(x)`."""
    FUNCTIONS[function.__name__] = function
    return function


class NumPyDispatch:
    """NumPy's protocols for `Tensor`."""

    __slots__ = ()
    __pandas_priority__ = 5000  # `series * tensor` is ours to compute
    _value: Any
    _tracked: bool

    def _current(self) -> Any:
        raise NotImplementedError

    def _read(self) -> Any:
        refuse_while_tracing("read a tensor's value")
        return self._current()

    def _refuse_to_cut(self, what: str) -> None:
        if self._tracked and current_mode().recording:
            raise TypeError(
                f"{what} would cut a tracked tensor off from its graph. To keep the gradient, use "
                "tg's functions (tg.exp; tg.stack for a list of tensors; tg.primitive for an op of "
                "your own). For the value alone, use .item(), .numpy() or .detach()."
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        self._refuse_to_cut("Converting to an array")
        return np.array(self._read(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "reduce" and ufunc.__name__ in _REDUCTIONS:
            reduction = getattr(np, _REDUCTIONS[ufunc.__name__])
            return _dispatch(reduction, args, {"axis": 0, **kwargs})
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _NEED_ONLY_THE_SHAPE or (function is np.full_like and args[0] is self):
            return function(self._value, *args[1:], **kwargs)
        if function in _NEED_NO_GRADIENT or (function is np.where and len(args) == 1):
            return _on_values(function, args, kwargs, NumPyDispatch._read)
        return _dispatch(function, args, kwargs)


def _dispatch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    ours = FUNCTIONS.get(_OTHER_NAMES.get(name, name))
    is_numpys = getattr(np, name, None) is function or getattr(np.linalg, name, None) is function
    refused = [k for k in kwargs if k in _UNSUPPORTED_ARGUMENTS and kwargs[k] is not None]
    if ours and is_numpys and not refused:
        return ours(*args, **{k: v for k, v in kwargs.items() if k not in _UNSUPPORTED_ARGUMENTS})

    def plain(x: NumPyDispatch) -> Any:
        if "out" in refused:
            x._refuse_to_cut("Writing into an array (use `a = a + t` in place of `a += t`)")
        arguments = f" with {refused[0]}=" if refused else ""
        x._refuse_to_cut(f"np.{name}{arguments} has no gradient rule here, so it")
        value = np.array(x._read())
        value.flags.writeable = False  # a write into this copy would be lost
        return value

    return _on_values(function, args, kwargs, plain)


def _on_values(function: Any, args: Any, kwargs: Any, read: Callable[[Any], Any]) -> Any:
    """Call NumPy itself, with every tensor among the arguments replaced by its value."""

    def unwrap(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(unwrap, x))
        return read(x) if isinstance(x, NumPyDispatch) else x

    return function(*unwrap(args), **{key: unwrap(x) for key, x in kwargs.items()})
