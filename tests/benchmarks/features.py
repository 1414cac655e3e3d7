"""Every other feature beside its fastest peer: `python -m tests.benchmarks.features [words]`.

Each runs at a small size and at a large one, and ours also at a tenth of the large one, to show
how it grows. A feature's code is text, so that each process imports its own engine only.
"""

import statistics
import sys
import time
import timeit
import warnings
from functools import cache

from tests.benchmarks.timing import REST, header, processes, row

DATA = """
import numpy as np
rng = np.random.default_rng(0)
A, B = rng.uniform(0.5, 1.5, (2, n, 20))
v, index = rng.uniform(0.5, 1.5, n), rng.integers(n, size=n)
labels, guesses = rng.integers(5, size=(2, n))
M = rng.normal(size=(20, 20)) / 4
"""
SETUP = {
    "ours": """
import tinygrad_edu as tg
xp, leaf, const = tg, lambda x: tg.Tensor(x, requires_grad=True), tg.Tensor
cat, rows = tg.concatenate, tg.stack
""",
    "PyTorch": """
import torch
xp, leaf, const = torch, lambda x: torch.tensor(x, requires_grad=True), torch.tensor
cat, rows, F = torch.cat, torch.stack, torch.nn.functional
""",
    "JAX": """
import jax, jax.numpy as xp
jax.config.update("jax_enable_x64", True)
leaf = const = xp.asarray
""",
    "scikit-learn": "import sklearn.metrics as sk, sklearn.linear_model, sklearn.preprocessing",
    "NumPy": "",
}
TENSORS = "a, b, m, x, c = leaf(A), leaf(B), leaf(M), leaf(v), const(M)"
PLOT = "from matplotlib.figure import Figure; import io; new = lambda: Figure().subplots()"
DRAW = ".figure.savefig(io.BytesIO())"
SIZES = 8, 20_000


def op(ours, theirs=None, sizes=SIZES):
    """Forward and backward, beside PyTorch. `a` and `b` are n x 20."""
    passes = "a.grad = b.grad = m.grad = x.grad = None; ({}).sum().backward()"
    peer = theirs or ours.replace("tg.", "xp.").replace("np.", "xp.")
    return sizes, TENSORS, passes.format(ours), {"PyTorch": passes.format(peer)}


def derivative(f, ours, torch, jax, sizes):
    peers = {"PyTorch": torch, "JAX": f"jax.block_until_ready({jax})"}
    return sizes, f"c, x = const(A), const(v); f = lambda x: {f}", ours, peers


def plain(ours, peer, theirs, setup="", sizes=(100, 200_000)):
    return sizes, setup, ours, {peer: theirs}


