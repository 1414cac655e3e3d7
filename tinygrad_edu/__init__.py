"""An autograd engine for people who learn and teach neural networks."""
