"""Validation accuracy of `fit`'s defaults on the course's 2024 data, over ten runs."""

import tinygrad_edu as tg


def accuracy(seed, classes, hidden):
    data = tg.data.in3050(2024, binary=classes == 2)
    scale = tg.data.StandardScaler().fit(data.X_train).transform
    outputs, output = (1, "sigmoid") if classes == 2 else (classes, "softmax")
    net = tg.nn.MLP([2, 10, outputs], hidden, output, seed=seed)
    tg.fit(net, scale(data.X_train), data.t_train)
    predicted = tg.decision.decide(net.predict(scale(data.X_val))).classes
    return tg.metrics.accuracy(data.t_val, predicted)


if __name__ == "__main__":
    for classes in 2, 5:
        print(tg.sweep(accuracy, {"classes": classes, "hidden": ["tanh", "sigmoid"]}, runs=10))
