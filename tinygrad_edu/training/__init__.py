"""Training one network with `fit`, and many with `sweep`."""

from tinygrad_edu.training.fitting import fit
from tinygrad_edu.training.history import DivergenceError, History
from tinygrad_edu.training.sweeping import SweepResult, sweep

__all__ = ["DivergenceError", "History", "SweepResult", "fit", "sweep"]