SEPARABLE = "t = A[:, 0] > 1; X = A + t[:, None] * np.eye(20)[0] / 10"
PERCEPTRON = "sklearn.linear_model.Perceptron(max_iter=5, tol=None, shuffle=False).fit"
FEATURES = {
    "a * b + a": op("a * b + a"),
    "a / b": op("a / b"),
    "a ** 2": op("a**2"),
    "a ** b": op("a**b"),
    "broadcasting": op("a * b[0] + b[:, :1]"),
    "a @ m": op("a @ m"),
    **{f"tg.{f}": op(f"tg.{f}(a)") for f in ("exp", "log", "sqrt", "sin", "tanh", "sigmoid")},
    **{f"np.{f}": op(f"np.{f}(a)") for f in ("exp", "abs", "sum")},
    "relu": op("(a - 1).relu()"),
    "softplus": op("tg.softplus(a)", "F.softplus(a)"),
    "maximum": op("tg.maximum(a, b)"),
    "clip": op("np.clip(a, 0.8, 1.2)"),
    "where": op("tg.where(a > b, a * a, b)"),
    **{f: op(f"a.{f}(1)") for f in ("mean", "prod", "std", "cumsum", "logsumexp")},
    **{f: op(f"a.{f}(1) * b") for f in ("softmax", "log_softmax")},
    "max": op("a.max(1)", "a.amax(1)"),
    "norm": op("np.linalg.norm(a)"),
    "reshape and .T": op("a.T.reshape(-1)"),
    "slices": op("a[1:, ::2]"),
    "integer index": op("a[index]"),
    "two integer indices": op("a[index, labels]"),
    "mask index": op("a[a > 1]"),
    "einsum": op('tg.einsum("ij,jk,ik->i", a, m, b)'),
    "outer": op("tg.outer(x, m[0])"),
    "concatenate n pieces": (
        (8, 5000), "pieces = [leaf(row) for row in A]", "cat(pieces).sum().backward()",
        {"PyTorch": "cat(pieces).sum().backward()"},
    ),
    "a loop over rows": op("rows([r * r for r in a])", sizes=(8, 5000)),
    "grad": derivative(
        "xp.sum(xp.tanh(x @ c) ** 2)", "tg.grad(f)(v)", "torch.func.grad(f)(x)",
        "jax.grad(f)(x)", SIZES,
    ),
    "jvp": derivative(
        "xp.tanh(x @ c)", "tg.jvp(f, (v,), (v,))", "torch.func.jvp(f, (x,), (x,))",
        "jax.jvp(f, (x,), (x,))", SIZES,
    ),
    "jacobian": derivative(
        "xp.tanh(c @ (x @ c)) * x", "tg.jacobian(f)(v)", "torch.func.jacrev(f)(x)",
        "jax.jacrev(f)(x)", (8, 500),
    ),
    "hessian": derivative(
        "xp.sum(xp.tanh(x @ c / n) ** 2)", "tg.hessian(f)(v)", "torch.func.hessian(f)(x)",
        "jax.hessian(f)(x)", (8, 500),
    ),
    "gradcheck": (
        (2, 50), "a = leaf(A); f = lambda a: xp.tanh(a * a)", "tg.verify.gradcheck(f, A)",
        {"PyTorch": "torch.autograd.gradcheck(f, a)"},
    ),
    "a traced gradient": (
        SIZES, "f = lambda M, A: xp.sum(xp.tanh(A @ M) ** 2); a, m = const(A), const(M)\n"
        "g = tg.trace(tg.grad(f), M, A) if 'tg' in dir() else jax.jit(jax.grad(f))", "g(M, A)",
        {"JAX": "g(m, a).block_until_ready()"},
    ),
    "predict": plain(
        "net.predict(X)", "NumPy", "e = np.exp(np.tanh(X @ V + 1) @ W + 1); e / e.sum(1)[:, None]",
        "X, V, W = A[:, :2].copy(), M[:2, :10].copy(), M[:10, :5].copy()\n"
        "if 'tg' in dir(): net = tg.nn.MLP([2, 10, 5], 'tanh', 'softmax')", (500, 500_000),
    ),
    "perceptron, separable": plain(
        "tg.Perceptron(epochs=5).fit(X, t)", "scikit-learn", f"{PERCEPTRON}(X, t)", SEPARABLE
    ),
    "perceptron, overlapping": plain(
        "tg.Perceptron(epochs=5).fit(A, t)", "scikit-learn", f"{PERCEPTRON}(A, t)",
        "t = A[:, 0] + B[:, 0] / 2 > 1.5", (100, 20_000),
    ),
    "confusion_matrix": plain(
        "tg.metrics.confusion_matrix(labels, guesses)", "scikit-learn",
        "sk.confusion_matrix(labels, guesses)",
    ),
    "f_score": plain(
        "tg.metrics.f_score(labels, guesses, average='macro')", "scikit-learn",
        "sk.f1_score(labels, guesses, average='macro')",
    ),
    "StandardScaler": plain(
        "tg.data.StandardScaler().fit_transform(A)", "scikit-learn",
        "sklearn.preprocessing.StandardScaler().fit_transform(A)",
    ),
    "plot_confusion_matrix": plain(
        f"tg.viz.plot_confusion_matrix(labels, guesses, new()){DRAW}", "scikit-learn",
        f"sk.ConfusionMatrixDisplay.from_predictions(labels, guesses, ax=new()).ax_{DRAW}", PLOT,
    ),
    "plot_decision_regions": plain(
        f"tg.viz.plot_decision_regions(model, X, labels, new()){DRAW}", "scikit-learn",
        "ax = Display.from_estimator(model, X, grid_resolution=500, response_method='predict', "
        f"ax=new()).ax_; ax.scatter(*X.T, c=labels); ax{DRAW}",
        f"{PLOT}\nfrom sklearn.inspection import DecisionBoundaryDisplay as Display\n"
        "from sklearn.linear_model import LogisticRegression\n"
        "X = A[:, :2] + labels[:, None]; model = LogisticRegression().fit(X, labels)",
        (100, 10_000),
    ),
}  # fmt: skip


@cache
def timer(engine, name, n):
    warnings.simplefilter("ignore")
    _, setup, ours, peers = FEATURES[name]
    namespace = {"n": n}
    exec(f"{DATA}\n{SETUP[engine]}\n{setup}", namespace)
    found = timeit.Timer(peers.get(engine, ours), "import gc; gc.enable()", globals=namespace)
    found.timeit(1)
    return found, max(1, int(0.02 / found.timeit(1)))


def microseconds(engine, name, n):
    found, number = timer(engine, name, n)
    return statistics.median(found.repeat(3, number)) / number * 1e6


def main():
    sides = ["small, us", "peer", "ratio", "large, us", "peer", "ratio"]
    header("feature", "n", *sides, "fastest peer", "growth at 10 n")
    with processes(SETUP) as call:
        for name, (sizes, _, _, peers) in FEATURES.items():
            if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
                continue
            times = {}
            for engine in ["ours", *peers]:
                time.sleep(REST)
                ns = [*sizes, sizes[1] // 10] if engine == "ours" else sizes
                times[engine] = [call(engine, microseconds, engine, name, n) for n in ns]
                call(engine, forget)
            ours, cells, fastest = times.pop("ours"), [], []
            for i in range(2):
                best, peer = min((seen[i], peer) for peer, seen in times.items())
                cells, fastest = [*cells, ours[i], best, ours[i] / best], [*fastest, peer]
            n = ", ".join(f"{size:,}" for size in sizes)
            row(name, n, *cells, ", ".join(dict.fromkeys(fastest)), ours[1] / ours[2])


def forget():
    timer.cache_clear()


if __name__ == "__main__":
    main()
