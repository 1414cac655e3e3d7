"""What the engine does besides computing: switches that each thread has its own copy of."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Mode:
    recording: bool = True  # ops on tracked tensors add to the graph
    nested: bool = False  # an outer `grad` will differentiate what is computed here
    find_nan: bool = False  # inside `detect_anomaly`
    tracer: Any = None  # inside `tg.trace`: a function that applies each op in our place
    outer: Any = None  # the mode to go back to


_mode = ContextVar("mode", default=Mode())  # noqa: B039  (a Mode is immutable)
current_mode = _mode.get


class switched(ContextDecorator):
    """Changes some of the switches for the length of a block, or of a decorated function."""

    def __init__(self, **switches: Any) -> None:
        self.switches = switches

    def __enter__(self) -> None:
        mode = current_mode()
        _mode.set(replace(mode, outer=mode, **self.switches))

    def __exit__(self, *exception: object) -> None:
        _mode.set(current_mode().outer)


@overload
def no_grad() -> switched: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Any = None) -> Any:
    """Stop recording in this thread: `with tg.no_grad():`, or `@tg.no_grad()` on a function."""
    block = switched(recording=False)
    return block if function is None else block(function)


def refuse_while_tracing(action: str) -> None:
    """A replay repeats ops only, so whatever else touches a value would go stale."""
    if current_mode().tracer:
        raise TypeError(
            f"Cannot {action} inside tg.trace: the program would keep what happened at the "
            "example's values, and be wrong at any others. Use tg.where in place of `if`, and "
            "return tensors in place of reading or changing them."
        )
