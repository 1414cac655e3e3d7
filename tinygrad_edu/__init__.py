"""An autograd engine for people who learn and teach neural networks.

>>> import tinygrad_edu as tg
>>> x = tg.Tensor([1.0, 2.0], requires_grad=True)
>>> tg.sum(x * x).backward()
>>> x.grad
array([2., 4.])
"""

from importlib import import_module
from typing import TYPE_CHECKING

# fmt: off
# isort: off
from tinygrad_edu import linalg
from tinygrad_edu.autograd.anomaly import detect_anomaly
from tinygrad_edu.autograd.functional import (
    grad, gradients, hessian, jacobian, jvp, value_and_grad, vjp,
)
from tinygrad_edu.autograd.mode import no_grad
from tinygrad_edu.autograd.ops.activations import (
    leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus, step, tanh,
)
from tinygrad_edu.autograd.ops.arithmetic import (
    abs, add, cos, divide, exp, expm1, floor_divide, identity, log, log1p, multiply, negative,
    power, remainder, sign, sin, sqrt, square, subtract, tan,
)
from tinygrad_edu.autograd.ops.prod import prod
from tinygrad_edu.autograd.ops.products import dot, einsum, matmul, outer
from tinygrad_edu.autograd.ops.queries import (
    equal, greater, greater_equal, less, less_equal, not_equal,
)
from tinygrad_edu.autograd.ops.reductions import cumsum, max, mean, min, norm, std, sum, var
from tinygrad_edu.autograd.ops.selection import clip, maximum, minimum, where
from tinygrad_edu.autograd.ops.shapes import (
    broadcast_to, concatenate, expand_dims, flip, hstack, ravel, reshape, squeeze, stack, swapaxes,
    transpose, vstack,
)
from tinygrad_edu.autograd.primitive import primitive
from tinygrad_edu.autograd.tensor import Tensor
# isort: on

# `estimators` and `testing` are left out, as they need extras.
__all__ = [
    "Perceptron", "Tensor", "abs", "add", "broadcast_to", "clip", "concatenate", "cos", "cumsum",
    "data", "decision", "detect_anomaly", "divide", "dot", "einsum", "equal", "exp", "expand_dims",
    "expm1", "fit", "flip", "floor_divide", "grad", "gradients", "greater", "greater_equal",
    "hessian", "hstack", "identity", "jacobian", "jvp", "leaky_relu", "less", "less_equal",
    "linalg", "log", "log1p", "log_softmax", "logsumexp", "matmul", "max", "maximum", "mean",
    "metrics", "min", "minimum", "multiply", "negative", "nn", "no_grad", "norm", "not_equal",
    "optim", "outer", "power", "primitive", "prod", "ravel", "relu", "remainder", "reshape",
    "sigmoid", "sign", "sin", "softmax", "softplus", "sqrt", "square", "squeeze", "stack", "std",
    "step", "subtract", "sum", "swapaxes", "sweep", "tan", "tanh", "trace", "training",
    "transpose", "value_and_grad", "var", "verify", "viz", "vjp", "vstack", "where",
]
# fmt: on

# The rest loads on first use, so that importing the package costs little more than NumPy.
_NAMES = {"fit": "training", "sweep": "training", "trace": "compiler", "Perceptron": "perceptron"}
_OTHER_MODULES = ("estimators", "testing", "compiler", "perceptron")

if TYPE_CHECKING:
    from tinygrad_edu import data, decision, metrics, nn, optim, training, verify, viz
    from tinygrad_edu import estimators as estimators
    from tinygrad_edu import testing as testing
    from tinygrad_edu.compiler import trace
    from tinygrad_edu.perceptron import Perceptron
    from tinygrad_edu.training import fit, sweep
else:

    def __getattr__(name: str) -> object:
        if name in _NAMES:
            return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)
        if name in __all__ or name in _OTHER_MODULES:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
