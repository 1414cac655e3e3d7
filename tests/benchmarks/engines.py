"""The same training, written for each engine.

Each function takes a workload and returns `train(epochs)`, which starts from the workload's
weights and returns those that it reaches.
"""

import warnings
from functools import partial

import numpy as np

from tests.benchmarks.workloads import LR

LOSSES = {"softmax": "cross_entropy", "sigmoid": "binary_cross_entropy"}


def our_network(work):
    import tinygrad_edu as tg

    net = tg.nn.MLP(work.sizes, work.hidden, work.output, dtype=work.dtype)
    start = work.weights()

    def reset():
        for p, value in zip(net.parameters(), start, strict=True):
            p.data = value

    return tg, net, reset


def loop(work):
    """The loop that a user writes with net(x), a loss, backward() and step()."""
    tg, net, reset = our_network(work)
    loss_function = getattr(tg.nn, LOSSES.get(work.output, "squared_error"))
    optimizer, batches = tg.optim.SGD(net.parameters(), LR), work.batch_list()

    def train(epochs):
        reset()
        for _ in range(epochs):
            for X, T in batches:
                optimizer.zero_grad()
                loss = loss_function(net(X), T, reduction="mean")
                loss.backward()
                optimizer.step()
        return [p.numpy() for p in net.parameters()]

    return train


def fit(work, backend):
    """A whole call of `fit`, which also checks the data and records each epoch's scores."""
    tg, net, reset = our_network(work)
    X, T = work.data()

    def train(epochs):
        reset()
        settings = {"batch_size": work.batch, "shuffle": False, "progress": False}
        tg.fit(net, X, T, lr=LR, epochs=epochs, backend=backend, **settings)
        return [p.numpy() for p in net.parameters()]

    return train


def by_hand(work):
    """Backprop in NumPy, as a student writes it. It computes no loss."""
    batches, start = work.batch_list(), work.weights()

    def softmax(z):
        e = np.exp(z - z.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    functions = {
        "sigmoid": (lambda h: 1 / (1 + np.exp(-h)), lambda a: a * (1 - a)),
        "tanh": (np.tanh, lambda a: 1 - a * a),
        "relu": (lambda h: np.maximum(h, 0), lambda a: a > 0),
        "identity": (lambda z: z, None),
        "softmax": (softmax, None),
    }
    (g, slope), f = functions[work.hidden], functions[work.output][0]

    def train(epochs):
        weights = [w.copy() for w in start]
        layers = list(zip(weights[::2], weights[1::2], strict=True))
        for _ in range(epochs):
            for X, T in batches:
                inputs = [X]
                for W, b in layers[:-1]:
                    inputs.append(g(inputs[-1] @ W + b))
                delta = (f(inputs[-1] @ layers[-1][0] + layers[-1][1]) - T) / len(X)
                for W, b in reversed(layers):
                    a = inputs.pop()
                    dW, db = a.T @ delta, delta.sum(axis=0)
                    if inputs:
                        delta = delta @ W.T * slope(a)
                    W -= LR * dW
                    b -= LR * db
        return weights

    return train


def products(work):
    """The matrix products of a step and nothing else: the floor for large networks."""
    matrices = work.weights()[::2]
    values = [np.ones((work.batch, n), work.dtype) for n in work.sizes]
    results, grads = [x.copy() for x in values], [W.copy() for W in matrices]

    def train(epochs):
        for _ in range(epochs * work.batches):
            for i, W in enumerate(matrices):
                np.dot(values[i], W, out=results[i + 1])
                np.dot(values[i].T, values[i + 1], out=grads[i])
                if i:
                    np.dot(values[i + 1], W.T, out=results[i])

    return train


def pytorch(work):
    import torch
    import torch.nn.functional as F

    batches = [(torch.from_numpy(X), torch.from_numpy(T)) for X, T in work.batch_list()]
    g, start = getattr(torch, work.hidden), work.weights()
    if work.output == "softmax":  # class numbers are its fastest form of targets
        batches, loss_function = [(X, T.argmax(1)) for X, T in batches], F.cross_entropy
    else:
        own = F.binary_cross_entropy_with_logits if work.output == "sigmoid" else F.mse_loss
        scale = (1 if work.output == "sigmoid" else 0.5) * work.sizes[-1]
        loss_function = own if scale == 1 else lambda z, T: scale * own(z, T)

    def train(epochs):
        weights = [torch.tensor(w.T.copy(), requires_grad=True) for w in start]
        optimizer = torch.optim.SGD(weights, LR)
        for _ in range(epochs):
            for a, T in batches:
                optimizer.zero_grad()
                for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
                    a = g(F.linear(a, W, b))
                loss_function(F.linear(a, *weights[-2:]), T).backward()
                optimizer.step()
        return [w.detach().numpy().T for w in weights]

    return train


def _mean_loss(xp, work, weights, a, T):
    """For engines that mirror NumPy's functions in `xp`."""
    functions = {"sigmoid": lambda h: 1 / (1 + xp.exp(-h)), "relu": lambda h: xp.maximum(h, 0)}
    for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        a = functions.get(work.hidden, xp.tanh)(xp.matmul(a, W) + b)
    z = xp.matmul(a, weights[-2]) + weights[-1]
    if work.output == "softmax":
        return xp.sum(T * (xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True)) - z)) / len(T)
    if work.output == "sigmoid":
        return xp.sum(xp.log1p(xp.exp(z)) - T * z) / len(T)
    return xp.sum((z - T) ** 2) / (2 * len(T))


