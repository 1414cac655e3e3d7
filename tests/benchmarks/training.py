"""Microseconds per training step, beside the peers: `python -m tests.benchmarks.training`.

Each engine has a process of its own. They take turns, round by round, and the median counts.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np

from tests.benchmarks.engines import ENGINES
from tests.benchmarks.workloads import WORKLOADS

REST = 0.15  # seconds for an engine's idle threads to stop spinning


@cache
def trainer(engine, work):
    return ENGINES[engine](work)


def timed(engine, work, epochs):
    """Seconds for some epochs."""
    train = trainer(engine, work)
    start = time.perf_counter()
    train(epochs)
    return time.perf_counter() - start


def prepare(engine, work, seconds):
    """The first call's time, the weights after three epochs, and the epochs that fill `seconds`."""
    first, epochs = timed(engine, work, 1), 1
    while (took := timed(engine, work, epochs)) < seconds / 2:
        epochs = max(2 * epochs, min(int(epochs * seconds / took), 20 * epochs))
    return first, trainer(engine, work)(3), epochs


def peak_megabytes():
    status = Path("/proc/self/status")  # Linux only
    lines = status.read_text(encoding="ascii").splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if "VmHWM" in line), np.nan)


def compare(work, engines, rounds, seconds):
    """For each engine: microseconds a step, seconds for the first call, and peak megabytes."""
    spawn = multiprocessing.get_context("spawn")
    expected = ENGINES["by-hand"](work)(3)
    tolerance = 1e-9 if work.dtype == "float64" else 1e-4
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in engines}
        first, epochs, times = {}, {}, {name: [] for name in engines}
        for name, pool in pools.items():
            first[name], weights, epochs[name] = pool.submit(prepare, name, work, seconds).result()
            for reached, wanted in zip(weights or [], expected, strict=False):
                np.testing.assert_allclose(reached, wanted, atol=tolerance, err_msg=name)
        for _ in range(rounds):
            for name, pool in pools.items():
                time.sleep(REST)
                took = pool.submit(timed, name, work, epochs[name]).result()
                times[name].append(took / (epochs[name] * work.batches) * 1e6)
        peaks = {name: pool.submit(peak_megabytes).result() for name, pool in pools.items()}
    return {name: (statistics.median(times[name]), first[name], peaks[name]) for name in engines}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="of each timed call")
    args = parser.parse_args()
    results = {}
    for column, title in enumerate(["us a step", "first call, s", "peak MB"]):
        print(f"\n| {title} | network, batch | {' | '.join(args.engines)} |")
        print("|---" * (2 + len(args.engines)) + "|")
        for name in args.work:
            if name not in results:
                results[name] = compare(WORKLOADS[name], args.engines, args.rounds, args.seconds)
            figures = [result[column] for result in results[name].values()]
            cells = [f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in figures]
            print(f"| {name} | {WORKLOADS[name]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
