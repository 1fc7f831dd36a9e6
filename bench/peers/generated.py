"""Heed, as the generated kernels of bench/kernels under PyTorch's autograd."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import heed

from .problem import Call, Problem, Ways


def ways_in(libraries: Mapping[str, Path], problem: Problem) -> Ways:
    """Return a way for each build of the workload's kernel."""
    return {build: partial(_prepare, library, problem) for build, library in libraries.items()}


def arguments_of(problem: Problem) -> dict[str, Any]:
    """Return what the workload's variant takes."""
    workload = problem.workload
    arguments: dict[str, Any] = {}
    if workload.alibi:
        arguments["slopes"] = problem.slopes
    if workload.has_table:
        arguments["table"] = problem.table
    if workload.soft_cap:
        arguments["cap"] = workload.soft_cap
    if workload.window:
        arguments["window"] = workload.window
    if workload.documents:
        arguments["ids"] = problem.document_ids()
    if workload.selected and problem.indices is not None:
        arguments |= {"indices": problem.indices[None, None], "block": workload.selected[1]}
    return arguments


def _prepare(library: Path, problem: Problem) -> Call:
    arguments = {"q": problem.q, "k": problem.k, "v": problem.v} | problem.cache
    arguments |= arguments_of(problem)
    operands = [arguments.pop(name) for name in "qkv"]
    return Call(partial(heed.load(library), *operands, **arguments))
