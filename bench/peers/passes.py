"""Turns a library's call into the pass that is checked and timed."""

from collections.abc import Callable

import torch

from .problem import Call, Problem
from .reference import Results

Run = Callable[[], Results]


def forward(call: Call, _problem: Problem) -> Run:
    """Return the forward pass."""
    return lambda: {"out": call.output(call.run())}


def backward(call: Call, problem: Problem) -> Run:
    """Return the backward pass alone, of a forward pass that is made now."""
    out, learned = call.output(call.run()), problem.learned()

    def run() -> Results:
        found = torch.autograd.grad(out, list(learned.values()), problem.d_out, retain_graph=True)
        return dict(zip(learned, found, strict=True))

    return run


def graph(call: Call, problem: Problem) -> Run:
    """Return the forward pass as a CUDA graph, or on a CPU as it is.

    The current stream must not be the default one, which cannot be captured.
    """
    run = forward(call, problem)
    if not problem.q.is_cuda:
        return run
    # Compiling and planning are done by now. This call's result must not pass for a replay's.
    run()["out"].fill_(torch.nan)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=torch.cuda.current_stream()):
        results = run()

    # The graph does not own the tensors that it reads; the default argument keeps them alive.
    def replay(_call: Call = call) -> Results:
        captured.replay()
        return results

    return replay
