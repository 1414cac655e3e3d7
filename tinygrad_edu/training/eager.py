"""The plain training loop: forward, backward and a step, for each batch of each epoch."""

from __future__ import annotations

import math
from time import perf_counter
from typing import Any

import numpy as np

from tinygrad_edu.inputs import Array
from tinygrad_edu.nn.module import predicting
from tinygrad_edu.training.job import Items, Job
from tinygrad_edu.training.optimizers import Snapshot

_VALIDATION_ROWS = 1024  # at a time, unless a batch is larger
_CALL_SECONDS, _CALL_EPOCHS = 0.01, 64


class EagerRunner:
    """Trains any module, with the engine that a hand-written loop uses."""

    name = "eager"

    def __init__(self, job: Job) -> None:
        self.job, self.span = job, 1
        self.training = Items(job.X, job.T, job.weights)
        self.snapshots = [Snapshot.of(job.optimizer)]  # before the last call, and after each epoch

    def run(self, epochs: int, orders: Array | None) -> Array:
        job, start = self.job, perf_counter()
        rows = np.full((epochs, 5), np.nan)
        del self.snapshots[:-1]
        try:
            for i in range(epochs):
                order = None if orders is None else orders[i]
                rows[i, :2] = loss, _ = self._pass(self.training, job.batch_size, order, learn=True)
                if job.validation is not None:
                    with predicting():
                        size = max(job.batch_size, _VALIDATION_ROWS)
                        rows[i, 2:4] = self._pass(job.validation, size, None, learn=False)
                self.snapshots.append(Snapshot.of(job.optimizer))
                if not math.isfinite(loss):
                    break
        except KeyboardInterrupt:
            del self.snapshots[:-1]  # so that finish(-1) keeps every whole epoch
            raise
        rows[:, 4] = 1
        # A weight that is not finite never recovers, so the last epoch usually tells all.
        for i in reversed(range(len(self.snapshots) - 1)):
            if all(np.isfinite(value).all() for value in self.weights_after(i)):
                break
            rows[i, 4] = 0
        if not job.stops_early:  # tiny epochs share the cost of a call; the results are the same
            quick = perf_counter() - start < _CALL_SECONDS
            self.span = min(2 * epochs, _CALL_EPOCHS) if quick else max(epochs // 2, 1)
        return rows

    def _pass(self, items: Items, size: int, order: Array | None, learn: bool) -> tuple[Any, Any]:
        """The loss and the accuracy over one pass through the items."""
        job, n = self.job, len(items.X)
        is_mean = job.reduction == "mean"
        total, right = 0.0, 0
        for start in range(0, n, size):
            X, T, weights = items if size >= n else _batch(items, order, start, start + size)
            loss, count = job.measure(X, T, weights)
            if learn:
                loss.backward()
                job.optimizer.step()
            total += float(loss._value) * (len(X) / n if is_mean else 1)
            right += count or 0
            del loss  # frees this batch's graph before the next one is built
        return total, right / n

    def weights_after(self, i: int) -> list[Any]:
        return self.snapshots[i + 1].values

    def finish(self, i: int) -> None:
        self.snapshots[i + 1].restore(self.job.optimizer)


def _batch(items: Items, order: Array | None, start: int, stop: int) -> tuple[Any, Any, Any]:
    X, T, weights = items
    if order is None:
        return X[start:stop], T[start:stop], None if weights is None else weights[start:stop]
    rows = order[start:stop]
    return X.take(rows, 0), T.take(rows, 0), None if weights is None else weights.take(rows)
