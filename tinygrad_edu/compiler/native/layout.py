"""What Python, the loop and the step agree on about the memory that they share."""

import numpy as np

ALIGNMENT = 16  # entries: each array in a workspace starts on a cache line

# A workspace starts with six scalars. Then come the kept values, and the gradients that add up.
COUNT, SCALE, LEARNS, LOSS, RIGHT, PENALTY, KEPT = range(0, 7 * ALIGNMENT, ALIGNMENT)

FORWARD, BACKWARD, UPDATE = range(3)  # what a call of the step does; BACKWARD includes FORWARD
FREE, POSTED, TAKEN, STOP = range(4)  # the state of the second share

_SIZES = ["items", "validation_items", "batch", "block", "round_items", "shares", "dropouts"]
_WORKSPACE = ["weights", "kept", "gradients_from"]  # in entries
_ONE_CALL = ["epochs", "blocks_left", "shuffled", "is_mean"]
_PROGRESS = ["epoch", "validating", "position", "middle", "stop"]  # the next call goes on here
# `training` and `validation` lead to the addresses of their data arrays. `noise` has, for each
# dropout layer, its generator's address and its array's offset, columns and two strides.
_ADDRESSES = ["training", "validation", "orders", "rows", "second_rows", "noise"]
JOB = np.dtype(
    [(name, np.int64) for name in (*_SIZES, *_WORKSPACE, *_ONE_CALL, *_PROGRESS, *_ADDRESSES)]
    + [(name, np.float64) for name in ("scale", "loss", "right", "second_loss", "second_right")],
    align=True,
)
