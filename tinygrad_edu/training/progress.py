"""A progress bar that appears only on long runs, and only where somebody is watching."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from time import monotonic
from typing import Any

DELAY = 2.0  # seconds before a bar appears by itself
in_sweep = ContextVar("in_sweep", default=False)  # a sweep has one bar, and its runs have none


class Progress:
    """`show` is True, False, or None for a bar after `DELAY` on a terminal or in a notebook."""

    def __init__(self, total: int, unit: str, show: bool | None) -> None:
        if show not in (None, True, False):
            raise ValueError(f"progress must be True, False or None, got {show!r}.")
        self.total, self.unit = total, unit
        self.bar: Any = None
        self.is_wanted = _is_watched() and not in_sweep.get() if show is None else show
        self.due = monotonic() + (DELAY if show is None else 0)

    def update(self, done: int, loss: float | None = None) -> None:
        """Show that `done` units of the total are done."""
        if not self.is_wanted or monotonic() < self.due:
            return
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(total=self.total, initial=done, unit=self.unit)
        if loss is not None:
            self.bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        """End the bar's line, if there is a bar."""
        if self.bar is not None:
            self.bar.close()


def _is_watched() -> bool:
    return sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )
