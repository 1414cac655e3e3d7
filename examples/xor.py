"""Exclusive or: no line separates it, so it takes a hidden layer with a non-linear activation.

Writes xor.png.
"""

import warnings

from matplotlib.figure import Figure

import tinygrad_edu as tg

X, t = tg.data.xor()

with warnings.catch_warnings(record=True) as complaints:
    warnings.simplefilter("always")
    tg.Perceptron().fit(X, t)
print(complaints[0].message)

# Set by hand, with step functions: "or" and "and" in the hidden layer, then "or, but not and".
V, W = [[0.5, 1.5], [1, 1], [1, 1]], [[0.5], [1], [-1]]
by_hand = tg.nn.MLP.from_matrices([V, W], bias_input=-1, hidden="step", output="step")
print("Weights set by hand:", by_hand.predict(X).ravel())

# No gradient gets through a step, so a network that learns uses a smooth activation.
net = tg.nn.MLP([2, 4, 1], hidden="sigmoid", output="sigmoid", seed=0)
tg.fit(net, X, t, lr=1.0, momentum=0.9, epochs=500)
print("Learned weights:    ", net.predict(X).ravel().round(2))


def accuracy(seed, hidden, nodes):
    net = tg.nn.MLP([2, nodes, 1], hidden=hidden, output="sigmoid", seed=seed)
    return tg.fit(net, X, t, lr=1.0, momentum=0.9, epochs=300).train_accuracy[-1]


# The loss is not convex: with two hidden nodes, some starts end in a local minimum.
print("\nAccuracy over restarts")
grid = [{"hidden": "identity", "nodes": 4}, {"hidden": "sigmoid", "nodes": [2, 4]}]
print(tg.sweep(accuracy, grid, runs=5))

figure = Figure(figsize=(5, 4), layout="constrained")
tg.viz.plot_decision_regions(net, X, t, figure.subplots())
figure.savefig("xor.png")
