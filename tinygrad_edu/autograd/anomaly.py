"""`detect_anomaly`: stop at the first op that makes a NaN."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_edu.autograd.mode import switched


class AnomalyError(FloatingPointError, ValueError):
    """An op made a NaN inside `detect_anomaly`."""


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside this block, the first op to make a NaN, forward or backward, raises an error."""
    with switched(find_nan=True), np.errstate(invalid="ignore", divide="ignore"):
        yield


def check_forward(op_name: str, inputs: Sequence[Any], value: Any) -> None:
    if _has_nan(value):
        if any(_has_nan(x) for x in inputs):
            problem = "was given a NaN in the forward pass. Look for it in the data"
        else:
            problem = "made a NaN in the forward pass. Keep its inputs inside its domain"
        raise AnomalyError(f"{op_name} {problem}: {_describe(inputs)}")


def check_backward(node: Any, grad: Any) -> None:
    if grad is not None and _has_nan(grad):
        raise AnomalyError(
            f"{node.op.name} made a NaN in the backward pass. Its slope, or the gradient that "
            f"reached it, is infinite or undefined at: {_describe(node.inputs)}"
        )


def _has_nan(x: Any) -> bool:
    return bool(np.isnan(getattr(x, "_value", x)).any())


def _describe(inputs: Sequence[Any]) -> str:
    with np.printoptions(threshold=12, precision=4):
        return ", ".join(map(repr, inputs[:4]))
