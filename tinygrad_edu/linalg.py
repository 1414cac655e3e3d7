"""`tg.linalg.norm`, where NumPy keeps it."""

from tinygrad_edu.autograd.ops.reductions import norm

__all__ = ["norm"]
