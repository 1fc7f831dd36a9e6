"""FlashAttention-3 and -4, where they are installed."""

import importlib
from functools import partial
from typing import Any

from .problem import Call, Problem, Ways

MODULES = {"fa3": "flash_attn_interface", "fa4": "flash_attn.cute.interface"}


def ways_of(version: str, problem: Problem) -> Ways:
    """Return the ways of one version, for plain and causal attention."""
    workload = problem.workload
    if not (problem.q.is_cuda and workload.is_standard):
        return {}
    try:
        attend = importlib.import_module(MODULES[version]).flash_attn_func
    except ModuleNotFoundError:
        return {}

    def prepare(**options: int) -> Call:
        by_token = (x.transpose(1, 2) for x in (problem.q, problem.k, problem.v))
        return Call(partial(attend, *by_token, causal=workload.causal, **options), _by_head)

    ways: Ways = {"default": prepare}
    if workload.queries < workload.keys:
        ways["split-K"] = partial(prepare, num_splits=0)  # it chooses how many
    return ways


def _by_head(result: Any) -> Any:
    """Some releases return the lse too."""
    return (result[0] if isinstance(result, tuple) else result).transpose(1, 2)
