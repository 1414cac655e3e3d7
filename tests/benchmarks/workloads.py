"""The networks that the training benchmarks time, with their data and starting weights."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

LR = 0.01


@dataclass(frozen=True)
class Workload:
    """One step is forward, backward and a plain SGD update, with the mean loss over a batch."""

    sizes: tuple
    batch: int
    batches: int = 1  # in an epoch
    hidden: str = "sigmoid"
    output: str = "softmax"  # with its own loss: a cross-entropy, or the squared error
    dtype: str = "float64"

    def data(self):
        rng = np.random.default_rng(0)
        n, outputs = self.batch * self.batches, self.sizes[-1]
        X = rng.normal(size=(n, self.sizes[0]))
        Z = X @ rng.normal(size=(self.sizes[0], outputs)) / np.sqrt(self.sizes[0])
        Z += rng.normal(size=Z.shape)
        T = {"softmax": np.eye(outputs)[Z.argmax(1)], "sigmoid": Z > 0}.get(self.output, Z)
        return X.astype(self.dtype), T.astype(self.dtype)

    def batch_list(self):
        return list(zip(*(np.split(x, self.batches) for x in self.data()), strict=True))

    def weights(self):
        """W1, b1, W2, b2, ..."""
        rng = np.random.default_rng(1)
        return [
            (rng.uniform(-1, 1, shape) / np.sqrt(m)).astype(self.dtype)
            for m, n in pairwise(self.sizes)
            for shape in ((m, n), (n,))
        ]

    def __str__(self):
        kind = [f"{self.hidden}/{self.output}"] * (
            (self.hidden, self.output) != ("sigmoid", "softmax")
        )
        dtype = [self.dtype] * (self.dtype != "float64")
        return ", ".join(["-".join(map(str, self.sizes)), str(self.batch), *kind, *dtype])


WORKLOADS = {
    "xor": Workload((2, 4, 2), 4),
    "iris": Workload((4, 16, 3), 1, 150),
    "blobs": Workload((2, 10, 5), 1000),
    "digits": Workload((64, 64, 10), 32, 56),
    "mnist": Workload((784, 128, 10), 128, 20),
    "wide": Workload((784, 1024, 1024, 10), 256, 4),
    "cubic": Workload((1, 8, 1), 101, 1, "tanh", "identity"),
    "binary": Workload((2, 6, 1), 50, 20, "sigmoid", "sigmoid"),
    "deep": Workload((8, 24, 24, 24, 4), 16, 30, "relu"),
    "wine": Workload((13, 30, 3), 10, 18, "tanh", dtype="float32"),
    "cancer": Workload((30, 50, 1), 200, 3, "relu", "sigmoid"),
    "online": Workload((10, 32, 2), 1, 100, "relu", "identity"),
    "tiny": Workload((1, 3, 1), 1, 101, "sigmoid", "identity"),
}
