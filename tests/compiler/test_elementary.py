"""The vector versions of exp, log and tanh against NumPy."""

import ctypes

import numpy as np
import pytest
from llvmlite import ir

from tinygrad_edu.compiler.native import cache, elementary
from tinygrad_edu.compiler.native.plan import Place
from tinygrad_edu.compiler.native.vectors import Code

SIZE = 4096


def compiled(name, x):
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.PointerType()]), "entry")
    code = Code(ir.IRBuilder(function.append_basic_block()), function.args[0], x.dtype)
    place = Place.dense(0, (1, len(x)))
    for j, width in code.steps(len(x), code.lanes):
        code.store(place, 0, j, getattr(elementary, name)(code.load(place, 0, j, width)))
    code.builder.ret_void()
    y = x.copy()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(cache.load(str(module), module.__str__))(y.ctypes.data)
    return y


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh"])
def test_within_four_ulps(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    wide = rng.uniform(np.log(info.tiny) + 2, np.log(info.max) - 0.01, SIZE)
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 800, -800, info.max, -info.max]
    x = np.concatenate([special, wide, np.exp(wide), -np.exp(wide), rng.normal(size=SIZE)])
    x = x.astype(dtype)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    y, is_finite = compiled(name, x), np.isfinite(exact)
    np.testing.assert_array_equal(y[~is_finite], exact[~is_finite])
    y, exact = y[is_finite], exact[is_finite]
    flushed = 3 * info.tiny if name == "exp" else 0
    assert np.all(np.abs(y - exact) <= np.maximum(4 * np.spacing(np.abs(exact)), flushed))
