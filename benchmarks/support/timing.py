"""Timing several ways to do one job, in turns, so that a drift of the machine hits them alike."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import psutil

ROUNDS = 4


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    return {"p50": float(p50), "p99": float(p99), "runs": len(seconds)}


def race(
    ways: dict[str, Callable[[Any], object]], inputs: Sequence[Any], seconds: float
) -> dict[str, dict[str, float]]:
    """Milliseconds per input. Each way runs for about `seconds`."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, work in ways.items():
            time.sleep(0.3)  # for the threads of the one before to stop spinning
            for one in inputs[:2]:
                work(one)
            end = time.perf_counter() + seconds / ROUNDS
            while (start := time.perf_counter()) < end:
                work(inputs[len(times[name]) % len(inputs)])
                times[name].append(time.perf_counter() - start)
    return {name: percentiles(each) for name, each in times.items()}


def slap(*words: object) -> dict[str, float]:
    """A command's time and peak memory."""
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "slap_ros", *map(str, words)], stdout=2)
    peak = 0
    while process.poll() is None:  # the kernel's own peak would count this process, its parent
        time.sleep(0.02)
        peak = max(peak, psutil.Process(process.pid).memory_info().rss)
    if process.returncode:
        raise RuntimeError(f"slap {words[0]} failed.")
    return {"seconds": time.monotonic() - start, "megabytes": peak / 1e6}
