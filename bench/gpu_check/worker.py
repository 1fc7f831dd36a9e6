"""One workload in a process of its own: `python -m gpu_check.worker JOB`, where JOB is JSON.

It checks every call against the reference, pauses until it has the card alone, times the calls
that were right, and pauses again until it may exit. It reports each step as a line of JSON.
"""

import importlib
import json
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from peers import flash, generated, passes, reference, sdpa
from peers.clock import time_calls
from peers.problem import Call, Problem, Ways
from peers.turns import take_turns
from peers.workloads import GPU_WORKLOADS

from .parts import EVENT, LINE_LENGTH
from .targets import rivals

COMPILE_SECONDS = 50
"""What one way of FlexAttention may need. With less left, it is not begun."""
TURN_SECONDS = 0.02
PASSES = {"forward": passes.forward, "backward": passes.backward, "graph": passes.graph}
YARDSTICKS = ("copy", "cudnn_causal", "full_causal")
"""These compute something else than the workload, so there is nothing to check."""
NO_SUCH_KERNEL = re.compile("No available kernel|No viable backend")

Key = tuple[str, str, str]
"""A contestant, one of its ways, and a pass."""


def report(**event: Any) -> None:
    """Send the driver an event, on a line of its own whatever a library has printed."""
    sys.stdout.write(f"\n{EVENT}{json.dumps(event)}\n")
    sys.stdout.flush()


def report_call(key: Key, **fields: Any) -> None:
    """Add to the record of one call."""
    report(call=dict(zip(("contestant", "way", "pass"), key, strict=True)) | fields)


def describe(error: Exception) -> str:
    """Return the start of an exception's message."""
    return f"{type(error).__name__}: {error}"[: 4 * LINE_LENGTH]


def describe_machine(device: str) -> dict[str, Any]:
    """Return what a reader of the times must know."""
    found = {"device": "CPU", "torch": torch.__version__, "python": platform.python_version()}
    if device == "cpu":
        return found
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    cudnn = re.search(r"CUDNN_VERSION=([\d.]+)", torch.__config__.show())
    return found | {
        "device": card.name,
        "memory_gib": round(card.total_memory / 2**30, 1),
        "multiprocessors": card.multi_processor_count,
        "runtime": torch.version.cuda or torch.version.hip,
        "cudnn": cudnn and cudnn[1],
    }


def ways_of(contestant: str, problem: Problem, libraries: dict[str, Path]) -> Ways:
    """Return a contestant's ways. Heed has one for each build."""
    match contestant:
        case "heed":
            return generated.ways_in(libraries, problem)
        case "plain_cache":
            return generated.ways_in(libraries, replace(problem, cache={}))
        case "full_causal":
            full = problem.workload.on_all_keys()
            beside = {build: path.with_name(full.library) for build, path in libraries.items()}
            return generated.ways_in(beside, replace(problem, workload=full))
        case "copy":
            # Copying K moves as many bytes as reading K and V. A graph may give a plain copy to a
            # slower copy engine, so a kernel does it too.
            return {"clone": lambda: Call(problem.k.clone), "neg": lambda: Call(problem.k.neg)}
        case "cudnn_causal":
            unbiased = replace(problem.workload, alibi=False)
            return sdpa.ways_on("cudnn", replace(problem, workload=unbiased))
        case "flex":
            ways: Ways = importlib.import_module("peers.flex").ways(problem)  # a slow import
            return ways
        case "fa3" | "fa4":
            return flash.ways_of(contestant, problem)
    return sdpa.ways_on(contestant, problem)


