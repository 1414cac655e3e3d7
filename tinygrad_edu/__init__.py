"""An autograd engine for people who learn and teach neural networks.

>>> import tinygrad_edu as tg
>>> x = tg.Tensor([1.0, 2.0], requires_grad=True)
>>> tg.sum(x * x).backward()
>>> x.grad
array([2., 4.])
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinygrad_edu import linalg
from tinygrad_edu.autograd.anomaly import detect_anomaly
from tinygrad_edu.autograd.functional import (
    grad,
    gradients,
    hessian,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)  # fmt: skip
from tinygrad_edu.autograd.mode import no_grad
from tinygrad_edu.autograd.ops.activations import (
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
    step,
    tanh,
)  # fmt: skip
from tinygrad_edu.autograd.ops.arithmetic import (
    abs,
    add,
    cos,
    divide,
    exp,
    expm1,
    floor_divide,
    identity,
    log,
    log1p,
    multiply,
    negative,
    power,
    remainder,
    sign,
    sin,
    sqrt,
    square,
    subtract,
    tan,
)  # fmt: skip
from tinygrad_edu.autograd.ops.products import dot, einsum, matmul, outer
from tinygrad_edu.autograd.ops.queries import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equal,
)  # fmt: skip
from tinygrad_edu.autograd.ops.reductions import cumsum, max, mean, min, norm, prod, std, sum, var
from tinygrad_edu.autograd.ops.selection import clip, maximum, minimum, where
from tinygrad_edu.autograd.ops.shapes import (
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    hstack,
    ravel,
    reshape,
    squeeze,
    stack,
    swapaxes,
    transpose,
    vstack,
)  # fmt: skip
from tinygrad_edu.autograd.primitive import primitive
from tinygrad_edu.autograd.tensor import Tensor

# The rest loads on first use, so that importing the package costs little more than NumPy.
_MODULES = ("data", "decision", "estimators", "metrics", "nn", "optim", "testing", "verify", "viz")
_NAMES = {"fit": "training", "sweep": "training", "trace": "compiler", "Perceptron": "perceptron"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _NAMES:
        return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_NAMES})
