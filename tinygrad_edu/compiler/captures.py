"""The tensors and modules that a function reaches by name, so that its program is never stale."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import getitem
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tinygrad_edu.autograd.tensor import Tensor

Read = tuple[Any, ...]  # a function and its arguments, such as (getattr, net, "training")
_GONE = (AttributeError, LookupError, ValueError)  # what reading a deleted variable raises
_LIBRARIES = {"tinygrad_edu", *sys.stdlib_module_names}  # their globals hold no weights
_DEPTH = 4  # how far to look into other things than modules, from a function or a module


class Captures:
    """Notices when a variable gets another tensor or module, or a module another setting."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.tensors: set[Tensor] = set()
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        seen, queue = {id(f)}, [(f, _DEPTH)]
        for owner, depth in queue:
            for read in _parts(owner):
                with suppress(*_GONE):
                    part = read[0](*read[1:])
                    is_setting = _is_module(owner) and isinstance(part, float | int | str)
                    if is_setting or _holds_weights(part):
                        self.watch(*read)
                    left = _DEPTH if _is_module(part) or type(part) is FunctionType else depth - 1
                    if isinstance(part, Tensor):
                        self.tensors.add(part)
                    elif left and id(part) not in seen:
                        seen.add(id(part))
                        queue.append((part, left))
        for tensor in self.tensors:  # freezing a weight changes net.parameters()
            self.watch(getattr, tensor, "_tracked")

    def watch(self, read: Callable[..., Any], *args: Any) -> None:
        """Remember what this call gives now."""
        call = partial(read, *args)
        self._watched.append((call, call()))

    def have_changed(self) -> bool:
        try:
            for call, value in self._watched:
                if call() is not value:
                    return True
        except _GONE:
            return True
        return False


def _is_module(x: Any) -> bool:
    return hasattr(type(x), "training")


def _holds_weights(x: Any) -> bool:
    """A tensor or a module, or a list or dict of them."""
    items = x.values() if type(x) is dict else x if type(x) in (list, tuple) else [x]
    first = next(iter(items), None)
    return isinstance(first, Tensor) or _is_module(first)


def _parts(x: Any) -> list[Read]:
    """How to read each thing that x refers to."""
    if isinstance(x, FunctionType):
        cells = [(getattr, cell, "cell_contents") for cell in x.__closure__ or ()]
        defaults = [(getattr, x, name) for name in ("__defaults__", "__kwdefaults__")]
        package = (x.__module__ or "").partition(".")[0]
        is_library = package in _LIBRARIES or "site-packages" in x.__code__.co_filename
        names = () if is_library else set(_global_names(x.__code__))
        return [*cells, *defaults, *((getitem, x.__globals__, name) for name in names)]
    if isinstance(x, MethodType | partial):
        return [(getattr, x, name) for name in ("__self__", "__func__", "func", "args", "keywords")]
    if type(x) in (list, tuple, dict):
        if len(x) > 100 and not _holds_weights(x):  # data
            return []
        keys = x if type(x) is dict else range(-1, len(x))  # -1 notices an appended layer
        return [(getitem, x, key) for key in keys]
    if isinstance(x, type | ModuleType):
        return []
    names = {*getattr(x, "__dict__", ()), *(["training"] if _is_module(x) else [])}
    return [(getattr, x, name) for name in names]


def _global_names(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _global_names(step.argval)
