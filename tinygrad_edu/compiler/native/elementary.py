"""exp, log and tanh on vectors, exact to a few units in the last place.

The C library's versions take one number at a time, and would use most of a step's time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tinygrad_edu.compiler.native.vectors import Vector

# ln 2 in two parts. The first is short, so that n times it is exact.
LN2_HIGH, LN2_LOW = 355 / 512, -2.1219444005469058277e-4


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's scheme on the even and the odd terms, which need not wait for each other."""
    even, odd = (
        reduce(lambda total, c: total * (x * x) + c, part[-2::-1], x.like(part[-1]))
        for part in (coefficients[::2], coefficients[1::2])
    )
    return even + odd * x


@cache
def _exp_series(terms: int) -> list[float]:
    """(exp(r) - 1 - r) / r² for |r| ≤ 0.35. Cut as a Chebyshev series, it needs fewer terms."""
    taylor = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    shorter = taylor.convert(domain=[-0.35, 0.35], kind=Chebyshev).truncate(terms)
    return list(shorter.convert(kind=Polynomial).coef)


def _split_exp(x: Vector, shift: int = 0) -> tuple[Vector, Vector]:
    """(2^(n + shift), exp(r) - 1), where x = n ln 2 + r and |r| ≤ ln(2) / 2."""
    info = np.finfo(x.code.dtype)
    # Adding a huge number rounds n to an integer, and leaves it in the sum's last bits.
    huge = 1.5 * 2.0**info.nmant + (info.maxexp - 1) + shift
    rounded = x * (1 / math.log(2)) + huge
    n = rounded - huge
    r = x - n * LN2_HIGH - n * LN2_LOW
    series = _exp_series(10 if info.bits == 64 else 5)
    return rounded.bits(("shl", info.nmant)), r + (r * r) * _polynomial(r, series)


def exp(x: Vector) -> Vector:
    """Results below about three times the smallest normal number become 0."""
    info = np.finfo(x.code.dtype)
    x = x.at_least(info.minexp * math.log(2)).at_most((info.maxexp + 0.25) * math.log(2))
    half_scale, rest = _split_exp(x, shift=-1)  # the full scale might overflow by itself
    return 2 * (half_scale * rest + half_scale)


def expm1(x: Vector) -> Vector:
    """exp(x) - 1, with no cancellation near 0. It stops growing at 40, all that tanh needs."""
    scale, rest = _split_exp(x.at_least(-40).at_most(40))
    return scale * rest + (scale - 1)


def tanh(x: Vector) -> Vector:
    grown = expm1(2 * x)
    return grown / (grown + 2)


def log(x: Vector) -> Vector:
    """A subnormal x, which no loss passes, gives about the log of the smallest normal number."""
    info, integer = np.finfo(x.code.dtype), f"i{x.code.dtype.itemsize}"
    root_half, one, huge = np.array([0.5**0.5, 1, 2**info.nmant], info.dtype).view(integer).tolist()
    # x = m 2^n with m between √½ and √2, read off its bits. Then log m = 2 atanh(s).
    moved = x.bits(("add", one - root_half))
    n = moved.bits(("lshr", info.nmant), ("or_", huge)) - (2.0**info.nmant + info.maxexp - 1)
    m = moved.bits(("and_", 2**info.nmant - 1), ("add", root_half))
    s = (m - 1) / (m + 1)
    series = [2 / (2 * k + 1) for k in range(10 if info.bits == 64 else 5)]
    y = n * LN2_HIGH + (n * LN2_LOW + s * _polynomial(s * s, series))
    y = x.choose("<", math.inf, y, x)
    return x.choose("<=", 0, x.choose("==", 0, -math.inf, math.nan), y)


def log1p(x: Vector) -> Vector:
    rounded = 1 + x
    lost = x - (rounded - 1)  # what the rounding took from x
    return log(rounded) + lost.call("fabs").choose(">", 0, lost / rounded, 0)
