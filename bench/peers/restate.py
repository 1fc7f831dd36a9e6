"""Adds to a peer's own ways the restatements of a problem that a careful user would try."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from .problem import Call, Problem, Ways


def with_restatements(ways_of: Callable[[Problem], Ways], problem: Problem) -> Ways:
    """Return the ways to solve `problem` as it stands, and in each equivalent form."""
    workload = problem.workload
    ways = ways_of(problem)
    if workload.is_plain and workload.heads > workload.kv_heads:
        shape = (*problem.q.shape[:3], workload.value_dim)
        for name, prepare in ways_of(problem.with_groups_as_rows()).items():
            ways[f"{name}, grouped heads as rows"] = partial(_reshaped, prepare, shape)
    if workload.documents:
        parts = [ways_of(document) for document in problem.by_document()]
        for name in parts[0]:
            ways[f"{name}, a call a document"] = partial(_in_turn, [part[name] for part in parts])
    return ways


def _reshaped(prepare: Callable[[], Call], shape: tuple[int, ...]) -> Call:
    call = prepare()
    return Call(call.run, lambda result: call.output(result).reshape(shape))


def _in_turn(parts: Sequence[Callable[[], Call]]) -> Call:
    calls = [prepare() for prepare in parts]
    return Call(
        run=lambda: [call.run() for call in calls],
        output=lambda results: torch.cat(
            [call.output(result) for call, result in zip(calls, results, strict=True)], dim=2
        ),
    )
