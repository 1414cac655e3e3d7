"""Training one network with `fit`, and many with `sweep`."""

from tinygrad_edu.training.fitting import fit
from tinygrad_edu.training.history import DivergenceError, History

__all__ = ["DivergenceError", "History", "fit"]
