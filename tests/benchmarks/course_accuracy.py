"""Validation accuracy of `fit` on the course's 2024 data, as means of ten runs."""

import tinygrad_edu as tg
from tinygrad_edu.tables import Table

SETTINGS = [{}, {"patience": 50}, {"lr": 0.1, "momentum": 0.9}, {"lr": 1, "momentum": 0.9}]


def accuracy(seed, classes, hidden, nodes, **settings):
    data = tg.data.in3050(2024, binary=classes == 2)
    scale = tg.data.StandardScaler().fit(data.X_train).transform
    X_val = scale(data.X_val)
    outputs, output = (1, "sigmoid") if classes == 2 else (classes, "softmax")
    net = tg.nn.MLP([2, nodes, outputs], hidden, output, seed=seed)
    tg.fit(net, scale(data.X_train), data.t_train, validation=(X_val, data.t_val), **settings)
    return tg.metrics.accuracy(data.t_val, tg.decision.decide(net.predict(X_val)).classes)


def row(hidden, nodes):
    cells = [f"{nodes} {hidden}"]
    for settings in SETTINGS:
        result = tg.sweep(
            accuracy, {"classes": [2, 5], "hidden": hidden, "nodes": nodes} | settings
        )
        cells.append(" / ".join(f"{each['mean']:.3f}" for each in result.rows))
    return cells


if __name__ == "__main__":
    rows = [row(hidden, nodes) for hidden in ("sigmoid", "tanh") for nodes in (6, 10, 20)]
    print(Table(["hidden layer", *SETTINGS], rows, note="Two classes / five classes."))
