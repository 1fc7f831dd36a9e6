"""One peer of scripts/compare on a workload: `python -m peers.worker MODULE WORKLOAD DEVICE TYPE`.

It checks and times each of the peer's ways, and answers with the peer's version, or with an empty
line if the peer cannot express the variant. Each line that it then reads asks for a turn, and is
answered with that turn's fastest call in milliseconds.
"""

import importlib
import os
import sys

import torch

from . import reference
from .clock import Work, time_calls
from .problem import Call, Problem, Ways
from .workloads import WORKLOADS

TURN_SECONDS = 0.4
NOISE = 1.3
CHECKED_ROWS = 48


def best_ms(work: Work, device: str) -> float:
    """Repeat a call for a while, and return its shortest time."""
    return min(time_calls(work, device, TURN_SECONDS))


def work_of(call: Call, problem: Problem) -> Work:
    """Return what is timed: the forward pass, and then any backward pass."""
    if learned := list(problem.learned().values()):
        return lambda: torch.autograd.grad(call.output(call.run()), learned, problem.d_out)
    return call.run


def finalists(ways: Ways, problem: Problem, device: str) -> list[Work]:
    """Return the ways that noise alone could rank first. A wrong output ends the comparison."""
    workload = problem.workload
    rows = torch.linspace(0, workload.queries - 1, CHECKED_ROWS, device=device).long().unique()
    expected = reference.evaluate(problem, rows)

    timed: list[tuple[float, Work]] = []
    for name, prepare in ways.items():
        try:
            call = prepare()
            reference.check({"out": call.output(call.run())[:, :, rows]}, expected, workload.dtype)
            work = work_of(call, problem)
            timed.append((best_ms(work, device), work))
        except reference.WrongResultError as error:
            sys.exit(f"{name}: {error}")
        except RuntimeError as error:
            if device == "cpu":
                raise
            # Which calls a back end takes, and which tiles fit, depends on the GPU.
            print(f"      refused     {name}: {error}", file=sys.stderr)
            continue
        print(f"    {timed[-1][0]:9.3f} ms  {name}", file=sys.stderr)
        cutoff = NOISE * min(ms for ms, _ in timed)
        timed = [(ms, work) for ms, work in timed if ms <= cutoff]
    return [work for _, work in timed]


def main(module: str, name: str, device: str, type_name: str) -> None:
    """Serve the driver until it closes standard input."""
    # The answers get standard output to themselves, whatever a library prints.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit("compare: heed-bench runs on a GPU, but this build of PyTorch finds none")
    torch.set_flush_denormal(True)

    peer = importlib.import_module(f".{module}", __package__)
    problem = Problem.random(WORKLOADS[name].as_benchmarked(device, type_name), device)
    works = finalists(peer.ways(problem), problem, device)
    print(peer.VERSION if works else "", file=answers)
    for _ in sys.stdin:
        print(min(best_ms(work, device) for work in works), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
