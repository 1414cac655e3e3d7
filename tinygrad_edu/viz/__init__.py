"""Pictures of graphs and networks, walk-throughs of backpropagation, and plots."""

from tinygrad_edu.viz.exercise import explain_step
from tinygrad_edu.viz.graph import draw
from tinygrad_edu.viz.narration import explain
from tinygrad_edu.viz.network import draw_network
from tinygrad_edu.viz.picture import Picture
from tinygrad_edu.viz.walkthrough import Walkthrough

__all__ = ["Picture", "Walkthrough", "draw", "draw_network", "explain", "explain_step"]
