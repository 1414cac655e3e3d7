"""The engine. Read `tensor.py`, `op.py` and `backward.py` first; `ops/` is the table of ops."""

# Importing a module of ops declares them.
from tinygrad_edu.autograd.ops import (  # noqa: F401
    activations,
    arithmetic,
    indexing,
    products,
    queries,
    reductions,
    selection,
    shapes,
)