def _functional_loop(work, gradient):
    batches, start = work.batch_list(), work.weights()

    def train(epochs):
        weights = start
        for _ in range(epochs):
            for X, T in batches:
                grads = gradient(weights, X, T)
                weights = [w - LR * g for w, g in zip(weights, grads, strict=True)]
        return weights

    return train


def hips_autograd(work):
    import autograd
    import autograd.numpy as anp

    return _functional_loop(work, autograd.grad(partial(_mean_loss, anp, work)))


def mygrad(work):
    import mygrad as mg

    def gradient(weights, X, T):
        tensors = [mg.tensor(w, copy=False) for w in weights]
        _mean_loss(mg, work, tensors, X, T).backward()
        return [tensor.grad for tensor in tensors]

    return _functional_loop(work, gradient)


def scikit_learn(work):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    X, T = work.data()
    T = T.argmax(1) if work.output == "softmax" else T.squeeze()
    start = work.weights()
    model = (MLPRegressor if work.output == "identity" else MLPClassifier)(
        hidden_layer_sizes=work.sizes[1:-1],
        activation=work.hidden.replace("sigmoid", "logistic"),
        solver="sgd",
        alpha=0,
        batch_size=work.batch,
        learning_rate_init=LR,
        momentum=0,
        shuffle=False,
        n_iter_no_change=10**9,
        warm_start=True,
        max_iter=1,
    )
    warnings.simplefilter("ignore")
    model.fit(X, T)
    if model.n_outputs_ != work.sizes[-1]:  # it gives two classes one output: no weights to compare
        return lambda epochs: model.set_params(max_iter=epochs).fit(X, T) and None

    def train(epochs):
        model.coefs_, model.intercepts_ = ([w.copy() for w in start[i::2]] for i in (0, 1))
        model.set_params(max_iter=epochs).fit(X, T)
        return [w for pair in zip(model.coefs_, model.intercepts_, strict=True) for w in pair]

    return train


def jax(work, scan):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    g = {"tanh": jnp.tanh}.get(work.hidden) or getattr(jax.nn, work.hidden)
    start = [jnp.asarray(w) for w in work.weights()]
    Xs, Ts = (jnp.asarray(x).reshape(work.batches, work.batch, -1) for x in work.data())

    def loss(weights, a, T):
        for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            a = g(a @ W + b)
        z = a @ weights[-2] + weights[-1]
        if work.output == "softmax":
            return -jnp.sum(T * jax.nn.log_softmax(z)) / len(T)
        if work.output == "sigmoid":
            return jnp.sum(jax.nn.softplus(z) - T * z) / len(T)
        return jnp.sum((z - T) ** 2) / (2 * len(T))

    @jax.jit
    def step(weights, batch):
        grads = jax.grad(loss)(weights, *batch)
        return [w - LR * g for w, g in zip(weights, grads, strict=True)], None

    @jax.jit
    def scanned(weights, epochs, data):
        return jax.lax.fori_loop(0, epochs, lambda _, w: jax.lax.scan(step, w, data)[0], weights)

    batches = list(zip(Xs, Ts, strict=True))

    def train(epochs):
        weights = scanned(start, epochs, (Xs, Ts)) if scan else start
        for _ in range(0 if scan else epochs):
            for batch in batches:
                weights = step(weights, batch)[0]
        return [np.asarray(w) for w in weights]

    return train


ENGINES = {
    "loop": loop,
    "eager": partial(fit, backend="eager"),
    "numpy": partial(fit, backend="numpy"),
    "native": partial(fit, backend="native"),
    "pytorch": pytorch,
    "jax-jit": partial(jax, scan=False),
    "jax-scan": partial(jax, scan=True),
    "by-hand": by_hand,
    "sklearn": scikit_learn,
    "mygrad": mygrad,
    "autograd": hips_autograd,
    "products": products,
}
