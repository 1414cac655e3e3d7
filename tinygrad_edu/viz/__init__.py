"""Pictures of graphs and networks, walk-throughs of backpropagation, and plots.

Nothing here changes a weight or a gradient. Each plot takes a matplotlib `ax` and returns it.
"""

from tinygrad_edu.viz.exercise import explain_step
from tinygrad_edu.viz.graph import draw
from tinygrad_edu.viz.narration import explain
from tinygrad_edu.viz.network import draw_network
from tinygrad_edu.viz.picture import Picture
from tinygrad_edu.viz.plots import plot_activations, plot_confusion_matrix, plot_history, plot_sweep
from tinygrad_edu.viz.regions import plot_decision_regions
from tinygrad_edu.viz.walkthrough import Walkthrough

__all__ = [
    "Picture",
    "Walkthrough",
    "draw",
    "draw_network",
    "explain",
    "explain_step",
    "plot_activations",
    "plot_confusion_matrix",
    "plot_decision_regions",
    "plot_history",
    "plot_sweep",
]
