"""What `fit` asks of a back end, and which one it gets."""

from __future__ import annotations

from typing import Any, Protocol

from tinygrad_edu.inputs import Array
from tinygrad_edu.training.eager import EagerRunner
from tinygrad_edu.training.job import Job

BACKENDS = ("auto", "eager", "numpy", "native")


class Runner(Protocol):
    """Runs epochs. Each call to `run` goes on from the last epoch of the call before."""

    name: str
    span: int  # the most epochs that the next call should run

    def run(self, epochs: int, orders: Array | None) -> Array:
        """Train, taking the items of epoch i in the order `orders[i]`, or else as they stand.

        Each epoch gives a row: the training loss and accuracy, the validation loss and accuracy,
        and 1 if all weights are finite. A figure that the job does not have may be anything.
        """

    def weights_after(self, i: int) -> list[Any]:
        """The values of `optimizer.params` after epoch i of the last call, to keep."""

    def finish(self, i: int) -> None:
        """Leave the network and the optimizer as they were after epoch i of the last call.

        It is called once, at the end. -1 means before that call, which Ctrl-C may have cut short.
        """


def choose(job: Job, backend: str, epochs: int) -> Runner:
    """The runner for a job."""
    if backend not in BACKENDS:
        raise ValueError(f"Unknown backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    return EagerRunner(job)
