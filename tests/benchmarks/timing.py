"""What the benchmarks share: a process for each engine, and Markdown tables."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

REST = 0.15  # seconds for an engine's idle threads to stop spinning


@contextmanager
def processes(names):
    """A function `call(name, f, *args)` that runs f in the process of that name."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        yield lambda name, *task: pools[name].submit(*task).result()


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def megabytes(field="VmHWM"):
    """This process's peak memory, or with "VmRSS" its present memory. NaN off Linux."""
    status = Path("/proc/self/status")
    lines = status.read_text(encoding="ascii").splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if field in line), float("nan"))


def row(*cells):
    texts = [x if isinstance(x, str) else f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
