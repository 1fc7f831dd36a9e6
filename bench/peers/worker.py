"""One peer on one workload: `python -m peers.worker MODULE WORKLOAD`.

It checks and times each of the peer's ways, and answers with the peer's version, or with an empty
line if the peer cannot express the variant. Each line that it then reads asks for a turn, and is
answered with that turn's fastest call in milliseconds.
"""

import importlib
import os
import sys
import time

import numpy as np

from .device import on_gpu
from .problem import Call, Problem, Ways
from .workloads import GPU_BATCHES, WORKLOADS

TURN_SECONDS = 0.4
TURN_CALLS = 3
QUEUED_CALLS = 20 if on_gpu() else 1
NOISE = 1.3
CHECKED_ROWS = 48
TOLERANCE = 2e-2 if on_gpu() else 1e-3


def wait_for_device() -> None:
    """Return when the calls made so far are done. All peers on a GPU are PyTorch's."""
    if on_gpu():
        import torch

        torch.cuda.synchronize()


def best_ms(call: Call) -> float:
    """Repeat a call for a while, and return its shortest time."""
    times: list[float] = []
    while len(times) < TURN_CALLS or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        for _ in range(QUEUED_CALLS):
            call.run()
        wait_for_device()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times) / QUEUED_CALLS


def finalists(ways: Ways, problem: Problem) -> dict[str, Call]:
    """Return the ways that noise alone could rank first. A wrong output ends the comparison."""
    rows = np.unique(np.linspace(0, problem.workload.queries - 1, CHECKED_ROWS, dtype=np.int64))
    expected = problem.reference(rows)

    calls: dict[str, Call] = {}
    times: dict[str, float] = {}
    for name, prepare in ways.items():
        calls[name] = prepare()
        error = np.abs(calls[name].output()[:, :, rows] - expected).max()
        if not error <= TOLERANCE:
            sys.exit(f"{name}: the output differs from the reference by {error:.3g}")
        times[name] = best_ms(calls[name])
        print(f"    {times[name]:9.3f} ms  {name}", file=sys.stderr)
        cutoff = NOISE * min(times.values())
        calls = {way: call for way, call in calls.items() if times[way] <= cutoff}
    return calls


def main(module: str, workload: str) -> None:
    """Serve the driver until it closes standard input."""
    # The answers get standard output to themselves, whatever a library prints.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    peer = importlib.import_module(f".{module}", __package__)
    problem = Problem.random(WORKLOADS[workload].times(GPU_BATCHES if on_gpu() else 1))
    calls = finalists(peer.ways(problem), problem).values()
    print(peer.VERSION if calls else "", file=answers)
    for _ in sys.stdin:
        print(min(map(best_ms, calls)), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