class Contest:
    """The calls of one workload."""

    def __init__(self, problem: Problem, fatal: set[tuple[str, ...]]) -> None:
        self._problem, self._fatal = problem, fatal
        self._expected = reference.evaluate(problem)
        torch.cuda.empty_cache()  # here and below, as other parts need the card's memory too
        self._runs: dict[Key, passes.Run] = {}
        self._timed = dict.fromkeys(["forward", *(t.timed for t in problem.workload.targets)])

    def enter(self, contestant: str, way: str, prepare: Callable[[], Call]) -> None:
        """Check each pass of one way. The others are tried only if the forward pass is right."""
        call = None
        for name in self._timed:
            key = (contestant, way, name)
            if key in self._fatal or (
                name != "forward" and (contestant, way, "forward") not in self._runs
            ):
                continue
            report_call(key, status="running")
            try:
                call = call or prepare()
                run = PASSES[name](call, self._problem)
                report_call(key, status="passed", errors=self._check(contestant, run))
                self._runs[key] = run
            except reference.WrongResultError as error:
                report_call(key, status="wrong", reason=str(error))
            except Exception as error:
                # After a failed capture or a faulty kernel this process is of no more use. The
                # driver then starts another, without this call.
                if name == "graph":
                    raise
                self._synchronize()
                status = "unsupported" if NO_SUCH_KERNEL.search(str(error)) else "error"
                report_call(key, status=status, reason=describe(error))
        torch.cuda.empty_cache()

    def end_checks(self) -> None:
        """Free the reference's results."""
        self._expected = {}
        torch.cuda.empty_cache()

    def time(self, seconds: float) -> None:
        """Time the calls that were right, a pass at a time."""
        device = self._problem.q.device.type

        def turn(run: passes.Run) -> float:
            return median(time_calls(run, device, TURN_SECONDS))

        for name in self._timed:
            turns = {key: partial(turn, run) for key, run in self._runs.items() if key[2] == name}
            # A round that begins in time is finished, so a third of the time is kept for that.
            for key, times in take_turns(turns, seconds / len(self._timed) / 1.5).items():
                report_call(key, ms=[round(ms, 5) for ms in times])
        self._runs = {}
        torch.cuda.empty_cache()

    def _check(self, contestant: str, run: passes.Run) -> dict[str, float]:
        """Raise WrongResultError, or return the errors. Heed must also give the same bits twice."""
        results = run()
        self._synchronize()
        if contestant in YARDSTICKS:
            return {}
        try:
            errors = reference.check(results, self._expected, self._problem.workload.dtype)
            first = {name: result.detach().clone() for name, result in results.items()}
        finally:
            poison(results)
        if contestant == "heed":
            results = run()
            changed = [name for name in first if not torch.equal(first[name], results[name])]
            poison(results)
            if changed:
                raise reference.WrongResultError(f"a second call changed {', '.join(changed)}")
        poison(first)
        return {name: float(f"{error:.2g}") for name, error in errors.items()}

    def _synchronize(self) -> None:
        if self._problem.q.is_cuda:
            torch.cuda.synchronize()


def poison(results: reference.Results) -> None:
    """Overwrite results. A later call gets their memory, and must not find the answer there."""
    for result in results.values():
        result.detach().fill_(torch.nan)


def pause(why: str) -> str:
    """Wait for the driver, and return its answer."""
    report(pause=why)
    return sys.stdin.readline().strip()


def main(job: dict[str, Any]) -> None:
    """Check and time one workload."""
    workload, device = GPU_WORKLOADS[job["workload"]], job["device"]
    if device == "cpu":
        workload = workload.shrunk()
    else:
        # Everything goes to one stream, which can be captured as the default one cannot.
        torch.cuda.set_stream(torch.cuda.Stream())
    report(machine=describe_machine(device))

    problem = Problem.random(workload, device)
    contest = Contest(problem, set(map(tuple, job["fatal"])))
    libraries = {build: Path(path) for build, path in job["libraries"].items()}
    others = dict.fromkeys(name for target in workload.targets for name in rivals(target))
    for contestant in ["heed", *(name for name in others if name not in job["without"])]:
        try:
            ways = ways_of(contestant, problem, libraries)
        except Exception as error:  # as from a peer that is installed, but broken
            report_call((contestant, "any", "forward"), status="error", reason=describe(error))
            continue
        for way, prepare in ways.items():
            if contestant == "flex" and time.monotonic() > job["deadline"] - COMPILE_SECONDS:
                report_call((contestant, way, "forward"), status="not tried", reason="no time left")
            else:
                contest.enter(contestant, way, prepare)
    contest.end_checks()

    contest.time(float(pause("ready")))
    pause("done")


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except Exception:
        # An orderly exit would wait for a device that may never answer.
        traceback.print_exc()
        os._exit(1)
