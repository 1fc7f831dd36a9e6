"""Times the calls of one turn."""

import time
from collections.abc import Callable

import torch

Work = Callable[[], object]

FEWEST_CPU_CALLS = 3
MOST_GPU_CALLS = 10
FLUSH_BYTES = 2**29
HEAD_START_FLUSHES = 32


def time_calls(work: Work, device: str, seconds: float) -> list[float]:
    """Repeat `work` for about `seconds`, and return the milliseconds of each call."""
    if device == "cpu":
        return _on_cpu(work, seconds)
    first = _on_gpu(work, calls=1, head_start=0)
    calls = min(int(1e3 * seconds / first[0]), MOST_GPU_CALLS)
    return _on_gpu(work, calls, HEAD_START_FLUSHES) if calls else first


def _on_cpu(work: Work, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < FEWEST_CPU_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def _on_gpu(work: Work, calls: int, head_start: int) -> list[float]:
    """Time each call between two events, with nothing of its operands in the cache.

    The cache is flushed by reading, which leaves no lines for the call to write back. The flushes
    of the head start keep the device busy while the host enqueues, so Python's time is not counted.
    """
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.float32, device="cuda").sum
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for _ in range(head_start):
        flush()
    for start, end in events:
        flush()
        start.record()
        work()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]
