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


def _prepare(library: Path, problem: Problem) -> Call:
    workload = problem.workload
    arguments: dict[str, Any] = {"q": problem.q, "k": problem.k, "v": problem.v} | problem.cache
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
    operands = [arguments.pop(name) for name in "qkv"]
    return Call(partial(heed.load(library), *operands, **arguments))
