"""Solves a problem in bfloat16 by converting to float and back, which is part of the time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from .problem import Call, Problem, Ways

SUFFIX = ", through float"


def with_conversions(ways_of: Callable[[Problem], Ways], problem: Problem) -> Ways:
    """Return the ways to solve `problem` through float, if it is in bfloat16, and as it stands."""
    if problem.workload.dtype != "bfloat16":
        return ways_of(problem)
    wide = _widened(problem)
    copies = [(wide.q, problem.q), (wide.k, problem.k), (wide.v, problem.v)]
    ways: Ways = {
        name + SUFFIX: partial(converting, prepare, copies)
        for name, prepare in ways_of(wide).items()
    }
    return ways | ways_of(problem)


def _widened(problem: Problem) -> Problem:
    q, k, v = (operand.detach().float() for operand in (problem.q, problem.k, problem.v))
    return replace(problem, workload=replace(problem.workload, dtype="float32"), q=q, k=k, v=v)


def converting(prepare: Callable[[], Call], copies: Sequence[tuple[Tensor, Tensor]]) -> Call:
    """Make a call in float fill its operands first, and give its output in bfloat16.

    Each of the `copies` is a tensor that the call reads, and that tensor's source. Gradients flow
    back to the sources.
    """
    call = prepare()
    # The check then fails if the call reads anything but what it has converted.
    for wide, _ in copies:
        wide.detach_().fill_(torch.nan)

    def run() -> Tensor:
        for wide, source in copies:
            wide.detach_().copy_(source)
        return call.output(call.run()).bfloat16()

    return Call(run)
