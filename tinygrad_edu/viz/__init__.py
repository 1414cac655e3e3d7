"""Pictures of graphs and networks, walk-throughs of backpropagation, and plots."""

from tinygrad_edu.viz.graph import draw
from tinygrad_edu.viz.picture import Picture

__all__ = ["Picture", "draw"]
